package sim

import (
	"errors"
	"io/fs"
	"iter"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A Call is one call through the seam.
type Call struct {
	Op   string // the method, such as "Dir.Rename" or "File.Sync"
	Name string // the entry or path that it acts on
}

// A Hook stands in for a call. It may make the call, with do, or not. A Close
// is made in any case, and a write that the hook fails with ENOSPC is short.
type Hook func(c Call, do func() error) error

// Intercept returns fsys with hook around each call.
func Intercept(fsys disk.FS, hook Hook) disk.FS { return hookedFS{fsys, hook} }

type (
	hookedFS struct {
		disk.FS
		Hook
	}
	hookedDir struct {
		disk.Dir
		Hook
	}
	hookedFile struct {
		disk.File
		Hook
		name string
	}
)

func get[T any](h Hook, op, name string, call func(string) (T, error)) (result T, err error) {
	err = h(Call{op, name}, func() error {
		result, err = call(name)
		return err
	})
	return result, err
}

func (h Hook) dir(d disk.Dir, err error) (disk.Dir, error) {
	if err != nil {
		return nil, err
	}
	return hookedDir{d, h}, nil
}

func (h Hook) file(op, name string, open func(string) (disk.File, error)) (disk.File, error) {
	f, err := get(h, op, name, open)
	if err != nil {
		return nil, err
	}
	return hookedFile{f, h, name}, nil
}

func (h Hook) close(c Call, release func() error) error {
	err := release()
	return h(c, func() error { return err })
}

func (s hookedFS) OpenDir(path string) (disk.Dir, error) {
	return s.dir(get(s.Hook, "FS.OpenDir", path, s.FS.OpenDir))
}

func (s hookedFS) Lstat(path string) (disk.Info, error) {
	return get(s.Hook, "FS.Lstat", path, s.FS.Lstat)
}

func (s hookedFS) Open(path string) (disk.File, error) { return s.file("FS.Open", path, s.FS.Open) }

func (d hookedDir) OpenDir(name string) (disk.Dir, error) {
	return d.dir(get(d.Hook, "Dir.OpenDir", name, d.Dir.OpenDir))
}

func (d hookedDir) List() iter.Seq2[disk.Entry, error] {
	list, err := get(d.Hook, "Dir.List", ".", func(string) (iter.Seq2[disk.Entry, error], error) { return d.Dir.List(), nil })
	if err != nil {
		return func(yield func(disk.Entry, error) bool) { yield(disk.Entry{}, err) }
	}
	return list
}

func (d hookedDir) Lstat(name string) (disk.Info, error) {
	return get(d.Hook, "Dir.Lstat", name, d.Dir.Lstat)
}

func (d hookedDir) Readlink(name string) (string, error) {
	return get(d.Hook, "Dir.Readlink", name, d.Dir.Readlink)
}

func (d hookedDir) Meta(name string) (*disk.Meta, error) {
	return get(d.Hook, "Dir.Meta", name, d.Dir.Meta)
}

func (d hookedDir) Open(name string, how disk.Access) (disk.File, error) {
	return d.file("Dir.Open", name, func(string) (disk.File, error) { return d.Dir.Open(name, how) })
}

func (d hookedDir) Stage(prefix string, spec disk.Spec) (f disk.File, name string, err error) {
	err = d.Hook(Call{"Dir.Stage", prefix}, func() error {
		f, name, err = d.Dir.Stage(prefix, spec)
		return err
	})
	return hookedFile{f, d.Hook, name}, name, err
}

func (d hookedDir) on(op, name string, call func(string) error) error {
	return d.Hook(Call{op, name}, func() error { return call(name) })
}

func (d hookedDir) move(op, from, to string, call func(from, to string) error) error {
	return d.Hook(Call{op, to}, func() error { return call(from, to) })
}

func (d hookedDir) Mkdir(name string, perm fs.FileMode) error {
	return d.Hook(Call{"Dir.Mkdir", name}, func() error { return d.Dir.Mkdir(name, perm) })
}

func (d hookedDir) Writable(name string) error  { return d.on("Dir.Writable", name, d.Dir.Writable) }
func (d hookedDir) Remove(name string) error    { return d.on("Dir.Remove", name, d.Dir.Remove) }
func (d hookedDir) RemoveAll(name string) error { return d.on("Dir.RemoveAll", name, d.Dir.RemoveAll) }
func (d hookedDir) Touch(name string) error     { return d.on("Dir.Touch", name, d.Dir.Touch) }
func (d hookedDir) Symlink(a, b string) error   { return d.move("Dir.Symlink", a, b, d.Dir.Symlink) }
func (d hookedDir) Link(a, b string) error      { return d.move("Dir.Link", a, b, d.Dir.Link) }
func (d hookedDir) Rename(a, b string) error    { return d.move("Dir.Rename", a, b, d.Dir.Rename) }
func (d hookedDir) RenameNew(a, b string) error {
	return d.move("Dir.RenameNew", a, b, d.Dir.RenameNew)
}
func (d hookedDir) Sync() error  { return d.Hook(Call{"Dir.Sync", "."}, d.Dir.Sync) }
func (d hookedDir) Close() error { return d.close(Call{"Dir.Close", "."}, d.Dir.Close) }

func (f hookedFile) count(op string, call func() (int, error)) (int, error) {
	return get(f.Hook, op, f.name, func(string) (int, error) { return call() })
}

func (f hookedFile) Read(p []byte) (int, error) {
	return f.count("File.Read", func() (int, error) { return f.File.Read(p) })
}

func (f hookedFile) ReadAt(p []byte, off int64) (int, error) {
	return f.count("File.ReadAt", func() (int, error) { return f.File.ReadAt(p, off) })
}

func (f hookedFile) WriteAt(p []byte, off int64) (int, error) {
	return f.count("File.WriteAt", func() (int, error) { return f.File.WriteAt(p, off) })
}

func (f hookedFile) Write(p []byte) (int, error) {
	n, err := f.count("File.Write", func() (int, error) { return f.File.Write(p) })
	if n == 0 && errors.Is(err, syscall.ENOSPC) {
		n, _ = f.File.Write(p[:len(p)/2])
	}
	return n, err
}

func (f hookedFile) Stat() (disk.Info, error) {
	return get(f.Hook, "File.Stat", f.name, func(string) (disk.Info, error) { return f.File.Stat() })
}

func (f hookedFile) TryLock(shared bool) error {
	return f.Hook(Call{"File.TryLock", f.name}, func() error { return f.File.TryLock(shared) })
}

func (f hookedFile) Apply(spec disk.Spec) error {
	return f.Hook(Call{"File.Apply", f.name}, func() error { return f.File.Apply(spec) })
}

func (f hookedFile) Share() error { return f.Hook(Call{"File.Share", f.name}, f.File.Share) }
func (f hookedFile) Sync() error  { return f.Hook(Call{"File.Sync", f.name}, f.File.Sync) }
func (f hookedFile) Seal() error  { return f.Hook(Call{"File.Seal", f.name}, f.File.Seal) }
func (f hookedFile) Close() error { return f.close(Call{"File.Close", f.name}, f.File.Close) }
