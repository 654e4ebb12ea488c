//go:build aix || js || solaris || wasip1

package disk

import (
	"io/fs"
	"syscall"
)

var noSync = []error{syscall.EINVAL, syscall.EBADF} // EBADF: AIX, through a read-only descriptor

func infoOf(fi fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, bare(err)
	}
	st := fi.Sys().(*syscall.Stat_t)
	return Info{fi.Mode(), fi.Size(), fi.ModTime(), ID{uint64(st.Dev), st.Ino}, int(st.Uid), int(st.Gid)}, nil
}
