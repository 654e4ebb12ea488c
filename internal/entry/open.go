package entry

import (
	"errors"
	"io/fs"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/errs"
)

// An Opener opens the directory at a path that is empty or ends in a separator.
type Opener func(c *Call, path string) (Dir, error)

// OpenExisting is the [Opener] that creates nothing.
func OpenExisting(c *Call, path string) (Dir, error) {
	raw, err := Retried(c, path, c.Opts.FS.OpenDir)
	return Dir{raw, c, path}, err
}

// OpenParent is the [Opener] for an entry that may have to be created. It obeys
// WithParents.
func OpenParent(c *Call, path string) (Dir, error) {
	d, err := OpenExisting(c, path)
	above, base, _ := split(path)
	if !c.Opts.Parents || base == "" || errs.Ignore(err, fs.ErrNotExist) != nil {
		return d, err
	}
	missing := err != nil
	if !missing {
		// An empty directory may be the work of a call that has not synced it
		// yet, or died first. One with an entry is past that point.
		if none, err := isEmpty(d.Raw); !none && err == nil {
			return d, nil
		}
		d.Close()
	}

	parent, err := OpenParent(c, above)
	if !missing && errors.Is(err, fs.ErrPermission) { // then no such call made it
		return OpenExisting(c, path)
	}
	if err != nil {
		return Dir{}, err
	}
	defer parent.Close()
	if missing && base != ".." {
		name, err := disk.EntryName(above, base)
		if err == nil {
			err = parent.Raw.Mkdir(name, c.Opts.ParentPerm)
		}
		if errs.Ignore(err, fs.ErrExist) != nil {
			return Dir{}, err
		}
	}
	// Even under NoDirSync, as a later call that finds an entry relies on it.
	if err := parent.Sync(base); err != nil {
		return Dir{}, err
	}
	return OpenExisting(c, path)
}

// OpenTop opens c's name itself as a directory.
func OpenTop(c *Call) (Dir, error) {
	if err := c.Check(); err != nil {
		return Dir{}, err
	}
	if _, err := stat(c); errors.Is(err, planted{}) {
		return Dir{}, err
	}
	return OpenExisting(c, asDir(c.Name))
}
