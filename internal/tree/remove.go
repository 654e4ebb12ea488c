// Package tree owns the work on whole directories: replacing one (replace.go),
// ending a swap that was cut short (parked.go), removing one so that it is whole
// or gone (remove.go), and clearing one that is in use (clear.go).
package tree

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// Remove removes t, whatever it is.
func Remove(t *entry.Target) error {
	b := bin{dir: t.Dir}
	// A parked tree goes first, and durably, or Recover could bring it back.
	parked, err := exists(t.Dir, names.ParkedOf(t.Base))
	if parked {
		err = b.removeDurably(names.ParkedOf(t.Base))
	}
	if err != nil {
		return err
	}
	if t.Exists {
		if err := b.remove(t.Base); err != nil {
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

// remove takes an entry out of sight, in one step if that can be done.
func (b *bin) remove(name string) error {
	// On Windows and on shares, a deleted file can keep its name while it is open.
	first, second := b.unlink, b.retire
	if disk.DeletesLate || !b.dir.Raw.Local() {
		first, second = b.retire, b.unlink
	}
	err := first(name)
	if errors.Is(err, fs.ErrExist) || disk.NoSpace(err) { // it has entries, or there is no room for a new name
		if secondErr := second(name); !errors.Is(secondErr, fs.ErrExist) {
			err = secondErr
		}
	}
	switch {
	case errors.Is(err, disk.ErrMountPoint):
		return fmt.Errorf("it is a mount point, which can be emptied (by Clear) but not removed, or in use on a file server: %w", err)
	case errors.Is(err, disk.ErrCrossDevice): // overlayfs renames no directory that came with the image
		return errs.Because(errPartRemains, b.dir.RemoveAll(name))
	}
	return errs.Ignore(err, fs.ErrNotExist)
}

func (b *bin) removeDurably(name string) error {
	if err := b.remove(name); err != nil {
		return err
	}
	return b.dir.Sync(name)
}

var errPartRemains = errors.New("it can only be removed piece by piece, and part of it remains")

// unlink deletes a file or an empty directory, which needs no free space.
func (b *bin) unlink(name string) error {
	if err := b.dir.Remove(name); err != nil {
		return err
	}
	b.dir.Call.Log("deleted", name)
	return nil
}

// retire renames an entry, for empty to delete.
func (b *bin) retire(name string) error {
	owner := name
	if n := (names.Parser{}).Parse(name); n.Kind == names.Parked || n.Kind == names.Next {
		owner = n.Owner // so that a Recover of that name alone finds it
	}
	to := names.NewRetired(owner)
	if err := b.dir.Rename(name, to); err != nil {
		return err
	}
	b.retired = append(b.retired, to)
	b.dir.Call.Log("retired", to)
	return nil
}

// empty makes the removals durable, and deletes the retired entries. In the
// other order, a power cut could undo a rename and keep some of the deletions.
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
