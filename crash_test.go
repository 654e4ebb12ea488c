package atomicfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
)

// These tests use real processes on the real system.

const bigSize = 2_099_200

func big(fill int) []byte { return bytes.Repeat([]byte{byte(fill)}, bigSize) }

func uniform(data []byte) bool { return len(data) == bigSize && bytes.Count(data, data[:1]) == bigSize }

func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}

func init() {
	// stop runs an operation, and waits to be killed at its nth step.
	roles["stop"] = func(args []string) error {
		var steps atomic.Int64
		return named(args[0]).run(args[1], onStep(func(step string) {
			fmt.Fprintln(appender(args[3]), step)
			if int(steps.Add(1)) == atoi(args[2]) {
				ready()
			}
		}))
	}
	// write replaces a file so many times, and says when it has begun.
	roles["write"] = func(args []string) error {
		data := big(os.Getpid())
		fmt.Println("ready")
		for range atoi(args[1]) {
			if err := atomicfile.WriteFile(args[0], data, 0o644, logTo(args[2])); err != nil {
				return err
			}
		}
		return nil
	}
	roles["create"] = func(args []string) error {
		data := big(atoi(args[1]))
		ready()
		err := atomicfile.WriteFile(args[0], data, 0o644, atomicfile.IfAbsent())
		if err == nil {
			fmt.Println("won")
		} else if errors.Is(err, fs.ErrExist) {
			return nil
		}
		return err
	}
}

// recovered runs Recover until the system has released a dead child's locks,
// which Windows may do a moment after it reports the death.
func recovered(t *testing.T, dir string) {
	t.Helper()
	for range 500 {
		report, err := atomicfile.Recover(t.Context(), dir, dotBak)
		require.NoError(t, err)
		if report.Busy == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("still busy")
}

func TestKillAtEachStep(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			if op.links {
				needSymlinks(t)
			}
			for n := 1; ; n++ {
				dir, log := evidence(t)
				c := spawn(t, "stop", op.name, plantIn(t, dir, op.before)+"/", strconv.Itoa(n), log)
				if c.line() == "" {
					require.NoError(t, c.Wait())
					require.NoError(t, op.done(look(t, dir)))
					require.Greater(t, n, 3, "too few steps are logged")
					return
				}
				c.kill()
				require.NoError(t, op.whole(look(t, dir)), "killed at step %d", n)
				_ = os.Chtimes(dir+"/f.lock", time.Time{}, time.Now().Add(-time.Minute))
				recovered(t, dir)
				require.NoError(t, errors.Join(op.whole(look(t, dir)), clean(look(t, dir))), "killed at step %d", n)
			}
		})
	}
}

func TestKillAtRandom(t *testing.T) {
	t.Parallel()
	dir, log := evidence(t)
	require.NoError(t, os.WriteFile(dir+"/f", big(0), 0o644))
	random, orphans := rand.New(rand.NewPCG(1, 2)), 0
	for range 100 {
		c := spawn(t, "write", dir+"/f", "1000000", log)
		require.Equal(t, "ready", c.line())
		time.Sleep(time.Duration(random.IntN(15_000)) * time.Microsecond)
		c.kill()
		left := look(t, dir)
		require.True(t, uniform([]byte(left["f"])), "torn or missing")
		orphans += len(left) - 1
		recovered(t, dir)
		require.Len(t, look(t, dir), 1)
	}
	assert.Positive(t, orphans, "no kill fell inside a write")
}

// loop calls do over and over, until stop is called, which returns how often.
func loop(t *testing.T, do func() error) (stop func() int) {
	t.Helper()
	var stopped atomic.Bool
	var running sync.WaitGroup
	rounds := 0
	running.Go(func() {
		for !stopped.Load() && assert.NoError(t, do()) {
			rounds++
		}
	})
	stop = func() int {
		stopped.Store(true)
		running.Wait()
		return rounds
	}
	t.Cleanup(func() { stop() })
	return stop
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
	dir, log := evidence(t)
	require.NoError(t, os.WriteFile(dir+"/f", big(0), 0o644))
	stopReading := loop(t, readsWhole(dir+"/f"))
	stopRecovering := loop(t, func() error { return recoverDir(dir) })
	var children []*child
	for range 20 {
		children = append(children, spawn(t, "write", dir+"/f", "5", log))
	}
	for _, c := range children {
		require.NoError(t, second(c.rest()))
	}
	assert.Positive(t, stopReading())
	assert.Positive(t, stopRecovering())
	assert.Len(t, look(t, dir), 1)
}

func TestOfTwentyCreatorsOneWins(t *testing.T) {
	t.Parallel()
	dir, _ := evidence(t)
	var children []*child
	for i := range 20 {
		children = append(children, spawn(t, "create", dir+"/f", strconv.Itoa(i)))
		require.Equal(t, "ready", children[i].line())
	}
	for _, c := range children {
		c.in.Close()
	}
	var winners []int
	for i, c := range children {
		said, err := c.rest()
		require.NoError(t, err)
		if said != nil {
			winners = append(winners, i)
		}
	}
	require.Len(t, winners, 1)
	left := look(t, dir)
	assert.Len(t, left, 1)
	assert.True(t, bytes.Equal(big(winners[0]), []byte(left["f"])))
}
