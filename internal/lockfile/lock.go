// Package lockfile owns the lock of a name: the file beside it that is locked,
// and the wait for that file.
package lockfile

import (
	"cmp"
	"errors"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A Lock is one party's use of the lock of a name. Defer [Lock.Release] before
// taking it. While someone else is in the way, the error is [disk.ErrLocked].
//
// A wait polls, because the kernel's cannot be cancelled. To make that fair,
// whoever has to wait takes the gate, a second lock that all must pass. Those
// behind it cannot come in, so the holders drain away.
type Lock struct {
	dir        entry.Dir
	lock, gate file

	probeAt   time.Time // when to look at the lock again from behind the gate
	foundFree int       // how many times it was free then
}

// New returns the lock of the entry base, not yet taken.
func New(d entry.Dir, base string, mode entry.LockMode) *Lock {
	return &Lock{
		dir:  d,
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

// Probe returns nil if the lock could be taken in this mode. It creates nothing,
// and holds the lock only for an instant.
func (l *Lock) Probe(mode entry.LockMode) error {
	return l.dir.Call.Retry(l.lock.name, func() error {
		f, err := OpenLocked(l.dir, l.lock.name, mode)
		if err != nil {
			return errs.Ignore(err, fs.ErrNotExist)
		}
		f.Close()
		return nil
	})
}

// Foretell returns what Try would, as far as that can be told without a change.
func (l *Lock) Foretell() error { return cmp.Or(l.Probe(l.lock.mode), l.dir.Raw.Writable(".")) }

// Wait polls until the context ends.
func (l *Lock) Wait() error { return l.WaitWhile(func() bool { return true }) }

// holdBack is how long one who has met another waiter polls before lining up
// itself. Each change of holder leaves the lock idle for a poll, so in a crowd it
// pays to let the holder have several turns.
const holdBack = 50 * time.Millisecond

// WaitWhile polls for as long as the context lasts and persist says so.
func (l *Lock) WaitWhile(persist func() bool) error {
	defer l.gate.release()
	ctx, began, pause, poll := l.dir.Call.Ctx, time.Now(), Pause(), l.Poll
	for first := true; ctx.Err() == nil; first = false {
		wasNext := l.IsNext()
		err := poll()
		if !errors.Is(err, disk.ErrLocked) || !persist() {
			return err
		}
		if first {
			l.dir.Call.Log("waiting", l.lock.name)
		}
		if metGate := !l.probeAt.IsZero(); !metGate || time.Since(began) >= holdBack {
			poll = l.LineUp
		}
		if l.IsNext() && !wasNext {
			pause = Pause()
		}
		pause.Sleep(ctx)
	}
	return errs.Because(disk.ErrLocked, ctx.Err())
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
	if !errors.Is(err, disk.ErrLocked) {
		l.gate.release()
	}
	return err
}

// IsNext reports whether l has the gate.
func (l *Lock) IsNext() bool { return l.gate.held() }

// pass goes through the gate, and tries the lock.
func (l *Lock) pass(takeGate func() error) error {
	if l.gate.held() && l.dir.LeadsTo(l.gate.name, l.gate.open) != nil { // we were taken for stopped
		l.gate.release()
	}
	if !l.gate.held() {
		// A gate that is missing or out of order stops no one.
		if err := takeGate(); errors.Is(err, disk.ErrLocked) && !l.breakStalledGate() {
			return err
		}
	}
	err := l.Try()
	if l.dir.Call.Opts.Transient(err) && l.dir.Call.Ctx.Err() != nil {
		return errs.Because(disk.ErrLocked, l.dir.Call.Ctx.Err())
	}
	return err
}

// A live waiter takes a free lock within 20 ms. One that leaves it free for
// this many probes, about this far apart, has been stopped, as by Ctrl-Z. They need not
// be in a row, as others who have got past that waiter hold the lock in between.
const (
	stalledAfter = 3
	probeEvery   = 250 * time.Millisecond
)

// breakStalledGate reports whether the gate's holder was found stopped during this
// wait. It then removes the gate, if it may. A mistake costs a waiter only its place.
func (l *Lock) breakStalledGate() bool {
	if l.foundFree == stalledAfter || time.Now().Before(l.probeAt) {
		return l.foundFree == stalledAfter
	}
	arriving := l.probeAt.IsZero()
	l.probeAt = time.Now().Add(probeEvery/2 + rand.N(probeEvery)) // or a crowd would all probe as one of them gets in
	if !arriving && l.Probe(entry.Exclusive) == nil {
		l.foundFree++
	}
	if l.foundFree == stalledAfter && l.dir.Raw.Local() {
		_ = removeName(l.dir, l.gate.name)
	}
	return l.foundFree == stalledAfter
}

// TakeOver is Poll for one who goes from entry to entry. It releases prev, and
// where it can, renames prev's file to be l's, which is far cheaper than making
// one. A hard link would not do: after a kill, the two locks would be one.
func (l *Lock) TakeOver(prev *Lock) error {
	if !prev.lock.held() || !l.dir.Raw.Local() || l.dir.Raw.RenameNew(prev.lock.name, l.lock.name) != nil {
		prev.Release()
		return l.Poll()
	}
	defer l.lock.hold(prev.lock.forget())
	l.dir.Call.Log("unlocked", prev.lock.name)
	return nil
}

// Release lets go of whatever l holds. It may be called at any time, and twice.
func (l *Lock) Release() {
	defer l.gate.release()
	l.lock.release()
}
