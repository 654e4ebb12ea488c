package atomicfile

import (
	"context"
	"io/fs"
	"sync"

	"github.com/atomicfile/atomicfile/internal/queue"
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
// Queue holds no goroutine. The zero Queue is ready for use, with no options.
type Queue struct {
	once  sync.Once
	inner *queue.Queue
}

// NewQueue returns a Queue whose requests all have these options.
func NewQueue(opts ...Option) *Queue {
	return &Queue{inner: queue.New(newOptions(opts), replaceAfterWait)}
}

// queue makes the zero Queue work.
func (q *Queue) queue() *queue.Queue {
	q.once.Do(func() {
		if q.inner == nil {
			q.inner = NewQueue().inner
		}
	})
	return q.inner
}

// WriteFile queues a [WriteFile] of a copy of data.
func (q *Queue) WriteFile(name string, data []byte, perm fs.FileMode) <-chan error {
	return q.queue().Write(name, append([]byte{}, data...), perm, nil)
}

// WriteJSON queues a [WriteJSON]. It encodes v before it returns.
func (q *Queue) WriteJSON(name string, v any, perm fs.FileMode) <-chan error {
	data, err := encode(v, q.queue().Indent())
	return q.queue().Write(name, data, perm, err)
}

// Update queues an [Update]. Every fn runs once, in order, under the file's
// lock, on another goroutine. It must not wait for the Queue. A panic in it
// becomes the request's error.
func (q *Queue) Update(name string, perm fs.FileMode, fn func(old []byte) ([]byte, error)) <-chan error {
	return q.queue().Update(name, perm, fn)
}

// Flush waits for all earlier requests.
//
// It reports, once, each file that lost a request which no stored write has
// since superseded, so that an ignored channel hides no loss. If ctx ends
// first, the error also names the files still unsaved, and the work goes on.
// The errors come back joined.
func (q *Queue) Flush(ctx context.Context) error { return q.queue().Flush(ctx) }

// Close is [Queue.Flush] that also refuses new requests with [fs.ErrClosed].
// If ctx ends first, it abandons the waits for locks and the requests that have
// not started, which then fail, and returns even if the disk has stalled. A
// replacement under way is left to finish.
func (q *Queue) Close(ctx context.Context) error { return q.queue().Close(ctx) }
