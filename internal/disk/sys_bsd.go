//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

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

// listFD does not use d.root's own files, which would stat every entry.
func (d *osDir) listFD(fd int, yield func(Entry, error) bool) {
	list(os.NewFile(uintptr(fd), d.root.Name()), yield)
}

// ACLs are out of reach without cgo, and the rest is Linux's alone.
func dropACL(int) error      { return nil }
func isProc(int) bool        { return false }
func (f *osFile) WriteBack() {}
