package disk

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"strconv"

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
	var raw windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(h, &raw); err != nil {
		return nil, err
	}
	dacl, err := windows.GetSecurityInfo(h, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil && !errors.Is(unsupported(err, noSecurity), errors.ErrUnsupported) {
		return nil, err
	}
	return &Meta{convert(h, &raw), extra{raw.FileAttributes & keptAttributes, dacl}}, nil
}

var noSecurity = []error{windows.ERROR_INVALID_FUNCTION, windows.ERROR_NO_SECURITY_ON_OBJECT}

// Stage gives the file its DACL and attributes as it is created. Access is
// checked on opening, so a DACL set later would not shut out an early reader.
func (d *osDir) Stage(prefix string, spec Spec) (File, string, error) {
	r := request{access: windows.FILE_GENERIC_READ | windows.FILE_GENERIC_WRITE, create: true}
	if spec.Old != nil {
		r.extra = spec.Old.extra
	}
	if (spec.Old == nil || spec.Exact) && spec.Perm&0o200 == 0 {
		r.attributes |= windows.FILE_ATTRIBUTE_READONLY
	}
	name := prefix + strconv.FormatInt(rand.Int64(), 10)
	f, err := d.open(name, r)
	return f, name, err
}

// Stage has done the work of Apply, and a lock file inherits its DACL.
func (f *osFile) Apply(Spec) error { return nil }
func (f *osFile) Share() error     { return nil }
