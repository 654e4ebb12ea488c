package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A request is the arguments of NtCreateFile. Unlike CreateFile, that opens
// relative to a directory, and tells a denial from a deletion in progress,
// which Win32 reports with the same code.
type request struct {
	access, options uint32
	create, follow  bool
	extra
}

// open opens name in dir. The empty name is dir itself.
func (r request) open(dir windows.Handle, name string) (h windows.Handle, err error) {
	object := windows.OBJECT_ATTRIBUTES{RootDirectory: dir, Attributes: windows.OBJ_CASE_INSENSITIVE, SecurityDescriptor: r.dacl}
	object.Length = uint32(unsafe.Sizeof(object))
	if object.ObjectName, err = windows.NewNTUnicodeString(name); err != nil {
		return 0, err
	}
	if !r.follow && dir != 0 {
		object.Attributes |= windows.OBJ_DONT_REPARSE
	}
	disposition := uint32(windows.FILE_OPEN)
	if r.create {
		disposition = windows.FILE_CREATE
	}
	err = windows.NtCreateFile(&h, r.access|windows.SYNCHRONIZE, &object, new(windows.IO_STATUS_BLOCK), nil, r.attributes,
		windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE, disposition,
		r.options|windows.FILE_SYNCHRONOUS_IO_NONALERT|windows.FILE_OPEN_FOR_BACKUP_INTENT, 0, 0)
	return h, fromNT(err)
}

func fromNT(err error) error {
	status, ok := err.(windows.NTStatus)
	switch {
	case !ok:
		return err
	case status == windows.STATUS_ACCESS_DENIED:
		return Permanent{status.Errno()}
	case status == windows.STATUS_REPARSE_POINT_ENCOUNTERED:
		return syscall.ELOOP
	}
	return status.Errno()
}

// denied reports whether an open failed for lack of rights.
func denied(err error) bool { return errors.As(err, new(Permanent)) }

// ntPath spells a Win32 path for NtCreateFile, which has no length limit.
func ntPath(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if strings.HasPrefix(path, `\\?\`) || strings.HasPrefix(path, `\\.\`) || strings.HasPrefix(path, `\??\`) {
		path = path[4:]
	} else if strings.HasPrefix(path, `\\`) {
		path = `UNC` + path[1:]
	}
	return `\??\` + path
}

// path returns where the directory is now, with links resolved.
func (d *osDir) path() (string, error) {
	buf := make([]uint16, windows.MAX_LONG_PATH)
	_, err := windows.GetFinalPathNameByHandle(d.handle(), &buf[0], uint32(len(buf)), 0)
	return windows.UTF16ToString(buf), err
}

// rename stands in for Root.Rename, which cannot refuse to replace, and opens
// the target to look at it: busy writers would keep each other out.
func (d *osDir) rename(from, to string, replace bool) error {
	h, err := request{access: windows.DELETE, options: windows.FILE_OPEN_REPARSE_POINT}.open(d.handle(), from)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(h)
	name, err := windows.UTF16FromString(to)
	if err != nil {
		return err
	}
	info := struct { // FILE_RENAME_INFORMATION
		flags  uint32
		dir    windows.Handle
		length uint32
		name   [windows.MAX_PATH]uint16
	}{dir: d.handle(), length: uint32(2 * (len(name) - 1))}
	if copy(info.name[:], name) < len(name) {
		return windows.ERROR_FILENAME_EXCED_RANGE
	}
	set := func(class uint32) error {
		return windows.NtSetInformationFile(h, new(windows.IO_STATUS_BLOCK), (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), class)
	}
	if replace {
		const fileRenameInformationEx = 65
		info.flags = windows.FILE_RENAME_REPLACE_IF_EXISTS | windows.FILE_RENAME_POSIX_SEMANTICS
		if set(fileRenameInformationEx) == nil {
			return nil
		}
		info.flags = windows.FILE_RENAME_REPLACE_IF_EXISTS // the filesystem may lack the rest
	}
	err = set(windows.FileRenameInformation)
	if status, ok := err.(windows.NTStatus); ok {
		return status.Errno() // here a denial may pass
	}
	return err
}

func lstat(dir windows.Handle, name string) (Info, error) {
	h, err := request{access: windows.FILE_READ_ATTRIBUTES, options: windows.FILE_OPEN_REPARSE_POINT}.open(dir, name)
	if err != nil {
		return Info{}, err
	}
	defer windows.CloseHandle(h)
	return infoOf(h)
}

func infoOf(h windows.Handle) (Info, error) {
	if kind, err := windows.GetFileType(h); err == nil && kind != windows.FILE_TYPE_DISK {
		return Info{Mode: fs.ModeDevice, UID: -1, GID: -1}, nil
	}
	info, _, err := describe(h)
	if err == nil && info.Mode.IsDir() {
		var raw windows.ByHandleFileInformation
		err = windows.GetFileInformationByHandle(h, &raw)
		info.ID.Device = uint64(raw.VolumeSerialNumber)
	}
	return info, err
}

// describe is GetFileInformationByHandle without its slow half, the query of
// the volume. Every moment that a file is open may be in a writer's way.
func describe(h windows.Handle) (info Info, attributes uint32, err error) {
	const fileAllInformation = 18
	var raw struct { // FILE_ALL_INFORMATION
		_, _, written, _ windows.Filetime
		attributes, _    uint32
		_, size, _       int64
		index            uint64
		_                [32]byte
	}
	err = windows.NtQueryInformationFile(h, new(windows.IO_STATUS_BLOCK), (*byte)(unsafe.Pointer(&raw)), uint32(unsafe.Sizeof(raw)), fileAllInformation)
	if err != nil && err != windows.STATUS_BUFFER_OVERFLOW { // only the name does not fit
		return Info{}, 0, fromNT(err)
	}
	mode := fs.FileMode(0o666)
	if raw.attributes&windows.FILE_ATTRIBUTE_READONLY != 0 {
		mode = 0o444
	}
	if raw.attributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 && isLink(h) {
		mode |= fs.ModeSymlink
	} else if raw.attributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0 {
		mode |= fs.ModeDir | 0o111
	}
	return Info{mode, raw.size, time.Unix(0, raw.written.Nanoseconds()), ID{Inode: raw.index}, -1, -1}, raw.attributes, nil
}

// isLink tells symbolic links and junctions from other reparse points, such
// as files in the cloud, which are ordinary to us.
func isLink(h windows.Handle) bool {
	var info struct{ attributes, tag uint32 } // FILE_ATTRIBUTE_TAG_INFO
	err := windows.GetFileInformationByHandleEx(h, windows.FileAttributeTagInfo, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err == nil && (info.tag == windows.IO_REPARSE_TAG_SYMLINK || info.tag == windows.IO_REPARSE_TAG_MOUNT_POINT)
}
