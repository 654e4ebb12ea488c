package testkit

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const roleVariable = "ATOMICFILE_TEST_ROLE"

// Roles are the jobs that a test binary can do as a child process, by name.
type Roles map[string]func(args []string) error

// Main is the TestMain of a package whose tests start children. It runs the
// tests, or in a child the role that it was started for.
func Main(m *testing.M, roles Roles) {
	name := os.Getenv(roleVariable)
	if name == "" {
		os.Exit(m.Run())
	}
	role, known := roles[name]
	if !known {
		fmt.Fprintln(os.Stderr, name+": TestMain lists no such role")
		os.Exit(3)
	}
	if err := role(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(3)
	}
}

// A Child is the test binary in a role. It is killed when the test ends.
type Child struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// Spawn starts the test binary in a role that its TestMain lists.
func Spawn(t *testing.T, role string, args ...string) *Child {
	t.Helper()
	Need(t, runtime.GOARCH != "wasm", "child processes")
	self, err := os.Executable()
	require.NoError(t, err)
	return Start(t, exec.CommandContext(t.Context(), self, args...), role)
}

// Start is [Spawn] for a command that the caller has prepared: a copy of the
// test binary, or one with attributes of its own.
func Start(t *testing.T, cmd *exec.Cmd, role string) *Child {
	t.Helper()
	cmd.Env = append(cmd.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	child := &Child{cmd: cmd, in: in, out: bufio.NewReader(out)}
	t.Cleanup(func() { child.Kill() })
	return child
}

// Line returns the child's next line, or nothing if it has ended.
func (c *Child) Line() string {
	line, err := c.out.ReadString('\n')
	if err != nil {
		return ""
	}
	return strings.TrimSpace(line)
}

// Wait returns the child's remaining lines, and how it ended.
func (c *Child) Wait() (lines []string, err error) {
	for line := c.Line(); line != ""; line = c.Line() {
		lines = append(lines, line)
	}
	return lines, c.cmd.Wait()
}

// Kill ends the child at once, and returns its remaining lines.
func (c *Child) Kill() []string {
	_ = c.cmd.Process.Kill()
	lines, _ := c.Wait()
	return lines
}

// Signal sends the child a signal.
func (c *Child) Signal(signal os.Signal) error { return c.cmd.Process.Signal(signal) }

// Resume lets a child go on that waits in [Ready].
func (c *Child) Resume() { c.in.Close() }

// Ready is for a child: it prints the line "ready" and waits for [Child.Resume].
func Ready() {
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// Atoi returns the number in s, or 0 if there is none.
func Atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}
