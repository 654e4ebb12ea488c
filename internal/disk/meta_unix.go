//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	aclAttr        = "system.posix_acl_access"
	defaultACLAttr = "system.posix_acl_default"
	labelAttr      = "security.selinux"

	setID       = fs.ModeSetuid | fs.ModeSetgid
	specialBits = setID | fs.ModeSticky
	chmodBits   = fs.ModePerm | specialBits
)

// Attributes that vouch for the old content, or are part of it, by prefix.
var contentAttrs = []string{"security.capability", "security.ima", "security.evm", "com.apple.cs.", "com.apple.decmpfs"}

type extra struct {
	attrs map[string][]byte
	flags int // of chflags
}

// Exactly reports whether the file's permissions are perm and nothing more.
func (m *Meta) Exactly(perm fs.FileMode) bool {
	return m.Mode&chmodBits == perm&chmodBits && m.attrs[aclAttr] == nil
}

// isACL reports whether an attribute may say who has access. Linux keeps the
// ACLs of NFSv4 and others under "system." too.
func isACL(attr string) bool { return strings.HasPrefix(attr, "system.") }

func isPOSIXACL(attr string) bool { return attr == aclAttr || attr == defaultACLAttr }

func (m *Meta) hasACL() bool {
	for name := range m.attrs {
		if isACL(name) {
			return true
		}
	}
	return false
}

func (s Spec) mode() fs.FileMode {
	if s.Old == nil || s.Exact {
		return s.Perm & chmodBits
	}
	return s.Old.Mode & chmodBits
}

// refused reports whether err says "may not" or "cannot here", not "failed".
// EINVAL is an id with no meaning in this user namespace.
func refused(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || err == unix.EINVAL
}

func unlessRefused(err error) error {
	if refused(err) {
		return nil
	}
	return err
}

func (d *osDir) Meta(name string) (*Meta, error) {
	fd, err := d.openat(name, unix.O_RDONLY)
	if err == unix.EACCES {
		fd, err = d.openat(name, unix.O_WRONLY)
	}
	if err == unix.EACCES || err == unix.ETXTBSY || err == unix.EISDIR {
		// With no way to read an ACL, the group's bits may be only its mask.
		info, err := d.Lstat(name)
		info.Mode &^= 0o070
		return &Meta{Info: info}, err
	}
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	return metaOf(f)
}

func metaOf(f *os.File) (*Meta, error) {
	info, err := infoOf(f.Stat())
	if err != nil {
		return nil, err
	}
	fd := int(f.Fd())
	names, err := listAttrs(fd)
	if err != nil && !refused(err) {
		return nil, err
	}
	m := &Meta{info, extra{map[string][]byte{}, getFlags(fd)}}
	for _, name := range names {
		ofContent := slices.ContainsFunc(contentAttrs, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if ofContent || isPOSIXACL(name) && !posixACLs {
			continue
		}
		value, err := sized(func(buf []byte) (int, error) { return getAttr(fd, name, buf) })
		if err == nil {
			m.attrs[name] = value
		} else if err != errNoAttr && (isPOSIXACL(name) || !refused(err)) {
			return nil, err
		}
	}
	return m, nil
}

// sized makes a call that fills a buffer, or given none returns the size.
func sized(call func(buf []byte) (int, error)) ([]byte, error) {
	for {
		n, err := call(nil)
		if err == nil && n > 0 {
			buf := make([]byte, n)
			n, err = call(buf)
			if err == nil {
				return buf[:n], nil
			}
		}
		if err != unix.ERANGE && err != unix.EINTR {
			return nil, err
		}
	}
}
