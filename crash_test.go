package atomicfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// These tests use real processes on the real system.

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"write": writeRole, "create": createRole})
}

// writeRole replaces a file so many times, and says when it has begun.
func writeRole(args []string) error {
	data := big(os.Getpid())
	fmt.Println("ready")
	for range testkit.Atoi(args[1]) {
		if err := atomicfile.WriteFile(args[0], data, 0o644, testkit.LogTo(args[2])); err != nil {
			return err
		}
	}
	return nil
}

// createRole races to create a file, and says so if it wins.
func createRole(args []string) error {
	data := big(testkit.Atoi(args[1]))
	testkit.Ready()
	err := atomicfile.WriteFile(args[0], data, 0o644, atomicfile.IfAbsent())
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err == nil {
		fmt.Println("won")
	}
	return err
}

const bigSize = 2_099_200

func big(fill int) []byte { return bytes.Repeat([]byte{byte(fill)}, bigSize) }

func uniform(data []byte) bool { return len(data) == bigSize && bytes.Count(data, data[:1]) == bigSize }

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

func TestTwoTightReadersBesideTwoWriters(t *testing.T) {
	dir, log := testkit.Evidence(t)
	require.NoError(t, os.WriteFile(dir+"/f", big(0), 0o644))
	stop1, stop2 := testkit.Loop(t, readsWhole(dir+"/f")), testkit.Loop(t, readsWhole(dir+"/f"))
	for _, c := range []*testkit.Child{testkit.Spawn(t, "write", dir+"/f", "20", log), testkit.Spawn(t, "write", dir+"/f", "20", log)} {
		require.NoError(t, testkit.ErrorOf(c.Wait()))
	}
	assert.Positive(t, min(stop1(), stop2()))
}
