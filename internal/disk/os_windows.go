package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/windows"
)

// DeletesLate says whether a removed file can keep its name while it is open.
const DeletesLate = true

// ErrNotDir means that a path leads to something else. The system's own error
// for that would pass for "does not exist".
var ErrNotDir = errors.New("not a directory")

const readFlags = os.O_RDONLY

// What filesystems answer for a feature they lack, beside ERROR_NOT_SUPPORTED.
var (
	noSync    = []error{windows.ERROR_INVALID_FUNCTION, windows.ERROR_INVALID_PARAMETER}
	noDirSync = append([]error{windows.ERROR_ACCESS_DENIED}, noSync...)
	noLocks   = []error{windows.ERROR_INVALID_FUNCTION}
	noLinks   = []error{windows.ERROR_INVALID_FUNCTION}
)

type osDir struct {
	heldDir
	busy atomic.Value // the last name whose rename met no lasting obstacle
}

type osFile struct {
	f                *os.File
	locked, readOnly bool
	staged           extra // what it was created with
}

// MaxOpen returns how many files the process may have open.
func MaxOpen() int { return 1 << 20 }

func (d *osDir) handle() windows.Handle  { return windows.Handle(d.self.Fd()) }
func (f *osFile) handle() windows.Handle { return windows.Handle(f.f.Fd()) }

// dirPath adds no dot, which would be taken literally after \\?\.
func dirPath(path string) string { return cmp.Or(path, ".") }

func (s osFS) whyNoDir(path string, err error) error {
	stat := os.Stat
	if s.root != nil {
		stat = s.root.Stat
	}
	info, statErr := stat(filepath.Clean(path))
	switch {
	case statErr != nil:
	case !info.IsDir():
		return ErrNotDir
	case err == windows.ERROR_ACCESS_DENIED: // and it is not being deleted
		return Permanent{err}
	}
	return err
}

// Lstat avoids opening an ordinary file, which would stand in a writer's way.
func (s osFS) Lstat(path string) (Info, error) {
	stat := os.Lstat
	if s.root != nil {
		stat = s.root.Lstat
	}
	fi, err := stat(path)
	if err != nil {
		return Info{}, bare(err)
	} else if s.root == nil && !fi.Mode().IsRegular() {
		return lstat(0, ntPath(path))
	}
	// Irregular is any kind of reparse point; Open will tell.
	return Info{Mode: fi.Mode() &^ fs.ModeIrregular, Size: fi.Size(), ModTime: fi.ModTime(), UID: -1, GID: -1}, nil
}

// Open shares deletion, as os.Open does not, so a reader blocks no writer.
func (s osFS) Open(path string) (File, error) {
	if s.root != nil {
		f, err := s.root.Open(path)
		if err != nil {
			return nil, bare(err)
		}
		return &osFile{f: f}, nil
	}
	h, err := request{access: windows.FILE_GENERIC_READ, follow: true}.open(0, ntPath(path))
	if err != nil {
		return nil, err
	}
	return &osFile{f: os.NewFile(uintptr(h), path)}, nil
}

func (d *osDir) Open(name string, how Access) (File, error) {
	const read, write = windows.FILE_GENERIC_READ, windows.FILE_GENERIC_WRITE
	access := [...]uint32{Read: read, ReadSync: read | write, Flush: read | write, Write: write | windows.FILE_READ_ATTRIBUTES, Create: read | write}
	f, err := d.open(name, request{access: access[how], create: how == Create})
	if how == ReadSync && (denied(err) || err != nil && d.running(name)) {
		return d.Open(name, Read)
	}
	return f, err
}

func (d *osDir) open(name string, r request) (File, error) {
	h, err := r.open(d.handle(), name)
	if err != nil {
		return nil, err
	}
	return &osFile{f: os.NewFile(uintptr(h), name), staged: r.extra, readOnly: r.access&windows.FILE_WRITE_DATA == 0}, nil
}

// probe reports whether an entry could be opened with this access.
func (d *osDir) probe(name string, access uint32) error {
	h, err := request{access: access, options: windows.FILE_OPEN_REPARSE_POINT}.open(d.handle(), name)
	if err == nil {
		windows.CloseHandle(h)
	}
	return err
}

// running reports whether name is a loaded program: one that can be opened
// to be renamed, but not to be written. A scanner forbids both or neither.
func (d *osDir) running(name string) bool {
	return slices.Contains([]string{".exe", ".dll"}, strings.ToLower(filepath.Ext(name))) &&
		d.probe(name, windows.FILE_WRITE_DATA) == windows.ERROR_SHARING_VIOLATION &&
		d.probe(name, windows.DELETE) == nil
}

func (d *osDir) List() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		f, err := d.root.Open(".")
		if err != nil {
			yield(Entry{}, bare(err))
			return
		}
		list(f, func(e Entry, err error) bool {
			if e.Type&fs.ModeIrregular != 0 { // a junction, or a file in the cloud
				if info, err := d.Lstat(e.Name); err == nil {
					e.Type = info.Mode.Type()
				}
			}
			return yield(e, err)
		})
	}
}

func (d *osDir) Lstat(name string) (Info, error) {
	if name == "." {
		return infoOf(d.handle())
	} else if !filepath.IsLocal(name) { // a device such as NUL, or a stream
		return Info{Mode: fs.ModeDevice, UID: -1, GID: -1}, nil
	}
	return lstat(d.handle(), name)
}

func (d *osDir) Readlink(name string) (string, error) {
	text, err := d.root.Readlink(name)
	if err == nil && !d.confined && strings.HasPrefix(text, "..") {
		// Windows cleans ".." from a path by its spelling, but in a link's
		// text starts from where the link really is.
		var dir string
		if dir, err = d.path(); err == nil {
			text = filepath.Join(dir, text)
		}
	}
	return text, bare(err)
}

func (d *osDir) Writable(name string) error {
	if info, err := d.Lstat(name); err != nil {
		return err
	} else if info.Mode&0o200 == 0 {
		return Permanent{windows.ERROR_ACCESS_DENIED}
	}
	if err := d.probe(name, windows.FILE_WRITE_DATA|windows.DELETE); denied(err) {
		return err
	}
	return nil
}

func (d *osDir) Mkdir(name string, perm fs.FileMode) error {
	return bare(d.root.Mkdir(name, perm.Perm()))
}

func (d *osDir) Symlink(text, name string) error {
	if d.confined {
		return bare(d.root.Symlink(text, name))
	}
	// A link to a directory is a kind of its own, and d.root cannot look
	// outside itself to tell.
	dir, err := d.path()
	if err != nil {
		return err
	}
	return bare(os.Symlink(text, filepath.Join(dir, name)))
}

// Rename uses POSIX semantics where the filesystem has them, and never
// ReplaceFileW, which can fail with the name absent.
func (d *osDir) Rename(from, to string) error {
	err := d.rename(from, to, true)
	// A denial has lasting causes too. But a look for them stands in other
	// writers' way, so after one that found none, few attempts look again.
	if err != windows.ERROR_ACCESS_DENIED || d.busy.Load() == from && rand.N(32) != 0 {
		return err
	}
	info, statErr := d.Lstat(to)
	exists := statErr == nil
	switch {
	case exists && info.Mode.IsDir():
		return syscall.EISDIR
	case exists && (denied(d.probe(to, windows.DELETE)) || d.running(to)):
		return Permanent{err}
	case exists && info.Mode&0o200 == 0 && d.root.Chmod(to, 0o666) == nil:
		if err = d.rename(from, to, true); err != nil {
			_ = d.root.Chmod(to, 0o444)
		}
	default:
		d.busy.Store(from)
	}
	return err
}

func (d *osDir) RenameNew(from, to string) error { return d.rename(from, to, false) }

func (d *osDir) RemoveAll(name string) error {
	err := bare(d.root.RemoveAll(name))
	if err == windows.ERROR_DIR_NOT_EMPTY { // a deleted file in it is still open
		return fmt.Errorf("%w: %w", err, windows.ERROR_SHARING_VIOLATION)
	}
	return err
}

// Sync needs a handle with write access.
func (d *osDir) Sync() error {
	h, err := request{access: windows.FILE_WRITE_DATA, options: windows.FILE_DIRECTORY_FILE}.open(d.handle(), "")
	if denied(err) {
		return errors.ErrUnsupported
	} else if err != nil {
		return err
	}
	defer windows.CloseHandle(h)
	return unsupported(windows.FlushFileBuffers(h), noDirSync)
}

// Sync cannot be done through a handle that may only read.
func (f *osFile) Sync() error {
	if f.readOnly {
		return errors.ErrUnsupported
	}
	return unsupported(f.f.Sync(), noSync)
}

func (f *osFile) Stat() (Info, error) { return infoOf(f.handle()) }

// lockByte is far past any content, because locks here block reads and writes.
func lockByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

func (f *osFile) TryLock(shared bool) error {
	how := uint32(windows.LOCKFILE_EXCLUSIVE_LOCK)
	if shared {
		how = 0
	}
	err := windows.LockFileEx(f.handle(), how|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, lockByte())
	if err == windows.ERROR_LOCK_VIOLATION {
		return ErrHeld
	}
	f.locked = f.locked || err == nil
	return unsupported(err, noLocks)
}

func (f *osFile) unlock() { _ = windows.UnlockFileEx(f.handle(), 0, 1, 0, lockByte()) }

// Windows has neither late write errors nor a way to start write-back.
func (f *osFile) Seal() error { return nil }
func (f *osFile) WriteBack()  {}

func (f *osFile) Close() error {
	if f.locked {
		// Closing is not enough: a forked child has a copy of the descriptor
		// until it execs, and Windows may release late.
		f.locked = false
		f.unlock()
	}
	return bare(f.f.Close())
}

func (f *osFile) Expose() (*os.File, error)         { return nil, errors.ErrUnsupported }
func (d *osDir) Path() (string, error)              { return "", errors.ErrUnsupported }
func (d *osDir) Exchange(string, string) error      { return errors.ErrUnsupported }
func (d *osDir) StageDir(string, Spec) (Dir, error) { return nil, errors.ErrUnsupported }
func (d *osDir) Apply(Spec) error                   { return errors.ErrUnsupported }
func (d *osDir) Local() bool                        { return true }
func (d *osDir) Refresh(string)                     {}

// EntryName returns the name that the system gives to the last element of a path.
func EntryName(_, base string) (string, error) {
	if strings.Trim(base, ". ") == "" {
		return base, nil
	}
	return strings.TrimRight(base, ". "), nil // as Win32 does
}
