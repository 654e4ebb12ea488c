package disk

import "golang.org/x/sys/unix"

const errNoAttr = unix.ENODATA

func renameNew(dir int, from, to string) error {
	return unix.Renameat2(dir, from, dir, to, unix.RENAME_NOREPLACE)
}

func isProc(dir int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(dir, &st) == nil && st.Type == unix.PROC_SUPER_MAGIC
}

// WriteBack pins the descriptor, as a Close may overlap a write.
func (f *osFile) WriteBack() {
	if conn, err := f.f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.SyncFileRange(int(fd), 0, 0, unix.SYNC_FILE_RANGE_WRITE) })
	}
}

func dropACL(fd int) error { return unix.Fremovexattr(fd, aclAttr) }

// Linux has no chflags.
func getFlags(int) int        { return 0 }
func setFlags(int, int) error { return nil }
