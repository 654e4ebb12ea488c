package atomicfile_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

var errBusy = errors.New("in use by a scanner")

func TestTransientErrorsAreRetried(t *testing.T) {
	read := func(dir string, opts ...atomicfile.Option) error {
		return second(atomicfile.ReadFile(dir+"f", opts...))
	}
	for _, c := range []struct {
		op  string
		run func(string, ...atomicfile.Option) error
	}{
		{"Dir.Rename", write("f")},
		{"Dir.Stage", write("f")},
		{"Dir.Meta", write("f")},
		{"FS.OpenDir", write("f")},
		{"Dir.RenameNew", write("g", atomicfile.IfAbsent())},
		{"FS.Open", read},
		{"File.Read", read},
		{"Dir.Open", named("UpdateJSON").run},
		{"Dir.RemoveAll", named("RemoveAll").run},
		{"Dir.Remove", recoverDir},
	} {
		// attempt fails the calls for so long, and returns how long the operation took.
		attempt := func(t *testing.T, busy time.Duration, opts ...atomicfile.Option) (time.Duration, error) {
			t.Helper()
			d, start := sim.From(union(subtree, tree{"f": oldJSON, ".x.atomicfile-tmp-1-1": ""})), time.Now()
			err := c.run("", append(opts, atomicfile.Transient(errBusy), atomicfile.On(sim.Intercept(d, func(call sim.Call, do func() error) error {
				if call.Op == c.op && time.Since(start) < busy && !strings.HasSuffix(call.Name, "-gate") {
					return errBusy
				}
				return do()
			})))...)
			require.Zero(t, d.Handles())
			return time.Since(start), err
		}
		t.Run(c.op, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				took, err := attempt(t, 300*time.Millisecond)
				require.NoError(t, err)
				assert.InDelta(t, 305*time.Millisecond, took, float64(5*time.Millisecond), "soon after the holder lets go")

				took, err = attempt(t, time.Hour)
				require.ErrorIs(t, err, errBusy)
				assert.Equal(t, 5*time.Second, took, "the default budget")

				took, err = attempt(t, time.Hour, atomicfile.WithRetry(0), onStep(func(step string) { assert.NotContains(t, step, "retrying") }))
				require.ErrorIs(t, err, errBusy)
				assert.Zero(t, took)
			})
		})
	}
}

func TestFailedSyncAndLastingErrorsAreNotRetried(t *testing.T) {
	for op, err := range map[string]error{"File.Sync": errBusy, "Dir.Rename": syscall.EIO} {
		calls := 0
		got := write("f")("", atomicfile.Transient(errBusy), atomicfile.On(sim.Intercept(sim.New(), func(c sim.Call, do func() error) error {
			if c.Op != op {
				return do()
			}
			calls++
			return err
		})))
		require.ErrorIs(t, got, err)
		assert.Equal(t, 1, calls, op)
	}
}

func TestFilesystemsThatLackAFeature(t *testing.T) {
	lacking := func(ops ...string) atomicfile.Option { return hooked(failing(errors.ErrUnsupported, ops...)) }

	t.Run("without syncs or locks, writes work and Lock says so", func(t *testing.T) {
		dir, bare := plant(t, tree{"f": oldJSON})+"/", lacking("File.Sync", "Dir.Sync", "File.TryLock")
		require.NoError(t, write("f")(dir, bare))
		require.ErrorIs(t, second(atomicfile.Lock(t.Context(), dir+"f", bare)), errors.ErrUnsupported)
		assert.Equal(t, tree{"f": newJSON}, look(t, dir))
	})
	t.Run("without locks, Recover goes by age and still promotes", func(t *testing.T) {
		const young, old = ".f.atomicfile-tmp-1-1", ".f.atomicfile-tmp-1-2"
		dir := plant(t, tree{young: "", old: "", bak1: oldJSON}) + "/"
		age(t, dir+old, 61*time.Minute)
		require.NoError(t, recoverDir(dir, lacking("File.TryLock")))
		assert.Equal(t, tree{young: "", "f": oldJSON}, look(t, dir))
	})
	t.Run("without no-replace rename, a hard link serves", func(t *testing.T) {
		dir := t.TempDir() + "/"
		require.NoError(t, write("f", atomicfile.IfAbsent())(dir, lacking("Dir.RenameNew")))
		assert.Equal(t, tree{"f": newJSON}, look(t, dir))
	})
	t.Run("without either, nothing is overwritten and locks work", func(t *testing.T) {
		dir, bare := plant(t, tree{bak1: oldJSON})+"/", lacking("Dir.RenameNew", "Dir.Link")
		require.ErrorIs(t, write("g", atomicfile.IfAbsent())(dir, bare), errors.ErrUnsupported)
		require.ErrorIs(t, recoverDir(dir, bare), errors.ErrUnsupported)
		unlock, err := atomicfile.TryLock(dir+"f", bare)
		require.NoError(t, err)
		require.ErrorIs(t, second(atomicfile.TryLock(dir+"f", bare)), atomicfile.ErrLocked)
		require.NoError(t, unlock())
		assert.Equal(t, tree{bak1: oldJSON}, look(t, dir))
	})
	t.Run("an open file that cannot be renamed is closed first", func(t *testing.T) {
		dir, open := t.TempDir()+"/", true
		require.NoError(t, write("f")(dir, hooked(func(c sim.Call, do func() error) error {
			if open = open && c.Op != "File.Close"; open && c.Op == "Dir.Rename" {
				return syscall.ETXTBSY
			}
			return do()
		})))
		assert.Equal(t, tree{"f": newJSON}, look(t, dir))
	})
	t.Run("a rename whose answer was lost counts", func(t *testing.T) {
		dir := t.TempDir() + "/"
		require.NoError(t, write("f")(dir, hooked(func(c sim.Call, do func() error) error {
			if err := do(); c.Op != "Dir.Rename" {
				return err
			}
			return syscall.EIO
		})))
		assert.Equal(t, tree{"f": newJSON}, look(t, dir))
	})
	t.Run("where all files have one id, a failed rename still fails", func(t *testing.T) {
		d := sim.From(tree{"f": oldJSON})
		require.ErrorIs(t, write("f")("", atomicfile.On(sim.Intercept(d, func(c sim.Call, do func() error) error {
			switch c.Op {
			case "Dir.Rename":
				return syscall.EIO
			case "File.Stat", "Dir.Lstat":
				return nil // with the zero Info
			}
			return do()
		}))), syscall.EIO)
	})
	t.Run("a rename across mounts says what to do", func(t *testing.T) {
		dir := plant(t, tree{"f": oldJSON}) + "/"
		err := write("f")(dir, hooked(failing(syscall.EXDEV, "Dir.Rename")))
		require.ErrorIs(t, err, atomicfile.ErrNotReplaceable)
		require.ErrorContains(t, err, "mount its directory")
		assert.Equal(t, tree{"f": oldJSON}, look(t, dir))
	})
}

func TestEndOfTheContextCutsNoReplacementShort(t *testing.T) {
	for name, run := range map[string]func(ctx context.Context, opts ...atomicfile.Option) error{
		"WriteFiles": func(ctx context.Context, opts ...atomicfile.Option) error {
			return errorFor(atomicfile.WriteFiles(ctx, maps.All(map[string][]byte{"f": []byte(newJSON)}), 0o644, opts...), "f")
		},
		"Update": func(ctx context.Context, opts ...atomicfile.Option) error {
			return atomicfile.Update(ctx, "f", 0o644, appending(newJSON), opts...)
		},
		"Queue": func(ctx context.Context, opts ...atomicfile.Option) error {
			q := atomicfile.NewQueue(append(opts, atomicfile.Rooted(true))...)
			result := q.WriteFile("f", []byte(newJSON), 0o644)
			_ = q.Close(ctx)
			return <-result
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, start := sim.New(), time.Now()
			assert.NoError(t, run(within(t, time.Second), atomicfile.Transient(errBusy), atomicfile.On(sim.Intercept(d, func(c sim.Call, do func() error) error {
				if c.Op == "Dir.Rename" && time.Since(start) < 2*time.Second {
					return errBusy
				}
				return do()
			}))), name)
			assert.Equal(t, tree{"f": newJSON}, d.Tree(), name)
		})
	}
}
