//go:build !plan9

package disk

import (
	"errors"
	"slices"
	"syscall"
)

// The system's errors that the protocol tells apart, and that not all systems have.
var (
	ErrLoop        error = syscall.ELOOP
	ErrCrossDevice       = errno(syscall.EXDEV, 17) // ERROR_NOT_SAME_DEVICE
	ErrMountPoint  error = syscall.EBUSY
	ErrTextBusy    error = syscall.Errno(26)        // ETXTBSY, for which js has no name
	ErrReadOnly          = errno(syscall.EROFS, 19) // ERROR_WRITE_PROTECT
	ErrTooBig      error = syscall.EFBIG
	ErrStale       error = syscall.ESTALE
)

// The last three are ERROR_HANDLE_DISK_FULL, ERROR_DISK_FULL and ERROR_DISK_QUOTA_EXCEEDED.
var noSpace = []error{syscall.ENOSPC, syscall.EDQUOT, errno(syscall.ENOSPC, 39), errno(syscall.ENOSPC, 112), errno(syscall.EDQUOT, 1295)}

// errno picks this system's code. On Windows the E names of package syscall are invented, and no call returns them.
func errno(usual, onWindows syscall.Errno) error {
	if Windows {
		return onWindows
	}
	return usual
}

// NoSpace reports whether err means that the disk, or the user's share of it, is full.
func NoSpace(err error) bool {
	return slices.ContainsFunc(noSpace, func(code error) bool { return errors.Is(err, code) })
}
