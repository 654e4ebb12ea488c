package atomicfile_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
)

var (
	deep   = flag.Bool("deep", false, "explore more crash states, and run more rounds")
	noSkip = flag.Bool("noskip", false, "fail a test that needs root or a tool and lacks it")
)

type tree = sim.Tree

// roles are what the test binary can be as a child process.
var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	role := os.Getenv("ATOMICFILE_TEST_ROLE")
	if role == "" {
		os.Exit(m.Run())
	}
	if err := roles[role](os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, role+":", err)
		os.Exit(3)
	}
}

// A child is the test binary in a role. It is killed when the test ends.
type child struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func spawn(t *testing.T, role string, args ...string) *child {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	c := &child{Cmd: exec.CommandContext(t.Context(), self, args...)}
	c.Env = append(os.Environ(), "ATOMICFILE_TEST_ROLE="+role, "GORACE=atexit_sleep_ms=0")
	c.Stderr = os.Stderr
	c.in, err = c.StdinPipe()
	require.NoError(t, err)
	out, err := c.StdoutPipe()
	require.NoError(t, err)
	c.out = bufio.NewReader(out)
	require.NoError(t, c.Start())
	t.Cleanup(func() { c.kill() })
	return c
}

// line returns the child's next line, or nothing if it has ended.
func (c *child) line() string {
	line, err := c.out.ReadString('\n')
	if err != nil {
		return ""
	}
	return strings.TrimSpace(line)
}

// rest returns the child's remaining lines, and how it ended.
func (c *child) rest() (lines []string, err error) {
	for line := c.line(); line != ""; line = c.line() {
		lines = append(lines, line)
	}
	return lines, c.Wait()
}

func (c *child) kill() []string {
	_ = c.Process.Kill()
	lines, _ := c.rest()
	return lines
}

// ready, in a child, tells the parent so and waits until it closes the input.
func ready() {
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// need skips a test that cannot run here, unless -noskip says that it must.
func need(t *testing.T, ok bool, what string) {
	t.Helper()
	if !ok && *noSkip {
		t.Fatal("needs " + what)
	} else if !ok {
		t.Skip("needs " + what)
	}
}

func needSymlinks(t *testing.T) {
	t.Helper()
	link := filepath.Join(t.TempDir(), "link")
	_ = os.Symlink("x", link)
	_, err := os.Readlink(link)
	need(t, err == nil, "symbolic links")
}

// plant makes files in a new directory.
func plant(t *testing.T, files tree) string {
	t.Helper()
	return plantIn(t, t.TempDir(), files)
}

func plantIn(t *testing.T, dir string, files tree) string {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if text, isLink := strings.CutPrefix(files[name], "-> "); isLink {
			require.NoError(t, os.Symlink(text, path))
		} else if files[name] == sim.Directory {
			require.NoError(t, os.MkdirAll(path, 0o755))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(files[name]), 0o644))
		}
	}
	return dir
}

// look returns what is in dir.
func look(t *testing.T, dir string) tree {
	t.Helper()
	found := tree{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		name, _ := filepath.Rel(dir, path)
		switch name = filepath.ToSlash(name); {
		case err != nil || name == ".":
		case e.IsDir():
			found[name] = sim.Directory
		case e.Type().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			found[name] = string(data)
		case e.Type()&fs.ModeSymlink != 0:
			found[name], err = os.Readlink(path)
			found[name] = "-> " + found[name]
		default:
			found[name] = "<special>"
		}
		return err
	}))
	return found
}

func age(t *testing.T, path string, by time.Duration) {
	t.Helper()
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	f, err := os.Open(path) // on Windows, os.Stat reads the file's id only later
	require.NoError(t, err)
	defer f.Close()
	info, err := f.Stat()
	require.NoError(t, err)
	return info
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func hold(t *testing.T, name string) (unlock func() error) {
	t.Helper()
	unlock, err := atomicfile.TryLock(name)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unlock() })
	return unlock
}

func second[T any](_ T, err error) error { return err }

// hooked puts hook between the protocol and the real system.
func hooked(hook sim.Hook) atomicfile.Option { return atomicfile.On(sim.Intercept(disk.OS(nil), hook)) }

// failing fails every call of these kinds.
func failing(err error, ops ...string) sim.Hook {
	return func(c sim.Call, do func() error) error {
		if slices.Contains(ops, c.Op) {
			return err
		}
		return do()
	}
}

// onStep calls see with each step that is logged.
func onStep(see func(step string)) atomicfile.Option {
	return atomicfile.WithLogger(slog.New(stepHandler{slog.DiscardHandler, see}))
}

type stepHandler struct {
	slog.Handler
	see func(string)
}

func (stepHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h stepHandler) Handle(_ context.Context, r slog.Record) error {
	h.see(strings.TrimPrefix(r.Message, "atomicfile: "))
	return nil
}

// evidence returns a directory for a crash test, and a file beside it for the
// step log. If the test fails they are kept, under $ATOMICFILE_ARTIFACTS if
// that is set.
func evidence(t *testing.T) (dir, log string) {
	t.Helper()
	above := os.Getenv("ATOMICFILE_ARTIFACTS")
	if above != "" {
		require.NoError(t, os.MkdirAll(above, 0o755))
	}
	top, err := os.MkdirTemp(above, "atomicfile-crash-") //nolint:usetesting // it may have to outlive the test
	require.NoError(t, err)
	dir, log = filepath.Join(top, "dir"), filepath.Join(top, "steps.log")
	require.NoError(t, os.Mkdir(dir, 0o755))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("kept the directory %s and the step log %s", dir, log)
		} else {
			require.NoError(t, os.RemoveAll(top))
		}
	})
	return dir, log
}

// logTo appends each step to a file, which no crash of the process can lose.
func logTo(log string) atomicfile.Option {
	return atomicfile.WithLogger(slog.New(slog.NewTextHandler(appender(log), &slog.HandlerOptions{Level: slog.LevelDebug})))
}

type appender string

func (path appender) Write(p []byte) (int, error) {
	f, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Write(p)
}
