package atomicfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
)

const (
	maxWorkers = 32
	// patience is how long a worker waits for a lock while other lanes wait
	// for a worker.
	patience = 50 * time.Millisecond
)

// A lane is a Queue's requests for one file. One worker at a time serves it.
// The Queue's mutex guards it.
type lane struct {
	key     string
	pending []*request // not started
	running []*request
	last    *request // the newest that is not finished
	waiting bool     // for the lock
}

type request struct {
	name, path string // as given, and made absolute
	perm       fs.FileMode
	data       []byte
	fn         func(old []byte) ([]byte, error)

	err      error
	byFunc   bool // err is fn's own, and names no file
	result   chan error
	finished bool
	done     chan struct{} // made on demand, and closed when finished
}

func (r *request) writes() bool  { return r.err == nil && r.fn == nil }
func (r *request) updates() bool { return r.fn != nil && r.err == nil }

func (r *request) watched() *request {
	if r.done == nil {
		r.done = make(chan struct{})
	}
	return r
}

func (r *request) finish(err error) {
	r.finished = true
	r.result <- err
	if r.done != nil {
		close(r.done)
	}
}

// shares reports whether next can share a replacement with the request before
// it. It cannot if that one may leave a read-only file, on which next fails.
func (q *Queue) shares(r, next *request) bool {
	return r.path == next.path && (r.perm&0o200 != 0 || q.exactPerm)
}

// work serves lanes, each in its turn, until none is left.
func (q *Queue) work(l *lane) {
	for l != nil {
		q.serve(l)
		l = q.next(l)
	}
}

// next finishes what ran on l, and returns the lane to serve now, if any.
func (q *Queue) next(l *lane) *lane {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range l.running {
		if r.writes() {
			delete(q.lost, r.path)
		} else if _, known := q.lost[r.path]; r.err != nil && !known {
			if q.lost[r.path] = r.err; r.byFunc {
				q.lost[r.path] = q.callFor(r.name).fail(r.err)
			}
		}
		r.finish(r.err)
	}
	if l.running = nil; len(l.pending) > 0 {
		q.ready = append(q.ready, l)
	} else {
		delete(q.lanes, l.key)
	}
	if len(q.ready) == 0 {
		q.workers--
		return nil
	}
	l = q.ready[0]
	q.ready[0], q.ready = nil, q.ready[1:]
	return l
}

// drop fails l's pending requests, for Close, which has reported their file.
func (q *Queue) drop(l *lane, lockErr error) {
	for _, r := range l.pending {
		err := context.Cause(q.ctx)
		if r.updates() && lockErr != nil {
			err = because(ErrLocked, err)
		}
		r.finish(q.callFor(r.name).fail(err))
	}
	if l.pending, l.last = nil, nil; len(l.running) > 0 {
		l.last = l.running[len(l.running)-1]
	}
}

// front returns the pending requests that can share the next replacement.
func (q *Queue) front(l *lane) []*request {
	n := min(1, len(l.pending))
	for n < len(l.pending) && q.shares(l.pending[n-1], l.pending[n]) {
		n++
	}
	return l.pending[:n]
}

// serve makes one replacement for the requests at the front of l.
func (q *Queue) serve(l *lane) {
	q.mu.Lock()
	front := q.front(l)
	firstUpdate := slices.IndexFunc(front, (*request).updates)
	doomed := len(front) == 0 || front[0].err != nil
	l.waiting = firstUpdate == 0
	q.mu.Unlock()
	if doomed {
		q.start(l, 1, nil)
		return
	}

	t, err := q.callFor(front[0].path).locateFile()
	if err == nil {
		defer t.Close()
		err = t.replaceable()
	}
	if err != nil {
		q.failAll(q.start(l, len(front), nil), err)
		return
	}

	var held *lock
	if firstUpdate == 0 {
		began := time.Now()
		held, err = t.await(false, func() bool { return time.Since(began) > patience && q.yields(l) })
		if is(err, ErrLocked) && !is(err, context.Canceled) {
			return // for now
		}
	} else if firstUpdate > 0 {
		held, _ = t.tryLock() // the writes before it need not wait
	}
	defer held.release()

	// Requests start as late as they can, so that more of them share.
	runtime.Gosched()
	n := untilUpdate
	if held != nil || err != nil {
		n = math.MaxInt
	}
	q.store(t, q.start(l, n, err), err)
}

// yields ends l's wait for a lock, if other lanes need its worker.
func (q *Queue) yields(l *lane) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l.waiting = len(q.ready) == 0 || q.ctx.Err() != nil
	return !l.waiting
}

const untilUpdate = -1

// start starts up to n of the requests at the front of l.
func (q *Queue) start(l *lane, n int, lockErr error) []*request {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.waiting = false; q.ctx.Err() != nil {
		q.drop(l, lockErr)
	}
	front := q.front(l)
	if n == untilUpdate {
		n = slices.IndexFunc(front, (*request).updates)
	}
	if n < 0 || n > len(front) {
		n = len(front)
	}
	l.running, l.pending = front[:n], slices.Clone(l.pending[n:])
	return l.running
}

func (q *Queue) failAll(requests []*request, err error) {
	for _, r := range requests {
		if r.err == nil {
			r.err = q.callFor(r.name).fail(err)
		}
	}
}

// store runs the requests on the content in memory, and writes what is left.
func (q *Queue) store(t *target, requests []*request, lockErr error) {
	var data []byte
	var perm fs.FileMode
	var known, changed, written bool
	for _, r := range requests {
		if r.updates() {
			err := lockErr
			if err == nil && !known {
				data, err = t.current(nil)
				known = err == nil
			}
			if r.err = q.callFor(r.name).fail(err); err == nil {
				r.run(bytes.Clone(data))
			}
		}
		if r.err != nil {
			continue
		}
		if !changed || q.exactPerm { // the first would have created the file
			perm = r.perm
		}
		data, r.data = r.data, nil
		known, changed, written = true, true, written || r.writes()
	}
	if !changed {
		return
	}
	t.ifChanged = t.ifChanged || !written
	err := t.stat()
	if err == nil {
		err = t.replace(data, perm)
	}
	q.failAll(requests, err)
}

// run calls r.fn on a goroutine of its own, which it can neither crash nor,
// by [runtime.Goexit], take the lane down with.
func (r *request) run(old []byte) {
	done := make(chan struct{})
	r.err = errors.New("the function did not return")
	go func() {
		defer close(done)
		defer func() {
			if v := recover(); v != nil {
				cause, ok := v.(error)
				if !ok {
					cause = fmt.Errorf("%v", v)
				}
				r.err = fmt.Errorf("the function panicked: %w\n%s", cause, debug.Stack())
			}
		}()
		data, err := r.fn(old)
		r.data, r.err = append([]byte{}, data...), err
	}()
	<-done
	r.byFunc = r.err != nil
}
