package atomicfile_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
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

func increment(old []byte) ([]byte, error) { return []byte(strconv.Itoa(atoi(string(old)) + 1)), nil }

func init() {
	roles["hold"] = func(args []string) error {
		_, err := atomicfile.Lock(background, args[0])
		runtime.GC() // an unlock function that is dropped must not let go
		runtime.GC()
		ready()
		return err
	}
	// share holds overlapping shared locks for ever.
	roles["share"] = func(args []string) error {
		for first := true; ; first = false {
			unlock, err := atomicfile.RLock(background, args[0])
			if err != nil {
				return err
			} else if first {
				fmt.Println("ready")
			}
			time.Sleep(40 * time.Millisecond)
			_ = unlock()
		}
	}
	// count increments so many times, and says each value once it is saved.
	roles["count"] = func(args []string) error {
		for range atoi(args[1]) {
			var value []byte
			if err := atomicfile.Update(background, args[0], 0o644, func(old []byte) (_ []byte, err error) {
				value, err = increment(old)
				return value, err
			}, logTo(args[2])); err != nil {
				return err
			}
			fmt.Println(string(value))
		}
		return nil
	}
}

func TestLocksExcludeAndRetire(t *testing.T) {
	dir := plant(t, tree{"d": sim.Directory})
	t.Chdir(dir + "/d")
	unlock := hold(t, dir+"/d")
	for _, alias := range []string{dir + "/d", dir + "/d/", ".", "../d"} {
		require.ErrorIs(t, others["TryLock"](alias), atomicfile.ErrLocked, alias)
	}
	require.ErrorIs(t, second(atomicfile.RLock(within(t, 20*time.Millisecond), ".")), atomicfile.ErrLocked)
	require.NoError(t, unlock())

	first, err := atomicfile.RLock(t.Context(), ".")
	require.NoError(t, err)
	require.NoError(t, unlock(), "a second unlock does nothing")
	next, err := atomicfile.RLock(t.Context(), ".")
	require.NoError(t, err)
	require.NoError(t, first())
	require.ErrorIs(t, others["TryLock"]("."), atomicfile.ErrLocked)
	require.NoError(t, next())
	assert.Equal(t, tree{"d": sim.Directory}, look(t, dir))
}

func TestAliasesShareALock(t *testing.T) {
	needSymlinks(t)
	dir := plant(t, tree{"l": "-> d/f", "d": sim.Directory})
	hold(t, dir+"/d/f")
	require.ErrorIs(t, others["TryLock"](dir+"/l"), atomicfile.ErrLocked)
	require.NoError(t, others["TryLock"](dir+"/l", atomicfile.NoFollow()))
}

func TestLockOrdersGoroutinesForTheRaceDetector(t *testing.T) {
	t.Parallel()
	name, count := t.TempDir()+"/f", 0
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 10 {
				if unlock, err := atomicfile.Lock(t.Context(), name); assert.NoError(t, err) {
					seen := count
					runtime.Gosched()
					count = seen + 1
					assert.NoError(t, unlock())
				}
			}
		})
	}
	all.Wait()
	assert.Equal(t, 80, count)
}

func TestLockDiesWithItsHolderAndIsNotInherited(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	unlock := hold(t, dir+"/mine")
	c := spawn(t, "hold", dir+"/f")
	require.Equal(t, "ready", c.line())
	require.NoError(t, errors.Join(unlock(), others["TryLock"](dir+"/mine")))
	require.ErrorIs(t, others["TryLock"](dir+"/f"), atomicfile.ErrLocked)
	require.NoError(t, write("f")(dir+"/"), "a plain write does not wait")
	c.kill()
	require.NoError(t, locking(atomicfile.Lock(within(t, time.Minute), dir+"/f")))
	assert.Equal(t, tree{"f": newJSON}, look(t, dir))
}

func TestLockGetsInBehindOverlappingSharers(t *testing.T) {
	t.Parallel()
	name := t.TempDir() + "/f"
	for range 4 {
		require.Equal(t, "ready", spawn(t, "share", name).line())
		time.Sleep(10 * time.Millisecond)
	}
	for range 5 {
		require.NoError(t, locking(atomicfile.Lock(within(t, 20*time.Second), name)))
		time.Sleep(50 * time.Millisecond)
	}
}

// The bubble fails the test if a goroutine is left.
func TestWaitsThatEndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := sim.New()
		unlock, err := atomicfile.RLock(t.Context(), "f", atomicfile.On(d))
		require.NoError(t, err)
		handles := d.Handles()

		var waits sync.WaitGroup
		for i, lock := range []func(context.Context, string, ...atomicfile.Option) (func() error, error){atomicfile.Lock, atomicfile.Lock, atomicfile.RLock} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second/time.Duration(i+1))
			waits.Go(func() {
				defer cancel()
				_, err := lock(ctx, "f", atomicfile.On(d))
				assert.ErrorIs(t, err, atomicfile.ErrLocked, "a waiting Lock holds back an RLock too")
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			})
			time.Sleep(10 * time.Millisecond)
		}
		waits.Wait()
		assert.Equal(t, handles, d.Handles())
		require.NoError(t, unlock())
		assert.Empty(t, d.Tree())
	})
}

func TestLockFileThatCannotBeRetiredBlocksNoOne(t *testing.T) {
	dir, stuck := t.TempDir(), hooked(failing(syscall.EIO, "Dir.Remove", "Dir.Rename"))
	plantIn(t, dir, tree{".f.atomicfile-gate": ""})
	for _, function := range []string{"Lock", "RLock", "TryLock", "Lock"} {
		require.NoError(t, others[function](dir+"/f", stuck), function)
		assert.Len(t, look(t, dir), 2)
	}
	require.NoError(t, others["Lock"](dir+"/f"))
	assert.Empty(t, look(t, dir))
}

// At each call of one party, the other may let go of the lock and take it anew.
func TestRetiringNeverAdmitsTwoHolders(t *testing.T) {
	for _, function := range []string{"TryLock", "Inspect", "Recover"} {
		for n, reached := 1, true; reached; n++ {
			d, calls := sim.New(), 0
			unlock, err := atomicfile.TryLock("f", atomicfile.On(d))
			require.NoError(t, err)
			err = others[function]("f", atomicfile.On(sim.Intercept(d, func(_ sim.Call, do func() error) error {
				if calls++; calls == n {
					require.NoError(t, unlock())
					unlock, err = atomicfile.TryLock("f", atomicfile.On(d))
					require.NoError(t, err)
				}
				return do()
			})))
			if reached = calls >= n; function == "TryLock" {
				require.ErrorIs(t, err, atomicfile.ErrLocked, "at call %d", n)
			} else {
				require.NoError(t, err)
			}
			require.ErrorIs(t, others["TryLock"]("f", atomicfile.On(d)), atomicfile.ErrLocked, "%s at call %d", function, n)
			require.NoError(t, unlock())
		}
	}
}

func TestInspectToleratesALockThatVanishes(t *testing.T) {
	for _, op := range []string{"Dir.Open", "File.TryLock"} {
		d := sim.New()
		unlock, err := atomicfile.TryLock("f", atomicfile.On(d))
		require.NoError(t, err)
		report, err := atomicfile.Inspect(t.Context(), ".", atomicfile.On(sim.Intercept(d, func(c sim.Call, do func() error) error {
			if c.Op == op {
				require.NoError(t, unlock())
			}
			return do()
		})))
		require.NoError(t, err)
		assert.Zero(t, report)
	}
}

func TestUpdate(t *testing.T) {
	dir := plant(t, tree{"empty": "", "f": "abc"}) + "/"
	update := func(name string, fn func([]byte) ([]byte, error)) error {
		return atomicfile.Update(t.Context(), dir+name, 0o644, fn)
	}
	isNil := func(old []byte) ([]byte, error) { return fmt.Append(nil, old == nil), nil }
	require.NoError(t, errors.Join(update("missing", isNil), update("empty", isNil)))

	before := stat(t, dir+"f")
	require.NoError(t, update("f", appending("")))
	assert.True(t, os.SameFile(before, stat(t, dir+"f")), "unchanged bytes are not rewritten")
	require.NoError(t, update("f", func(old []byte) ([]byte, error) { slices.Reverse(old); return old, nil }))
	assert.Equal(t, fs.ErrClosed, update("f", func([]byte) ([]byte, error) { return []byte("x"), fs.ErrClosed }))
	assert.PanicsWithValue(t, "boom", func() { _ = update("f", func([]byte) ([]byte, error) { panic("boom") }) })
	assert.Equal(t, tree{"missing": "true", "empty": "false", "f": "cba"}, look(t, dir))
}

// Two holders would both turn some n into n+1, and both would say so.
func TestNoAcknowledgedIncrementIsLost(t *testing.T) {
	dir, log := evidence(t)
	aliases := []string{dir + "/f", dir + "/f"}
	if runtime.GOOS != "windows" {
		aliases[1] = plantIn(t, dir, tree{"l": "-> f"}) + "/l"
	}
	stopRecovering := loop(t, func() error { return recoverDir(dir) })

	var acknowledged []string
	q := atomicfile.NewQueue(logTo(log))
	stopQueueing := loop(t, func() error {
		var results []<-chan error
		for i := range 3 {
			results = append(results, q.Update(aliases[i%2], 0o644, increment))
		}
		return errors.Join(<-results[0], <-results[1], <-results[2])
	})
	var children []*child
	for i := range 8 {
		children = append(children, spawn(t, "count", aliases[i%2], "25", log))
	}
	const kills = 10
	random := rand.New(rand.NewPCG(3, 4))
	for i := range kills {
		victim := spawn(t, "count", aliases[i%2], "1000000", log)
		acknowledged = append(acknowledged, victim.line())
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		acknowledged = append(acknowledged, victim.kill()...)
	}
	for _, c := range children {
		said, err := c.rest()
		require.NoError(t, err)
		require.Len(t, said, 25)
		acknowledged = append(acknowledged, said...)
	}
	queued := 3 * stopQueueing()
	stopRecovering()
	require.NoError(t, q.Close(t.Context()))
	recovered(t, dir)

	slices.Sort(acknowledged)
	assert.Len(t, slices.Compact(slices.Clone(acknowledged)), len(acknowledged), "two holders at once")
	got := look(t, dir)
	unacknowledged := atoi(got["f"]) - queued - len(acknowledged)
	assert.True(t, 0 <= unacknowledged && unacknowledged <= kills, "off by %d; only a kill may hide one", unacknowledged)
	assert.NotContains(t, got.String(), "atomicfile")
	assert.Equal(t, aliases[0] != aliases[1], strings.HasPrefix(got["l"], "-> "))
}

func TestDirectorySpelledWithDotsSharesItsLockUnderARoot(t *testing.T) {
	dir := plant(t, tree{"a/b": sim.Directory})
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	hold(t, dir+"/a")
	require.ErrorIs(t, second(atomicfile.TryLock("a/b/..", atomicfile.WithRoot(root))), atomicfile.ErrLocked)
}
