package atomicfile

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/atomicfile/atomicfile/internal/names"
)

// RemoveAll removes the named file, link or tree in one step: after a crash it
// is whole or gone, never half there. A missing entry is not an error.
//
// It renames the entry to a retired name, syncs the directory, and deletes it.
// After nil, the entry stays gone through a power cut. After [ErrNotDurable] it
// is gone, but may come back whole. If only the deleting fails, the error says
// so and names what remains. [Recover] deletes what either case, or a crash,
// leaves. Any other error means that nothing has changed.
func RemoveAll(name string, opts ...Option) error {
	c := newCall(context.Background(), "remove", name, opts)
	if _, last := filepath.Split(strings.TrimRight(filepath.ToSlash(name), "/")); name != "" && (last == "" || last == "." || last == "..") {
		return c.fail(invalid("name the directory from its parent"))
	}
	t, err := c.locate(false, false, c.openDir)
	if c.absent(err) {
		return nil
	} else if err != nil {
		return c.fail(err)
	}
	defer t.Close()
	var retired []string
	if t.exists {
		if retired, err = t.retire(nil, t.base); err != nil {
			return c.fail(err)
		}
	}
	// A missing entry is synced too: whoever removed it may not have.
	return c.fail(t.purge(retired))
}

// retire renames an entry out of sight, and appends its new name to retired.
func (d dir) retire(retired []string, name string) ([]string, error) {
	to := names.NewRetired(name)
	if err := d.rename(name, to); err != nil {
		return retired, ignore(err, fs.ErrNotExist)
	}
	d.log("retired", to)
	return append(retired, to), nil
}

// purge deletes retired entries. It syncs first, or a power cut could undo the
// rename and keep some of the deletions.
func (d dir) purge(retired []string) (err error) {
	if err := d.sync("."); err != nil {
		return because(ErrNotDurable, err)
	}
	for _, name := range retired {
		if e := d.removeAll(name); e != nil && err == nil {
			err = fmt.Errorf("removed, but its content remains as %s: %w", name, e)
		}
	}
	return err
}

func (d dir) removeAll(name string) error {
	err := ignore(d.retry(name, func() error { return d.RemoveAll(name) }), fs.ErrNotExist)
	if err == nil {
		d.log("deleted", name)
	}
	return err
}
