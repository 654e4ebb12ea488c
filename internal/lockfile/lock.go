// Package lockfile owns the lock of a name: the file beside it that is locked,
// and the wait for that file.
package lockfile

import (
	"errors"
	"io/fs"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A Lock is one party's use of the lock of a name. Defer [Lock.Release] before
// taking it. While someone else is in the way, the error is [disk.ErrHeld].
//
// A wait polls, because the kernel's cannot be cancelled. To make that fair,
// whoever has to wait takes the gate, a second lock that all must pass. Those
// behind it cannot come in, so the holders drain away.
type Lock struct {
	call       *entry.Call
	lock, gate file
}

// New returns the lock of the entry base, not yet taken.
func New(d entry.Dir, base string, mode entry.LockMode) *Lock {
	return &Lock{
		call: d.Call,
		lock: file{dir: d, base: base, name: names.LockFile(base), mode: mode},
		gate: file{dir: d, base: base, name: names.GateFile(base), mode: entry.Exclusive},
	}
}

// Pause returns the pauses between the polls of one wait.
func Pause() entry.Backoff {
	return entry.Backoff{Next: 200 * time.Microsecond, Limit: 20 * time.Millisecond}
}

// Try takes the lock if it is free, without regard to those who wait.
func (l *Lock) Try() error { return l.lock.takeOrCreate() }

// Probe returns nil if nobody holds the lock. It creates nothing, and holds the
// lock only for an instant.
func (l *Lock) Probe() error {
	return l.call.Retry(l.lock.name, func() error {
		f, err := OpenLocked(l.lock.dir, l.lock.name, entry.Exclusive)
		if err != nil {
			return errs.Ignore(err, fs.ErrNotExist)
		}
		f.Close()
		return nil
	})
}

// Wait polls until the context ends.
func (l *Lock) Wait() error { return l.WaitWhile(func() bool { return true }) }

// WaitWhile polls for as long as the context lasts and persist says so.
func (l *Lock) WaitWhile(persist func() bool) error {
	defer l.gate.release()
	ctx, pause, poll := l.call.Ctx, Pause(), l.Poll
	for first := true; ctx.Err() == nil; first = false {
		wasNext := l.IsNext()
		err := poll()
		if !errors.Is(err, disk.ErrHeld) || !persist() {
			return err
		}
		if first {
			l.call.Log("waiting", l.lock.name)
			poll = l.LineUp
		} else if l.IsNext() && !wasNext {
			pause = Pause()
		}
		pause.Sleep(ctx)
	}
	return errs.Because(disk.ErrHeld, ctx.Err())
}

// Poll takes the lock if it is free and nobody waits for it.
func (l *Lock) Poll() error {
	defer l.gate.release()
	return l.pass(l.gate.take)
}

// LineUp is Poll for one who means to wait: if the lock is held, it keeps the
// gate, when it can get that.
func (l *Lock) LineUp() error {
	err := l.pass(l.gate.takeOrCreate)
	if !errors.Is(err, disk.ErrHeld) {
		l.gate.release()
	}
	return err
}

// IsNext reports whether l has the gate.
func (l *Lock) IsNext() bool { return l.gate.held() }

// pass goes through the gate, and tries the lock.
func (l *Lock) pass(takeGate func() error) error {
	if !l.gate.held() {
		// A gate that is missing or out of order stops no one.
		if err := takeGate(); errors.Is(err, disk.ErrHeld) {
			return err
		}
	}
	err := l.Try()
	if l.call.Opts.Transient(err) && l.call.Ctx.Err() != nil {
		return errs.Because(disk.ErrHeld, l.call.Ctx.Err())
	}
	return err
}

// Release lets go of whatever l holds. It may be called at any time, and twice.
func (l *Lock) Release() {
	defer l.gate.release()
	l.lock.release()
}
