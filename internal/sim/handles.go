package sim

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
)

type handle struct {
	d *Disk
	*node
	inode  int
	closed bool
}

func (d *Disk) open(inode int) handle {
	d.handles++
	return handle{d: d, node: d.nodes[inode], inode: inode}
}

func (d *Disk) info(inode int) disk.Info {
	n := d.nodes[inode]
	return disk.Info{Mode: n.mode, Size: int64(len(n.data)), ModTime: n.modTime, ID: disk.ID{Inode: uint64(inode)}, UID: os.Geteuid()}
}

func (h *handle) enter() (leave func()) {
	if leave = h.d.enter(); h.closed {
		leave()
		panic("sim: use of a closed handle")
	}
	return leave
}

func (h *handle) Sync() error {
	defer h.enter()()
	h.d.sync(h.node)
	return nil
}

func (h *handle) Close() error {
	defer h.enter()()
	h.closed = true
	h.d.handles--
	return nil
}

type dir struct{ handle }

// with calls do on the inode of an entry that exists.
func with[T any](r *dir, name string, do func(inode int, n *node) (T, error)) (result T, err error) {
	defer r.enter()()
	inode, found := r.entries[name]
	if name == "." {
		inode = r.inode
	} else if !found {
		return result, syscall.ENOENT
	}
	return do(inode, r.d.nodes[inode])
}

func (r *dir) act(name string, do func(inode int, n *node) error) error {
	_, err := with(r, name, func(inode int, n *node) (struct{}, error) { return struct{}{}, do(inode, n) })
	return err
}

func (r *dir) add(c change) error {
	if _, taken := r.entries[c.add]; taken {
		return syscall.EEXIST
	}
	r.d.change(r.node, c)
	return nil
}

func (r *dir) create(name string, mode fs.FileMode, text string) (inode int, err error) {
	defer r.enter()()
	r.d.nodes = append(r.d.nodes, &node{mode: mode, modTime: time.Now(), data: text, synced: text})
	inode = len(r.d.nodes) - 1
	return inode, r.add(change{add: name, inode: inode})
}

func (r *dir) OpenDir(name string) (disk.Dir, error) {
	return with(r, name, func(inode int, n *node) (disk.Dir, error) {
		if !n.mode.IsDir() {
			return nil, syscall.ENOTDIR
		}
		return &dir{r.d.open(inode)}, nil
	})
}

func (r *dir) List() iter.Seq2[disk.Entry, error] {
	defer r.enter()()
	var list []disk.Entry
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		list = append(list, disk.Entry{Name: name, Type: r.d.nodes[r.entries[name]].mode.Type()})
	}
	return func(yield func(disk.Entry, error) bool) {
		_ = slices.ContainsFunc(list, func(e disk.Entry) bool { return !yield(e, nil) })
	}
}

func (r *dir) Lstat(name string) (disk.Info, error) {
	return with(r, name, func(inode int, _ *node) (disk.Info, error) { return r.d.info(inode), nil })
}

func (r *dir) Meta(name string) (*disk.Meta, error) {
	info, err := r.Lstat(name)
	return &disk.Meta{Info: info}, err
}

func (r *dir) Readlink(name string) (string, error) {
	return with(r, name, func(_ int, n *node) (string, error) {
		if n.mode&fs.ModeSymlink == 0 {
			return "", syscall.EINVAL
		}
		return n.data, nil
	})
}

func (r *dir) Writable(name string) error {
	return r.act(name, func(_ int, n *node) error {
		if n.mode&0o200 == 0 {
			return syscall.EACCES
		}
		return nil
	})
}

func (r *dir) Open(name string, how disk.Access) (disk.File, error) {
	if how == disk.Create {
		if _, err := r.create(name, 0o600, ""); err != nil {
			return nil, err
		}
	}
	return with(r, name, func(inode int, n *node) (disk.File, error) {
		if n.mode&fs.ModeSymlink != 0 {
			return nil, disk.ErrLoop
		}
		return &file{handle: r.d.open(inode)}, nil
	})
}

func (r *dir) Stage(prefix string, _ disk.Spec) (disk.File, string, error) {
	name := prefix + strconv.FormatInt(rand.Int64(), 10)
	inode, err := r.create(name, 0o600, "")
	defer r.enter()()
	return &file{handle: r.d.open(inode)}, name, err
}

func (r *dir) Mkdir(name string, perm fs.FileMode) error {
	_, err := r.create(name, fs.ModeDir|perm, "")
	return err
}

func (r *dir) Symlink(text, name string) error {
	_, err := r.create(name, fs.ModeSymlink|0o777, text)
	return err
}

func (r *dir) Link(from, to string) error {
	return r.act(from, func(inode int, _ *node) error { return r.add(change{add: to, inode: inode}) })
}

func (r *dir) RenameNew(from, to string) error {
	return r.act(from, func(inode int, _ *node) error { return r.add(change{from, to, inode}) })
}

func (r *dir) Rename(from, to string) error {
	return r.act(from, func(inode int, _ *node) error {
		if old, taken := r.entries[to]; taken && r.d.nodes[old].mode.IsDir() {
			return syscall.EISDIR
		}
		r.d.change(r.node, change{from, to, inode})
		return nil
	})
}

func (r *dir) Remove(name string) error {
	return r.act(name, func(_ int, n *node) error {
		if len(n.entries) > 0 {
			return syscall.EEXIST
		}
		r.d.change(r.node, change{remove: name})
		return nil
	})
}

func (r *dir) RemoveAll(name string) error {
	defer r.enter()()
	r.d.removeAll(r.node, name)
	return nil
}

func (d *Disk) removeAll(parent *node, name string) {
	if inode, found := parent.entries[name]; found {
		for _, child := range slices.Sorted(maps.Keys(d.nodes[inode].entries)) {
			d.removeAll(d.nodes[inode], child)
		}
		d.change(parent, change{remove: name})
	}
}

func (r *dir) Touch(name string) error {
	return r.act(name, func(_ int, n *node) error {
		n.modTime = time.Now()
		return nil
	})
}

type file struct {
	handle
	offset int64
	holds  int // what it has added to the node's lock
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	defer f.enter()()
	return strings.NewReader(f.data).ReadAt(p, off)
}

func (f *file) WriteAt(p []byte, off int64) (int, error) {
	defer f.enter()()
	data := append([]byte(f.data), make([]byte, max(int(off)+len(p)-len(f.data), 0))...)
	copy(data[off:], p)
	f.data, f.modTime = string(data), time.Now()
	f.d.version++
	return len(p), nil
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	defer f.enter()()
	f.offset = offset + [...]int64{io.SeekCurrent: f.offset, io.SeekEnd: int64(len(f.data))}[whence]
	return f.offset, nil
}

func (f *file) Stat() (disk.Info, error) {
	defer f.enter()()
	return f.d.info(f.inode), nil
}

func (f *file) TryLock(shared bool) error {
	defer f.enter()()
	if f.lock < 0 || f.lock > 0 && !shared {
		return disk.ErrHeld
	}
	if f.holds = -1; shared {
		f.holds = 1
	}
	f.lock += f.holds
	return nil
}

func (f *file) Apply(spec disk.Spec) error {
	defer f.enter()()
	if f.mode = spec.Perm; spec.Old != nil && !spec.Exact {
		f.mode = spec.Old.Mode
	}
	return nil
}

func (f *file) Close() error {
	leave := f.enter()
	f.lock -= f.holds
	leave()
	return f.handle.Close()
}

func (f *file) Share() error { return nil }
func (f *file) Seal() error  { return nil }
func (f *file) WriteBack()   {}

func (f *file) Expose() (*os.File, error)                   { return nil, errors.ErrUnsupported }
func (r *dir) Path() (string, error)                        { return "", errors.ErrUnsupported }
func (r *dir) Exchange(string, string) error                { return errors.ErrUnsupported }
func (r *dir) StageDir(string, disk.Spec) (disk.Dir, error) { return nil, errors.ErrUnsupported }
func (r *dir) Apply(disk.Spec) error                        { return errors.ErrUnsupported }
func (r *dir) Local() bool                                  { return true }
func (r *dir) Refresh(string)                               {}
