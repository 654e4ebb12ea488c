// Package entry turns the caller's name into an entry of a directory that is
// held open, and is how the rest of the module touches that directory.
//
// It owns the settings of a call, the retries, the log, the form of errors, and
// the rules for which entries may be followed and replaced.
package entry

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/errs"
)

// A Call is one use of the API, on the name that the caller gave.
type Call struct {
	Opts     *Config
	Ctx      context.Context
	Op, Name string
}

// For returns the same call on another name.
func (c *Call) For(name string) *Call { return &Call{c.Opts, c.Ctx, c.Op, name} }

// Check refuses, before anything is created, a call that cannot succeed.
func (c *Call) Check() error {
	switch {
	case c.Name == "":
		return syscall.ENOENT // as package os has it
	case strings.ContainsRune(c.Name, 0):
		return errs.Because(errs.Invalid("the name has a NUL in it"), syscall.EINVAL)
	case c.Opts.NilRoot:
		return errs.Invalid("the root is nil")
	}
	return nil
}

// Absent reports whether err means that nothing is there, as opposed to that
// nothing was named.
func (c *Call) Absent(err error) bool { return c.Name != "" && errors.Is(err, fs.ErrNotExist) }

// Fail puts the caller's name on err, unless it is nil.
func (c *Call) Fail(err error) error {
	// os.IsPermission looks only one level deep, so our own marks come off.
	op := c.Op
	if e, ok := err.(behindLink); ok { //nolint:errorlint // only the outermost can
		op, err = op+" "+e.leadsTo+" through the link", e.err
	}
	switch e := err.(type) { //nolint:errorlint // likewise
	case nil:
		return nil
	case disk.Permanent:
		err = e.Err
	case disk.InUse:
		err = e.Err
	case planted:
		err = syscall.EACCES
	}
	return &fs.PathError{Op: op, Path: c.Name, Err: err}
}

// Log records that a step is done. The entry is the name that it acted on.
// The logger is the caller's code, and may panic: defer the release of whatever
// a step acquires before taking the step.
func (c *Call) Log(step, entry string) {
	logger := c.Opts.Logger
	if logger != nil && logger.Enabled(c.Ctx, slog.LevelDebug) {
		logger.LogAttrs(c.Ctx, slog.LevelDebug, "atomicfile: "+step,
			slog.String("op", c.Op), slog.String("path", c.Name), slog.Int("pid", os.Getpid()), slog.String("entry", entry))
	}
}

// Retry repeats try while it fails with a transient error, until the budget
// or the context ends, and returns its last error.
func (c *Call) Retry(entry string, try func() error) error {
	err := try()
	if err == nil || !c.Opts.Transient(err) || c.Opts.Budget <= 0 || c.Ctx.Err() != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Ctx, c.Opts.Budget)
	defer cancel()
	c.Log("retrying after: "+err.Error(), entry)
	// The pauses stay short, as busy readers leave only brief gaps.
	pause := Backoff{time.Millisecond, 5 * time.Millisecond}
	for c.Opts.Transient(err) && ctx.Err() == nil {
		pause.Sleep(ctx)
		err = try()
	}
	return err
}

// SyncFile makes the content of f durable.
func (c *Call) SyncFile(f disk.File, entry string) error { return c.sync(f.Sync, "file synced", entry) }

// sync never retries: a failed sync marks the pages clean, so a second would
// succeed and prove nothing.
func (c *Call) sync(do func() error, step, entry string) error {
	if c.Opts.NoSync {
		return nil
	}
	if err := errs.Ignore(do(), errors.ErrUnsupported); err != nil {
		return err
	}
	c.Log(step, entry)
	return nil
}
