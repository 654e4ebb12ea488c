package sim

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Kill returns the disk as the death of all processes would leave it: with no
// handles or locks, and with whatever was pending still pending.
func (d *Disk) Kill() *Disk {
	defer d.enter()()
	after := &Disk{nodes: make([]*node, len(d.nodes))}
	for i, n := range d.nodes {
		c := *n
		c.lock = 0
		after.nodes[i] = &c
	}
	return after
}

// PowerCuts returns each different disk that a power cut could leave.
func (d *Disk) PowerCuts() []*Disk {
	found := map[string]*Disk{}
	d.Kill().cut(found)
	var disks []*Disk
	for _, key := range slices.Sorted(maps.Keys(found)) {
		disks = append(disks, found[key])
	}
	return disks
}

// cut settles the first node in sight that is in doubt, in each way that it
// can be, and goes on from there.
func (d *Disk) cut(found map[string]*Disk) {
	doubt := -1
	d.visit("", 0, func(_ string, inode int) {
		if n := d.nodes[inode]; doubt < 0 && (n.pending != nil || n.data != n.synced) {
			doubt = inode
		}
	})
	if doubt < 0 {
		d.Settle()
		found[d.Tree().String()] = d
		return
	}
	for _, fate := range d.nodes[doubt].fates() {
		next := d.Kill()
		next.nodes[doubt] = &fate
		next.sync(&fate)
		next.cut(found)
	}
}

func (n *node) fates() (fates []node) {
	fate := *n
	if !n.mode.IsDir() {
		for _, fate.data = range []string{n.synced, n.data, n.data[:len(n.data)/2], strings.Repeat("\x00", len(n.data))} {
			fates = append(fates, fate)
		}
		return fates
	}
	subsets := map[string]entries{"": n.stable}
	for _, c := range n.pending {
		for _, e := range slices.Collect(maps.Values(subsets)) {
			e = e.with(c)
			subsets[fmt.Sprint(e)] = e
		}
	}
	for _, key := range slices.Sorted(maps.Keys(subsets)) {
		fate.entries = subsets[key]
		fates = append(fates, fate)
	}
	return fates
}

// visit calls see on a node and, parents first, on all below it.
func (d *Disk) visit(name string, inode int, see func(name string, inode int)) {
	see(name, inode)
	e := d.nodes[inode].entries
	for _, child := range slices.Sorted(maps.Keys(e)) {
		d.visit(path.Join(name, child), e[child], see)
	}
}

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
		if text, isLink := strings.CutPrefix(data, "-> "); isLink {
			mode, data = fs.ModeSymlink|0o777, text
		} else if data == Directory {
			mode, data = fs.ModeDir|0o755, ""
		}
		_, _ = parent.(*dir).create(base, mode, data)
		parent.Close()
	}
	d.Settle()
	return d
}

var chance = regexp.MustCompile(`(\.atomicfile-tmp|\.atomicfile-old|\.kept)-[-0-9]+`)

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
