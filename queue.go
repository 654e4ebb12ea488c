package atomicfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
)

// A Queue orders a program's saves, and drains them at shutdown. Its methods
// may be called concurrently.
//
// A request returns at once, with a buffered channel that gets exactly one
// result and may be ignored. Requests for one absolute name take effect in the
// order of the calls, and different names proceed in parallel. Requests that
// pile up share one replacement, and leave what they would have left one by
// one. A nil result means that this request, or a later state, is durable.
//
// A function that fails or panics fails only its own request, a failed lock
// only the updates, and a failed replacement only those that shared it. An idle
// Queue holds no goroutine.
type Queue struct {
	options
	ctx     context.Context // ends when Close gives up
	abandon context.CancelCauseFunc

	mu      sync.Mutex
	lanes   map[string]*lane // those with unfinished requests
	ready   []*lane          // those waiting for a worker
	workers int
	parked  int              // workers that will wait for their lock however long it takes
	lost    map[string]error // by path, the losses not yet reported
	closed  bool
}

// NewQueue returns a Queue whose requests all have these options.
func NewQueue(opts ...Option) *Queue {
	q := &Queue{options: newOptions(opts), lanes: map[string]*lane{}, lost: map[string]error{}}
	q.ctx, q.abandon = context.WithCancelCause(context.Background())
	return q
}

// WriteFile queues a [WriteFile] of a copy of data.
func (q *Queue) WriteFile(name string, data []byte, perm fs.FileMode) <-chan error {
	return q.add(&request{name: name, perm: perm, data: append([]byte{}, data...)}, nil)
}

// WriteJSON queues a [WriteJSON]. It encodes v before it returns.
func (q *Queue) WriteJSON(name string, v any, perm fs.FileMode) <-chan error {
	data, err := encode(v, q.Indent)
	return q.add(&request{name: name, perm: perm, data: data}, err)
}

// Update queues an [Update]. Every fn runs once, in order, under the file's
// lock, on another goroutine. It must not wait for the Queue. A panic in it
// becomes the request's error.
func (q *Queue) Update(name string, perm fs.FileMode, fn func(old []byte) ([]byte, error)) <-chan error {
	if fn == nil {
		return q.add(&request{name: name}, errNilFunc)
	}
	return q.add(&request{name: name, perm: perm, fn: fn}, nil)
}

// add queues r. One that is bound to fail takes its turn too, so that only a
// later write can supersede its loss.
func (q *Queue) add(r *request, err error) <-chan error {
	r.result = make(chan error, 1)
	c := q.callFor(r.name)
	if q.IfAbsent {
		err = errIfAbsent
	}
	nameErr := c.check()
	if nameErr == nil {
		r.path, nameErr = q.absolute(r.name)
	}
	r.path, r.err = cmp.Or(r.path, r.name), c.fail(cmp.Or(err, nameErr))

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		r.result <- c.fail(fs.ErrClosed)
		return r.result
	}
	// Spellings that may be one file share a lane, and so an order.
	key := foldName(filepath.Clean(r.path))
	l := q.lanes[key]
	if l == nil {
		l = &lane{key: key}
		q.lanes[key] = l
		if q.workers < maxWorkers {
			q.workers++
			go q.work(l)
		} else {
			q.ready = append(q.ready, l)
		}
	}
	if n := len(l.pending); n > 0 && r.writes() && l.pending[n-1].writes() && q.shares(l.pending[n-1], r) {
		l.pending[n-1].data = nil // no one will ever see it
	}
	l.pending = append(l.pending, r)
	return r.result
}

func (q *Queue) callFor(name string) *call { return &call{q.options, q.ctx, "save", name} }

// absolute fixes what name means, against a later chdir.
func (q *Queue) absolute(name string) (string, error) {
	if q.Rooted || filepath.IsAbs(name) {
		return tidy(name), nil
	}
	if _, _, slash := split(name); runtime.GOOS == "windows" && !slash {
		return filepath.Abs(name)
	}
	wd, err := os.Getwd() // Abs would clean "link/.." away
	return tidy(asDir(wd) + name), err
}

// Flush waits for all earlier requests.
//
// It reports, once, each file that lost a request which no stored write has
// since superseded, so that an ignored channel hides no loss. If ctx ends
// first, the error also names the files still unsaved, and the work goes on.
// The errors come back joined.
func (q *Queue) Flush(ctx context.Context) error {
	unsaved := q.wait(ctx)
	return errors.Join(append(q.losses(), unsaved...)...)
}

// Close is [Queue.Flush] that also refuses new requests with [fs.ErrClosed].
// If ctx ends first, it abandons the waits for locks and the requests that have
// not started, which then fail. A replacement under way is left to finish.
func (q *Queue) Close(ctx context.Context) error {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	unsaved := q.wait(ctx)
	errs := append(q.losses(), unsaved...)
	if unsaved != nil && ctx.Err() != nil {
		q.giveUp(because(fs.ErrClosed, ctx.Err()))
	}
	return errors.Join(errs...)
}

// wait waits for the requests so far, and returns an error for each file whose
// requests outlast ctx.
func (q *Queue) wait(ctx context.Context) (unsaved []error) {
	last := map[string]*request{}
	q.mu.Lock()
	for _, l := range q.lanes {
		for _, r := range slices.Concat(l.running, l.pending) {
			last[r.path] = r
		}
	}
	for _, r := range last {
		r.watch()
	}
	q.mu.Unlock()
	for _, r := range last {
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(last)) {
		if r := last[path]; !r.finished {
			unsaved = append(unsaved, q.callFor(r.name).fail(fmt.Errorf("not saved yet: %w", ctx.Err())))
		} else if r.abandoned {
			unsaved = append(unsaved, r.err)
		}
	}
	return unsaved
}

func (q *Queue) losses() (errs []error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(q.lost)) {
		errs = append(errs, q.lost[path])
	}
	clear(q.lost)
	return errs
}

// giveUp fails the requests that have not started. Those behind a wait for a
// lock are left to their worker, which first has a gate to release.
func (q *Queue) giveUp(cause error) {
	var waits []<-chan struct{}
	q.mu.Lock()
	q.abandon(cause)
	for _, l := range q.lanes {
		if l.waiting && len(l.pending) > 0 {
			waits = append(waits, l.pending[len(l.pending)-1].watch())
		} else {
			q.drop(l)
		}
	}
	q.mu.Unlock()
	for _, done := range waits {
		<-done
	}
}
