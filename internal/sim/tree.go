package sim

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A Tree is what a disk shows: for each slash-separated path the content of a
// file, "-> " and the text of a link, or [Directory].
type Tree map[string]string

// Directory stands for a directory in a [Tree].
const Directory = "<directory>"

// Tree returns what d shows now.
func (d *Disk) Tree() Tree {
	defer d.enter()()
	tree := Tree{}
	d.visit("", 0, func(name string, inode int) {
		switch n := d.nodes[inode]; {
		case name == "":
		case n.mode.IsDir():
			tree[name] = Directory
		case n.mode&fs.ModeSymlink != 0:
			tree[name] = "-> " + n.data
		default:
			tree[name] = n.data
		}
	})
	return tree
}

// From returns a settled disk that shows tree.
func From(tree Tree) *Disk {
	d := New()
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		above, base := path.Split(name)
		parent, err := d.OpenDir(above)
		if err != nil {
			panic(fmt.Sprintf("sim: the tree lacks the directory of %s", name))
		}
		mode, data := fs.FileMode(0o644), tree[name]
		text, isLink := strings.CutPrefix(data, "-> ")
		switch {
		case isLink:
			mode, data = fs.ModeSymlink|0o777, text
		case data == Directory:
			mode, data = fs.ModeDir|0o755, ""
		}
		_, _ = parent.(*dir).create(base, mode, data) // nobody else has the disk yet
		parent.Close()
	}
	d.Settle()
	return d
}

// Put creates files in the directory at dir, on any disk, and syncs nothing: it
// is what a caller's own code would do. The tree must list its directories.
func Put(fsys disk.FS, dir string, files Tree) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		above, base := path.Split(name)
		parent, err := fsys.OpenDir(dir + "/" + above)
		if err != nil {
			return err
		}
		err = put(parent, base, files[name])
		parent.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func put(parent disk.Dir, name, content string) error {
	if content == Directory {
		return parent.Mkdir(name, 0o755)
	}
	if text, isLink := strings.CutPrefix(content, "-> "); isLink {
		return parent.Symlink(text, name)
	}
	f, err := parent.Open(name, disk.Create)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f, content)
	return errors.Join(err, f.Close())
}

var chance = regexp.MustCompile(`(\.atomicfile-[a-z]+|\.kept)-[-0-9]+`)

// String lists the tree without the digits that chance chose, so trees that
// are alike give the same text.
func (t Tree) String() string {
	var lines []string
	for name, content := range t {
		lines = append(lines, fmt.Sprintf("%s %q\n", chance.ReplaceAllString(name, "$1-N"), content))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
