package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// swap gives the new tree the target's name, in one step if it can. It reports
// whether it has parked the old tree instead.
func (r *replacement) swap() (parked bool, err error) {
	d, base := r.dir, r.target.Base
	for range entry.MaxRaces {
		if err := r.check(); err != nil {
			return false, err
		}
		if r.target.Exists {
			err = d.Call.Retry(r.staged, func() error { return d.Raw.Exchange(r.staged, base) })
		} else {
			err = moveTree(d, r.staged, base)
		}
		if errors.Is(err, errors.ErrUnsupported) {
			return true, r.swapByTwoRenames()
		}
		if err == nil || d.Is(base, r.stagedID) { // a file server's answer can be lost
			return false, nil
		}
		if !errs.Is(err, fs.ErrExist, fs.ErrNotExist) { // which mean that it has just come or gone
			break
		}
	}
	return false, r.explain(err)
}

// swapByTwoRenames takes the steps that parked.go describes. If one fails, it
// does what Recover would after a crash there.
func (r *replacement) swapByTwoRenames() error {
	if len(names.ParkedOf(r.target.Base)) > names.MaxName {
		return errs.Because(errs.ErrNotReplaceable, syscall.ENAMETOOLONG)
	}
	var did outcome
	var undoErr error
	err := entry.OrUndo(r.renameTwice, func() error {
		did, undoErr = r.endSwap()
		return nil
	})
	switch {
	case did.superseded && undoErr == nil: // the last rename was made, and a file server's answer was lost
		return nil
	case did.keptAs != "":
		return fmt.Errorf("its name was taken during the swap, and the old directory is kept as %s: %w", did.keptAs, err)
	case undoErr != nil && !did.promoted:
		return fmt.Errorf("%w; if the old directory is missing, it waits to be recovered as %s", err, names.ParkedOf(r.target.Base))
	}
	return r.explain(err)
}

func (r *replacement) renameTwice() error {
	d, base := r.dir, r.target.Base
	next, parked := names.NextOf(base), names.ParkedOf(base)
	if err := moveTree(d, r.staged, next); err != nil {
		return err
	}
	if err := d.Sync(next); err != nil {
		return err
	}
	if err := moveTree(d, base, parked); err != nil {
		return err
	}
	d.Call.Log("parked", parked)
	if err := moveTree(d, next, base); err != nil && !d.Is(base, r.stagedID) {
		return err
	}
	return nil
}

// explain says why the directory can never be replaced, if that is what err means.
func (r *replacement) explain(err error) error {
	switch {
	case errors.Is(err, disk.ErrMountPoint):
		return errs.NotReplaceable("it is a mount point (mount its parent instead)", err)
	case errors.Is(err, disk.ErrCrossDevice):
		return errs.NotReplaceable("it cannot be renamed, like any directory that came with a container's image", err)
	}
	return r.target.ExplainRename(err)
}
