package entry

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A Dir is a directory that a call holds open, so that neither a chdir nor a
// rename can move the work elsewhere. Its methods retry and obey the call's
// options. Those of Raw do neither.
type Dir struct {
	Raw  disk.Dir
	Call *Call
	Path string // as the caller would spell it: empty, or ending in a separator
}

// Close lets go of the directory.
func (d Dir) Close() { d.Raw.Close() }

// Join returns the path of an entry.
func (d Dir) Join(name string) string { return tidy(d.Path + name) }

// OpenDir opens a directory below d.
func (d Dir) OpenDir(name string) (Dir, error) {
	raw, err := Retried(d.Call, name, d.Raw.OpenDir)
	return Dir{raw, d.Call, asDir(d.Path + name)}, err
}

// Lstat describes an entry.
func (d Dir) Lstat(name string) (disk.Info, error) { return Retried(d.Call, name, d.Raw.Lstat) }

// Open opens an entry.
func (d Dir) Open(name string, how disk.Access) (disk.File, error) {
	return Retried(d.Call, name, func(name string) (disk.File, error) { return d.Raw.Open(name, how) })
}

// Read returns the content of an entry.
func (d Dir) Read(name string, limit Limit) ([]byte, error) {
	return Confirmed(d.Call, name, func(name string) ([]byte, error) {
		f, err := d.Raw.Open(name, disk.Read)
		if err != nil {
			return nil, err
		}
		return load(f, limit)
	})
}

// Rename gives the entry from the name to, and replaces what is there.
func (d Dir) Rename(from, to string) error {
	return d.Call.Retry(from, func() error { return d.Raw.Rename(from, to) })
}

// Claim gives the entry from the name to, unless that exists. Where it takes
// a hard link to do so, from remains, and linked is true.
func (d Dir) Claim(from, to string) (linked bool, err error) {
	err = d.Call.Retry(from, func() error { return d.Raw.RenameNew(from, to) })
	if !errors.Is(err, errors.ErrUnsupported) {
		return false, err
	}
	err = d.Link(from, to)
	if err != nil {
		if info, _ := d.Raw.Lstat(from); d.Is(to, info.ID) {
			return true, nil // a file server did it, and its answer was lost
		}
	}
	return true, err
}

// Link gives a file a second name.
func (d Dir) Link(from, to string) error {
	return d.Call.Retry(from, func() error { return d.Raw.Link(from, to) })
}

// Remove deletes an entry, unless it is gone already.
func (d Dir) Remove(name string) error {
	return errs.Ignore(d.Call.Retry(name, func() error { return d.Raw.Remove(name) }), fs.ErrNotExist)
}

// RemoveAll deletes a tree, unless it is gone already.
func (d Dir) RemoveAll(name string) error {
	err := d.Call.Retry(name, func() error { return d.Raw.RemoveAll(name) })
	if errs.Ignore(err, fs.ErrNotExist) != nil {
		return err
	}
	d.Call.Log("deleted", name)
	return nil
}

// Sync makes the directory's entries durable, for the sake of the one named.
func (d Dir) Sync(entry string) error { return d.Call.sync(d.Raw.Sync, "directory synced", entry) }

// Publish is Sync for a write that readers can already see. It obeys NoDirSync.
func (d Dir) Publish(entry string) error {
	if d.Call.Opts.NoDirSync {
		return nil
	}
	return errs.Because(errs.ErrNotDurable, d.Sync(entry))
}

// LeadsTo returns nil if name is f, and [fs.ErrNotExist] if it no longer is.
func (d Dir) LeadsTo(name string, f disk.File) error {
	open, err := f.Stat()
	if err != nil {
		return err
	}
	named, err := d.Raw.Lstat(name)
	switch {
	case d.Call.Opts.Transient(err): // Windows denies access to a deleted file
		return fs.ErrNotExist
	case err != nil:
		return err
	case named.ID.Inode != open.ID.Inode:
		return fs.ErrNotExist
	case !open.Mode.IsRegular():
		return errs.Invalid(name + " is not a regular file")
	}
	return nil
}

// Is reports whether name is sure to be the entry with this id.
func (d Dir) Is(name string, id disk.ID) bool {
	info, err := d.Raw.Lstat(name)
	return err == nil && info.ID == id && id.Known()
}

// MayRemove foretells whether the caller would be allowed to remove an entry.
func (d Dir) MayRemove(name string) error {
	self, selfErr := d.Raw.Lstat(".")
	info, _ := d.Raw.Lstat(name)
	me := os.Geteuid()
	if self.Mode&fs.ModeSticky != 0 && me != 0 && me != self.UID && me != info.UID {
		return syscall.EPERM
	}
	return cmp.Or(selfErr, d.Raw.Writable("."))
}

// FreeKeptName returns a name to keep something of base's under, with the least
// free number from n on. Callers take n from its modification time, and not from
// chance, so that Inspect and Recover agree.
func (d Dir) FreeKeptName(base string, n int64) (name string, used int64, err error) {
	for n = max(n, 0); ; n++ {
		name = names.KeptAs(base, n)
		if _, err := d.Lstat(name); err != nil {
			return name, n, errs.Ignore(err, fs.ErrNotExist)
		}
	}
}

// IsEmptyDir reports whether an entry is sure to be an empty directory.
func (d Dir) IsEmptyDir(name string) bool {
	sub, err := d.Raw.OpenDir(name)
	if err != nil {
		return false
	}
	defer sub.Close()
	none, _ := isEmpty(sub)
	return none
}

func isEmpty(d disk.Dir) (bool, error) {
	for _, err := range d.List() {
		return false, err
	}
	return true, nil
}

// Trust applies the rule of Linux's protected_symlinks and protected_regular,
// whether or not the kernel does: in a directory like /tmp, an entry counts
// only if it is the caller's or the directory owner's.
func (d Dir) Trust(entry disk.Info) error {
	if entry.UID == os.Geteuid() {
		return nil
	}
	const public = fs.ModeSticky | 0o002
	self, err := d.Raw.Lstat(".")
	// Two owners whom this user namespace does not know need not be the same.
	if err == nil && self.Mode&public == public && (self.UID != entry.UID || entry.UID < 0) {
		return planted{}
	}
	return err
}

// planted is the error for an entry that anyone could have put in our way.
type planted struct{}

func (planted) Unwrap() error { return fs.ErrPermission }
func (planted) Error() string { return "owned by a stranger in a sticky, world-writable directory" }
