package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
)

// A request is a write or, if it has a function, an update in a Queue. While
// it is running its worker owns it. The Queue's mutex guards it otherwise.
type request struct {
	name, path string // as given, and made absolute
	perm       fs.FileMode
	data       []byte
	fn         func(old []byte) ([]byte, error)

	err       error
	byFunc    bool // err is fn's own, and names no file
	abandoned bool
	finished  bool
	result    chan error
	done      chan struct{} // made on demand, and closed when finished
}

func (r *request) viable() bool  { return r.err == nil }
func (r *request) writes() bool  { return r.viable() && r.fn == nil }
func (r *request) updates() bool { return r.viable() && r.fn != nil }

func (r *request) watch() <-chan struct{} {
	if r.done == nil {
		r.done = make(chan struct{})
	}
	return r.done
}

func (r *request) finish() {
	r.finished, r.data = true, nil
	r.result <- r.err
	if r.done != nil {
		close(r.done)
	}
}

var errGoexit = errors.New("the function did not return")

// run calls r.fn on a goroutine of its own, so that neither a panic nor
// [runtime.Goexit] can take the worker down.
func (r *request) run(old []byte) {
	done := make(chan struct{})
	r.err = errGoexit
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
