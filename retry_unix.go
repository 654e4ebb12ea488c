//go:build !windows

package atomicfile

import (
	"errors"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// transient reports whether err may only mean that a file on a share is open
// elsewhere, or was replaced a moment ago. A local disk gives neither error.
func transient(err error) bool {
	return err != nil && (errors.As(err, new(disk.InUse)) || errors.Is(err, disk.ErrStale))
}
