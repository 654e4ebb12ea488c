package atomicfile

import (
	"errors"

	"golang.org/x/sys/windows"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/errs"
)

// transient reports whether err may only mean that a scanner, an indexer or a
// reader has the file open. These are the real codes: syscall.EPERM, EACCES
// and EBUSY are invented values on Windows, and never occur.
func transient(err error) bool {
	return !errors.As(err, new(disk.Permanent)) && errs.Is(err,
		windows.ERROR_ACCESS_DENIED,
		windows.ERROR_SHARING_VIOLATION,
		windows.ERROR_LOCK_VIOLATION,
		windows.ERROR_CANT_ACCESS_FILE)
}
