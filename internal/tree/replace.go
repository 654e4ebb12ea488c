package tree

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/leftover"
	"github.com/atomicfile/atomicfile/internal/lockfile"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A replacement is one call of ReplaceDir.
type replacement struct {
	target *entry.Target
	dir    entry.Dir // the target's, for the steps that the context must not cut short
	spec   disk.Spec

	staged   string     // the name of the new tree, or after an exchange of the old
	stagedID disk.ID    // of the new tree
	guard    entry.Temp // the lock file of that name, which shows that the call lives
	old      bin        // the old tree, after two renames
}

// Replace gives t's name to a directory that fill has filled.
func Replace(t *entry.Target, perm fs.FileMode, fill func(dir string) error) error {
	dir := t.Detached().Dir
	r := &replacement{
		target: t, dir: dir, spec: disk.Spec{Perm: perm, Exact: dir.Call.Opts.ExactPerm},
		guard: entry.Temp{Dir: dir}, old: bin{dir: dir},
	}
	if err := r.inherit(); err != nil {
		return err
	}
	defer r.guard.Discard()
	defer r.deleteStaged()
	if err := r.stage(fill); err != nil {
		return err
	}
	if err := r.commit(); err != nil {
		return err
	}
	if r.old.retired != nil {
		_ = r.old.empty() // or else Recover will
	}
	return nil
}

// check looks at the target afresh, and refuses one that may not be replaced.
func (r *replacement) check() error {
	t, opts := r.target, r.dir.Call.Opts
	statErr := t.Stat() // first, or a tree that is parked between the two looks would escape both
	parked, err := exists(r.dir, names.ParkedOf(t.Base))
	if err := cmp.Or(statErr, err); err != nil {
		return err
	}
	switch {
	case opts.IfAbsent && (t.Exists || parked):
		return syscall.EEXIST
	case !t.Exists:
		return nil
	case !t.Info.Mode.IsDir() && (!t.IsLink() || !opts.NoFollow):
		return errs.Because(errs.ErrNotReplaceable, disk.ErrNotDir)
	}
	return r.dir.Trust(t.Info)
}

// inherit notes the metadata of the old tree. If that is parked, it waits for
// the swap to end, or puts it back, as fill may want to read it.
func (r *replacement) inherit() error {
	t := r.target
	for range entry.MaxRaces {
		if err := r.check(); err != nil || t.IsLink() || r.dir.Call.Opts.IfAbsent {
			return err
		}
		old, err := entry.Retried(r.dir.Call, t.Base, r.dir.Raw.Meta)
		if err == nil && t.Exists {
			r.spec.Old = old
			return nil
		}
		parked, parkedErr := exists(r.dir, names.ParkedOf(t.Base))
		if err := cmp.Or(errs.Ignore(err, fs.ErrNotExist), parkedErr, t.Stat()); err != nil || !parked && !t.Exists {
			return err
		}
		if err := r.locked(entry.Shared, func() error { return nil }); err != nil {
			return err
		}
	}
	return errKeptChanging
}

var errKeptChanging = errors.New("it kept changing")

// locked calls do under the target's lock, if there are locks, and after ending
// any swap that a crash has cut short.
func (r *replacement) locked(mode entry.LockMode, do func() error) error {
	lock := lockfile.New(r.target.Dir, r.target.Base, mode)
	defer lock.Release()
	if err := errs.Ignore(lock.Wait(), errors.ErrUnsupported); err != nil {
		return err
	}
	if _, err := r.endSwap(); err != nil {
		return err
	}
	return do()
}

// endSwap does what Recover would with a swap of the target that did not finish.
func (r *replacement) endSwap() (outcome, error) {
	return settle(&leftover.Pass{Call: r.dir.Call}, r.dir, r.target.Base)
}

// stage builds the new tree beside the target, and makes it durable.
func (r *replacement) stage(fill func(dir string) error) error {
	raw, err := r.createStaged()
	if err != nil {
		return r.target.ExplainCreate(err)
	}
	staged := entry.Dir{Raw: raw, Call: r.target.Dir.Call}
	defer staged.Close()
	r.dir.Call.Log("tree created", r.staged)
	path, pathErr := raw.Path()
	self, selfErr := raw.Lstat(".")
	if err := cmp.Or(pathErr, selfErr); err != nil {
		return err
	}
	if err := fill(path); err != nil {
		return errs.FromCallback(err)
	}

	// The open directory keeps its number from being given to another.
	now, err := r.dir.Lstat(r.staged)
	if errors.Is(err, fs.ErrNotExist) || err == nil && now.ID.Inode != self.ID.Inode {
		return errs.Invalid("the new directory was removed or replaced while it was being filled")
	}
	if err != nil {
		return err
	}
	r.stagedID = now.ID
	r.dir.Call.Log("tree filled", r.staged)
	if err := syncBelow(staged); err != nil {
		return err
	}
	if err := r.inherit(); err != nil { // again, as much time may have passed
		return err
	}
	if err := raw.Apply(r.spec); err != nil {
		return err
	}
	return staged.Sync(r.staged)
}

// createStaged takes the lock of a fresh name, and makes a directory of that name.
func (r *replacement) createStaged() (disk.Dir, error) {
	var name string
	err := r.guard.CreateEmpty(func() string {
		name = names.NewStaged(r.target.Base)
		return names.LockFile(name)
	}, entry.Exclusive)
	if r.guard.File == nil { // without locks it is there all the same, and Recover goes by age
		return nil, err
	}
	_ = r.guard.File.Share() // or else another user's Recover does
	r.staged = name
	return entry.Retried(r.dir.Call, name, func(name string) (disk.Dir, error) { return r.dir.Raw.StageDir(name, r.spec) })
}

// deleteStaged deletes whichever tree has the staged name, or leaves it to Recover.
func (r *replacement) deleteStaged() {
	if r.staged != "" {
		_ = r.dir.RemoveAll(r.staged)
	}
}

// commit gives the new tree the target's name, durably.
func (r *replacement) commit() error {
	if r.dir.Call.Opts.IfAbsent {
		return r.swapAndSync()
	}
	return r.locked(entry.Exclusive, r.swapAndSync)
}

func (r *replacement) swapAndSync() error {
	parked, err := r.swap()
	if err != nil {
		return err
	}
	// The staged name may now be the old tree's, which must stay whole until the swap is durable.
	staged := r.staged
	r.staged = ""
	r.dir.Call.Log("renamed", staged)
	if err := r.dir.Sync(staged); err != nil {
		return errs.Because(errs.ErrNotDurable, err)
	}
	if parked {
		_ = r.old.retire(names.ParkedOf(r.target.Base)) // or else Recover will
	} else if r.target.Exists {
		r.staged = staged
	}
	return nil
}
