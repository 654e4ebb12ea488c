package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

var (
	// ErrNotDurable means that the change is in place, but its directory could
	// not be synced, so a power cut may undo it.
	ErrNotDurable = errors.New("changed, but may not survive a power cut")

	// ErrNotReplaceable means that the target cannot be replaced atomically:
	// it is a directory, a device or a mount point, say. Nothing has changed.
	ErrNotReplaceable = errors.New("cannot be replaced atomically")

	// ErrLocked means that someone else holds the lock, or that the context
	// ended before it could be taken.
	ErrLocked = errors.New("lock not available")

	// ErrCorrupt means that a file is not exactly one JSON value.
	ErrCorrupt = errors.New("invalid JSON")
)

var errNilFunc = invalid("the function is nil")

func invalid(why string) error { return fmt.Errorf("%w: %s", fs.ErrInvalid, why) }

// because returns an error that matches both kind and cause, or nil if there
// is no cause.
func because(kind, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", kind, cause)
}

// is reports whether err matches any of kinds.
func is(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// ignore returns err unless it matches one of kinds.
func ignore(err error, kinds ...error) error {
	if is(err, kinds...) {
		return nil
	}
	return err
}
