package atomicfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// These tests use real processes on the real system.

const bigSize = 2_099_200

func big(fill int) []byte { return bytes.Repeat([]byte{byte(fill)}, bigSize) }

func uniform(data []byte) bool { return len(data) == bigSize && bytes.Count(data, data[:1]) == bigSize }

func init() {
	// stop runs an operation, and waits to be killed at its nth step.
	roles["stop"] = func(args []string) error {
		var steps atomic.Int64
		return named(args[0]).run(args[1], testkit.OnStep(func(step string) {
			fmt.Fprintln(testkit.Appender(args[3]), step)
			if int(steps.Add(1)) == testkit.Atoi(args[2]) {
				testkit.Ready()
			}
		}))
	}
	// write replaces a file so many times, and says when it has begun.
	roles["write"] = func(args []string) error {
		data := big(os.Getpid())
		fmt.Println("ready")
		for range testkit.Atoi(args[1]) {
			if err := atomicfile.WriteFile(args[0], data, 0o644, testkit.LogTo(args[2])); err != nil {
				return err
			}
		}
		return nil
	}
	roles["create"] = func(args []string) error {
		data := big(testkit.Atoi(args[1]))
		testkit.Ready()
		err := atomicfile.WriteFile(args[0], data, 0o644, atomicfile.IfAbsent())
		if err == nil {
			fmt.Println("won")
		} else if errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	}
}

func TestKillAtEachStep(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			if op.links {
				testkit.NeedSymlinks(t)
			}
			for n := 1; ; n++ {
				dir, log := testkit.Evidence(t)
				c := testkit.Spawn(t, "stop", op.name, testkit.PlantIn(t, dir, op.before)+"/", strconv.Itoa(n), log)
				if c.Line() == "" {
					require.NoError(t, testkit.ErrorOf(c.Wait()))
					require.NoError(t, op.done(testkit.Look(t, dir)))
					require.Greater(t, n, 3, "too few steps are logged")
					return
				}
				c.Kill()
				require.NoError(t, op.whole(testkit.Look(t, dir)), "killed at step %d", n)
				_ = os.Chtimes(dir+"/f.lock", time.Time{}, time.Now().Add(-time.Minute))
				testkit.RecoverAfterKill(t, dir)
				require.NoError(t, errors.Join(op.whole(testkit.Look(t, dir)), testkit.Clean(testkit.Look(t, dir))), "killed at step %d", n)
			}
		})
	}
}

func TestKillAtRandom(t *testing.T) {
	t.Parallel()
	dir, log := testkit.Evidence(t)
	require.NoError(t, os.WriteFile(dir+"/f", big(0), 0o644))
	random, orphans := rand.New(rand.NewPCG(1, 2)), 0
	for range 100 {
		c := testkit.Spawn(t, "write", dir+"/f", "1000000", log)
		require.Equal(t, "ready", c.Line())
		time.Sleep(time.Duration(random.IntN(15_000)) * time.Microsecond)
		c.Kill()
		left := testkit.Look(t, dir)
		require.True(t, uniform([]byte(left["f"])), "torn or missing")
		orphans += len(left) - 1
		testkit.RecoverAfterKill(t, dir)
		require.Len(t, testkit.Look(t, dir), 1)
	}
	assert.Positive(t, orphans, "no kill fell inside a write")
}

func readsWhole(name string) func() error {
	return func() error {
		data, err := atomicfile.ReadFile(name)
		if err == nil && !uniform(data) {
			err = fmt.Errorf("a torn read of %d bytes", len(data))
		}
		return err
	}
}

func TestTwentyWritersBesideAReaderAndRecover(t *testing.T) {
	dir, log := testkit.Evidence(t)
	require.NoError(t, os.WriteFile(dir+"/f", big(0), 0o644))
	stopReading := testkit.Loop(t, readsWhole(dir+"/f"))
	stopRecovering := testkit.Loop(t, func() error { return testkit.RecoverDir(dir) })
	var children []*testkit.Child
	for range 20 {
		children = append(children, testkit.Spawn(t, "write", dir+"/f", "5", log))
	}
	for _, c := range children {
		require.NoError(t, testkit.ErrorOf(c.Wait()))
	}
	assert.Positive(t, stopReading())
	assert.Positive(t, stopRecovering())
	assert.Len(t, testkit.Look(t, dir), 1)
}

func TestOfTwentyCreatorsOneWins(t *testing.T) {
	t.Parallel()
	dir, _ := testkit.Evidence(t)
	var children []*testkit.Child
	for i := range 20 {
		children = append(children, testkit.Spawn(t, "create", dir+"/f", strconv.Itoa(i)))
		require.Equal(t, "ready", children[i].Line())
	}
	for _, c := range children {
		c.Resume()
	}
	var winners []int
	for i, c := range children {
		said, err := c.Wait()
		require.NoError(t, err)
		if said != nil {
			winners = append(winners, i)
		}
	}
	require.Len(t, winners, 1)
	left := testkit.Look(t, dir)
	assert.Len(t, left, 1)
	assert.True(t, bytes.Equal(big(winners[0]), []byte(left["f"])))
}
