package atomicfile_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

func keeping(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func TestRemoveAllTakesMissingEntriesAndLinksAsTheyAre(t *testing.T) {
	dir := plant(t, subtree)
	require.NoError(t, errors.Join(atomicfile.RemoveAll(dir+"/missing"), atomicfile.RemoveAll(dir+"/missing/too"), others["Clear"](dir+"/missing")))
	needSymlinks(t)
	plantIn(t, dir, tree{"l": "-> t"})
	require.NoError(t, atomicfile.RemoveAll(dir+"/l"))
	assert.Equal(t, subtree, look(t, dir))
}

func TestLeftoversShareTheFateOfTheirName(t *testing.T) {
	family := func(name string) tree {
		return tree{
			name: "[]", name + ".kept-1": "", name + ".kept-1.bak": "", name + ".bak": "", name + ".lock": sim.Directory,
			"." + name + bak1[2:]: "", "." + name + new1[2:]: "",
		}
	}
	lost := tree{".lost" + bak1[2:]: "[]"}
	dir := plant(t, union(family("stay"), family("go"), lost, tree{".x.atomicfile-tmp-1-1": "", ".x.atomicfile-old-1/a": "", "go2": "", "go2.lock": "a file"}))
	live, err := atomicfile.Create(dir+"/live", 0o644)
	require.NoError(t, err)
	defer live.Close()
	unlock := hold(t, dir+"/unborn")

	var asked []string
	require.NoError(t, atomicfile.Clear(t.Context(), dir, func(name string) bool {
		asked = append(asked, name)
		return name == "stay" || name == "lost"
	}, dotBak))
	assert.Equal(t, []string{"go", "go2", "go2.lock", "lost", "stay"}, asked)
	require.ErrorIs(t, others["TryLock"](dir+"/unborn"), atomicfile.ErrLocked)
	require.NoError(t, errors.Join(live.Commit(), unlock()))
	assert.Equal(t, union(family("stay"), lost, tree{"live": ""}), look(t, dir))
}

func TestEntriesInUseAreWaitedForAndHoldUpNoOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, d *slowDisk) {
		d.Disk = sim.From(tree{"a": "", "b": "", "c": ""})
		on := atomicfile.On(d.Disk)
		long, err := atomicfile.RLock(t.Context(), "a", on)
		require.NoError(t, err)
		short, err := atomicfile.RLock(t.Context(), "b", on)
		require.NoError(t, err)
		time.AfterFunc(time.Second, func() {
			assert.Equal(t, tree{"a": "", "b": ""}, visible(d.Tree()))
			assert.NoError(t, short())
		})
		err = atomicfile.Clear(within(t, time.Minute), ".", nil, on)
		require.ErrorIs(t, errorFor(err, "a"), atomicfile.ErrLocked)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, long())
		assert.Equal(t, tree{"a": ""}, d.Tree())
	})
}

func TestConcurrentClearsEachApplyTheirOwnKeep(t *testing.T) {
	t.Parallel()
	for range 10 {
		dir := plant(t, tree{"all/x": "", "a/x": "", "b/x": "", "c/x": "", "none/x": ""})
		var clears sync.WaitGroup
		for _, keep := range [][]string{{"all", "a", "b"}, {"all", "b", "c"}, {"all", "a", "c"}} {
			clears.Go(func() {
				assert.NoError(t, atomicfile.Clear(t.Context(), dir, keeping(keep...)))
				for _, name := range []string{"a", "b", "c", "none"} {
					if !slices.Contains(keep, name) {
						assert.NoDirExists(t, dir+"/"+name)
					}
				}
			})
		}
		clears.Wait()
		assert.Equal(t, tree{"all": sim.Directory, "all/x": ""}, visible(look(t, dir)))
	}
}

func TestFailedClearBlocksNoLaterOne(t *testing.T) {
	dir := plant(t, tree{"a": "", "b": "", "c": ""})
	assert.Panics(t, func() { _ = atomicfile.Clear(t.Context(), dir, func(string) bool { panic("keep") }) })
	failed := false
	err := atomicfile.Clear(t.Context(), dir, nil, hooked(func(c sim.Call, do func() error) error {
		if c.Op == "Dir.Rename" && c.Name[:4] == ".b.a" && !failed {
			failed = true
			return syscall.EIO
		}
		return do()
	}))
	require.ErrorIs(t, err, syscall.EIO)
	assert.Equal(t, tree{"b": ""}, look(t, dir))
	require.NoError(t, atomicfile.Clear(within(t, 10*time.Second), dir, nil))
	assert.Empty(t, look(t, dir))
}

func TestCrashedClearNeverBringsBackAnOlderBackup(t *testing.T) {
	before := tree{bak1: oldJSON, bak2: newJSON, new2: ""}
	op := operation{before: tree{"f": newJSON}, after: tree{}, run: func(_ string, opts ...atomicfile.Option) error { return others["Clear"](".", opts...) }}
	report(t, new(explorer).operation(op, sim.From(before)))
}

func TestClearRemovesBackupsMadeWhileItWaited(t *testing.T) {
	inBubble(t, func(t *testing.T, d *slowDisk) {
		on := atomicfile.On(d.Disk)
		unlock, err := atomicfile.TryLock("f", on)
		require.NoError(t, errors.Join(err, write("f")("", on)))
		time.AfterFunc(time.Second, func() { assert.NoError(t, errors.Join(write("f.bak")("", on), unlock())) })
		require.NoError(t, atomicfile.Clear(t.Context(), ".", nil, on, dotBak))
		assert.Empty(t, d.Tree())
	})
}

func TestClearWaitsForManyEntriesWithFewDescriptors(t *testing.T) {
	inBubble(t, func(t *testing.T, d *slowDisk) {
		on := atomicfile.On(d.Disk)
		for i := range 100 {
			unlock, err := atomicfile.RLock(t.Context(), strconv.Itoa(i), on)
			require.NoError(t, errors.Join(err, write(strconv.Itoa(i))("", on)))
			time.AfterFunc(time.Second, func() { assert.NoError(t, unlock()) })
		}
		before := d.Handles()
		time.AfterFunc(time.Second/2, func() { assert.Less(t, d.Handles()-before, 40) })
		require.NoError(t, atomicfile.Clear(t.Context(), ".", nil, on))
		assert.Empty(t, visible(d.Tree()))
	})
}

func TestClearTakesNoUnlistedDirectoryForAnEmptyLock(t *testing.T) {
	kept := tree{"pkg.lock": sim.Directory, "pkg.lock/a": "A"}
	d, opened := sim.From(union(kept, tree{"pkg": ""})), false
	require.NoError(t, atomicfile.Clear(t.Context(), ".", keeping("pkg.lock"), atomicfile.On(sim.Intercept(d, func(c sim.Call, do func() error) error {
		inside := opened
		if opened = c.Name == "pkg.lock"; inside && c.Op == "Dir.List" {
			return syscall.EIO
		}
		return do()
	}))))
	assert.Equal(t, kept, d.Tree())
}

func TestCancelledClearStopsBetweenBatches(t *testing.T) {
	d := sim.New()
	require.NoError(t, atomicfile.WriteFiles(t.Context(), manyFiles("", 100, 1), 0o644, atomicfile.On(d), atomicfile.WithParents(0o755)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, atomicfile.Clear(ctx, "0", nil, atomicfile.On(d), onStep(func(string) { cancel() })), context.Canceled)
	assert.Greater(t, len(d.Tree()), 50)
	assert.NoError(t, clean(d.Tree()))
}
