package testkit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/sim"
)

// DotBak tells Recover and Clear that NAME.bak is a backup of NAME.
var DotBak = atomicfile.WithBackups(regexp.MustCompile(`(.+)\.bak`))

// On puts another disk below the seam.
func On(fsys disk.FS) atomicfile.Option { return func(c *entry.Config) { c.FS = fsys } }

// Through puts another disk below the seam, with hook around each call.
func Through(fsys disk.FS, hook sim.Hook) atomicfile.Option { return On(sim.Intercept(fsys, hook)) }

// Hooked puts hook between the protocol and the real system.
func Hooked(hook sim.Hook) atomicfile.Option { return Through(disk.OS(nil), hook) }

// Lacking takes features from the disk that the options before it have chosen.
func Lacking(ops ...sim.Op) atomicfile.Option {
	return func(c *entry.Config) {
		c.FS = sim.Intercept(cmp.Or(c.FS, disk.OS(nil)), sim.Failing(errors.ErrUnsupported, ops...))
	}
}

// Transient makes err the one error to retry, on any system.
func Transient(err error) atomicfile.Option {
	return func(c *entry.Config) { c.Transient = func(got error) bool { return errors.Is(got, err) } }
}

// Rooted with true stops a Queue from making names absolute. A simulated disk
// has no working directory.
func Rooted(rooted bool) atomicfile.Option { return func(c *entry.Config) { c.Rooted = rooted } }

// OnStep calls see with each step that is logged.
func OnStep(see func(step string)) atomicfile.Option {
	return atomicfile.WithLogger(slog.New(stepHandler(see)))
}

type stepHandler func(step string)

func (h stepHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h stepHandler) WithAttrs([]slog.Attr) slog.Handler       { return h }
func (h stepHandler) WithGroup(string) slog.Handler            { return h }

func (h stepHandler) Handle(_ context.Context, r slog.Record) error {
	h(strings.TrimPrefix(r.Message, "atomicfile: "))
	return nil
}

// LogTo appends each step to a file.
func LogTo(log string) atomicfile.Option {
	return atomicfile.WithLogger(slog.New(slog.NewTextHandler(Appender(log), &slog.HandlerOptions{Level: slog.LevelDebug})))
}

// An Appender is the path of a file that it appends to. It buffers nothing, so
// no crash of the process loses a line.
type Appender string

func (path Appender) Write(p []byte) (int, error) {
	f, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Write(p)
}
