package atomicfile

import (
	"context"
	"io/fs"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/names"
)

// Symlink makes newname a symbolic link to oldname. Unlike [os.Symlink] it
// replaces a link or a regular file that is there, and newname is never
// absent. It ends in one of the three outcomes in the package's documentation.
func Symlink(oldname, newname string, opts ...Option) error {
	c := newCall(context.Background(), "symlink", newname, opts)
	c.NoFollow = true
	if err := (&call{name: oldname}).check(); err != nil {
		return c.fail(err)
	}
	t, err := c.locateFile()
	if err != nil {
		return c.fail(err)
	}
	defer t.Close()
	if err := t.permitted(); err != nil {
		return c.fail(err)
	}
	if err := t.relink(oldname); err != nil {
		return c.fail(err)
	}
	return c.fail(t.publish(t.base))
}

func (t *target) relink(text string) error {
	if t.IfAbsent {
		err := t.Symlink(text, t.base)
		if err == nil {
			t.log("created", t.base)
		}
		return err
	}
	if t.IfChanged && t.isLink() {
		if old, err := t.Readlink(t.base); err == nil && old == text {
			t.log("unchanged", t.base)
			return nil
		}
	}
	// A link cannot be locked, so Recover may remove the temp at any moment.
	for range maxRaces {
		temp := names.NewTemp(t.base)
		if err := t.Symlink(text, temp); err != nil {
			return err
		}
		t.log("temp created", temp)
		err := t.rename(temp, t.base)
		if err == nil {
			t.log("renamed", temp)
			return nil
		}
		if _ = t.remove(temp); !is(err, fs.ErrNotExist) {
			return t.explain(err)
		}
	}
	return syscall.ENOENT
}
