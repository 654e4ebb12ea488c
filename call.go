package atomicfile

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A call is one use of the API, on the name that the caller gave.
type call struct {
	options
	ctx      context.Context
	op, name string
}

func newCall(ctx context.Context, op, name string, opts []Option) *call {
	return &call{newOptions(opts), ctx, op, name}
}

// check refuses, before anything is created, a call that cannot succeed.
func (c *call) check() error {
	switch {
	case c.name == "":
		return syscall.ENOENT // as package os has it
	case strings.ContainsRune(c.name, 0):
		return because(invalid("the name has a NUL in it"), syscall.EINVAL)
	case c.NilRoot:
		return invalid("the root is nil")
	}
	return nil
}

// absent reports whether err means that nothing is there, as opposed to that
// nothing was named.
func (c *call) absent(err error) bool { return c.name != "" && is(err, fs.ErrNotExist) }

// fail puts the caller's name on err, unless it is nil.
func (c *call) fail(err error) error { return c.failAt(c.name, err) }

func (c *call) failAt(path string, err error) error {
	// os.IsPermission looks only one level deep.
	switch e := err.(type) { //nolint:errorlint // a wrapped one has more to say
	case nil:
		return nil
	case disk.Permanent:
		err = e.Err
	case planted:
		err = syscall.EACCES
	}
	return &fs.PathError{Op: c.op, Path: path, Err: err}
}

// log records that a step is done. The entry is the name that it acted on.
func (c *call) log(step, entry string) {
	if c.Logger != nil && c.Logger.Enabled(c.ctx, slog.LevelDebug) {
		c.Logger.LogAttrs(c.ctx, slog.LevelDebug, "atomicfile: "+step,
			slog.String("op", c.op), slog.String("path", c.name), slog.Int("pid", os.Getpid()), slog.String("entry", entry))
	}
}
