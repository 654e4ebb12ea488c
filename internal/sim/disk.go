// Package sim is a disk in memory that can crash, and a way to get between
// the protocol and any disk. Only tests use it.
//
// The model promises no more than POSIX does. Each change to a directory is
// pending until that directory is synced, and a power cut keeps any subset of
// the pending changes, removals included. A file's data is pending until that
// file is synced. The one assumption is that a rename is a single change: it
// happens whole or not at all.
package sim

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A Disk is a [disk.FS]. All paths start from its top.
type Disk struct {
	mu      sync.Mutex
	nodes   []*node // by inode number; the top is 0
	handles int
	version int
}

type node struct {
	mode    fs.FileMode
	modTime time.Time

	data, synced string // of a file; data is also a link's text

	entries, stable entries // of a directory: now, and as last synced
	pending         []change

	lock int // -1 if exclusive, else the number of sharers
}

type entries map[string]int

// A change removes one name, adds one, or as a rename does both.
type change struct {
	remove, add string
	inode       int
}

// with returns e after c. Maps are never modified, so copies can share them.
func (e entries) with(c change) entries {
	next := entries{}
	maps.Copy(next, e)
	if delete(next, c.remove); c.add != "" {
		next[c.add] = c.inode
	}
	return next
}

// New returns an empty Disk.
func New() *Disk { return &Disk{nodes: []*node{{mode: fs.ModeDir | 0o755}}} }

func (d *Disk) enter() (leave func()) {
	d.mu.Lock()
	return d.mu.Unlock
}

// Handles returns how many files and directories are open.
func (d *Disk) Handles() int {
	defer d.enter()()
	return d.handles
}

// Version grows whenever what a crash could leave changes.
func (d *Disk) Version() int {
	defer d.enter()()
	return d.version
}

// Age lets time pass, for all that is on the disk.
func (d *Disk) Age(by time.Duration) {
	defer d.enter()()
	for _, n := range d.nodes {
		n.modTime = n.modTime.Add(-by)
	}
}

// Settle makes everything durable, as the kernel does in time.
func (d *Disk) Settle() {
	defer d.enter()()
	for _, n := range d.nodes {
		d.sync(n)
	}
}

func (d *Disk) sync(n *node) {
	n.synced, n.stable, n.pending = n.data, n.entries, nil
	d.version++
}

func (d *Disk) change(dir *node, c change) {
	dir.entries, dir.pending = dir.entries.with(c), append(slices.Clip(dir.pending), c)
	d.version++
}

// resolve walks a path from the top, and returns the inode at its end.
func (d *Disk) resolve(path string, follow bool) (int, error) {
	trail, rest, links := []int{0}, strings.Split(filepath.ToSlash(path), "/"), 0
	for len(rest) > 0 {
		here, name := d.nodes[trail[len(trail)-1]], rest[0]
		inode, found := here.entries[name]
		switch rest = rest[1:]; {
		case !here.mode.IsDir():
			return 0, syscall.ENOTDIR
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(len(trail)-1, 1)]
		case !found:
			return 0, syscall.ENOENT
		case d.nodes[inode].mode&fs.ModeSymlink == 0 || len(rest) == 0 && !follow:
			trail = append(trail, inode)
		case links == 40:
			return 0, disk.ErrLoop
		default:
			links++
			rest = append(strings.Split(d.nodes[inode].data, "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

// OpenDir implements [disk.FS].
func (d *Disk) OpenDir(path string) (disk.Dir, error) {
	defer d.enter()()
	inode, err := d.resolve(path+".", true)
	if err != nil {
		return nil, err
	}
	return &dir{d.open(inode)}, nil
}

// Lstat implements [disk.FS].
func (d *Disk) Lstat(path string) (disk.Info, error) {
	defer d.enter()()
	inode, err := d.resolve(path, false)
	return d.info(inode), err
}

// Open implements [disk.FS].
func (d *Disk) Open(path string) (disk.File, error) {
	defer d.enter()()
	inode, err := d.resolve(path, true)
	if err != nil {
		return nil, err
	}
	return &file{handle: d.open(inode)}, nil
}
