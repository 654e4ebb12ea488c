//go:build unix

package testkit

import "syscall"

// LimitDescriptors lowers for good the number of descriptors that the process
// may have open, so it is for a child.
func LimitDescriptors(n uint16) error {
	var limit syscall.Rlimit
	set(&limit.Cur, n)
	set(&limit.Max, n)
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// set exists because the fields of a limit are signed on some systems.
func set[T int64 | uint64](field *T, n uint16) { *field = T(n) }
