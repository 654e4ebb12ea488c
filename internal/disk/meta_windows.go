package disk

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"unsafe"

	"golang.org/x/sys/windows"
)

const keptAttributes = windows.FILE_ATTRIBUTE_HIDDEN | windows.FILE_ATTRIBUTE_SYSTEM |
	windows.FILE_ATTRIBUTE_NOT_CONTENT_INDEXED | windows.FILE_ATTRIBUTE_ENCRYPTED

type extra struct {
	attributes uint32
	dacl       *windows.SECURITY_DESCRIPTOR // nil where the filesystem has none
}

// Exactly reports whether the file's permissions are perm, of which only the
// owner's write bit has a meaning here.
func (m *Meta) Exactly(perm fs.FileMode) bool { return m.Mode&0o200 == perm&0o200 }

func (d *osDir) Meta(name string) (*Meta, error) {
	h, err := request{access: windows.READ_CONTROL | windows.FILE_READ_ATTRIBUTES}.open(d.handle(), name)
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(h)
	info, attributes, err := describe(h)
	if err != nil {
		return nil, err
	}
	dacl, err := windows.GetSecurityInfo(h, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil && !errors.Is(unsupported(err, noSecurity), errors.ErrUnsupported) {
		return nil, err
	}
	return &Meta{info, extra{attributes & keptAttributes, dacl}}, nil
}

var noSecurity = []error{windows.ERROR_INVALID_FUNCTION, windows.ERROR_NO_SECURITY_ON_OBJECT}

// wanted returns the DACL and the attributes of a file made to s.
func (s Spec) wanted() (want extra) {
	if s.Old != nil {
		want = s.Old.extra
	}
	if (s.Old == nil || s.Exact) && s.Perm&0o200 == 0 {
		want.attributes |= windows.FILE_ATTRIBUTE_READONLY
	}
	return want
}

// Stage gives the file its DACL and attributes as it is created. Access is
// checked on opening, so a DACL set later would not shut out an early reader.
func (d *osDir) Stage(prefix string, spec Spec) (File, string, error) {
	name := prefix + strconv.FormatInt(rand.Int64(), 10)
	f, err := d.open(name, request{access: windows.FILE_GENERIC_READ | windows.FILE_GENERIC_WRITE, create: true, extra: spec.wanted()})
	return f, name, err
}

// Apply catches up with changes to the target since Stage.
func (f *osFile) Apply(spec Spec) error {
	want := spec.wanted()
	if want.dacl != nil && want.dacl != f.staged.dacl && (f.staged.dacl == nil || want.dacl.String() != f.staged.dacl.String()) {
		if err := f.setDACL(want.dacl); err != nil {
			return err
		}
	}
	if want.attributes == f.staged.attributes && !spec.Exact {
		return nil
	}
	info := struct { // FILE_BASIC_INFO, in which a time of zero is left alone
		times      [4]int64
		attributes uint32
		_          uint32
	}{attributes: want.attributes | windows.FILE_ATTRIBUTE_ARCHIVE}
	return windows.SetFileInformationByHandle(f.handle(), windows.FileBasicInfo, (*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
}

func (f *osFile) setDACL(sd *windows.SECURITY_DESCRIPTOR) error {
	h, err := request{access: windows.READ_CONTROL | windows.WRITE_DAC}.open(f.handle(), "")
	if err != nil {
		return err
	}
	defer windows.CloseHandle(h)
	// This call, unlike SetSecurityInfo, takes the protected flag from sd.
	return windows.SetKernelObjectSecurity(h, windows.DACL_SECURITY_INFORMATION, sd)
}

// Share leaves the file the DACL that it inherited.
func (f *osFile) Share() error { return nil }
