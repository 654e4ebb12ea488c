package atomicfile

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"runtime"
	"slices"
	"time"
)

// Waits for locks must neither take all the workers nor all be cut short, as a
// waiter that gives way loses its place. So up to maxParked see theirs through,
// and the rest give way, after patience, to lanes that need a worker.
const (
	maxWorkers = 32
	maxParked  = maxWorkers / 2
	patience   = 50 * time.Millisecond
)

// A lane is a Queue's requests for one file. One worker at a time serves it.
// The Queue's mutex guards it.
type lane struct {
	key     string
	pending []*request // not started
	running []*request
	waiting bool // for the lock
	parked  bool
}

// shares reports whether next can share a replacement with the request before
// it. It cannot if that one may leave a read-only file, on which next fails.
func (q *Queue) shares(r, next *request) bool {
	return r.path == next.path && (r.perm&0o200 != 0 || q.ExactPerm)
}

// front returns the pending requests that can share the next replacement, up
// to the first for which stop is true.
func (q *Queue) front(l *lane, stop func(*request) bool) []*request {
	n := 0
	for n < len(l.pending) && !stop(l.pending[n]) && (n == 0 || q.shares(l.pending[n-1], l.pending[n])) {
		n++
	}
	return l.pending[:n]
}

func never(*request) bool { return false }

// work serves lanes, each in its turn, until none is left.
func (q *Queue) work(l *lane) {
	for l != nil {
		q.serve(l)
		q.linger(l, q.finish(l))
		l = q.next(l)
	}
}

// serve makes one replacement for the requests at the front of l.
func (q *Queue) serve(l *lane) {
	q.mu.Lock()
	if len(l.pending) == 0 || !l.pending[0].viable() {
		q.mu.Unlock()
		q.start(l, (*request).viable)
		return
	}
	c := q.callFor(l.pending[0].path)
	firstUpdate := slices.IndexFunc(q.front(l, never), (*request).updates)
	l.waiting = firstUpdate == 0
	q.mu.Unlock()

	t, err := c.locateFile()
	if err == nil {
		defer t.Close()
		err = t.replaceable()
	}
	if err != nil {
		q.failAll(q.start(l, never), err)
		return
	}

	var held *lock
	if w := (waiter{target: t}); firstUpdate == 0 {
		began := time.Now()
		held, err = w.wait(func() bool { return time.Since(began) < patience || q.mayPersist(l) })
		if is(err, ErrLocked) && q.ctx.Err() == nil {
			return // for now
		}
	} else if firstUpdate > 0 {
		held, _ = w.poll(false) // the writes before it need not wait
	}
	defer held.release()

	// Requests start as late as they can, so that more of them share.
	stop := never
	if held == nil && err == nil {
		stop = (*request).updates
	}
	q.store(t, q.start(l, stop), t.explainCreate(err))
}

// mayPersist reports whether l may go on waiting for its lock.
func (q *Queue) mayPersist(l *lane) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !l.parked && q.parked < maxParked {
		l.parked = true
		q.parked++
	}
	l.waiting = l.parked || len(q.ready) == 0 || q.ctx.Err() != nil
	return l.waiting
}

// start starts the front of l, unless Close has given up.
func (q *Queue) start(l *lane, stop func(*request) bool) []*request {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		q.drop(l)
	}
	front := q.front(l, stop)
	l.running, l.pending, l.waiting = slices.Clone(front), l.pending[len(front):], false
	clear(front)
	return l.running
}

// drop fails l's pending requests, for Close, which reports their file.
func (q *Queue) drop(l *lane) {
	for _, r := range l.pending {
		err := context.Cause(q.ctx)
		if l.waiting && r.updates() {
			err = because(ErrLocked, err)
		}
		r.err, r.abandoned = q.callFor(r.name).fail(err), true
		r.finish()
	}
	l.pending = nil
}

// store runs the requests on the content in memory, and writes what is left.
func (q *Queue) store(t *target, requests []*request, lockErr error) {
	var last *request // to succeed: its data is the content
	var perm fs.FileMode
	written := false
	for _, r := range requests {
		if r.updates() {
			old, err := []byte(nil), cmp.Or(context.Cause(q.ctx), lockErr)
			if err == nil && last != nil {
				old = bytes.Clone(last.data)
			} else if err == nil {
				old, err = t.current(nil)
			}
			if r.err = q.callFor(r.name).fail(err); err == nil {
				r.run(old)
			}
		}
		if !r.viable() {
			continue
		}
		if last == nil || q.ExactPerm { // the first would have created the file
			perm = r.perm
		}
		if last != nil {
			last.data = nil
		}
		last, written = r, written || r.writes()
	}
	if last == nil {
		return
	}
	t.IfChanged = t.IfChanged || !written
	q.failAll(requests, t.rewrite(last.data, perm))
}

// failAll gives err, if it is not nil, to those that have not failed already.
func (q *Queue) failAll(requests []*request, err error) {
	for _, r := range requests {
		if err != nil && r.viable() {
			r.err = q.callFor(r.name).fail(err)
		}
	}
}

// finish gives out the results of what ran on l. It returns how many requests
// l will have if all who were waiting for one ask again.
func (q *Queue) finish(l *lane) (crowd int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range l.running {
		if r.writes() {
			delete(q.lost, r.path)
		} else if !r.viable() && q.lost[r.path] == nil {
			if q.lost[r.path] = r.err; r.byFunc {
				q.lost[r.path] = q.callFor(r.name).fail(r.err)
			}
		}
		if r.finish(); len(r.result) == 0 {
			crowd++
		}
	}
	if l.parked {
		q.parked--
	}
	l.running, l.parked = nil, false
	return crowd + len(l.pending)
}

// linger gives a crowd a moment, less than a sync takes, to ask again before
// the next replacement starts. Without it they split in two that take turns.
// It yields rather than sleeps, as a sleep may last a millisecond.
func (q *Queue) linger(l *lane, crowd int) {
	began := time.Now()
	for i := 0; crowd > 1 && i < 32*crowd && time.Since(began) < 300*time.Microsecond; i++ {
		q.mu.Lock()
		gathered := len(l.pending) >= crowd
		q.mu.Unlock()
		if gathered {
			return
		}
		runtime.Gosched()
	}
}

// next returns the lane to serve after l, if any.
func (q *Queue) next(l *lane) *lane {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(l.pending) > 0 {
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
