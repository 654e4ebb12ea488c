// Package atomicfile replaces files so that a crash cannot hurt them.
//
// A reader always finds the old file or the new one, a write that returned nil
// survives a power cut, and [Recover] cleans up or puts back whatever a crash
// left. Use [WriteFile] for os.WriteFile and [WriteJSON] for an encoder on
// os.Create, and call Recover at start-up, before the first save.
//
// # Outcomes
//
// A function that replaces a file ends in one of three ways:
//
//   - nil: the new content is in place and, on any filesystem that can sync,
//     survives a power cut.
//   - [ErrNotDurable]: the new content is in place, but a power cut may bring
//     the old back.
//   - any other error: the target is unchanged, and no temp remains unless
//     deleting it failed too.
//
// A crash during the call leaves the old content or the new, and perhaps a
// temp beside it.
//
// Shares and FUSE mounts bend two of these promises, as they do for [os.Rename].
// Some hide the name for a moment during a rename. And on SMB, a rename that is
// refused because the target is open can delete the target; the new content is
// then kept as <name>.kept-<digits>, which the error names.
//
// Errors are [*fs.PathError] values that name the caller's path and keep their
// cause for [errors.Is]. A function that works on several files joins them.
//
// # Several writers
//
// Among racing writers the last rename wins. To change a file without losing
// another process's change, use [Update] or [UpdateJSON]. To save from many
// goroutines in order, and to finish those saves at shutdown, use a [Queue].
//
// # Several files
//
// [WriteFiles] replaces many files fast, each on its own. Files that must change
// together go in a directory, which [ReplaceDir] replaces as a whole.
package atomicfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
)

var (
	// ErrNotDurable means that the change is in place, but its directory could
	// not be synced, so a power cut may undo it.
	ErrNotDurable = errs.ErrNotDurable

	// ErrNotReplaceable means that the target cannot be replaced atomically:
	// it is a directory, a device or a mount point, say. Nothing has changed.
	ErrNotReplaceable = errs.ErrNotReplaceable

	// ErrLocked means that someone else holds the lock, or that the context
	// ended before it could be taken.
	ErrLocked = disk.ErrLocked

	// ErrCorrupt means that a file is not exactly one JSON value.
	ErrCorrupt = errors.New("invalid JSON")
)

// ReadFile is [os.ReadFile] for a file that others replace. See [Open].
func ReadFile(name string, opts ...Option) ([]byte, error) {
	c := newCall(context.Background(), "read", name, opts)
	data, err := entry.ReadFile(c, nil)
	return data, c.Fail(err)
}

// Open is [os.Open] for a regular file that others replace. On Windows it
// retries while the file is busy, and lets the file be replaced while it is
// open, if the filesystem can. It never writes, locks or waits for a missing
// file, and it refuses a FIFO or a device with [fs.ErrInvalid].
func Open(name string, opts ...Option) (*os.File, error) {
	c := newCall(context.Background(), "open", name, opts)
	f, err := entry.OpenFile(c)
	if err != nil {
		return nil, c.Fail(err)
	}
	return disk.OSFile(f), nil
}

// WriteFile replaces the named file with data, creating it if need be. It ends
// in one of the three outcomes in the package's documentation.
//
// The result is what [os.WriteFile] would have left: a symbolic link is
// followed, an existing file keeps its mode, owner, ACL and extended
// attributes, and a new one gets perm less the umask. But it is a new file, so
// other hard links and open descriptors keep the old content.
//
// WriteFile takes no lock on the file and never waits for one.
func WriteFile(name string, data []byte, perm fs.FileMode, opts ...Option) error {
	c := newCall(context.Background(), "write", name, opts)
	return c.Fail(write(c, data, perm))
}

// write resolves the caller's name, once, and replaces what it leads to.
func write(c *entry.Call, data []byte, perm fs.FileMode) error {
	target, err := entry.LocateFile(c, entry.OpenParent)
	if err != nil {
		return err
	}
	defer target.Dir.Close()
	return replace(target, data, perm, c.Opts.IfChanged)
}

// replace is a whole write: stage, sync, rename, sync.
func replace(target *entry.Target, data []byte, perm fs.FileMode, ifChanged bool) error {
	r := newReplacement(target, perm)
	defer r.discard()
	if err := r.stage(data, ifChanged); err != nil {
		return err
	}
	return r.commit()
}

// A replacement is a write on its way to being committed. Every writer, from
// WriteFile to a Queue, goes through its methods, in the order in which they stand.
type replacement struct {
	call   *entry.Call
	target *entry.Target
	spec   disk.Spec // the metadata that the new file is to have
	temp   entry.Temp
	same   disk.File // the target, if it already has the new content
}

func newReplacement(target *entry.Target, perm fs.FileMode) *replacement {
	c := target.Dir.Call
	return &replacement{call: c, target: target, spec: disk.Spec{Perm: perm, Exact: c.Opts.ExactPerm}, temp: entry.Temp{Dir: target.Dir}}
}

// stage puts data in a temp beside the target. Nobody sees it yet.
func (r *replacement) stage(data []byte, ifChanged bool) error {
	if ifChanged && r.findSame(bytes.NewReader(data), int64(len(data))) {
		return nil
	}
	if err := r.createTemp(); err != nil {
		return err
	}
	if _, err := r.temp.File.Write(data); err != nil {
		return err
	}
	return r.finishTemp()
}

// createTemp starts the write with an empty temp.
func (r *replacement) createTemp() error {
	if err := r.inherit(); err != nil {
		return err
	}
	err := r.temp.Create(r.target.Base, r.spec)
	if r.temp.File == nil { // a write needs no lock, if the filesystem has none
		return r.target.ExplainCreate(err)
	}
	r.call.Log("temp created", r.temp.Name)
	return nil
}

// inherit checks that the target may be replaced, and notes its metadata.
func (r *replacement) inherit() error {
	t := r.target
	if err := t.Permitted(); err != nil || !t.Exists || t.IsLink() {
		return err
	}
	old, err := entry.Retried(r.call, t.Base, t.Dir.Raw.Meta)
	if err == nil && old.Mode.IsRegular() {
		r.spec.Old = old
	}
	return errs.Ignore(err, fs.ErrNotExist, disk.ErrLoop) // it has just gone, or become a link
}

// finishTemp gives the written temp its metadata, and the caller a look at it.
func (r *replacement) finishTemp() error {
	if err := r.temp.File.Apply(r.spec); err != nil {
		return err
	}
	r.call.Log("temp written", r.temp.Name)
	for _, fn := range r.call.Opts.BeforeCommit {
		if err := r.showTemp(fn); err != nil {
			return err
		}
	}
	return nil
}

// showTemp calls one function of [BeforeCommit].
func (r *replacement) showTemp(fn func(name string, staged *os.File) error) error {
	if fn == nil {
		return errs.ErrNilFunc
	}
	staged, err := r.temp.File.Expose()
	if err != nil {
		return err
	}
	defer staged.Close()
	if err := fn(r.call.Name, staged); err != nil {
		return errs.FromCallback(err)
	}
	// Any other file there would be published without having been synced.
	err = r.target.Dir.LeadsTo(r.temp.Name, r.temp.File)
	if errors.Is(err, fs.ErrNotExist) {
		return errs.Invalid("the new file was removed or replaced while it was being checked")
	}
	return err
}

// writeBack starts to send the temp to the disk, which leaves its sync less to wait for.
func (r *replacement) writeBack() {
	if r.same == nil && !r.call.Opts.NoSync {
		r.temp.File.WriteBack()
	}
}

// commit makes the staged file the target, durably.
func (r *replacement) commit() error {
	logged := cmp.Or(r.temp.Name, r.target.Base)
	if err := r.syncAndRename(); err != nil {
		return err
	}
	// Without this sync, a power cut could bring the old file back.
	return r.target.Dir.Publish(logged)
}

// syncAndRename is the part of a commit that files in one directory cannot share.
func (r *replacement) syncAndRename() error {
	defer r.discard()
	if r.same != nil { // whoever wrote it may not have synced it
		return r.call.SyncFile(r.same, r.target.Base)
	}
	// Without this sync, a power cut could keep the rename and lose the data.
	if err := r.call.SyncFile(r.temp.File, r.temp.Name); err != nil {
		return err
	}
	if err := r.temp.File.Seal(); err != nil {
		return err
	}
	// The temp stays locked until it is renamed, so Recover leaves it alone.
	if err := r.temp.Install(r.target.Base); err != nil {
		return r.target.ExplainRename(err)
	}
	r.call.Log("renamed", r.temp.Name)
	return nil
}

// discard lets go of the files, and removes the temp if it was not renamed.
func (r *replacement) discard() error {
	if r.same != nil {
		r.same.Close()
		r.same = nil
	}
	return r.temp.Discard()
}

// findSame reports whether the target is already what the write would make it,
// and if so keeps it open in r.same. In any doubt it reports false.
func (r *replacement) findSame(content io.ReaderAt, size int64) bool {
	t := r.target
	if !t.Exists || t.IsLink() || t.Info.Size != size || t.Replaceable() != nil {
		return false
	}
	if r.spec.Exact {
		if old, err := t.Dir.Raw.Meta(t.Base); err != nil || !old.Exactly(r.spec.Perm) {
			return false
		}
	}
	f, err := t.Dir.Open(t.Base, disk.ReadSync)
	if err != nil {
		return false
	}
	if !equal(f, content, size) {
		f.Close()
		return false
	}
	r.same = f
	r.call.Log("unchanged", t.Base)
	return true
}

// equal reports whether a and b, which should end at size, are the same.
func equal(a, b io.ReaderAt, size int64) bool {
	n := min(size+1, 64<<10)
	bufA, bufB := make([]byte, n), make([]byte, n)
	for off := int64(0); ; off += n {
		gotA, errA := a.ReadAt(bufA, off)
		gotB, errB := b.ReadAt(bufB, off)
		if !bytes.Equal(bufA[:gotA], bufB[:gotB]) {
			return false
		}
		if errA != nil || errB != nil {
			return errors.Is(errA, io.EOF) && errors.Is(errB, io.EOF)
		}
	}
}
