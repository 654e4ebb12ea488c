//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package disk

// A mount is what is known of a directory's filesystem.
type mount struct{}

func (d *osDir) Local() bool    { return true }
func (d *osDir) Refresh(string) {}

// explain marks an error whose code has a meaning of its own on this filesystem.
func (d *osDir) explain(err error) error { return err }
