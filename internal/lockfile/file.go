package lockfile

import (
	"cmp"
	"errors"
	"io/fs"
	"sync"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A file is a lock or gate file.
//
// Such files remove themselves, and two rules keep that from admitting two
// holders. A file counts as held only if, after locking it, its name still
// leads to it. And only its exclusive holder may unlink it.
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

func (f *file) held() bool { return f.open != nil }

// take locks the file, if it exists.
func (f *file) take() error {
	open, err := entry.Retried(f.dir.Call, f.name, func(name string) (disk.File, error) { return OpenLocked(f.dir, name, f.mode) })
	if err != nil {
		return err
	}
	f.hold(open)
	return nil
}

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
	return disk.ErrHeld
}

// create makes the file and holds it, or fails with [fs.ErrExist]. It is made
// as a temp, so that no crash can leave one under its real name that other
// users cannot open.
func (f *file) create() error {
	temp := entry.Temp{Dir: f.dir}
	defer temp.Discard()
	if err := temp.Create(f.base, disk.Spec{Perm: 0o600}, f.mode); err != nil {
		return err
	}
	if err := temp.File.Share(); err != nil {
		return err
	}
	linked, err := f.dir.Claim(temp.Name, f.name)
	if errs.Is(err, errors.ErrUnsupported, disk.ErrTextBusy) { // the filesystem leaves no choice
		return cmp.Or(f.createInPlace(), fs.ErrExist)
	}
	if err != nil {
		return err
	}
	open := temp.File
	temp.File, temp.Renamed = nil, !linked
	f.hold(open)
	return nil
}

// createInPlace makes the file under its real name, and does not lock it.
func (f *file) createInPlace() error {
	open, err := f.dir.Open(f.name, disk.Create)
	if err != nil {
		return err
	}
	defer open.Close()
	return open.Share()
}

func (f *file) hold(open disk.File) {
	f.open = open
	holding.mu.Lock()
	holding.files[f] = true
	holding.mu.Unlock()
	f.dir.Call.Log("locked", f.name)
}

// release lets go of the file, if it is held, and removes it if it can.
func (f *file) release() {
	open := f.open
	if open == nil {
		return
	}
	f.open = nil
	holding.mu.Lock()
	delete(holding.files, f)
	holding.mu.Unlock()
	defer f.dir.Call.Log("unlocked", f.name)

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
// [disk.ErrHeld] if someone holds it, and [fs.ErrNotExist] if it is gone by the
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
	if disk.DeletesLate { // then the name would be unusable until the last close
		retired := names.NewRetired(names.Parser{}.Parse(name).Owner)
		if err := d.Raw.Rename(name, retired); err != nil {
			return err
		}
		name = retired
	}
	return errs.Ignore(d.Raw.Remove(name), fs.ErrNotExist)
}
