// Package errs holds the errors that several packages return, and the few
// ways in which they build and test one.
package errs

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Package atomicfile exports the first two, and says what they mean.
var (
	ErrNotDurable     = errors.New("changed, but may not survive a power cut")
	ErrNotReplaceable = errors.New("cannot be replaced atomically")
	ErrNilFunc        = Invalid("the function is nil")
	ErrIfAbsent       = Invalid("IfAbsent does not go with an update or a queue")
)

// Invalid returns an error that matches [fs.ErrInvalid].
func Invalid(why string) error { return fmt.Errorf("%w: %s", fs.ErrInvalid, why) }

// NotReplaceable returns an error that matches both [ErrNotReplaceable] and cause.
func NotReplaceable(why string, cause error) error {
	return fmt.Errorf("%w: %s: %w", ErrNotReplaceable, why, cause)
}

// Because returns an error that matches both kind and cause, or nil if there
// is no cause.
func Because(kind, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", kind, cause)
}

// Is reports whether err matches any of kinds.
func Is(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Ignore returns err unless it matches one of kinds.
func Ignore(err error, kinds ...error) error {
	if Is(err, kinds...) {
		return nil
	}
	return err
}

// FromCallback returns the error of a caller's function that has stopped a
// replacement. It matches all that err does but [ErrNotDurable], which would say
// that the replacement was made.
func FromCallback(err error) error {
	if errors.Is(err, ErrNotDurable) {
		return refusal{err}
	}
	return err
}

type refusal struct{ err error }

func (r refusal) Error() string      { return r.err.Error() }
func (r refusal) As(target any) bool { return errors.As(r.err, target) }
func (r refusal) Is(kind error) bool { return kind != ErrNotDurable && errors.Is(r.err, kind) }
