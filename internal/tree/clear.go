package tree

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/leftover"
	"github.com/atomicfile/atomicfile/internal/lockfile"
	"github.com/atomicfile/atomicfile/internal/names"
	"github.com/atomicfile/atomicfile/internal/repair"
)

// maxGates bounds the descriptors that a Clear spends on its places in line.
const maxGates = 32

type clearing struct {
	pass *leftover.Pass
	dir  entry.Dir
	bin  bin
}

type unwanted struct {
	name string
	lock *lockfile.Lock
}

// Clear removes each entry of d that keep does not claim, under its lock. The
// errors go to p.
func Clear(p *leftover.Pass, d entry.Dir, keep func(name string) bool) {
	c, ctx := &clearing{p, d, bin{dir: d}}, p.Call.Ctx
	families, ours, err := listFamilies(p, d)
	if err != nil {
		p.Fail(p.Call.Name, errs.Ignore(err, fs.ErrNotExist))
		return
	}
	var left []unwanted
	for _, name := range slices.Sorted(maps.Keys(families)) {
		if keep == nil || !keep(name) {
			left = append(left, unwanted{name, lockfile.New(d, name, entry.Exclusive)})
		}
	}
	leftover.Sweep(p, d, ours) // first, as that may make room on a full disk
	if left == nil {
		p.Fail(p.Call.Name, c.bin.empty())
		return
	}
	pause := lockfile.Pause()
	for ctx.Err() == nil {
		left = c.removeFree(left)
		if left == nil {
			break
		}
		pause.Sleep(ctx)
	}
	for _, u := range left {
		u.lock.Release()
		p.Fail(d.Join(u.name), errs.Because(disk.ErrHeld, ctx.Err()))
	}
}

// removeFree removes the entries whose lock is free, and returns the rest.
func (c *clearing) removeFree(entries []unwanted) (busy []unwanted) {
	for batch := range slices.Chunk(entries, repair.BatchSize(len(entries))) {
		if c.pass.Call.Ctx.Err() != nil {
			busy = append(busy, batch...)
			continue
		}
		var locked []unwanted
		for _, u := range batch {
			err := disk.ErrHeld
			if !u.lock.IsNext() {
				err = u.lock.Poll()
			}
			if errors.Is(err, disk.ErrHeld) && (u.lock.IsNext() || len(busy) < maxGates) {
				err = u.lock.LineUp()
			}
			switch {
			case err == nil:
				locked = append(locked, u)
			case errors.Is(err, disk.ErrHeld):
				busy = append(busy, u)
			default:
				c.pass.Fail(c.dir.Join(u.name), err)
			}
		}
		if locked != nil {
			c.removeLocked(locked)
		}
	}
	return busy
}

// removeLocked removes the families of these entries, and releases their locks.
func (c *clearing) removeLocked(locked []unwanted) {
	// A holder may have made backups since we last looked.
	families, _, listErr := listFamilies(c.pass, c.dir)
	for _, u := range locked {
		err := listErr
		if err == nil {
			err = c.removeFamily(u.name, families[u.name])
		}
		c.pass.Fail(c.dir.Join(u.name), err)
		u.lock.Release()
	}
	c.pass.Fail(c.pass.Call.Name, c.bin.empty())
}

// removeFamily removes an entry and its leftovers. Backups go first, oldest
// first and each durably, so that after a crash Recover cannot put an older
// content in the place of a newer.
func (c *clearing) removeFamily(name string, leftovers []names.Name) error {
	ordered, err := oldestFirst(c.dir, leftovers)
	if err != nil {
		return err
	}
	for _, backup := range ordered {
		if err := c.bin.retire(backup); err != nil {
			return err
		}
		if err := c.dir.Sync(backup); err != nil {
			return err
		}
	}
	return c.bin.retire(name)
}
