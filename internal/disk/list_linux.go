package disk

import (
	"encoding/binary"
	"io/fs"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var listBuffers = sync.Pool{New: func() any { return new([8192]byte) }}

// listFD yields the entries of a directory and closes it. Recover reads whole
// trees at start-up, so this skips the allocations of [os.File.ReadDir].
func (d *osDir) listFD(fd int, yield func(Entry, error) bool) {
	defer unix.Close(fd)
	buf := listBuffers.Get().(*[8192]byte)
	defer listBuffers.Put(buf)
	for {
		var n int
		if err := again(func() (err error) { n, err = unix.Getdents(fd, buf[:]); return err }); err != nil {
			yield(Entry{}, err)
			return
		} else if n == 0 {
			return
		}
		// A record is an inode (8 bytes), an offset (8), its own length (2), a
		// type (1) and a name that ends in NUL.
		records := string(buf[:n])
		for at := 0; at < n; at += int(binary.NativeEndian.Uint16(buf[at+16:])) {
			name, _, _ := strings.Cut(records[at+19:], "\x00")
			if name == "." || name == ".." {
				continue
			}
			if kind, err := d.typeOf(name, buf[at+18]); err != unix.ENOENT && !yield(Entry{name, kind}, err) {
				return
			}
		}
	}
}

func (d *osDir) typeOf(name string, code byte) (fs.FileMode, error) {
	switch code {
	case unix.DT_REG:
		return 0, nil
	case unix.DT_DIR:
		return fs.ModeDir, nil
	}
	info, err := d.Lstat(name) // it is rare, or the filesystem does not say
	return info.Mode.Type(), err
}
