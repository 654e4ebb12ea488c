//go:build !plan9

package sim

import "syscall"

// ErrNoSpace is what a full disk returns.
var ErrNoSpace error = syscall.ENOSPC
