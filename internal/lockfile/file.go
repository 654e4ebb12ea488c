package lockfile

import (
	"cmp"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A file is a lock or gate file.
//
// On a local filesystem it removes itself, and two rules keep that from
// admitting two holders. A file counts as held only if, after locking it, its
// name still leads to it. And only its exclusive holder may unlink it.
//
// Elsewhere the first rule fails, as a cache answers for the name, or the lock
// belongs to the name and not to the file. There it is made in place, and stays.
type file struct {
	dir        entry.Dir
	base, name string // the entry that it guards, and its own
	mode       entry.LockMode
	open       disk.File // nil unless it is held
}

// holding keeps held files from the garbage collector, which would close them.
// Its mutex also shows the race detector that one holder follows another.
var holding = struct {
	mu    sync.Mutex
	files map[*file]bool
}{files: map[*file]bool{}}

// Held returns how many lock and gate files this process holds.
func Held() int {
	holding.mu.Lock()
	defer holding.mu.Unlock()
	return len(holding.files)
}

func (f *file) held() bool { return f.open != nil }

// take locks the file, if it exists.
func (f *file) take() error {
	open, err := entry.Retried(f.dir.Call, f.name, func(name string) (disk.File, error) { return OpenLocked(f.dir, name, f.mode) })
	if errors.Is(err, fs.ErrPermission) && !f.dir.Raw.Local() {
		// Another user may have made it just now, and be about to share it.
		if info, _ := f.dir.Raw.Lstat(f.name); isUnshared(info) && time.Since(info.ModTime).Abs() < 2*time.Second {
			return disk.ErrLocked
		}
	}
	if err != nil {
		return err
	}
	f.hold(open)
	if !f.dir.Raw.Local() {
		// Its maker may have died before it could share it. Only the owner can mend that.
		if info, _ := open.Stat(); isUnshared(info) {
			_ = open.Share()
		}
		f.dir.Raw.Refresh(f.base) // to see what the last holder wrote
	}
	return nil
}

func isUnshared(info disk.Info) bool { return info.Mode == 0o600 && info.Size == 0 }

// takeOrCreate locks the file, and creates it if need be.
func (f *file) takeOrCreate() error {
	for range entry.MaxRaces {
		if err := f.take(); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := f.create(); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return disk.ErrLocked
}

// create makes the file and holds it, or fails with [fs.ErrExist]. It is made
// as a temp, so that no crash can leave one under its real name that other
// users cannot open.
func (f *file) create() error {
	temp := entry.Temp{Dir: f.dir}
	defer temp.Discard()
	if err := temp.CreateEmpty(func() string { return names.NewTemp(f.base) }, f.mode); err != nil {
		return err
	}
	if !f.dir.Raw.Local() { // the temp has shown that there are locks
		return f.createInPlace()
	}
	if err := temp.File.Share(); err != nil {
		return err
	}
	linked, err := f.dir.Claim(temp.Name, f.name)
	if errs.Is(err, errors.ErrUnsupported, disk.ErrTextBusy) { // the filesystem leaves no choice
		return f.createInPlace()
	}
	if err != nil {
		return err
	}
	open := temp.File
	temp.File, temp.Moved = nil, !linked
	f.hold(open)
	return nil
}

// createInPlace makes the file under its real name. It does not lock it, so at
// best it returns [fs.ErrExist], as if someone else had made it.
func (f *file) createInPlace() error {
	open, err := f.dir.Open(f.name, disk.Create)
	if err != nil {
		return err
	}
	defer open.Close()
	return cmp.Or(open.Share(), fs.ErrExist)
}

func (f *file) hold(open disk.File) {
	f.open = open
	holding.mu.Lock()
	holding.files[f] = true
	holding.mu.Unlock()
	f.dir.Call.Log("locked", f.name)
}

// forget returns the open file, which is now the caller's to close.
func (f *file) forget() disk.File {
	open := f.open
	f.open = nil
	holding.mu.Lock()
	delete(holding.files, f)
	holding.mu.Unlock()
	return open
}

// release lets go of the file, if it is held, and removes it if it can.
func (f *file) release() {
	if !f.held() {
		return
	}
	defer f.dir.Call.Log("unlocked", f.name)
	open := f.forget()
	if !f.dir.Raw.Local() {
		open.Close()
		return
	}
	if f.mode == entry.Shared { // the last one out can have it alone
		open.Close()
		var err error
		open, err = OpenLocked(f.dir, f.name, entry.Exclusive)
		if err != nil {
			return
		}
	}
	_ = Unlink(f.dir, f.name, open)
	open.Close()
}

// OpenLocked opens an entry and locks it, in one attempt. The error is
// [disk.ErrLocked] if someone holds it, and [fs.ErrNotExist] if it is gone by the
// time it is ours.
func OpenLocked(d entry.Dir, name string, mode entry.LockMode) (disk.File, error) {
	// Reading disturbs no one, but NFS wants a writer for an exclusive lock.
	f, err := openLockedFor(disk.Read, d, name, mode)
	if errs.Is(err, fs.ErrPermission, errors.ErrUnsupported) {
		return openLockedFor(disk.Write, d, name, mode)
	}
	return f, err
}

func openLockedFor(how disk.Access, d entry.Dir, name string, mode entry.LockMode) (disk.File, error) {
	f, err := d.Raw.Open(name, how)
	if err != nil {
		return nil, err
	}
	err = f.TryLock(mode == entry.Shared)
	if err == nil {
		err = d.LeadsTo(name, f)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Unlink removes a lock or gate file that f holds exclusively. It tries only
// once, as a file that stays is as good as a new one.
func Unlink(d entry.Dir, name string, f disk.File) error {
	if err := d.LeadsTo(name, f); err != nil {
		return err
	}
	return removeName(d, name)
}

// removeName is Unlink without regard to who holds the file.
func removeName(d entry.Dir, name string) error {
	if disk.DeletesLate { // then the name would be unusable until the last close
		retired := names.NewRetired(names.Parser{}.Parse(name).Owner)
		if err := d.Raw.Rename(name, retired); err != nil {
			return err
		}
		name = retired
	}
	return errs.Ignore(d.Raw.Remove(name), fs.ErrNotExist)
}
