//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import "golang.org/x/sys/unix"

// The flags that a replacement keeps: UF_NODUMP and UF_HIDDEN. The others
// forbid replacing, or describe the old content.
const keptFlags = 0x0001 | 0x8000

func getFlags(fd int) int {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st)
	return int(st.Flags & keptFlags)
}

func setFlags(fd, flags int) error {
	if flags == 0 {
		return nil
	}
	return unix.Fchflags(fd, flags)
}

// ACLs are out of reach without cgo, and the rest is Linux's alone.
func dropACL(int) error      { return nil }
func isProc(int) bool        { return false }
func (f *osFile) WriteBack() {}
