package atomicfile

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/names"
)

// Recover cleans up after crashes, and puts back files that a crash took away.
// Call it at start-up, before the first save.
//
// The path is a directory, searched to any depth without following the symbolic
// links in it, or one target, which may be missing. Nothing there at all is not
// an error. Recover touches only names that it recognises exactly:
//
//   - This package's temps, locks and retired entries go once their owner is dead.
//   - The backups of the two-rename writer (safeWriteJson, of the Roo Code editor
//     extensions) restore a target that is missing or damaged. Those that the
//     target supersedes are removed, with that writer's temps.
//   - Other writers' temps, named .<target>.<pid>.<uuid>.tmp or as [WithTemps]
//     says, go once they are an hour old. See also [WithBackups].
//
// It never destroys what could be the only copy of saved data: it reports such
// a file as kept, and may rename it <target>.kept-<digits>. It never waits for
// a lock, is safe beside live writers and other Recovers, and can itself be
// killed and run again. An error ends the work on one target but not on the
// rest. The errors come back joined, and the Report holds all the same.
func Recover(ctx context.Context, path string, opts ...Option) (Report, error) {
	return newCall(ctx, "recover", path, opts).recover(false)
}

// Inspect reports what [Recover] would do, and changes nothing. To tell whether
// a lock is held it takes it for an instant, which a [TryLock] may notice.
func Inspect(ctx context.Context, path string, opts ...Option) (Report, error) {
	return newCall(ctx, "inspect", path, opts).recover(true)
}

// IsTemp reports whether the last element of name is a temp, a lock or a
// retired entry of this package, which watchers and listings should skip.
func IsTemp(name string) bool { return names.Parser{}.Parse(filepath.Base(name)).Kind.Ours() }

// staleAfter is the age at which a temp that cannot be locked counts as dead.
const staleAfter = time.Hour

// A recovery is a call that deals with leftovers.
type recovery struct {
	*call
	parser names.Parser
	dry    bool
	report Report
	errs   []error
}

func newRecovery(c *call) (*recovery, error) {
	parser, err := names.NewParser(c.Backups, c.Temps)
	return &recovery{call: c, parser: parser}, c.fail(err)
}

func (c *call) recover(dry bool) (Report, error) {
	c.NoSync = false
	r, err := newRecovery(c)
	if err != nil {
		return Report{}, err
	} else if c.NilValidator {
		return Report{}, c.fail(errNilFunc)
	}
	r.dry = dry
	if d, err := r.openTop(); err == nil {
		r.walk(d)
	} else if r.absent(err) || is(err, disk.ErrNotDir) {
		r.single(false)
	} else {
		return Report{}, c.fail(err)
	}
	r.report.sort()
	return r.report, errors.Join(append(r.errs, c.fail(c.ctx.Err()))...)
}

// openTop opens c.name as a directory.
func (c *call) openTop() (dir, error) {
	if err := c.check(); err != nil {
		return dir{}, err
	} else if _, err := c.peek(); is(err, planted{}) {
		return dir{}, err
	}
	return c.openDir(asDir(c.name))
}

func (r *recovery) note(d dir, name string, err error) {
	if err != nil {
		r.errs = append(r.errs, r.failAt(d.join(name), err))
	}
}

// A leftover is an entry, with what its name and its type say that it is.
type leftover struct {
	names.Name
	Type fs.FileMode
}

func (r *recovery) recognise(e disk.Entry) leftover {
	n := r.parser.Parse(e.Name)
	link := e.Type&fs.ModeSymlink != 0 && (n.Kind == names.Temp || n.Kind == names.Backup)
	if !e.Type.IsRegular() && !link && n.Kind != names.Retired {
		n = names.Name{Base: e.Name}
	}
	return leftover{n, e.Type}
}

// walk recovers d and the directories below it, and closes it.
func (r *recovery) walk(d dir) {
	defer d.Close()
	var found []leftover
	for e, err := range d.List() {
		if err != nil {
			r.note(d, ".", ignore(err, fs.ErrNotExist)) // it was removed as we looked
			return
		}
		if l := r.recognise(e); l.Kind != names.Ordinary {
			found = append(found, l)
		} else if !e.Type.IsDir() {
			continue
		} else if r.ctx.Err() != nil {
			return
		} else if sub, err := retried(r.call, e.Name, d.OpenDir); err == nil {
			r.walk(dir{sub, r.call, asDir(d.path + e.Name)})
		} else {
			r.note(d, e.Name, ignore(err, fs.ErrNotExist, disk.ErrNotDir))
		}
	}
	r.sweep(d, found)
	r.repairAll(d, found)
}

// single recovers one target. A link has leftovers of its own, beside it, and
// the file that it names has others.
func (r *recovery) single(follow bool) {
	t, err := r.locate(follow, false, r.openDir)
	if err != nil {
		r.errs = append(r.errs, r.fail(ignore(err, fs.ErrNotExist)))
		return
	}
	defer t.Close()
	var found []leftover
	base, stem := foldName(t.base), foldName(names.Stem(t.base))
	for e, err := range t.List() {
		if err != nil {
			r.note(t.dir, t.base, ignore(err, fs.ErrNotExist))
			return
		}
		if l := r.recognise(e); foldName(l.Owner) == base || l.Kind.Ours() && foldName(l.Owner) == stem {
			found = append(found, l)
		}
	}
	r.sweep(t.dir, found)
	r.repairAll(t.dir, found)
	if t.isLink() && !follow {
		r.single(true)
	}
}

// sweep removes the leftovers that hold nothing saved, if their owner is dead.
func (r *recovery) sweep(d dir, found []leftover) {
	// A retired tree may be deleted only once its rename is durable.
	var syncErr error
	if !r.dry && slices.ContainsFunc(found, func(l leftover) bool { return l.Kind == names.Retired }) {
		syncErr = d.sync(".")
	}
	for _, l := range found {
		if !l.Kind.Ours() && l.Kind != names.OtherTemp || r.ctx.Err() != nil {
			continue
		}
		err := syncErr
		switch {
		case l.Kind == names.Lock:
			err = r.removeLock(d, l.Base)
		case l.Kind != names.Retired:
			err = r.removeTemp(d, l)
		case err == nil && !r.dry:
			err = d.removeAll(l.Base)
		}
		switch {
		case err == nil:
			r.report.Removed = append(r.report.Removed, d.join(l.Base))
		case is(err, ErrLocked):
			r.report.Busy = append(r.report.Busy, d.join(l.Base))
		default:
			r.note(d, l.Base, ignore(err, fs.ErrNotExist))
		}
	}
}

// cannotTell reports whether seizing failed for a reason that says nothing of
// whether the file has a holder.
func (c *call) cannotTell(err error) bool {
	return is(err, fs.ErrPermission, errors.ErrUnsupported) || c.Transient(err)
}

// removeLock removes a lock or gate file, or fails with [ErrLocked].
func (r *recovery) removeLock(d dir, name string) error {
	f, err := d.seizeOnce(name, false)
	if r.cannotTell(err) {
		return ErrLocked
	} else if err != nil {
		return err
	}
	defer f.Close()
	if r.dry {
		return nil
	} else if err = d.unlinkLockFile(name, f); r.Transient(err) {
		return ErrLocked
	} else if err == nil {
		d.log("deleted", name)
	}
	return err
}

// removeTemp removes a temp, or fails with [ErrLocked] if its writer may be
// alive. A link can go at once, as [Symlink] makes another.
func (r *recovery) removeTemp(d dir, l leftover) error {
	byAge := l.Kind == names.OtherTemp
	if !byAge && l.Type.IsRegular() {
		f, err := d.seizeOnce(l.Base, false)
		if byAge = r.cannotTell(err); err == nil {
			defer f.Close()
		} else if !byAge {
			return err
		}
	}
	if byAge {
		if info, err := d.lstat(l.Base); err != nil {
			return err
		} else if time.Since(info.ModTime) < staleAfter {
			return ErrLocked
		}
	}
	if r.dry {
		return nil
	}
	// A temp that is gone was renamed by its writer, and is not ours to report.
	err := d.retry(l.Base, func() error { return d.Remove(l.Base) })
	if err == nil {
		d.log("deleted", l.Base)
	}
	return err
}
