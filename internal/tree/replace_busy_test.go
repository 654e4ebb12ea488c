package tree_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Roles{"replace": replaceRole}) }

// replaceRole replaces a directory many times, each with two files that are alike.
func replaceRole(args []string) error {
	testkit.Ready()
	for i := range 20 {
		version := fmt.Sprint(os.Getpid(), i)
		fill := testkit.Filling(sim.Tree{"cert": version, "key": version})
		if err := atomicfile.ReplaceDir(context.Background(), args[0], 0o755, fill, ways[args[1]]); err != nil {
			return err
		}
	}
	return nil
}

func readPair(ctx context.Context, dir string) error {
	unlock, err := atomicfile.RLock(ctx, dir)
	if err != nil {
		return err
	}
	cert, certErr := os.ReadFile(dir + "/cert")
	time.Sleep(time.Millisecond) // room for a swap that the lock fails to keep out
	key, keyErr := os.ReadFile(dir + "/key")
	if err := errors.Join(certErr, keyErr, unlock()); err != nil || string(cert) == string(key) {
		return err
	}
	return fmt.Errorf("a mixed pair: %q and %q", cert, key)
}

func TestProcessesReplaceOneDirectoryBesideReadersAndRecover(t *testing.T) {
	for way := range ways {
		t.Run(way, func(t *testing.T) {
			dir := testkit.Plant(t, sim.Tree{"t/cert": "0", "t/key": "0"})
			var writers []*testkit.Child
			for range 3 {
				writer := testkit.Spawn(t, "replace", dir+"/t", way)
				require.Equal(t, "ready", writer.Line())
				writers = append(writers, writer)
			}
			read := func() error { return readPair(t.Context(), dir+"/t") }
			stops := []func() int{testkit.Loop(t, read), testkit.Loop(t, read), testkit.Loop(t, func() error {
				time.Sleep(time.Millisecond)
				report, err := atomicfile.Recover(t.Context(), dir)
				assert.Empty(t, append(report.Promoted, report.Kept...), "it took a live swap for a dead one")
				return err
			})}
			for _, writer := range writers {
				writer.Resume()
			}
			for _, writer := range writers {
				assert.NoError(t, testkit.ErrorOf(writer.Wait()))
			}
			for _, stop := range stops {
				assert.Positive(t, stop())
			}
			testkit.RecoverAfterKill(t, dir)
			assert.Len(t, testkit.Look(t, dir), 3)
		})
	}
}

func TestNameIsNeverAbsentWhereNamesCanBeExchanged(t *testing.T) {
	if !canExchange(t) {
		t.Skip("this filesystem cannot")
	}
	dir := testkit.Plant(t, oldTree)
	require.NoError(t, testkit.ReplaceDir(dir+"/t", testkit.Hooked(func(_ sim.Call, do func() error) error {
		assert.FileExists(t, dir+"/t/a")
		return do()
	})))
}
