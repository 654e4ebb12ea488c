//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	aclAttr   = "system.posix_acl_access"
	labelAttr = "security.selinux"

	setID     = fs.ModeSetuid | fs.ModeSetgid
	chmodBits = fs.ModePerm | setID | fs.ModeSticky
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
	if err == unix.EACCES || err == unix.ETXTBSY {
		// With no way to read an ACL, the group's bits may be only its mask.
		info, err := d.Lstat(name)
		info.Mode &^= 0o070
		return &Meta{Info: info}, err
	} else if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return metaOf(fd)
}

func metaOf(fd int) (*Meta, error) {
	info, err := fstat(fd)
	if err != nil {
		return nil, err
	}
	names, err := listAttrs(fd)
	if err != nil && !refused(err) {
		return nil, err
	}
	m := &Meta{info, extra{map[string][]byte{}, getFlags(fd)}}
	for _, name := range names {
		value, err := sized(func(buf []byte) (int, error) { return getAttr(fd, name, buf) })
		if err == nil {
			m.attrs[name] = value
		} else if err != errNoAttr && (name == aclAttr || !refused(err)) {
			return nil, err
		}
	}
	for _, prefix := range contentAttrs {
		for name := range m.attrs {
			if strings.HasPrefix(name, prefix) {
				delete(m.attrs, name)
			}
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
			if n, err = call(buf); err == nil {
				return buf[:n], nil
			}
		}
		if err != unix.ERANGE && err != unix.EINTR {
			return nil, err
		}
	}
}

// label copies the SELinux label at once, as it too decides who may read.
// Apply sets it again, and reports a failure.
func (f *osFile) label(old *Meta) {
	if old != nil && old.attrs[labelAttr] != nil {
		_ = f.setAttr(labelAttr, old.attrs[labelAttr])
	}
}

func (f *osFile) setAttr(name string, value []byte) error {
	return again(func() error { return setAttr(f.fd(), name, value) })
}

func (f *osFile) chmod(mode fs.FileMode) error {
	return again(func() error { return unix.Fchmod(f.fd(), unixMode(mode)) })
}

// chown reports whether the kernel allowed the change.
func (f *osFile) chown(uid, gid int) (bool, error) {
	err := again(func() error { return unix.Fchown(f.fd(), uid, gid) })
	return err == nil, unlessRefused(err)
}

func (f *osFile) Apply(spec Spec) error {
	mode := spec.mode()
	if spec.Old == nil && !spec.Exact && mode == mode.Perm() {
		return nil
	}
	now, err := f.Stat()
	switch {
	case err != nil:
	case spec.Old != nil:
		mode, err = f.inherit(spec, now)
	case spec.Exact:
		err = f.setACL(modeACL(mode))
	default:
		mode = mode&^fs.ModePerm | now.Mode.Perm()
	}
	if err != nil || mode == mode.Perm() {
		return err
	}
	// The special bits come last, as a write or a chown clears them.
	if err := f.chmod(mode); err != nil || spec.Exact {
		return err
	}
	// The kernel now clears those that a write in place would have cleared.
	return bare(f.f.Truncate(now.Size))
}

// inherit gives f what spec.Old has, short of the special bits, and returns
// the mode that it should end with. No step opens f to anyone new: the group
// is set before it gets rights, and the owner when we no longer need them.
func (f *osFile) inherit(spec Spec, now Info) (mode fs.FileMode, err error) {
	old, mode := spec.Old, spec.mode()
	sameGroup, sameOwner := now.GID == old.GID, now.UID == old.UID
	if !sameGroup {
		if sameGroup, err = f.chown(-1, old.GID); err != nil {
			return 0, err
		}
	}
	if len(old.attrs) > 0 && now.Mode&0o200 == 0 { // attributes need write permission
		if err := unlessRefused(f.chmod(now.Mode | 0o200)); err != nil {
			return 0, err
		}
	}
	for name, value := range old.attrs {
		// Linux keeps the ACLs of NFSv4 and others under "system." too.
		if name == aclAttr || strings.HasPrefix(name, "system.") && (spec.Exact || !sameGroup) {
			continue
		}
		if err := unlessRefused(f.setAttr(name, value)); err != nil {
			return 0, err
		}
	}
	if err := unlessRefused(setFlags(f.fd(), old.flags)); err != nil {
		return 0, err
	}

	rights := modeACL(mode)
	if !spec.Exact {
		if rights = old.acl(); !sameGroup {
			rights.changeGroup()
		}
	}
	if err := f.setACL(rights); err != nil && (spec.Exact || rights.extended() || !errors.Is(err, errors.ErrUnsupported)) {
		return 0, err
	}
	if !sameOwner {
		if sameOwner, err = f.chown(old.UID, -1); err != nil {
			return 0, err
		}
	}
	if !spec.Exact && (!sameOwner || !sameGroup) {
		mode &^= setID
	}
	return mode&^fs.ModePerm | rights.mode(), nil
}

// setACL makes a the whole of f's permissions.
func (f *osFile) setACL(a acl) error {
	if a.extended() {
		return f.setAttr(aclAttr, a.encode())
	}
	// An ACL that came from the directory must go before the mode lifts its mask.
	if err := again(func() error { return dropACL(f.fd()) }); err != nil && err != errNoAttr && !refused(err) {
		return err
	}
	err := f.chmod(a.mode())
	if refused(err) {
		// Some filesystems give all files one mode, which may be the right one.
		if now, _ := f.Stat(); now.Mode.Perm() == a.mode() {
			return nil
		}
	}
	return err
}

func (f *osFile) Share() error {
	dir, err := metaOf(f.dir.fd())
	if err != nil {
		return err
	}
	now, err := f.Stat()
	if err != nil {
		return err
	}
	sameGroup, sameOwner := now.GID == dir.GID, now.UID == dir.UID
	if !sameGroup {
		if sameGroup, err = f.chown(-1, dir.GID); err != nil {
			return err
		}
	}
	if !sameOwner {
		if sameOwner, err = f.chown(dir.UID, -1); err != nil {
			return err
		}
	}
	rights := dir.writers(sameOwner, sameGroup)
	if err = f.setACL(rights); refused(err) {
		err = f.setACL(rights.plain())
	}
	return unlessRefused(err)
}
