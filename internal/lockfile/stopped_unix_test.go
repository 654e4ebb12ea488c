//go:build linux || darwin || freebsd

package lockfile_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestWaiterStoppedByASignalKeepsNoOneOut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	unlock := testkit.Hold(t, dir+"/f")
	waiter := testkit.Spawn(t, "hold", dir+"/f")
	require.Eventually(t, func() bool { return testkit.ErrorOf(os.Lstat(dir+"/"+gateOfF)) == nil }, time.Minute, time.Millisecond)
	require.NoError(t, waiter.Signal(syscall.SIGSTOP))
	time.Sleep(200 * time.Millisecond) // a signal takes a moment to reach all threads
	require.NoError(t, unlock())

	require.NoError(t, waiters["Update"](testkit.Within(t, 20*time.Second), dir))
	require.NoError(t, waiter.Signal(syscall.SIGCONT))
	require.Equal(t, "ready", waiter.Line())
}
