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
	return newCall(ctx, "lock", name, opts).lock(func(t *target) (*lock, error) { return t.await(false, nil) })
}

// RLock is [Lock] for a lock that any number of RLock holders share. It waits
// behind a waiting Lock, so a holder must not take it a second time.
func RLock(ctx context.Context, name string, opts ...Option) (unlock func() error, err error) {
	return newCall(ctx, "lock", name, opts).lock(func(t *target) (*lock, error) { return t.await(true, nil) })
}

// TryLock is [Lock] that fails with [ErrLocked] where Lock would wait.
func TryLock(name string, opts ...Option) (unlock func() error, err error) {
	return newCall(context.Background(), "lock", name, opts).lock((*target).tryLock)
}

func (c *call) lock(take func(*target) (*lock, error)) (func() error, error) {
	t, err := c.locate(!c.noFollow, false, c.openParent)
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

// await waits for t's lock until the context ends or giveUp, if any, says so.
//
// The kernel's wait cannot be cancelled, so this one polls. To make that fair,
// whoever has to wait takes the gate, a second lock that all must pass. Those
// behind it cannot come in, so the holders drain away.
func (t *target) await(shared bool, giveUp func() bool) (*lock, error) {
	var gate *lock
	defer func() { gate.release() }()
	eager := backoff{200 * time.Microsecond, 20 * time.Millisecond}
	pause := eager
	for waiting := false; t.ctx.Err() == nil; waiting = true {
		var err error
		if gate == nil {
			if gate, err = t.take(names.GateFile(t.base), false, waiting); err == nil {
				pause = eager
			}
		}
		// A gate that is missing or out of order stops no one.
		if !is(err, ErrLocked) {
			l, err := t.take(names.LockFile(t.base), shared, true)
			if !is(err, ErrLocked) && (!t.transient(err) || t.ctx.Err() == nil) {
				return l, err
			}
		}
		if giveUp != nil && giveUp() {
			return nil, ErrLocked
		} else if !waiting {
			t.log("waiting", names.LockFile(t.base))
		}
		pause.sleep(t.ctx)
	}
	return nil, because(ErrLocked, t.ctx.Err())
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
