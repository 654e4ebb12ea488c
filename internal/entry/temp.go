package entry

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A LockMode says whom a lock excludes.
type LockMode bool

// The modes.
const (
	Exclusive LockMode = false
	Shared    LockMode = true
)

// A Temp is a new file under a temporary name. It is locked while it is open,
// which tells Recover that its writer lives.
type Temp struct {
	Dir   Dir
	File  disk.File // nil unless it is open
	Name  string
	Moved bool // away from Name, which leaves nothing to remove
}

// Create makes the file, beside the entry base, and locks it. If the filesystem
// has no locks, it says so, but File is open all the same.
func (t *Temp) Create(base string, spec disk.Spec) error {
	// A shared lock can pass to another descriptor with no gap, as Seal needs.
	return t.create(Shared, func() (f disk.File, name string, err error) {
		prefix := names.TempPrefix(base)
		err = t.Dir.Call.Retry(prefix, func() error {
			f, name, err = t.Dir.Raw.Stage(prefix, spec)
			return err
		})
		return f, name, err
	})
}

// CreateEmpty is Create for a private file that is only there to be locked.
func (t *Temp) CreateEmpty(freshName func() string, mode LockMode) error {
	return t.create(mode, func() (disk.File, string, error) {
		name := freshName()
		f, err := t.Dir.Open(name, disk.Create)
		return f, name, err
	})
}

func (t *Temp) create(mode LockMode, open func() (disk.File, string, error)) error {
	for range MaxRaces {
		f, name, err := open()
		if err != nil {
			return err
		}
		t.File, t.Name = f, name
		// Until the lock is ours, Recover may take the temp for a dead one.
		err = f.TryLock(mode == Shared)
		if err == nil {
			err = t.Dir.LeadsTo(name, f)
		}
		if err == nil || errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		t.Discard()
		if !errs.Is(err, disk.ErrLocked, fs.ErrNotExist, disk.ErrStale) { // stale: removed by another NFS client
			return err
		}
	}
	return errors.New("each temporary file was removed as soon as it was made")
}

// Install gives the file the name base. It obeys IfAbsent.
func (t *Temp) Install(base string) error {
	err := t.move(base)
	if errors.Is(err, disk.ErrTextBusy) { // VirtualBox shares rename no open file
		if err := t.closeFile(); err != nil {
			return err
		}
		return t.move(base)
	}
	if err == nil {
		return nil
	}
	info, _ := t.File.Stat()
	if _, gone := t.Dir.Raw.Lstat(t.Name); errors.Is(gone, fs.ErrNotExist) && t.Dir.Is(base, info.ID) {
		return nil // a file server did it, and its answer was lost
	}
	return err
}

func (t *Temp) move(base string) error {
	if !t.Dir.Call.Opts.IfAbsent {
		return t.replace(base)
	}
	linked, err := t.Dir.Claim(t.Name, base)
	t.Moved = err == nil && !linked
	return err
}

// replace renames the file over base.
//
// When an SMB server refuses that because base is open, Linux deletes base,
// which then goes at its last close. From then on this file may be the only
// copy, so it waits for its turn under a name that is never cleaned up.
func (t *Temp) replace(base string) error {
	from := t.Name
	err := t.Dir.Call.Retry(t.Name, func() error {
		err := t.Dir.Raw.Rename(from, base)
		if from == t.Name && errors.As(err, new(disk.InUse)) {
			kept := names.KeptAs(base, time.Now().UnixNano())
			if t.Dir.Raw.Rename(from, kept) == nil {
				from, t.Moved = kept, true
			}
		}
		return err
	})
	if err != nil && from != t.Name {
		return fmt.Errorf("it is open elsewhere, and may vanish when that closes it; the new content is kept as %s: %w", from, err)
	}
	t.Moved = err == nil
	return err
}

func (t *Temp) closeFile() error {
	f := t.File
	if f == nil {
		return nil
	}
	t.File = nil
	return f.Close()
}

// Discard closes the file and removes its temporary name, if it still has one.
// It may be called at any time, and twice.
func (t *Temp) Discard() error {
	_ = t.closeFile() // what matters, Seal has reported
	name := t.Name
	if name == "" || t.Moved {
		return nil
	}
	t.Name = ""
	if err := t.Dir.Remove(name); err != nil {
		return err
	}
	t.Dir.Call.Log("temp removed", name)
	return nil
}
