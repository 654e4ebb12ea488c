package proof_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func eachWriter(t *testing.T, test func(t *testing.T, write testkit.Call)) {
	t.Helper()
	for name, write := range testkit.Writers {
		t.Run(name, func(t *testing.T) { test(t, write) })
	}
}

func answering(err error) atomicfile.Option {
	return atomicfile.BeforeCommit(func(string, *os.File) error { return err })
}

func TestBeforeCommitSeesTheNewFileUnderTheCallersName(t *testing.T) {
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		dir := testkit.Plant(t, oldFile)
		t.Chdir(dir)
		var seen []*os.File
		look := atomicfile.BeforeCommit(func(name string, staged *os.File) error {
			seen = append(seen, staged)
			assert.Equal(t, "./f", name)
			assert.True(t, filepath.IsAbs(staged.Name()), staged.Name())
			byDescriptor, readErr := io.ReadAll(staged)
			byPath, pathErr := os.ReadFile(staged.Name())
			target, targetErr := os.ReadFile("f")
			assert.Equal(t, testkit.NewJSON+testkit.NewJSON+testkit.OldJSON, string(byDescriptor)+string(byPath)+string(target))
			assert.Error(t, testkit.ErrorOf(staged.WriteString("x")))
			return errors.Join(readErr, pathErr, targetErr, testkit.Recover(dir)) // which must leave it alone
		})
		require.NoError(t, write("./f", look, look))
		require.Len(t, seen, 2)
		require.ErrorIs(t, seen[0].Close(), fs.ErrClosed)
		assert.Equal(t, newFile, testkit.Look(t, dir))
	})
}

func TestBeforeCommitWorksInARootAndMayCloseItsDescriptor(t *testing.T) {
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		dir := t.TempDir()
		require.NoError(t, write("f", atomicfile.WithRoot(testkit.OpenRoot(t, dir)), atomicfile.BeforeCommit(func(name string, f *os.File) error {
			assert.Equal(t, "f", name)
			return errors.Join(f.Close(), testkit.Recover(dir), testkit.ErrorOf(os.ReadFile(f.Name())))
		})))
		assert.Equal(t, newFile, testkit.Look(t, dir))
	})
}

func TestBeforeCommitRunsInOrderAndBeforeTheSync(t *testing.T) {
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		var steps []string
		note := func(step string) atomicfile.Option {
			return atomicfile.BeforeCommit(func(string, *os.File) error {
				steps = append(steps, step)
				return nil
			})
		}
		require.NoError(t, write(t.TempDir()+"/f", note("first"), note("second"), testkit.OnStep(func(step string) {
			if step == "file synced" || step == "renamed" {
				steps = append(steps, step)
			}
		})))
		assert.Equal(t, []string{"first", "second", "file synced", "renamed"}, steps)
	})
}

func TestTimeAndModeSetBeforeCommitArePublished(t *testing.T) {
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		name, then := testkit.Plant(t, oldFile)+"/f", time.Date(2020, 2, 2, 2, 2, 2, 0, time.UTC)
		require.NoError(t, write(name, atomicfile.BeforeCommit(func(_ string, staged *os.File) error {
			return errors.Join(os.Chtimes(staged.Name(), then, then), staged.Chmod(0o444))
		})))
		info := testkit.Stat(t, name)
		assert.Equal(t, then, info.ModTime().UTC())
		assert.Equal(t, fs.FileMode(0o444), info.Mode())
	})
}

func TestRefusalLeavesTheOldFile(t *testing.T) {
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		cause := &os.LinkError{Op: "mine", Err: fs.ErrClosed}
		later := atomicfile.BeforeCommit(func(string, *os.File) error { panic("it ran after a refusal") })
		for _, refusal := range []error{cause, fmt.Errorf("%w: %w", atomicfile.ErrNotDurable, cause)} {
			dir := testkit.Plant(t, oldFile)
			err := write(dir+"/f", answering(refusal), later)
			require.ErrorIs(t, err, fs.ErrClosed)
			require.ErrorAs(t, err, new(*os.LinkError))
			require.NotErrorIs(t, err, atomicfile.ErrNotDurable)
			assert.Equal(t, oldFile, testkit.Look(t, dir))
		}
		require.ErrorIs(t, write(t.TempDir()+"/f", atomicfile.BeforeCommit(nil)), fs.ErrInvalid)
	})
}

func TestPanicBeforeCommitLeavesNothing(t *testing.T) {
	for name, write := range testkit.Writers {
		testkit.InBubble(t, oldFile, func(t *testing.T, d *sim.Disk) {
			var err error
			value := panicOf(func() {
				err = write("f", testkit.On(d), testkit.Rooted(true), atomicfile.BeforeCommit(func(string, *os.File) error { panic("checker") }))
			})
			if name == "Queue" {
				require.ErrorContains(t, err, "checker")
			} else {
				require.Equal(t, "checker", value, name)
			}
			assert.Equal(t, oldFile, d.Tree(), name)
		})
	}
}

func TestBeforeCommitRunsOnlyForAFileThatIsRewritten(t *testing.T) {
	refuse := answering(fs.ErrClosed)
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		require.NoError(t, write(testkit.Plant(t, newFile)+"/f", atomicfile.IfChanged(), refuse))
		require.ErrorIs(t, write(testkit.Plant(t, oldFile)+"/f", atomicfile.IfChanged(), refuse), fs.ErrClosed)
	})
	d := sim.From(newFile)
	require.NoError(t, testkit.Update("f", testkit.On(d), refuse))
	require.NoError(t, testkit.Symlink("l", testkit.On(d), refuse))
	require.NoError(t, testkit.ReplaceDir("t", testkit.On(d), refuse))
}

func TestWriteFilesGoesOnPastARefusal(t *testing.T) {
	d := sim.New()
	var calls atomic.Int64
	err := atomicfile.WriteFiles(t.Context(), testkit.ManyFiles("", 60, 1), 0o644, testkit.On(d), atomicfile.WithParents(0o755),
		atomicfile.BeforeCommit(func(name string, _ *os.File) error {
			calls.Add(1)
			if name == "0/7" {
				return fs.ErrClosed
			}
			return nil
		}))
	require.ErrorIs(t, testkit.ErrorFor(err, "0/7"), fs.ErrClosed)
	assert.EqualValues(t, 60, calls.Load())
	assert.Len(t, testkit.Inside("0", d.Tree()), 59)
	assert.NotContains(t, d.Tree(), "0/7")
}

func TestPanicInTheMidstOfWriteFilesLeavesNoTemp(t *testing.T) {
	testkit.InBubble(t, sim.Tree{"0": sim.Directory}, func(t *testing.T, d *sim.Disk) {
		assert.PanicsWithValue(t, "checker", func() {
			_ = atomicfile.WriteFiles(t.Context(), testkit.ManyFiles("", 60, 1), 0o644, testkit.On(d),
				atomicfile.BeforeCommit(func(name string, _ *os.File) error {
					if name == "0/55" {
						panic("checker")
					}
					return nil
				}))
		})
		require.NoError(t, testkit.Clean(d.Tree()))
	})
}

func TestRefusalFailsEachRequestThatSharedTheReplacement(t *testing.T) {
	for want, refuse := range map[string]func() error{
		"refused":  func() error { return errors.New("refused") },
		"panicked": func() error { panic("panicked") },
	} {
		testkit.InBubble(t, nil, func(t *testing.T, d *sim.Disk) {
			var seen []string
			q := atomicfile.NewQueue(testkit.Rooted(true), testkit.Through(d, testkit.SlowSyncs(sim.Pass)),
				atomicfile.BeforeCommit(func(_ string, staged *os.File) error {
					data, err := io.ReadAll(staged)
					seen = append(seen, string(data))
					if strings.Contains(string(data), "bad") {
						return refuse()
					}
					return err
				}))
			first := q.WriteFile("f", []byte("0"), 0o644)
			synctest.Wait() // the next two pile up behind it
			good, bad := q.Update("f", 0o644, testkit.Appending(" good")), q.Update("f", 0o644, testkit.Appending(" bad"))
			require.NoError(t, <-first)
			require.ErrorContains(t, <-good, want)
			require.ErrorContains(t, <-bad, want)
			require.NoError(t, <-q.Update("f", 0o644, testkit.Appending(" later")))
			require.ErrorContains(t, q.Close(t.Context()), want)
			assert.Equal(t, []string{"0", "0 good bad", "0 later"}, seen)
			assert.Equal(t, sim.Tree{"f": "0 later"}, d.Tree())
		})
	}
}
