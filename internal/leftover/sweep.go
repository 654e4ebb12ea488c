package leftover

import (
	"cmp"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/lockfile"
	"github.com/atomicfile/atomicfile/internal/names"
)

// staleAfter is the age at which a temp that cannot be locked counts as dead.
const staleAfter = time.Hour

// Sweep removes the leftovers that hold nothing saved, if their owner is dead.
func Sweep(p *Pass, d entry.Dir, found Listing) {
	syncDir := sync.OnceValue(func() error { return d.Sync(".") })
	for _, e := range found.Entries {
		if p.Call.Ctx.Err() != nil {
			return
		}
		var err error
		switch e.Name.Kind {
		case names.Temp:
			err = removeTemp(p, d, e)
		case names.OtherTemp:
			err = removeIfStale(p, d, e.Name.Base)
		case names.Lock:
			if !d.Raw.Local() { // it is meant to stay
				continue
			}
			err = removeLock(p, d, e.Name.Base)
		case names.Retired:
			err = removeRetired(p, d, e.Name.Base, syncDir)
		default:
			continue
		}
		path := d.Join(e.Name.Base)
		switch {
		case err == nil:
			p.Report.Removed = append(p.Report.Removed, path)
		case errors.Is(err, disk.ErrHeld):
			p.Report.Busy = append(p.Report.Busy, path)
		default:
			// A temp that is gone was renamed by its writer, and is not ours to report.
			p.FailOrSkip(path, err)
		}
	}
}

// cannotTell reports whether locking failed for a reason that says nothing of
// whether the file has a holder.
func cannotTell(c *entry.Call, err error) bool {
	return errs.Is(err, fs.ErrPermission, errors.ErrUnsupported) || c.Opts.Transient(err)
}

func removeTemp(p *Pass, d entry.Dir, e Entry) error {
	name := e.Name.Base
	if !e.Type.IsRegular() { // a link can go at once, as Symlink makes another
		return remove(p, d, name)
	}
	f, err := lockfile.OpenLocked(d, name, entry.Exclusive)
	if cannotTell(p.Call, err) {
		return removeIfStale(p, d, name)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return remove(p, d, name)
}

func removeIfStale(p *Pass, d entry.Dir, name string) error {
	info, err := d.Lstat(name)
	if err != nil {
		return err
	}
	if time.Since(info.ModTime) < staleAfter {
		return disk.ErrHeld
	}
	return remove(p, d, name)
}

func remove(p *Pass, d entry.Dir, name string) error {
	if p.Dry {
		return d.MayRemove(name)
	}
	if err := p.Call.Retry(name, func() error { return d.Raw.Remove(name) }); err != nil {
		return err
	}
	p.Call.Log("deleted", name)
	return nil
}

func removeLock(p *Pass, d entry.Dir, name string) error {
	f, err := lockfile.OpenLocked(d, name, entry.Exclusive)
	if cannotTell(p.Call, err) {
		return cmp.Or(d.MayRemove(name), disk.ErrHeld)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if p.Dry {
		return d.MayRemove(name)
	}
	err = lockfile.Unlink(d, name, f)
	if p.Call.Opts.Transient(err) {
		return disk.ErrHeld
	}
	if err == nil {
		p.Call.Log("deleted", name)
	}
	return err
}

func removeRetired(p *Pass, d entry.Dir, name string, syncDir func() error) error {
	if p.Dry {
		return d.MayRemove(name)
	}
	// A retired tree may be deleted only once its rename is durable.
	if err := syncDir(); err != nil {
		return err
	}
	return d.RemoveAll(name)
}
