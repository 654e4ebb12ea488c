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

func (d *osDir) RenameNew(from, to string) error {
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
		replace uint32
		dir     windows.Handle
		length  uint32
		name    [windows.MAX_PATH]uint16
	}{dir: d.handle(), length: uint32(2 * (len(name) - 1))}
	if copy(info.name[:], name) < len(name) {
		return windows.ERROR_FILENAME_EXCED_RANGE
	}
	err = windows.NtSetInformationFile(h, new(windows.IO_STATUS_BLOCK), (*byte)(unsafe.Pointer(&info)),
		uint32(unsafe.Sizeof(info)), windows.FileRenameInformation)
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
	var raw windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(h, &raw)
	return convert(h, &raw), err
}

func convert(h windows.Handle, raw *windows.ByHandleFileInformation) Info {
	mode := fs.FileMode(0o666)
	if raw.FileAttributes&windows.FILE_ATTRIBUTE_READONLY != 0 {
		mode = 0o444
	}
	if raw.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 && isLink(h) {
		mode |= fs.ModeSymlink
	} else if raw.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0 {
		mode |= fs.ModeDir | 0o111
	}
	return Info{
		Mode:    mode,
		Size:    int64(raw.FileSizeHigh)<<32 | int64(raw.FileSizeLow),
		ModTime: time.Unix(0, raw.LastWriteTime.Nanoseconds()),
		ID:      ID{uint64(raw.VolumeSerialNumber), uint64(raw.FileIndexHigh)<<32 | uint64(raw.FileIndexLow)},
		UID:     -1,
		GID:     -1,
	}
}

// isLink tells symbolic links and junctions from other reparse points, such
// as files in the cloud, which are ordinary to us.
func isLink(h windows.Handle) bool {
	var info struct{ attributes, tag uint32 } // FILE_ATTRIBUTE_TAG_INFO
	err := windows.GetFileInformationByHandleEx(h, windows.FileAttributeTagInfo, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err == nil && (info.tag == windows.IO_REPARSE_TAG_SYMLINK || info.tag == windows.IO_REPARSE_TAG_MOUNT_POINT)
}
