//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

type osFile struct {
	f      *os.File
	dir    *osDir // nil if opened by path
	name   string
	locked bool
}

func (f *osFile) TryLock(shared bool) error {
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	err := again(func() error { return unix.Flock(f.fd(), how|unix.LOCK_NB) })
	if err == unix.EWOULDBLOCK {
		return ErrHeld
	}
	f.locked = f.locked || err == nil
	return unsupported(err, noLocks)
}

func (f *osFile) unlock() { _ = again(func() error { return unix.Flock(f.fd(), unix.LOCK_UN) }) }

func (f *osFile) Seal() error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Mode&0o111 != 0 {
		if reader, err := f.dir.Open(f.name, Read); err == nil {
			return f.handOver(reader.(*osFile))
		} else if err != unix.EACCES {
			return err
		}
	}
	// NFS and FUSE report failed writes at any close, also of a duplicate.
	dup, err := unix.FcntlInt(f.f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Close(dup); err != unix.EINTR {
		return err
	}
	return nil
}

// handOver swaps f's descriptor for a read-only one without dropping the
// lock, because a program cannot be started while it is open for writing.
func (f *osFile) handOver(reader *osFile) error {
	if f.locked {
		if err := errors.Join(f.TryLock(true), reader.TryLock(true)); err != nil {
			reader.Close()
			return err
		}
	}
	writer := *f
	*f = *reader
	return writer.Close()
}

func (f *osFile) Close() error {
	if f.locked {
		// Closing is not enough: a forked child has a copy of the descriptor
		// until it execs, and Windows may release late.
		f.locked = false
		f.unlock()
	}
	return bare(f.f.Close())
}

func (f *osFile) Sync() error { return unsupported(fsync(f.f), noSync) }

func (f *osFile) Expose() (*os.File, error) { return nil, errors.ErrUnsupported }

func (d *osDir) openToFlush(name string) (File, error) { return d.Open(name, Read) }
