package entry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/errs"
)

// A Target is the directory entry that the caller's name leads to.
type Target struct {
	Dir    Dir
	Base   string
	Exists bool // at the last Stat
	Info   disk.Info
}

var errDirectory = errs.Because(errs.ErrNotReplaceable, syscall.EISDIR)

// Stat looks at the entry afresh.
func (t *Target) Stat() error {
	info, err := t.Dir.Lstat(t.Base)
	t.Info, t.Exists = info, err == nil
	return errs.Ignore(err, fs.ErrNotExist)
}

// IsLink reports whether t was a symbolic link at the last Stat.
func (t *Target) IsLink() bool { return t.Exists && t.Info.Mode&fs.ModeSymlink != 0 }

// Detached returns t for work that is to be finished even if the context ends.
func (t *Target) Detached() *Target {
	call, target := *t.Dir.Call, *t
	call.Ctx = context.WithoutCancel(call.Ctx)
	target.Dir.Call = &call
	return &target
}

// Content returns what t holds now, or nil if it is missing.
func (t *Target) Content(limit Limit) (data []byte, err error) {
	if err := t.Stat(); err != nil {
		return nil, err
	}
	if err := t.Replaceable(); err != nil || !t.Exists {
		return nil, err
	}
	if t.IsLink() { // under NoFollow: what a reader sees, before the link is replaced
		data, err = ReadFile(t.Dir.Call, limit)
	} else {
		data, err = t.Dir.Read(t.Base, limit)
	}
	return data, errs.Ignore(err, fs.ErrNotExist)
}

// Replaceable refuses a target that no write may touch.
func (t *Target) Replaceable() error {
	opts := t.Dir.Call.Opts
	switch {
	case !t.Exists:
		return nil
	case opts.IfAbsent:
		return syscall.EEXIST
	case t.Info.Mode.IsDir():
		return errDirectory
	case t.IsLink() && !opts.NoFollow:
		return fmt.Errorf("%w: it has become a symbolic link since its name was resolved", errs.ErrNotReplaceable)
	case !t.Info.Mode.IsRegular() && !t.IsLink():
		return fmt.Errorf("%w: it is a FIFO, a socket or a device; use os.WriteFile for those", errs.ErrNotReplaceable)
	}
	return t.Dir.Trust(t.Info)
}

// Permitted also refuses a file that could not be written in place, which a
// rename would not notice.
func (t *Target) Permitted() error {
	c := t.Dir.Call
	if err := t.Replaceable(); err != nil || !t.Exists || t.IsLink() || c.Opts.ExactPerm {
		return err
	}
	return errs.Ignore(c.Retry(t.Base, func() error { return t.Dir.Raw.Writable(t.Base) }), fs.ErrNotExist)
}

// ExplainRename says why a rename can never replace t, if that is what err means.
func (t *Target) ExplainRename(err error) error {
	switch {
	case errs.Is(err, disk.ErrMountPoint, disk.ErrCrossDevice):
		return notReplaceable("it is in use on a file server, or a mount point (mount its directory instead)", err)
	case errors.Is(err, syscall.EISDIR):
		return errDirectory
	case errors.Is(err, syscall.EPERM):
		if self, _ := t.Dir.Raw.Lstat("."); self.Mode&fs.ModeSticky != 0 {
			return notReplaceable("in a sticky directory only its owner may do so", err)
		}
	}
	return err
}

// ExplainCreate does the same for a failure to create a temp or a lock file.
func (t *Target) ExplainCreate(err error) error {
	if t.Exists && errs.Is(err, fs.ErrPermission, disk.ErrReadOnly) && t.Permitted() == nil {
		return notReplaceable("its directory takes no new file; make that writable, or move the file", err)
	}
	return err
}

func notReplaceable(why string, cause error) error {
	return fmt.Errorf("%w: %s: %w", errs.ErrNotReplaceable, why, cause)
}
