//go:build darwin || dragonfly || freebsd

package disk

import "golang.org/x/sys/unix"

// fsName returns the type of a directory's filesystem, or nothing if it is not to be had.
func fsName(dir int) string {
	var st unix.Statfs_t
	_ = again(func() error { return unix.Fstatfs(dir, &st) })
	return unix.ByteSliceToString(st.Fstypename[:])
}
