// Restart kills writers in the middle of a save, and shows what is left.
//
// It runs itself as the writer, in a new temporary directory.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/atomicfile/atomicfile"
)

const (
	name     = "chat.json"
	old      = `["hello"]`
	next     = `["hello","world"]`
	writerIs = "RESTART_WRITER"
)

var writers = map[string]func() error{"two-rename": saveWithTwoRenames, "atomicfile": save}

func main() {
	log.SetFlags(0)
	do := writers[os.Getenv(writerIs)]
	if do == nil {
		do = func() error { return demonstrate(context.Background(), os.Stdout) }
	}
	if err := do(); err != nil {
		log.Fatal(err)
	}
}

// saveWithTwoRenames is how a file comes to vanish.
func saveWithTwoRenames() error {
	now := time.Now().UnixMilli()
	temp, backup := fmt.Sprintf(".%s.new_%d_a.tmp", name, now), fmt.Sprintf(".%s.bak_%d_b.tmp", name, now)
	if err := errors.Join(os.WriteFile(temp, []byte(next), 0o644), os.Rename(name, backup)); err != nil {
		return err
	}
	pause("between its renames")
	return errors.Join(os.Rename(temp, name), os.Remove(backup))
}

func save() error {
	return atomicfile.WriteFile(name, []byte(next), 0o644, atomicfile.WithLogger(slog.New(pauser{slog.DiscardHandler})))
}

// A pauser pauses at each step that is logged.
type pauser struct{ slog.Handler }

func (pauser) Enabled(context.Context, slog.Level) bool { return true }

func (pauser) Handle(_ context.Context, r slog.Record) error {
	pause(strings.TrimPrefix(r.Message, "atomicfile: "))
	return nil
}

// pause tells the parent where the writer is, and waits for leave to go on.
func pause(where string) {
	fmt.Println(where)
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func demonstrate(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "atomicfile-restart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	show := func() string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return "GONE"
		}
		return string(data)
	}

	fmt.Fprintf(out, "%s holds %s. A two-rename writer saves %s.\n", name, old, next)
	where, err := killAt(ctx, dir, "two-rename", 1)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "  killed %s: %s is %s\n", where, name, show())
	report, err := atomicfile.Recover(ctx, dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "  Recover promoted %d, removed %d: %s is %s\n", len(report.Promoted), len(report.Removed), name, show())

	fmt.Fprintln(out, "\natomicfile.WriteFile makes the same save, and is killed after each step.")
	for step := 1; ; step++ {
		if where, err = killAt(ctx, dir, "atomicfile", step); err != nil {
			return err
		} else if where == "" {
			break
		}
		content := show()
		if content != old && content != next {
			return fmt.Errorf("killed after %q, the file is %s", where, content)
		}
		if report, err = atomicfile.Recover(ctx, dir); err != nil {
			return err
		}
		fmt.Fprintf(out, "  %-17s whole: %-18s Recover removed %d\n", where, content, len(report.Removed))
	}
	left, err := os.ReadDir(dir)
	fmt.Fprintf(out, "\nThe file was never missing or torn. Leftovers: %d.\n", len(left)-1)
	return err
}

// killAt has a writer replace the old content, kills it at its nth pause, and
// returns where that was, or nothing if it finished first.
func killAt(ctx context.Context, dir, writer string, n int) (where string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), writerIs+"="+writer), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, atomicfile.WriteFile(filepath.Join(dir, name), []byte(old), 0o644), cmd.Start()); err != nil {
		return "", err
	}
	for pauses := bufio.NewScanner(out); pauses.Scan(); fmt.Fprintln(in) {
		if n--; n == 0 {
			err := cmd.Process.Kill()
			_ = cmd.Wait()
			return pauses.Text(), err
		}
	}
	return "", cmd.Wait()
}
