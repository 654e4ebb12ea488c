package tree

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/leftover"
	"github.com/atomicfile/atomicfile/internal/lockfile"
)

const (
	maxGates   = 32  // descriptors that a Clear spends on its places in line
	maxRetired = 256 // trees that share one sync
)

// A clearing is one call of Clear. It works in rounds: it lists the directory,
// and removes each unwanted family whose lock is free.
type clearing struct {
	pass *leftover.Pass
	dir  entry.Dir
	bin  bin

	families map[string]family // at the last listing
	key      func(name string) string
	held     *lockfile.Lock            // that of the entry in hand
	busy     map[string]*lockfile.Lock // by name, those that someone else had
	done     map[string]bool           // removed, or left to the entry that it is an alias of
	unsynced bool
}

// Clear removes each entry of d that keep does not claim, under its lock. The
// errors go to p.
func Clear(p *leftover.Pass, d entry.Dir, keep func(name string) bool) {
	c := &clearing{
		pass: p, dir: d, bin: bin{dir: d},
		held: &lockfile.Lock{}, busy: map[string]*lockfile.Lock{}, done: map[string]bool{},
		unsynced: true, // whoever emptied it before us may not have synced
	}
	defer c.releaseAll()
	p.Fail(p.Call.Name, errs.Ignore(c.run(keep), fs.ErrNotExist))
	for _, name := range slices.Sorted(maps.Keys(c.busy)) {
		p.Fail(d.Join(name), errs.Because(disk.ErrLocked, p.Call.Ctx.Err()))
	}
}

func (c *clearing) run(keep func(name string) bool) error {
	found, err := c.list()
	if err != nil {
		return err
	}
	var unwanted []string
	for _, f := range c.families {
		unwanted = append(unwanted, f.name)
	}
	slices.Sort(unwanted)
	if keep != nil {
		unwanted = slices.DeleteFunc(unwanted, keep)
	}
	leftover.Sweep(c.pass, c.dir, found) // first, as that may make room on a full disk

	ctx, pause := c.pass.Call.Ctx, lockfile.Pause()
	for {
		if err := c.round(unwanted); err != nil || len(unwanted) == 0 {
			return err
		}
		if len(c.busy) > 0 {
			pause.Sleep(ctx)
			if ctx.Err() != nil {
				return nil //nolint:nilerr // each busy entry has an error of its own
			}
		}
		began := time.Now()
		if _, err := c.list(); err != nil {
			return err
		}
		pause.Next = max(pause.Next, time.Since(began)) // so that waiting stays cheap in a large directory
		unwanted = c.unfinished()
	}
}

func (c *clearing) list() (found leftover.Listing, err error) {
	c.families, found, err = listFamilies(c.pass, c.dir)
	c.key = found.Key
	return found, err
}

// unfinished returns the names for another round: those that were busy, and
// those that are gone but for a backup, made after we had looked or under an alias.
func (c *clearing) unfinished() []string {
	again := slices.Sorted(maps.Keys(c.busy))
	for _, f := range c.families {
		if !c.done[f.name] || f.listed || c.busy[f.name] != nil {
			continue
		}
		if _, err := c.dir.Lstat(f.name); err != nil {
			again = append(again, f.name)
		}
	}
	return again
}

// round removes what it can of these names. It fails only if the context ends
// before it has tried them all.
func (c *clearing) round(unwanted []string) error {
	defer c.flush()
	gates := 0
	for _, name := range unwanted {
		if err := c.pass.Call.Ctx.Err(); err != nil && c.busy[name] == nil {
			return err
		}
		err := c.lock(name, gates < maxGates)
		// On a full disk there may be no room for a lock file. Then there is none, and so no holder.
		if err == nil || disk.NoSpace(err) {
			err = c.removeFamily(name)
		}
		if errors.Is(err, disk.ErrLocked) {
			c.busy[name], c.held = c.held, &lockfile.Lock{}
			gates++
			continue
		}
		delete(c.busy, name)
		c.done[name], c.unsynced = err == nil, true
		c.pass.Fail(c.dir.Join(name), err)
		if len(c.bin.retired) >= maxRetired {
			c.flush()
		}
	}
	return nil
}

// lock trades the lock in hand for that of name. It lines up only for an entry
// that has been busy before.
func (c *clearing) lock(name string, mayLineUp bool) error {
	prev := c.held
	c.held = c.busy[name]
	if c.held == nil {
		c.held = lockfile.New(c.dir, name, entry.Exclusive)
		return c.held.TakeOver(prev)
	}
	prev.Release()
	if mayLineUp {
		return c.held.LineUp()
	}
	return c.held.Poll()
}

// removeFamily removes an entry and its leftovers. Backups go first, oldest
// first and each durably, so that after a crash Recover cannot put an older
// content in the place of a newer.
func (c *clearing) removeFamily(name string) error {
	if alias, err := c.isAlias(name); alias || err != nil {
		return err
	}
	ordered, err := oldestFirst(c.dir, c.families[c.key(name)].leftovers)
	if err != nil {
		return err
	}
	for _, backup := range ordered {
		if err := c.bin.removeDurably(backup); err != nil {
			return err
		}
	}
	return c.bin.remove(name)
}

// isAlias guards against removing an entry that keep was not asked about. If only
// its leftovers were listed and yet it is there, it is new, or it is listed under
// another name, as where the two Unicode spellings of a letter count as one.
func (c *clearing) isAlias(name string) (bool, error) {
	if c.families[c.key(name)].listed {
		return false, nil
	}
	if _, err := c.dir.Lstat(name); err != nil {
		return false, errs.Ignore(err, fs.ErrNotExist)
	}
	_, err := c.list()
	return !c.families[c.key(name)].listed, err
}

// flush makes the removals so far durable, and frees their space.
func (c *clearing) flush() {
	c.held.Release()
	if c.unsynced {
		c.unsynced = false
		c.pass.Fail(c.pass.Call.Name, c.bin.empty())
	}
}

func (c *clearing) releaseAll() {
	for _, lock := range c.busy {
		defer lock.Release()
	}
}
