package atomicfile

import (
	"cmp"
	"errors"
	"io/fs"
	"sync"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A lock is a lock or gate file that this process holds.
//
// Such files remove themselves, and two rules keep that from admitting two
// holders. A file counts as held only if, after locking it, its name still
// leads to it. And only its exclusive holder may unlink it.
type lock struct {
	*target
	entry  string
	file   disk.File
	shared bool
}

// held keeps a lock from the garbage collector, which would close its file.
// Its mutex also shows the race detector that one holder follows another.
var held = struct {
	sync.Mutex
	locks map[*lock]bool
}{locks: map[*lock]bool{}}

func (t *target) hold(name string, f disk.File, shared bool) *lock {
	l := &lock{t, name, f, shared}
	held.Lock()
	held.locks[l] = true
	held.Unlock()
	t.log("locked", name)
	return l
}

// release lets go of l, if it is not nil, and retires its file if it can.
func (l *lock) release() {
	if l == nil {
		return
	}
	held.Lock()
	delete(held.locks, l)
	held.Unlock()
	defer l.log("unlocked", l.entry)

	f := l.file
	if l.shared { // the last one out can have it alone
		f.Close()
		var err error
		if f, err = l.seizeOnce(l.entry, false); err != nil {
			return
		}
	}
	_ = l.unlinkLockFile(l.entry, f)
	f.Close()
}

// unlinkLockFile removes a file that f holds exclusively. It tries only once,
// as a file that stays is as good as a new one.
func (d dir) unlinkLockFile(name string, f disk.File) error {
	if err := d.leadsTo(name, f); err != nil {
		return err
	}
	if disk.DeletesLate { // then the name would be unusable until the last close
		retired := names.NewRetired(names.Parser{}.Parse(name).Owner)
		if err := d.Rename(name, retired); err != nil {
			return err
		}
		name = retired
	}
	return ignore(d.Remove(name), fs.ErrNotExist)
}

// seize opens an entry and locks it. The error is [ErrLocked] if someone
// holds it, and [fs.ErrNotExist] if it is gone by the time it is ours.
func (d dir) seize(name string, shared bool) (disk.File, error) {
	return retried(d.call, name, func(name string) (disk.File, error) { return d.seizeOnce(name, shared) })
}

func (d dir) seizeOnce(name string, shared bool) (f disk.File, err error) {
	// Reading disturbs no one, but NFS wants a writer for an exclusive lock.
	for _, how := range []disk.Access{disk.Read, disk.Write} {
		if f, err = d.Open(name, how); err == nil {
			if err = f.TryLock(shared); err == nil {
				err = d.leadsTo(name, f)
			}
			if err == nil {
				return f, nil
			}
			f.Close()
		}
		if is(err, disk.ErrHeld) {
			return nil, ErrLocked
		} else if !is(err, fs.ErrPermission, errors.ErrUnsupported) {
			break
		}
	}
	return nil, err
}

// createLockFile creates a lock or gate file and holds it, or fails with
// [fs.ErrExist]. It is made as a temp, so that no crash can leave one under
// its real name that other users cannot open.
func (t *target) createLockFile(name string, shared bool) (disk.File, error) {
	p := &pending{target: t, spec: disk.Spec{Perm: 0o600}}
	defer p.discard()
	if err := p.stage(shared); err != nil {
		return nil, err
	}
	if err := p.file.Share(); err != nil {
		return nil, err
	}
	linked, err := t.claim(p.temp, name)
	if is(err, errors.ErrUnsupported, syscall.ETXTBSY) {
		// The filesystem leaves no choice but to make it in place.
		f, err := t.open(name, disk.Create)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		return nil, cmp.Or(f.Share(), fs.ErrExist)
	} else if err != nil {
		return nil, err
	}
	f := p.file
	if p.file = nil; !linked {
		p.temp = ""
	}
	return f, nil
}
