package atomicfile

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// WriteFiles is [WriteFile] for each name and content in files, several times
// faster than a loop. Each file still gets its own sync, but the syncs overlap,
// and files in one directory share that directory's.
//
// Each file is atomic, not the set. A failed file does not stop the rest; the
// errors come back joined, and each says which outcome its file had. A name
// given twice ends with its later content. If ctx ends, the files accepted so
// far are finished, and the error includes the context's, with the name of the
// file that was turned away, if there is one.
//
// Memory and descriptors stay bounded however long the sequence is, and it may
// reuse a buffer once its yield returns. It must not change what a directory's
// path means, by a chdir, say, as directories are held open.
func WriteFiles(ctx context.Context, files iter.Seq2[string, []byte], perm fs.FileMode, opts ...Option) error {
	b := &batch{call: newCall(context.WithoutCancel(ctx), "write", "", opts), dirs: map[string]*sharedDir{}, busy: map[entryKey]bool{}}
	if files == nil {
		return b.fail(errNilFunc)
	}
	defer b.settle() // if files panics
	var ended error
	for name, data := range files {
		if ended = b.failAt(name, ctx.Err()); ended != nil {
			break
		}
		c := *b.call
		c.name = name
		b.note(name, b.add(&c, data, perm))
	}
	ended = cmp.Or(ended, ctx.Err()) // the sequence may have stopped itself for that reason
	b.settle()
	return errors.Join(append(b.errs, ended)...)
}

// These bounds keep a batch near 200 descriptors at most.
const (
	lotSize     = 48   // files, one descriptor each
	maxLots     = 2    // being committed, while a third is staged
	maxDirs     = 24   // two descriptors each
	maxSyncs    = 16   // at once, in a lot
	maxUnsynced = 4096 // names, to tell of a failed directory sync
)

// A batch stages a whole lot of files before it syncs any, so that the first
// sync finds them all on their way to the disk, and one journal commit serves
// them all. Meanwhile it stages the next lot.
type batch struct {
	*call
	dirs     map[string]*sharedDir
	staged   []*pending
	lots     []lot
	busy     map[entryKey]bool // staged, or in a lot
	unsynced int
	errs     []error
}

// A lot is files that are being committed.
type lot struct {
	files    []*pending
	outcomes chan []error
}

// An entryKey is the same for any two spellings of one directory entry.
type entryKey struct {
	dir  disk.ID
	base string
}

func keyOf(t *target) entryKey { return entryKey{t.Dir.(*sharedDir).id, strings.ToLower(t.base)} }

// A sharedDir stays open, and unsynced, for all the files in it.
type sharedDir struct {
	disk.Dir
	id      disk.ID
	changed []string // the callers' names
}

func (*sharedDir) Close() error { return nil }

func (b *batch) note(name string, err error) {
	if err != nil {
		b.errs = append(b.errs, b.failAt(name, err))
	}
}

func (b *batch) add(c *call, data []byte, perm fs.FileMode) error {
	if b.unsynced >= maxUnsynced {
		b.settle()
	}
	t, err := c.locateIn(func(path string) (dir, error) { return b.share(c, path) })
	if err != nil {
		return err
	}
	// What a write does depends on what is there, so an earlier one must land.
	if b.busy[keyOf(t)] {
		b.drain()
		if err := t.stat(); err != nil {
			return err
		}
	}
	c.NoDirSync = true // settle does it
	p, err := t.prepare(data, perm)
	if err != nil {
		return err
	}
	b.busy[keyOf(t)] = true
	if b.staged = append(b.staged, p); len(b.staged) == lotSize {
		b.launch()
	}
	return nil
}

func (b *batch) share(c *call, path string) (dir, error) {
	if b.dirs[path] == nil {
		if len(b.dirs) == maxDirs {
			b.settle()
		}
		d, err := c.openParent(path)
		if err != nil {
			return d, err
		}
		self, err := d.Lstat(".")
		if err != nil {
			d.Close()
			return d, err
		}
		b.dirs[path] = &sharedDir{Dir: d.Dir, id: self.ID}
	}
	return dir{b.dirs[path], c, path}, nil
}

// launch starts to commit the staged files, once there is room.
func (b *batch) launch() {
	if b.staged == nil {
		return
	} else if len(b.lots) == maxLots {
		b.land()
	}
	l := lot{b.staged, make(chan []error)}
	b.lots, b.staged = append(b.lots, l), nil
	go func() {
		for _, p := range l.files {
			if !p.NoSync {
				p.file.WriteBack()
			}
		}
		l.outcomes <- each(l.files, (*pending).commit)
	}()
}

// land waits for the oldest lot.
func (b *batch) land() {
	l := b.lots[0]
	b.lots = b.lots[1:]
	for i, err := range <-l.outcomes {
		p := l.files[i]
		delete(b.busy, keyOf(p.target))
		if b.note(p.name, err); err == nil {
			d := p.Dir.(*sharedDir)
			d.changed = append(d.changed, p.name)
			b.unsynced++
		}
	}
}

// drain puts all files so far in place.
func (b *batch) drain() {
	for b.launch(); len(b.lots) > 0; {
		b.land()
	}
}

// settle makes all so far durable, and lets go of the directories.
func (b *batch) settle() {
	b.drain()
	dirs := slices.Collect(maps.Values(b.dirs))
	for i, err := range each(dirs, b.syncDir) {
		for _, name := range dirs[i].changed {
			b.note(name, err)
		}
	}
	clear(b.dirs)
	b.unsynced = 0
}

func (b *batch) syncDir(d *sharedDir) error {
	defer d.Dir.Close()
	if len(d.changed) == 0 {
		return nil
	}
	c := *b.call
	c.name = d.changed[len(d.changed)-1]
	return dir{Dir: d.Dir, call: &c}.publish(".")
}

// each calls do on all items, several at once, and returns the errors in order.
func each[T any](items []T, do func(T) error) []error {
	errs := make([]error, len(items))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(items), maxSyncs) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
				errs[i] = do(items[i])
			}
		})
	}
	workers.Wait()
	return errs
}
