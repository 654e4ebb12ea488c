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
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

var errBusy = errors.New("in use by a scanner")

func TestTransientErrorsAreRetried(t *testing.T) {
	read := func(dir string, opts ...atomicfile.Option) error {
		return testkit.ErrorOf(atomicfile.ReadFile(dir+"f", opts...))
	}
	for _, c := range []struct {
		op  sim.Op
		run func(string, ...atomicfile.Option) error
	}{
		{sim.DirRename, write("f")},
		{sim.DirStage, write("f")},
		{sim.DirMeta, write("f")},
		{sim.FSOpenDir, write("f")},
		{sim.DirRenameNew, write("g", atomicfile.IfAbsent())},
		{sim.FSOpen, read},
		{sim.FileRead, read},
		{sim.DirOpen, named("UpdateJSON").run},
		{sim.DirRemoveAll, named("RemoveAll").run},
		{sim.DirRemove, testkit.RecoverDir},
	} {
		// attempt fails the calls for so long, and returns how long the operation took.
		attempt := func(t *testing.T, busy time.Duration, opts ...atomicfile.Option) (time.Duration, error) {
			t.Helper()
			d, start := sim.From(testkit.Union(testkit.Subtree(), sim.Tree{"f": testkit.OldJSON, ".x.atomicfile-tmp-1-1": ""})), time.Now()
			err := c.run("", append(opts, testkit.Transient(errBusy), testkit.Through(d, func(call sim.Call, do func() error) error {
				if call.Op == c.op && time.Since(start) < busy && !strings.HasSuffix(call.Name, "-gate") {
					return errBusy
				}
				return do()
			}))...)
			require.Zero(t, d.Handles())
			return time.Since(start), err
		}
		t.Run(string(c.op), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				took, err := attempt(t, 300*time.Millisecond)
				require.NoError(t, err)
				assert.InDelta(t, 305*time.Millisecond, took, float64(5*time.Millisecond), "soon after the holder lets go")

				took, err = attempt(t, time.Hour)
				require.ErrorIs(t, err, errBusy)
				assert.Equal(t, 5*time.Second, took, "the default budget")

				took, err = attempt(t, time.Hour, atomicfile.WithRetry(0), testkit.OnStep(func(step string) { assert.NotContains(t, step, "retrying") }))
				require.ErrorIs(t, err, errBusy)
				assert.Zero(t, took)
			})
		})
	}
}

func TestFailedSyncAndLastingErrorsAreNotRetried(t *testing.T) {
	for op, err := range map[sim.Op]error{sim.FileSync: errBusy, sim.DirRename: syscall.EIO} {
		calls := 0
		got := testkit.WriteFile("f", testkit.Transient(errBusy), testkit.Through(sim.New(), func(c sim.Call, do func() error) error {
			if c.Op != op {
				return do()
			}
			calls++
			return err
		}))
		require.ErrorIs(t, got, err)
		assert.Equal(t, 1, calls, op)
	}
}

func TestFilesystemsThatLackAFeature(t *testing.T) {
	lacking := func(ops ...sim.Op) atomicfile.Option {
		return testkit.Hooked(sim.Failing(errors.ErrUnsupported, ops...))
	}

	t.Run("without syncs or locks, writes work and Lock says so", func(t *testing.T) {
		dir, bare := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON})+"/", lacking(sim.FileSync, sim.DirSync, sim.FileTryLock)
		require.NoError(t, testkit.WriteFile(dir+"f", bare))
		require.ErrorIs(t, testkit.ErrorOf(atomicfile.Lock(t.Context(), dir+"f", bare)), errors.ErrUnsupported)
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("without locks, Recover goes by age and still promotes", func(t *testing.T) {
		const young, old = ".f.atomicfile-tmp-1-1", ".f.atomicfile-tmp-1-2"
		dir := testkit.Plant(t, sim.Tree{young: "", old: "", testkit.Backup1: testkit.OldJSON}) + "/"
		testkit.Age(t, dir+old, 61*time.Minute)
		require.NoError(t, testkit.RecoverDir(dir, lacking(sim.FileTryLock)))
		assert.Equal(t, sim.Tree{young: "", "f": testkit.OldJSON}, testkit.Look(t, dir))
	})
	t.Run("without no-replace rename, a hard link serves", func(t *testing.T) {
		dir := t.TempDir() + "/"
		require.NoError(t, testkit.WriteFile(dir+"f", atomicfile.IfAbsent(), lacking(sim.DirRenameNew)))
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("without either, nothing is overwritten and locks work", func(t *testing.T) {
		dir, bare := testkit.Plant(t, sim.Tree{testkit.Backup1: testkit.OldJSON})+"/", lacking(sim.DirRenameNew, sim.DirLink)
		require.ErrorIs(t, testkit.WriteFile(dir+"g", atomicfile.IfAbsent(), bare), errors.ErrUnsupported)
		require.ErrorIs(t, testkit.RecoverDir(dir, bare), errors.ErrUnsupported)
		unlock, err := atomicfile.TryLock(dir+"f", bare)
		require.NoError(t, err)
		require.ErrorIs(t, testkit.ErrorOf(atomicfile.TryLock(dir+"f", bare)), atomicfile.ErrLocked)
		require.NoError(t, unlock())
		assert.Equal(t, sim.Tree{testkit.Backup1: testkit.OldJSON}, testkit.Look(t, dir))
	})
	t.Run("an open file that cannot be renamed is closed first", func(t *testing.T) {
		dir, open := t.TempDir()+"/", true
		require.NoError(t, testkit.WriteFile(dir+"f", testkit.Hooked(func(c sim.Call, do func() error) error {
			if open = open && c.Op != sim.FileClose; open && c.Op == sim.DirRename {
				return disk.ErrTextBusy
			}
			return do()
		})))
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("a rename whose answer was lost counts", func(t *testing.T) {
		dir := t.TempDir() + "/"
		require.NoError(t, testkit.WriteFile(dir+"f", testkit.Hooked(func(c sim.Call, do func() error) error {
			if err := do(); c.Op != sim.DirRename {
				return err
			}
			return syscall.EIO
		})))
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("where all files have one id, a failed rename still fails", func(t *testing.T) {
		d := sim.From(sim.Tree{"f": testkit.OldJSON})
		require.ErrorIs(t, testkit.WriteFile("f", testkit.Through(d, func(c sim.Call, do func() error) error {
			switch c.Op {
			case sim.DirRename:
				return syscall.EIO
			case sim.FileStat, sim.DirLstat:
				return nil // with the zero Info
			}
			return do()
		})), syscall.EIO)
	})
	t.Run("a rename across mounts says what to do", func(t *testing.T) {
		dir := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/"
		err := testkit.WriteFile(dir+"f", testkit.Hooked(sim.Failing(disk.ErrCrossDevice, sim.DirRename)))
		require.ErrorIs(t, err, atomicfile.ErrNotReplaceable)
		require.ErrorContains(t, err, "mount its directory")
		assert.Equal(t, sim.Tree{"f": testkit.OldJSON}, testkit.Look(t, dir))
	})
}

func TestEndOfTheContextCutsNoReplacementShort(t *testing.T) {
	for name, run := range map[string]func(ctx context.Context, opts ...atomicfile.Option) error{
		"WriteFiles": func(ctx context.Context, opts ...atomicfile.Option) error {
			return testkit.ErrorFor(atomicfile.WriteFiles(ctx, maps.All(map[string][]byte{"f": []byte(testkit.NewJSON)}), 0o644, opts...), "f")
		},
		"Update": func(ctx context.Context, opts ...atomicfile.Option) error {
			return atomicfile.Update(ctx, "f", 0o644, testkit.Appending(testkit.NewJSON), opts...)
		},
		"Queue": func(ctx context.Context, opts ...atomicfile.Option) error {
			q := atomicfile.NewQueue(append(opts, testkit.Rooted(true))...)
			result := q.WriteFile("f", []byte(testkit.NewJSON), 0o644)
			_ = q.Close(ctx)
			return <-result
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, start := sim.New(), time.Now()
			assert.NoError(t, run(testkit.Within(t, time.Second), testkit.Transient(errBusy), testkit.Through(d, func(c sim.Call, do func() error) error {
				if c.Op == sim.DirRename && time.Since(start) < 2*time.Second {
					return errBusy
				}
				return do()
			})), name)
			assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, d.Tree(), name)
		})
	}
}
