//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package disk

// kindOf never says smbFS, which stands for the ways of Linux's client.
func kindOf(dir int) fsKind {
	switch fsName(dir) {
	case "apfs", "hfs", "ufs", "ffs", "zfs", "hammer", "hammer2", "tmpfs", "mfs", "ext2fs", "msdos", "msdosfs", "exfat":
		return localFS
	}
	return otherFS
}

// Refresh does nothing, as these systems have no call for it.
func (d *osDir) Refresh(string) {}

func closePromptly(int) {}

func (f *osFile) lockSMB(shared bool) error { return f.flock(shared) }
