package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
)

// A request is a write or, if it has a function, an update. While it is running
// its worker owns it. The Queue's mutex guards it otherwise.
type request struct {
	name, path string // as given, and made absolute
	perm       fs.FileMode
	data       []byte
	fn         func(old []byte) ([]byte, error)

	err       error
	byFunc    bool // err is fn's own, and names no file
	abandoned bool
	answered  bool
	result    chan error
	done      chan struct{} // made on demand, and closed when it is answered
}

func (r *request) viable() bool  { return r.err == nil }
func (r *request) writes() bool  { return r.viable() && r.fn == nil }
func (r *request) updates() bool { return r.viable() && r.fn != nil }

// answer gives the caller its result.
func (r *request) answer() {
	r.answered, r.data = true, nil
	r.result <- r.err
	if r.done != nil {
		close(r.done)
	}
}

// run makes the request's data from the old content.
func (r *request) run(old []byte) {
	r.err = protect(func() error {
		data, err := r.fn(old)
		r.data = append([]byte{}, data...)
		return err
	})
	r.byFunc = r.err != nil
}

var errGoexit = errors.New("the function did not return")

// protect calls the user's code on a goroutine of its own, so that neither a
// panic nor [runtime.Goexit] can take a worker down.
func protect(fn func() error) error {
	err := errGoexit
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if v := recover(); v != nil {
				cause, ok := v.(error)
				if !ok {
					cause = fmt.Errorf("%v", v)
				}
				err = fmt.Errorf("the function panicked: %w\n%s", cause, debug.Stack())
			}
		}()
		err = fn()
	}()
	<-done
	return err
}
