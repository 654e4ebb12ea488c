package sim

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// Client returns the disk as one more machine sees it over a network. It is not
// Local, and remembers what each name led to, or that it was missing, until it
// tries to change that name itself or calls Refresh on it. Listings, the content
// of a file and locks are never stale.
func (d *Disk) Client() disk.FS { return client{d: d, cache: map[place]int{}} }

// A client turns names into inodes.
type client struct {
	d     *Disk
	cache map[place]int // nil on the disk's own machine
}

// A place is a name in a directory.
type place struct {
	dir  int
	name string
}

// missing is the inode of a name that leads nowhere.
const missing = -1

var errEscapes = errors.New("the path leads out of the directory")

func (c client) OpenDir(path string) (disk.Dir, error) {
	defer c.d.enter()()
	inode, _, err := c.resolve(0, path+".", followLast)
	if err != nil {
		return nil, err
	}
	return c.openDir(inode), nil
}

func (c client) Lstat(path string) (disk.Info, error) {
	defer c.d.enter()()
	inode, _, err := c.resolve(0, path, keepLast)
	if err != nil {
		return disk.Info{}, err
	}
	return c.d.info(inode), nil
}

func (c client) Open(path string) (disk.File, error) {
	defer c.d.enter()()
	inode, name, err := c.resolve(0, path, followLast)
	if err != nil {
		return nil, err
	}
	return c.openFile(inode, name), nil
}

func (c client) openDir(inode int) *dir { return &dir{client: c, handle: c.d.open(inode)} }

func (c client) openFile(inode int, name string) *file {
	n, key := c.d.nodes[inode], c.d.lockName(name)
	if n.locks == nil {
		n.locks = map[string]*lock{}
	}
	if n.locks[key] == nil {
		n.locks[key] = &lock{}
	}
	return &file{handle: c.d.open(inode), lock: n.locks[key]}
}

// lookUp returns the inode that the client takes a name to lead to.
func (c client) lookUp(at place) int {
	inode, cached := c.cache[at]
	if cached {
		return inode
	}
	e := c.d.nodes[at.dir].entries
	inode, found := e[c.d.spelling(e, at.name)]
	if !found {
		inode = missing
	}
	if c.cache != nil {
		c.cache[at] = inode
	}
	return inode
}

// A walk is a way to resolve a path.
type walk int

const (
	keepLast   walk = iota // a final link is the result
	followLast             // a final link is followed
	beneath                // as followLast, and it is an error to leave the start
)

// resolve walks a path from a directory. It returns the inode at the end, and
// the last name on the way.
func (c client) resolve(start int, path string, how walk) (inode int, name string, err error) {
	trail, rest, links := []int{start}, strings.Split(filepath.ToSlash(path), "/"), 0
	for len(rest) > 0 {
		here := trail[len(trail)-1]
		name, rest = rest[0], rest[1:]
		switch {
		case !c.d.nodes[here].mode.IsDir():
			return 0, "", syscall.ENOTDIR
		case name == "" || name == ".":
			continue
		case name == ".." && len(trail) == 1 && how == beneath:
			return 0, "", errEscapes
		case name == "..":
			trail = trail[:max(len(trail)-1, 1)]
			continue
		}
		inode = c.lookUp(place{here, name})
		if inode == missing {
			return 0, "", syscall.ENOENT
		}
		n := c.d.nodes[inode]
		if n.mode&fs.ModeSymlink == 0 || len(rest) == 0 && how == keepLast {
			trail = append(trail, inode)
			continue
		}
		links++
		absolute := strings.HasPrefix(n.data, "/")
		switch {
		case links > 40:
			return 0, "", disk.ErrLoop
		case absolute && how == beneath:
			return 0, "", errEscapes
		case absolute:
			trail = trail[:1]
		}
		rest = append(strings.Split(n.data, "/"), rest...)
	}
	return trail[len(trail)-1], name, nil
}
