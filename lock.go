package atomicfile

import (
	"context"
	"io/fs"
	"sync"
	"time"

	"github.com/atomicfile/atomicfile/internal/names"
)

// Lock takes the exclusive lock for name, which need not exist and may be a
// directory. It excludes other goroutines and processes that use this
// package's locks or [Update], but not a plain [WriteFile].
//
// The lock is the kernel's, on a file beside name. It dies with its holder, is
// not inherited by child processes, and is not re-entrant. A stream of
// [RLock] calls cannot starve it. Symbolic links are followed, so aliases
// share a lock.
//
// If ctx ends first, the error matches both [ErrLocked] and the context's
// error. On a filesystem without locks it is [errors.ErrUnsupported].
//
// The unlock function always releases the lock, and may be called twice. It
// also removes the lock file; one that stays behind harms no one.
func Lock(ctx context.Context, name string, opts ...Option) (unlock func() error, err error) {
	return newCall(ctx, "lock", name, opts).lock(func(t *target) (*lock, error) { return t.await(false) })
}

// RLock is [Lock] for a lock that any number of RLock holders share. It waits
// behind a waiting Lock, so a holder must not take it a second time.
func RLock(ctx context.Context, name string, opts ...Option) (unlock func() error, err error) {
	return newCall(ctx, "lock", name, opts).lock(func(t *target) (*lock, error) { return t.await(true) })
}

// TryLock is [Lock] that does not wait: if the lock is held, it fails with
// [ErrLocked].
func TryLock(name string, opts ...Option) (unlock func() error, err error) {
	return newCall(context.Background(), "lock", name, opts).lock((*target).tryLock)
}

func (c *call) lock(take func(*target) (*lock, error)) (func() error, error) {
	t, err := c.locate(!c.NoFollow, false, c.openParent)
	if err != nil {
		return nil, c.fail(err)
	}
	l, err := take(t)
	if err != nil {
		t.Close()
		return nil, c.fail(err)
	}
	return sync.OnceValue(func() error {
		defer t.Close()
		l.release()
		return nil
	}), nil
}

func (t *target) tryLock() (*lock, error) { return t.take(names.LockFile(t.base), false, true) }

// await waits for t's lock until the context ends.
func (t *target) await(shared bool) (*lock, error) {
	w := waiter{target: t, shared: shared}
	return w.wait(func() bool { return true })
}

// A waiter polls for a lock, because the kernel's wait cannot be cancelled.
//
// To make that fair, whoever has to wait takes the gate, a second lock that all
// must pass. Those behind it cannot come in, so the holders drain away.
type waiter struct {
	*target
	shared bool
	gate   *lock
}

var lockPause = backoff{200 * time.Microsecond, 20 * time.Millisecond}

// wait polls for as long as the context lasts and persist says so.
func (w *waiter) wait(persist func() bool) (*lock, error) {
	defer w.leave()
	pause := lockPause
	for waiting := false; w.ctx.Err() == nil; waiting = true {
		behind := w.gate == nil
		if l, err := w.poll(waiting); !is(err, ErrLocked) || !persist() {
			return l, err
		} else if !waiting {
			w.log("waiting", names.LockFile(w.base))
		} else if behind && w.gate != nil {
			pause = lockPause // we are next
		}
		pause.sleep(w.ctx)
	}
	return nil, because(ErrLocked, w.ctx.Err())
}

// poll tries once. If it is to line up, it creates the gate if there is none.
func (w *waiter) poll(lineUp bool) (l *lock, err error) {
	if w.gate == nil {
		// A gate that is missing or out of order stops no one.
		if w.gate, err = w.take(names.GateFile(w.base), false, lineUp); is(err, ErrLocked) {
			return nil, err
		}
	}
	l, err = w.take(names.LockFile(w.base), w.shared, true)
	if w.Transient(err) && w.ctx.Err() != nil {
		err = because(ErrLocked, w.ctx.Err())
	}
	if !lineUp || !is(err, ErrLocked) {
		w.leave()
	}
	return l, err
}

func (w *waiter) leave() {
	w.gate.release()
	w.gate = nil
}

// take locks the lock or gate file of this name without waiting.
func (t *target) take(name string, shared, create bool) (*lock, error) {
	for range maxRaces {
		f, err := t.seize(name, shared)
		if create && is(err, fs.ErrNotExist) {
			if f, err = t.createLockFile(name, shared); is(err, fs.ErrExist) {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		return t.hold(name, f, shared), nil
	}
	return nil, ErrLocked
}
