package disk

import (
	"errors"
	"syscall"
)

// The system's errors that the protocol tells apart, and that not all systems have.
var (
	ErrLoop        error = syscall.ELOOP
	ErrCrossDevice error = syscall.EXDEV
	ErrMountPoint  error = syscall.EBUSY
	ErrTextBusy    error = syscall.ETXTBSY
	ErrReadOnly    error = syscall.EROFS
	ErrTooBig      error = syscall.EFBIG
	ErrStale       error = syscall.ESTALE
)

// NoSpace reports whether err means that the disk, or the user's share of it, is full.
func NoSpace(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
