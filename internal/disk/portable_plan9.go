package disk

import (
	"io/fs"
	"syscall"
)

var noSync []error

func infoOf(fi fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, bare(err)
	}
	dir := fi.Sys().(*syscall.Dir)
	return Info{fi.Mode(), fi.Size(), fi.ModTime(), ID{uint64(dir.Type)<<32 | uint64(dir.Dev), dir.Qid.Path}, -1, -1}, nil
}
