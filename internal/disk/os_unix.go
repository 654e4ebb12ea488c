//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// DeletesLate says whether a removed file can keep its name while it is open.
const DeletesLate = false

// ErrNotDir means that a path leads to something else.
var ErrNotDir error = unix.ENOTDIR

const readFlags = os.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY

// What filesystems answer for a feature they lack, beside ENOSYS and ENOTSUP.
var (
	noSync      = []error{unix.EINVAL, unix.ENOTTY}
	noDirSync   = []error{unix.EINVAL, unix.ENOTTY, unix.EBADF, unix.ENOENT}
	noLocks     = []error{unix.EINVAL, unix.ENOLCK, unix.EBADF} // EBADF: NFS, through a read-only descriptor
	noLinks     = []error{unix.EPERM}
	noRenameNew = []error{unix.EINVAL, unix.EPERM} // EPERM: a seccomp filter
)

type osDir struct {
	heldDir
	mount mount
}

// MaxOpen returns how many files the process may have open.
func MaxOpen() int {
	limit := unix.Rlimit{Cur: 256}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<20))
}

// again repeats a system call that a signal interrupted.
func again(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}

func (d *osDir) fd() int  { return int(d.self.Fd()) }
func (f *osFile) fd() int { return int(f.f.Fd()) }

// dirPath makes a FIFO fail as "not a directory", where opening it would hang.
func dirPath(path string) string { return path + "." }

func (s osFS) whyNoDir(path string, err error) error {
	if err != unix.EACCES {
		return err
	}
	at := unix.AT_FDCWD
	if s.root != nil {
		// Only a path that the root can resolve is known to stay inside it.
		if _, e := s.root.Stat(path); e != nil {
			return err
		}
		top, e := s.root.Open(".")
		if e != nil {
			return err
		}
		defer top.Close()
		at = int(top.Fd())
	}
	if access(at, dirPath(path), unix.W_OK|unix.X_OK) == nil {
		return fmt.Errorf("%w: %w", ErrWriteOnly, err)
	}
	return err
}

// access avoids AT_EACCESS if it can: before Linux 5.8 that is imitated from
// the mode alone, and Android forbids it.
func access(dir int, name string, mode uint32) error {
	flags := 0
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		flags = unix.AT_EACCESS
	}
	return again(func() error { return unix.Faccessat(dir, name, mode, flags) })
}

func (s osFS) Lstat(path string) (Info, error) {
	lstat := os.Lstat
	if s.root != nil {
		lstat = s.root.Lstat
	}
	fi, err := lstat(path)
	if err != nil {
		return Info{}, bare(err)
	}
	st := fi.Sys().(*syscall.Stat_t)
	return Info{fi.Mode(), fi.Size(), fi.ModTime(), ID{uint64(st.Dev), st.Ino}, int(st.Uid), int(st.Gid)}, nil
}

func (s osFS) Open(path string) (File, error) {
	open := os.OpenFile
	if s.root != nil {
		open = s.root.OpenFile
	}
	f, err := open(path, readFlags, 0)
	if errors.Is(err, unix.EWOULDBLOCK) { // see openat
		f, err = open(path, os.O_RDONLY, 0)
	}
	if err != nil {
		return nil, bare(err)
	}
	return &osFile{f: f}, nil
}

// openat opens an entry itself. An os.Root would follow a link.
func (d *osDir) openat(name string, flag int) (fd int, err error) {
	flag |= unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK
	open := func() error {
		fd, err = unix.Openat(d.fd(), name, flag, 0o600)
		return err
	}
	if again(open) == unix.EWOULDBLOCK {
		// Not a FIFO, but a file that a file server has a lease on.
		flag &^= unix.O_NONBLOCK
		err = again(open)
	}
	return fd, d.explain(err)
}

func (d *osDir) Open(name string, how Access) (File, error) {
	if how == Flush {
		return d.openToFlush(name)
	}
	flags := [...]int{Read: unix.O_RDONLY, ReadSync: unix.O_RDONLY, Write: unix.O_WRONLY, Create: unix.O_RDWR | unix.O_CREAT | unix.O_EXCL}
	fd, err := d.openat(name, flags[how])
	if err != nil {
		return nil, err
	}
	return &osFile{f: os.NewFile(uintptr(fd), name), dir: d, name: name}, nil
}

func (d *osDir) Stage(prefix string, spec Spec) (File, string, error) {
	// The kernel gives a new file its umask, default ACL and group. Any other
	// stays private until Apply.
	perm := spec.Perm
	if spec.Old != nil || spec.Exact {
		perm = spec.mode() & 0o600
	}
	// renameio puts the dot back.
	p, err := renameio.NewPendingFile(prefix[1:], renameio.WithRoot(d.root), renameio.WithPermissions(perm))
	if err != nil {
		return nil, "", bare(err)
	}
	f := &osFile{f: p.File, dir: d, name: filepath.Base(p.Name())}
	f.label(spec.Old)
	return f, f.name, nil
}

func (d *osDir) List() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		fd, err := d.openat(".", unix.O_RDONLY)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		d.listFD(fd, yield)
	}
}

func (d *osDir) Lstat(name string) (Info, error) {
	var st unix.Stat_t
	err := again(func() error { return unix.Fstatat(d.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return infoOf(&st), err
}

func (d *osDir) Readlink(name string) (string, error) {
	if isProc(d.fd()) {
		return "", ErrDescriptor
	}
	text, err := d.root.Readlink(name)
	return text, bare(err)
}

// Writable asks first, as opening would wake watchers and fail on a running
// program. But asking overlooks capabilities, so a no is put to the test.
func (d *osDir) Writable(name string) error {
	err := access(d.fd(), name, unix.W_OK)
	if err == unix.EACCES {
		var fd int
		if fd, err = d.openat(name, unix.O_WRONLY); err == nil {
			unix.Close(fd)
		}
	}
	if err == unix.ETXTBSY {
		return nil
	}
	return err
}

func (d *osDir) Mkdir(name string, perm fs.FileMode) error {
	return again(func() error { return unix.Mkdirat(d.fd(), name, unixMode(perm)) })
}

func (d *osDir) Rename(from, to string) error {
	return d.explain(again(func() error { return unix.Renameat(d.fd(), from, d.fd(), to) }))
}

func (d *osDir) RenameNew(from, to string) error {
	return unsupported(again(func() error { return renameNew(d.fd(), from, to) }), noRenameNew)
}

func (d *osDir) Symlink(text, name string) error { return bare(d.root.Symlink(text, name)) }
func (d *osDir) RemoveAll(name string) error     { return bare(d.root.RemoveAll(name)) }
func (d *osDir) Sync() error                     { return unsupported(fsync(d.self), noDirSync) }
func (f *osFile) Stat() (Info, error)            { return fstat(f.fd()) }

func fsync(f *os.File) error {
	err := f.Sync()
	if errors.Is(err, unix.ENOTTY) { // exFAT on macOS has no F_FULLFSYNC
		return again(func() error { return unix.Fsync(int(f.Fd())) })
	}
	return err
}

func fstat(fd int) (Info, error) {
	var st unix.Stat_t
	err := again(func() error { return unix.Fstat(fd, &st) })
	return infoOf(&st), err
}

var specialBits = [...]struct {
	mode fs.FileMode
	bit  uint32
}{{fs.ModeSetuid, unix.S_ISUID}, {fs.ModeSetgid, unix.S_ISGID}, {fs.ModeSticky, unix.S_ISVTX}}

func infoOf(st *unix.Stat_t) Info {
	mode := fs.FileMode(st.Mode).Perm()
	for _, s := range specialBits {
		if uint32(st.Mode)&s.bit != 0 {
			mode |= s.mode
		}
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return Info{mode, st.Size, time.Unix(st.Mtim.Unix()), ID{uint64(st.Dev), st.Ino}, int(st.Uid), int(st.Gid)}
}

func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for _, s := range specialBits {
		if mode&s.mode != 0 {
			bits |= s.bit
		}
	}
	return bits
}

func (d *osDir) Exchange(string, string) error      { return errors.ErrUnsupported }
func (d *osDir) StageDir(string, Spec) (Dir, error) { return nil, errors.ErrUnsupported }
func (d *osDir) Apply(Spec) error                   { return errors.ErrUnsupported }

// EntryName returns the name that the system gives to the last element of a path.
func EntryName(_, base string) (string, error) { return base, nil }
