//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

import (
	"sync"

	"golang.org/x/sys/unix"
)

// An fsKind is a family of filesystems that are treated alike.
type fsKind int

const (
	otherFS fsKind = iota // NFS, FUSE, and all that we have never heard of
	localFS
	smbFS
)

// A mount is what is known of a directory's filesystem.
type mount struct {
	once sync.Once
	kind fsKind
}

// kind asks only when it first matters, as on a share that is a round trip.
func (d *osDir) kind() fsKind {
	d.mount.once.Do(func() { d.mount.kind = kindOf(d.fd()) })
	return d.mount.kind
}

func (d *osDir) Local() bool { return d.kind() == localFS }

// explain marks an error whose code has a meaning of its own on this filesystem.
func (d *osDir) explain(err error) error {
	// EINVAL is Samba's answer while this client still has open a file that the name no longer leads to.
	if (err == unix.EACCES || err == unix.EBUSY || err == unix.EINVAL) && d.kind() == smbFS {
		return InUse{err}
	}
	return err
}
