//go:build !windows

package atomicfile

// transient is never true here: an open file does not stand in anyone's way.
func transient(error) bool { return false }
