package atomicfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

// A fault fails the nth call, and if it lasts, all after it.
type fault struct {
	n     int
	lasts bool
	err   error

	mu    sync.Mutex
	calls int
	hit   []sim.Call
}

func (f *fault) hook(c sim.Call, do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.calls++; f.calls == f.n || f.lasts && f.calls > f.n {
		f.hit = append(f.hit, c)
		return f.err
	}
	return do()
}

func TestEveryFailingCallGivesATruthfulError(t *testing.T) {
	t.Parallel()
	runs := 0
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			for _, kind := range []*fault{{err: syscall.EIO}, {err: syscall.ENOSPC}, {err: syscall.EIO, lasts: true}} {
				for n := 1; sweep(t, op, &fault{n: n, lasts: kind.lasts, err: kind.err}); n++ {
					runs++
				}
			}
		})
	}
	t.Logf("%d faults", runs)
}

// sweep runs op into a fault, and reports whether it got that far.
func sweep(t *testing.T, op operation, f *fault) bool {
	t.Helper()
	d := sim.From(op.before)
	err := op.run("", atomicfile.On(sim.Intercept(d, f.hook)))
	if f.hit == nil {
		return false
	}
	got := d.Tree()
	story := fmt.Sprintf("%v at call %d, %v (lasting: %v), gave %v and left\n%v", f.err, f.n, f.hit[0], f.lasts, err, got)
	require.Zero(t, d.Handles(), "a descriptor or a lock leaks: "+story)
	require.NoError(t, op.whole(got), story)

	several := op.name == "WriteFiles" || op.name == "Clear" || strings.HasPrefix(op.name, "Recover")
	switch {
	case err == nil:
		for _, cut := range d.PowerCuts() {
			require.NoError(t, op.done(cut.Tree()), story)
		}
	case op.name == "WriteFiles":
		for _, name := range []string{"f", "d/g"} {
			mine := errorFor(err, name)
			require.Equal(t, mine == nil || errors.Is(mine, atomicfile.ErrNotDurable), got[name] == newJSON, story)
		}
	case several:
	case errors.Is(err, atomicfile.ErrNotDurable) || strings.Contains(err.Error(), "its content remains"):
		require.NoError(t, op.done(got), story)
	default:
		for name, content := range union(op.before, op.after) {
			if content != sim.Directory {
				require.Equal(t, op.before[name], got[name], story)
			}
		}
	}
	if err != nil {
		require.ErrorIs(t, err, f.err, story)
		require.ErrorAs(t, err, new(*fs.PathError), story)
	}

	// Only a failure in the act of removing something may leave it behind.
	c := f.hit[0]
	removing := strings.HasPrefix(c.Op, "Dir.Remove") || strings.HasSuffix(c.Name, "-lock") || strings.Contains(c.Name, "-old-") ||
		c.Op == "File.Stat" && strings.Contains(got.String(), "-lock") || c.Op == "Dir.Sync" && strings.Contains(got.String(), "-old-")
	if !f.lasts && !removing {
		require.NoError(t, clean(got), story)
	}
	d.Age(time.Minute)
	require.NoError(t, recoverDir("", atomicfile.On(d)), story)
	require.NoError(t, errors.Join(clean(d.Tree()), op.whole(d.Tree())), story)
	return true
}

// errorFor picks the error for one path from joined ones.
func errorFor(joined error, path string) error {
	var list interface{ Unwrap() []error }
	if errors.As(joined, &list) {
		for _, err := range list.Unwrap() {
			if e := new(fs.PathError); errors.As(err, &e) && e.Path == path {
				return err
			}
		}
	}
	return nil
}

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
				assert.InDelta(t, 325*time.Millisecond, took, float64(25*time.Millisecond), "soon after the holder lets go")

				took, err = attempt(t, time.Hour)
				require.ErrorIs(t, err, errBusy)
				assert.Equal(t, 5*time.Second, took, "the default budget")

				took, err = attempt(t, time.Hour, atomicfile.WithRetry(0))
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
