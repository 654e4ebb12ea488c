// Package batch overlaps the syncs of many files. It owns the order of that
// work and its bounds, and is given the write itself as a function.
package batch

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
)

const (
	maxDirs     = 24   // two descriptors each
	maxUnsynced = 4096 // names, to tell of a failed directory sync
)

// A Batch replaces many files. Those in one directory share its descriptors and
// its sync.
type Batch struct {
	call  *entry.Call
	stage func(t *entry.Target, data []byte) (Staged, error)

	pipeline Pipeline
	inFlight map[entryKey]bool
	dirs     map[string]*sharedDir
	unsynced int
	errs     []error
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
		b.pipeline.Drain()
		if err := t.Stat(); err != nil {
			return err
		}
	}
	staged, err := b.stage(t, data)
	if err != nil {
		return err
	}
	b.inFlight[key] = true
	b.pipeline.Add(staged, func(err error) {
		delete(b.inFlight, key)
		b.fail(name, err)
		if err == nil {
			dir.changed = append(dir.changed, name)
			b.unsynced++
		}
	})
	return nil
}

// openShared is the [entry.Opener] that opens each directory only once.
func (b *Batch) openShared(c *entry.Call, path string) (entry.Dir, error) {
	if b.dirs[path] == nil {
		if len(b.dirs) == maxDirs {
			b.Flush()
		}
		// An earlier file may be about to take the name of a directory on this path.
		elements := "/" + strings.ToLower(filepath.ToSlash(path))
		for key := range b.inFlight {
			if strings.Contains(elements, "/"+key.base+"/") {
				b.pipeline.Drain()
			}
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

// Flush makes all files so far durable, and lets go of the directories.
func (b *Batch) Flush() {
	defer b.syncDirs()
	b.pipeline.Drain()
}

func (b *Batch) syncDirs() {
	dirs := slices.Collect(maps.Values(b.dirs))
	clear(b.dirs)
	b.unsynced = 0
	wait := start(dirs, b.syncAndClose)
	for i, err := range wait() {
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
