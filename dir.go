package atomicfile

import (
	"errors"
	"io/fs"
	"os"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A dir is a directory that a call holds open, so that neither a chdir nor a
// rename can move the work elsewhere. Its lower-case methods retry.
type dir struct {
	disk.Dir
	*call
	path string // as the caller would spell it: empty, or ending in a separator
}

func (c *call) openDir(path string) (dir, error) {
	d, err := retried(c, path, c.FS.OpenDir)
	return dir{d, c, path}, err
}

// openParent opens the directory of an entry that may have to be created.
func (c *call) openParent(path string) (dir, error) {
	d, err := c.openDir(path)
	above, base, _ := split(path)
	if !c.Parents || base == "" || ignore(err, fs.ErrNotExist) != nil {
		return d, err
	}
	missing := err != nil
	if !missing {
		// An empty directory may be the work of a call that has not synced it
		// yet, or died first. One with an entry is past that point.
		if none, err := empty(d); !none && err == nil {
			return d, nil
		}
		d.Close()
	}
	parent, err := c.openParent(above)
	if err == nil {
		defer parent.Close()
		if missing && base != ".." {
			err = ignore(parent.Mkdir(base, c.ParentPerm), fs.ErrExist)
		}
		if err == nil && !c.NoDirSync {
			err = parent.sync(base)
		}
	} else if !missing {
		err = ignore(err, fs.ErrPermission) // then no such call made it
	}
	if err != nil {
		return dir{}, err
	}
	return c.openDir(path)
}

func empty(d disk.Dir) (bool, error) {
	for _, err := range d.List() {
		return false, err
	}
	return true, nil
}

// emptyDir reports whether an entry is sure to be an empty directory.
func (d dir) emptyDir(name string) bool {
	sub, err := d.OpenDir(name)
	if err != nil {
		return false
	}
	defer sub.Close()
	none, _ := empty(sub)
	return none
}

// join returns the path of an entry.
func (d dir) join(name string) string { return tidy(d.path + name) }

func (d dir) lstat(name string) (disk.Info, error) { return retried(d.call, name, d.Lstat) }

func (d dir) open(name string, how disk.Access) (disk.File, error) {
	return retried(d.call, name, func(name string) (disk.File, error) { return d.Open(name, how) })
}

func (d dir) rename(from, to string) error {
	return d.retry(from, func() error { return d.Rename(from, to) })
}

// claim gives the entry from the name to, unless that exists. Where it takes
// a hard link to do so, from remains, and linked is true.
func (d dir) claim(from, to string) (linked bool, err error) {
	err = d.retry(from, func() error { return d.RenameNew(from, to) })
	if !is(err, errors.ErrUnsupported) {
		return false, err
	}
	return true, d.link(from, to)
}

func (d dir) link(from, to string) error {
	return d.retry(from, func() error { return d.Link(from, to) })
}

// remove deletes an entry, unless it is gone already.
func (d dir) remove(name string) error {
	return ignore(d.retry(name, func() error { return d.Remove(name) }), fs.ErrNotExist)
}

// sync makes the directory's entries durable, for the sake of the one named.
func (d dir) sync(entry string) error { return d.flush(d.Dir, "directory synced", entry) }

// flush syncs a file or a directory. It never retries: a failed sync marks the
// pages clean, so a second would succeed and prove nothing.
func (c *call) flush(f interface{ Sync() error }, step, entry string) error {
	if c.NoSync {
		return nil
	}
	err := ignore(f.Sync(), errors.ErrUnsupported)
	if err == nil {
		c.log(step, entry)
	}
	return err
}

// publish makes a change durable that readers can already see.
func (d dir) publish(entry string) error {
	if d.NoDirSync {
		return nil
	}
	return because(ErrNotDurable, d.sync(entry))
}

// leadsTo returns nil if name is f, and [fs.ErrNotExist] if it no longer is.
func (d dir) leadsTo(name string, f disk.File) error {
	held, err := f.Stat()
	if err != nil {
		return err
	}
	named, err := d.Lstat(name)
	switch {
	case d.Transient(err), err == nil && named.ID.Inode != held.ID.Inode: // Windows denies access to a deleted file
		return fs.ErrNotExist
	case err == nil && !held.Mode.IsRegular():
		return invalid(name + " is not a regular file")
	}
	return err
}

// planted is the error for an entry that anyone could have put in our way.
type planted struct{}

func (planted) Error() string { return "owned by a stranger in a sticky, world-writable directory" }

// trust applies the rule of Linux's protected_symlinks and protected_regular,
// whether or not the kernel does: in a directory like /tmp, an entry counts
// only if it is the caller's or the directory owner's.
func (d dir) trust(entry disk.Info) error {
	if entry.UID == os.Geteuid() {
		return nil
	}
	const public = fs.ModeSticky | 0o002
	self, err := d.Lstat(".")
	if err == nil && self.Mode&public == public && self.UID != entry.UID {
		return planted{}
	}
	return err
}
