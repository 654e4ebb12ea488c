//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/atomicfile/atomicfile"
)

// treeContests are those of the functions that work on whole directories.
var treeContests = []contest{
	{
		work: "`ReplaceDir`: a new tree of 1,000 files of 4 KiB in 20 directories", rounds: 31, per: 1, loop: true, prepare: nothingThere,
		reset:      func(dir string) { check(os.RemoveAll(dir + "/tree")) },
		contenders: append(treeWriters, contender{"bare system calls, with all files open at once", durable, syncAllAtOnce}),
	},
	{work: "`ReplaceDir`: the same over an old tree", rounds: 15, per: 1, loop: true, prepare: nothingThere, contenders: treeWriters},
	{
		work: "`Clear` of 30,000 empty files, with 1,024 descriptors", rounds: 9, per: 1, loop: true, descriptors: 1024,
		prepare: func(dir string) { emptyFiles(dir, 30_000) }, reset: func(dir string) { emptyFiles(dir, 30_000) },
		contenders: []contender{
			{"", "durable, under each entry's lock", func(dir string) { clearAll(dir, 0) }},
			plainRemoveAll,
		},
	},
	{
		work: "`RemoveAll` of 10,000 empty files", rounds: 15, per: 1, loop: true,
		prepare: func(dir string) { emptyFiles(dir, 10_000) }, reset: func(dir string) { emptyFiles(dir, 10_000) },
		contenders: []contender{
			{"", "whole or gone", func(dir string) { check(atomicfile.RemoveAll(dir + "/tree")) }},
			plainRemoveAll,
		},
	},
}

var treeWriters = []contender{
	{"", durable, func(dir string) { replaceDir(dir, 1000) }},
	{"writing and syncing each in turn", "durable; a kill can lose it", func(dir string) {
		fill(dir+"/new", 1000, syncPath)
		swapByHand(dir)
		syncPath(dir)
	}},
	{"writing with no sync", "torn by a power cut", func(dir string) {
		fill(dir+"/new", 1000, func(string) {})
		swapByHand(dir)
	}},
}

// syncAllAtOnce is the least that a sync of each file can cost: it starts to write them all out, and then syncs 64 at a time.
func syncAllAtOnce(dir string) {
	open := make(chan int, 1100)
	fill(dir+"/new", 1000, func(name string) { open <- must(unix.Open(name, unix.O_RDONLY, 0)) })
	for range len(open) {
		fd := <-open
		check(unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE))
		open <- fd
	}
	close(open)
	var all sync.WaitGroup
	for range 64 {
		all.Go(func() {
			for fd := range open {
				check(errors.Join(unix.Fsync(fd), unix.Close(fd)))
			}
		})
	}
	all.Wait()
	swapByHand(dir)
	syncPath(dir)
}

var plainRemoveAll = contender{"`os.RemoveAll`", "half there after a crash", func(dir string) { check(os.RemoveAll(dir + "/tree")) }}

func nothingThere(string) {}

func emptyFiles(dir string, files int) {
	check(os.MkdirAll(dir+"/tree", 0o755))
	for i := range files {
		check(os.WriteFile(fmt.Sprintf("%s/tree/%d", dir, i), nil, 0o644))
	}
}

func clearAll(dir string, _ int) { check(atomicfile.Clear(ctx, dir+"/tree", nil)) }

func replaceDir(dir string, files int) {
	check(atomicfile.ReplaceDir(ctx, dir+"/tree", 0o755, func(staged string) error {
		fill(staged, files, func(string) {})
		return nil
	}))
}

// fill writes a tree with package os, and calls written for each file and directory.
func fill(dir string, files int, written func(name string)) {
	dirs := []string{dir}
	for name, data := range tree(dir, files) {
		if above := filepath.Dir(name); above != dirs[len(dirs)-1] {
			check(os.MkdirAll(above, 0o755))
			dirs = append(dirs, above)
		}
		check(os.WriteFile(name, data, 0o644))
		written(name)
	}
	for _, name := range dirs {
		written(name)
	}
}

func swapByHand(dir string) {
	if err := os.Rename(dir+"/tree", dir+"/old"); !errors.Is(err, fs.ErrNotExist) {
		check(err)
	}
	check(os.Rename(dir+"/new", dir+"/tree"))
	check(os.RemoveAll(dir + "/old"))
}

func syncPath(name string) {
	f := must(os.Open(name))
	check(errors.Join(f.Sync(), f.Close()))
}
