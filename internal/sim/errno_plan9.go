package sim

import "syscall"

// ErrNoSpace is what a full disk returns.
var ErrNoSpace error = syscall.ErrorString("file system full")
