//go:build !windows

package disk

// This file holds what the Unix back end and the portable one have in common.

import "os"

// DeletesLate says whether a removed file can keep its name while it is open.
const DeletesLate = false

// EntryName returns the name that the system gives to the last element of a path.
func EntryName(_, base string) (string, error) { return base, nil }

// dirPath makes a FIFO fail as "not a directory", where opening it would hang.
func dirPath(path string) string { return path + "." }

func (s osFS) Lstat(path string) (Info, error) {
	lstat := os.Lstat
	if s.root != nil {
		lstat = s.root.Lstat
	}
	return infoOf(lstat(path))
}

func (d *osDir) OpenDir(name string) (Dir, error) {
	root, err := d.root.OpenRoot(dirPath(name + "/"))
	if err != nil {
		return nil, osFS{d.root}.whyNoDir(name+"/", bare(err))
	}
	return newDir(root, d.confined)
}

func (d *osDir) Symlink(text, name string) error { return bare(d.root.Symlink(text, name)) }
