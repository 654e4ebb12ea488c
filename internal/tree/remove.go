// Package tree owns the work on whole directories: removing one so that it is
// whole or gone, and clearing one that is in use.
package tree

import (
	"fmt"
	"io/fs"

	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// Remove removes t, whatever it is.
func Remove(t *entry.Target) error {
	b := bin{dir: t.Dir}
	if t.Exists {
		if err := b.retire(t.Base); err != nil {
			return err
		}
	}
	// A missing entry is synced too: whoever removed it may not have.
	return b.empty()
}

// A bin holds the entries of a directory that are retired and not yet deleted.
type bin struct {
	dir     entry.Dir
	retired []string
}

// retire renames an entry out of sight.
func (b *bin) retire(name string) error {
	to := names.NewRetired(name)
	if err := b.dir.Rename(name, to); err != nil {
		return errs.Ignore(err, fs.ErrNotExist)
	}
	b.retired = append(b.retired, to)
	b.dir.Call.Log("retired", to)
	return nil
}

// empty deletes the retired entries. It syncs first, or a power cut could undo
// a rename and keep some of the deletions.
func (b *bin) empty() (first error) {
	retired := b.retired
	b.retired = nil
	if err := b.dir.Sync("."); err != nil {
		return errs.Because(errs.ErrNotDurable, err)
	}
	for _, name := range retired {
		if err := b.dir.RemoveAll(name); err != nil && first == nil {
			first = fmt.Errorf("removed, but its content remains as %s: %w", name, err)
		}
	}
	return first
}
