package entry

import (
	"cmp"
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

	viaLink bool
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
func (t *Target) Content(limit Limit) ([]byte, error) {
	data, err := t.read(limit)
	return data, errs.Ignore(err, fs.ErrNotExist)
}

func (t *Target) read(limit Limit) (data []byte, err error) {
	c := t.Dir.Call
	t.Info, err = Confirmed(c, t.Base, t.Dir.Raw.Lstat)
	t.Exists = err == nil
	if err := cmp.Or(err, t.Replaceable()); err != nil {
		return nil, err
	}
	if !t.IsLink() {
		return t.Dir.Read(t.Base, limit)
	}
	// Under NoFollow it holds what a reader sees, before the link is replaced.
	above := t.Dir.Path
	if !c.Opts.Rooted { // there may have been a chdir
		above, err = t.Dir.Raw.Path()
	}
	if err != nil {
		return nil, fmt.Errorf("its directory has moved: %v", err) //nolint:errorlint // it must not pass for "missing"
	}
	return ReadFile(c.For(asDir(above)+t.Base), limit)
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
		return fmt.Errorf("%w: it is a FIFO, a socket or a device, and not a file", errs.ErrNotReplaceable)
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
	err := c.Retry(t.Base, func() error { return t.Dir.Raw.Writable(t.Base) })
	return t.explainLink(errs.Ignore(err, fs.ErrNotExist))
}

// ExplainRename says why a rename can never replace t, if that is what err means.
func (t *Target) ExplainRename(err error) error {
	switch {
	case errs.Is(err, disk.ErrMountPoint, disk.ErrCrossDevice):
		return errs.NotReplaceable("it is in use on a file server, or a mount point (mount its directory instead)", err)
	case errors.Is(err, syscall.EISDIR):
		return errDirectory
	case errors.Is(err, syscall.EPERM):
		if self, _ := t.Dir.Raw.Lstat("."); self.Mode&fs.ModeSticky != 0 {
			return errs.NotReplaceable("in a sticky directory only its owner may do so", err)
		}
	}
	return err
}

// ExplainCreate does the same for a failure to create a temp or a lock file.
func (t *Target) ExplainCreate(err error) error {
	if t.Exists && errs.Is(err, fs.ErrPermission, disk.ErrReadOnly) && t.Permitted() == nil {
		err = errs.NotReplaceable("its directory takes no new file; make that writable, or move the file", err)
	}
	return t.explainLink(err)
}

// explainLink adds to a refusal where the caller's link leads.
func (t *Target) explainLink(err error) error {
	if t.viaLink && errs.Is(err, fs.ErrPermission, disk.ErrReadOnly) {
		return behindLink{err, t.Dir.Join(t.Base)}
	}
	return err
}

// behindLink is an error for which [Call.Fail] names a second path.
type behindLink struct {
	err     error
	leadsTo string
}

func (b behindLink) Error() string { return b.leadsTo + ": " + b.err.Error() }
func (b behindLink) Unwrap() error { return b.err }
