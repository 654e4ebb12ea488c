// Package batch overlaps the syncs of many files. It owns the order of that
// work and its bounds, and is given the write itself as a function.
package batch

import (
	"maps"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
)

// These bounds keep a batch near 200 descriptors at most.
const (
	lotSize     = 48   // files, one descriptor each
	maxLots     = 2    // being committed, while a third is staged
	maxDirs     = 24   // two descriptors each
	maxUnsynced = 4096 // names, to tell of a failed directory sync
)

// A Staged is a file that has been written and not yet synced.
type Staged struct {
	File disk.File
	// Finish syncs the file, puts it in place and closes it. It does not sync
	// the directory.
	Finish func() error
}

// A Batch stages a whole lot of files before it syncs any, so that the first
// sync finds them all on their way to the disk, and one journal commit serves
// them all. Meanwhile it stages the next lot.
type Batch struct {
	call  *entry.Call
	stage func(t *entry.Target, data []byte) (Staged, error)

	dirs     map[string]*sharedDir
	staged   []write
	lots     []lot
	inFlight map[entryKey]bool // staged, or in a lot
	unsynced int
	errs     []error
}

// A write is a staged file with the entry that it is for.
type write struct {
	staged Staged
	name   string // the caller's
	dir    *sharedDir
	key    entryKey
}

// A lot is files that are being committed.
type lot struct {
	writes []write
	wait   func() []error
}

// An entryKey is the same for any two spellings of one directory entry.
type entryKey struct {
	dir  disk.ID
	base string
}

// A sharedDir stays open, and unsynced, for all the files in it.
type sharedDir struct {
	raw     disk.Dir
	id      disk.ID
	changed []string // the callers' names
}

// keptOpen is a directory that its borrower cannot close.
type keptOpen struct{ disk.Dir }

func (keptOpen) Close() error { return nil }

// New returns an empty batch. The caller must end it with [Batch.Flush].
func New(c *entry.Call, stage func(t *entry.Target, data []byte) (Staged, error)) *Batch {
	return &Batch{call: c, stage: stage, dirs: map[string]*sharedDir{}, inFlight: map[entryKey]bool{}}
}

// Add starts to write a file. It does not keep data.
func (b *Batch) Add(name string, data []byte) { b.fail(name, b.add(name, data)) }

// Errors returns one for each file that has failed so far.
func (b *Batch) Errors() []error { return b.errs }

func (b *Batch) fail(name string, err error) {
	if err != nil {
		b.errs = append(b.errs, b.call.For(name).Fail(err))
	}
}

func (b *Batch) add(name string, data []byte) error {
	if b.unsynced >= maxUnsynced {
		b.Flush()
	}
	t, err := entry.LocateFile(b.call.For(name), b.openShared)
	if err != nil {
		return err
	}
	dir := b.dirs[t.Dir.Path]
	key := entryKey{dir.id, strings.ToLower(t.Base)}
	// What a write does depends on what is there, so an earlier one must end.
	if b.inFlight[key] {
		b.drain()
		if err := t.Stat(); err != nil {
			return err
		}
	}
	staged, err := b.stage(t, data)
	if err != nil {
		return err
	}
	b.inFlight[key] = true
	b.staged = append(b.staged, write{staged, name, dir, key})
	if len(b.staged) == lotSize {
		b.startLot()
	}
	return nil
}

// openShared is the [entry.Opener] that opens each directory only once.
func (b *Batch) openShared(c *entry.Call, path string) (entry.Dir, error) {
	if b.dirs[path] == nil {
		if len(b.dirs) == maxDirs {
			b.Flush()
		}
		d, err := entry.OpenParent(c, path)
		if err != nil {
			return d, err
		}
		self, err := d.Raw.Lstat(".")
		if err != nil {
			d.Close()
			return d, err
		}
		b.dirs[path] = &sharedDir{raw: d.Raw, id: self.ID}
	}
	return entry.Dir{Raw: keptOpen{b.dirs[path].raw}, Call: c, Path: path}, nil
}

// startLot starts to commit the staged files, once there is room.
func (b *Batch) startLot() {
	if b.staged == nil {
		return
	}
	if len(b.lots) == maxLots {
		b.awaitLot()
	}
	files := make([]Staged, len(b.staged))
	for i, w := range b.staged {
		files[i] = w.staged
	}
	b.lots = append(b.lots, lot{b.staged, Start(b.call, files)})
	b.staged = nil
}

// awaitLot waits for the oldest lot.
func (b *Batch) awaitLot() {
	oldest := b.lots[0]
	b.lots = b.lots[1:]
	for i, err := range oldest.wait() {
		w := oldest.writes[i]
		delete(b.inFlight, w.key)
		b.fail(w.name, err)
		if err == nil {
			w.dir.changed = append(w.dir.changed, w.name)
			b.unsynced++
		}
	}
}

// drain puts all files so far in place.
func (b *Batch) drain() {
	b.startLot()
	for len(b.lots) > 0 {
		b.awaitLot()
	}
}

// Flush makes all files so far durable, and lets go of the directories.
func (b *Batch) Flush() {
	b.drain()
	dirs := slices.Collect(maps.Values(b.dirs))
	clear(b.dirs)
	b.unsynced = 0
	for i, err := range Each(dirs, b.syncAndClose) {
		for _, name := range dirs[i].changed {
			b.fail(name, err)
		}
	}
}

func (b *Batch) syncAndClose(d *sharedDir) error {
	defer d.raw.Close()
	if len(d.changed) == 0 {
		return nil
	}
	last := d.changed[len(d.changed)-1]
	return entry.Dir{Raw: d.raw, Call: b.call.For(last)}.Publish(".")
}
