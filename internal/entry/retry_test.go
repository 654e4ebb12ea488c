package entry_test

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
	"github.com/atomicfile/atomicfile/internal/testkit"
)

var errBusy = errors.New("in use by a scanner")

func TestTransientErrorsAreRetried(t *testing.T) {
	updateJSON := func(name string, opts ...atomicfile.Option) error {
		return atomicfile.UpdateJSON(context.Background(), name, 0o644, func(v *[]int) error {
			*v = append(*v, 2)
			return nil
		}, opts...)
	}
	tidy := func(name string, opts ...atomicfile.Option) error {
		report, err := atomicfile.Recover(context.Background(), name, opts...)
		if err == nil && report.Skipped != nil {
			return errBusy
		}
		require.NoError(t, err, "a busy temp is no reason to refuse to start")
		return nil
	}
	noRetry := testkit.OnStep(func(step string) { assert.NotContains(t, step, "retrying") })
	for _, c := range []struct {
		op   sim.Op
		call testkit.Call
		name string
		opt  atomicfile.Option
	}{
		{sim.DirRename, testkit.WriteFile, "f", nil},
		{sim.DirStage, testkit.WriteFile, "f", nil},
		{sim.DirMeta, testkit.WriteFile, "f", nil},
		{sim.FSOpenDir, testkit.WriteFile, "f", nil},
		{sim.DirRenameNew, testkit.WriteFile, "g", atomicfile.IfAbsent()},
		{sim.FSOpen, testkit.ReadFile, "f", nil},
		{sim.FileRead, testkit.ReadFile, "f", nil},
		{sim.DirOpen, updateJSON, "f", nil},
		{sim.DirRemoveAll, atomicfile.RemoveAll, "t", nil},
		{sim.DirRemove, tidy, ".", nil},
	} {
		// attempt fails the calls for so long, and returns how long the operation took.
		attempt := func(t *testing.T, busy time.Duration, opts ...atomicfile.Option) (time.Duration, error) {
			t.Helper()
			d, start := sim.From(testkit.Union(testkit.Subtree(), sim.Tree{"f": testkit.OldJSON, ".x.atomicfile-tmp-1-1": ""})), time.Now()
			err := c.call(c.name, append(opts, c.opt, testkit.Transient(errBusy), testkit.Through(d, func(call sim.Call, do func() error) error {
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

				took, err = attempt(t, time.Hour, atomicfile.WithRetry(0), noRetry)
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
			busy := testkit.Through(d, func(c sim.Call, do func() error) error {
				if c.Op == sim.DirRename && time.Since(start) < 2*time.Second {
					return errBusy
				}
				return do()
			})
			assert.NoError(t, run(testkit.Within(t, time.Second), testkit.Transient(errBusy), busy), name)
			assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, d.Tree(), name)
		})
	}
}
