//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrNotDir means that a path leads to something else.
var ErrNotDir error = unix.ENOTDIR

// unknownID stands for an owner or a group that has no number in this user namespace.
const unknownID = -1

const readFlags = os.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY

var openRoot = os.OpenRoot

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
	mount   mount
	newMode fs.FileMode // of a staged directory: what it ends with if it replaces none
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

// infoOf converts the results of one of package os's Stat functions.
func infoOf(info fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, bare(err)
	}
	st := info.Sys().(*syscall.Stat_t)
	uid, gid := knownID(st.Uid, overflowUID()), knownID(st.Gid, overflowGID())
	return Info{info.Mode(), info.Size(), info.ModTime(), ID{uint64(st.Dev), st.Ino}, uid, gid}, nil
}

// knownID hides an owner or a group that may stand for any unmapped one.
func knownID(id uint32, overflow int) int {
	if int(id) == overflow {
		return unknownID
	}
	return int(id)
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
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EINVAL) { // of a regular file, these are SMB's; see explain
		return nil, InUse{bare(err)}
	}
	if err != nil {
		return nil, bare(err)
	}
	closePromptly(int(f.Fd())) // cheaper than asking whether it is needed
	return &osFile{f: f}, nil
}

// openAt opens an entry itself. An os.Root would follow a link.
func openAt(dir int, name string, flag int) (fd int, err error) {
	err = again(func() error {
		fd, err = unix.Openat(dir, name, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600)
		return err
	})
	return fd, asLoop(err, runtime.GOOS)
}

// asLoop gives the refusal to follow a link the code that POSIX has for it. EMLINK is FreeBSD's.
func asLoop(err error, system string) error {
	const netbsdEFTYPE = syscall.Errno(79)
	if err == unix.EMLINK || system == "netbsd" && err == netbsdEFTYPE || system == "dragonfly" && err == unix.EINVAL {
		return unix.ELOOP
	}
	return err
}

// openat opens an entry without waiting on a FIFO.
func (d *osDir) openat(name string, flag int) (int, error) {
	fd, err := openAt(d.fd(), name, flag|unix.O_NONBLOCK)
	if err == unix.EWOULDBLOCK {
		// Not a FIFO, but a file that a file server has a lease on.
		fd, err = openAt(d.fd(), name, flag)
	}
	if err == nil && d.kind() == smbFS {
		closePromptly(fd)
	}
	if err != unix.EACCES { // which is a true refusal here, also on SMB
		err = d.explain(err)
	}
	return fd, err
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
	return d.newFile(fd, name), nil
}

// List does not use d.root's own files, which would stat every entry.
func (d *osDir) List() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		fd, err := openAt(d.fd(), ".", unix.O_RDONLY)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		list(os.NewFile(uintptr(fd), d.root.Name()), yield)
	}
}

func (d *osDir) Lstat(name string) (Info, error) { return infoOf(d.root.Lstat(name)) }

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
	if err == unix.EACCES && name == "." && runtime.GOOS != "android" {
		// A directory cannot be opened for writing, but this way of asking counts them.
		return again(func() error { return unix.Faccessat(d.fd(), name, unix.W_OK, unix.AT_EACCESS) })
	}
	if err == unix.EACCES && name != "." {
		var fd int
		fd, err = openAt(d.fd(), name, unix.O_WRONLY|unix.O_NONBLOCK)
		if err == nil {
			unix.Close(fd)
		}
	}
	if err == unix.ETXTBSY || err == unix.EWOULDBLOCK { // permitted, but running or leased
		return nil
	}
	return err
}

func (d *osDir) Mkdir(name string, perm fs.FileMode) error {
	mode := uint32(perm.Perm())
	if perm&fs.ModeSticky != 0 { // mkdir ignores the other special bits, and an os.Root refuses all
		mode |= unix.S_ISVTX
	}
	return again(func() error { return unix.Mkdirat(d.fd(), name, mode) })
}

func (d *osDir) Rename(from, to string) error {
	return d.explain(again(func() error { return unix.Renameat(d.fd(), from, d.fd(), to) }))
}

func (d *osDir) RenameNew(from, to string) error {
	if d.kind() == smbFS { // only the client looks, and then tells the server to replace
		return errors.ErrUnsupported
	}
	return unsupported(again(func() error { return renameNew(d.fd(), from, to) }), noRenameNew)
}

func (d *osDir) Exchange(a, b string) error {
	return unsupported(again(func() error { return exchange(d.fd(), a, b) }), noRenameNew)
}

func (d *osDir) Sync() error          { return unsupported(fsync(d.self), noDirSync) }
func (f *osFile) Stat() (Info, error) { return infoOf(f.f.Stat()) }

// fsync leaves the data in the drive's cache on NetBSD. Only fsync_range goes
// further there, and it refuses a directory, as that cannot be open for writing.
func fsync(f *os.File) error { return orPlainSync(f, f.Sync()) }

// orPlainSync falls back to fsync if err says that the filesystem lacks macOS's
// F_FULLFSYNC. Package os does so only for ENOTSUP.
func orPlainSync(f *os.File, err error) error {
	if errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EINVAL) {
		return again(func() error { return unix.Fsync(int(f.Fd())) })
	}
	return err
}
