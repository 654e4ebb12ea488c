package entry_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Roles{"wait": waitRole}) }

// waitRole is a program that is running.
func waitRole([]string) error {
	testkit.Ready()
	return nil
}

func TestFileHeldFor300msIsWaitedFor(t *testing.T) {
	for function, call := range map[string]testkit.Call{
		"WriteFile": testkit.WriteFile, "Update": testkit.Update, "ReadFile": testkit.ReadFile, "RemoveAll": atomicfile.RemoveAll,
	} {
		name := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/f"
		letGo := testkit.Scan(t, name, 0)
		err := call(name, atomicfile.WithRetry(0))
		require.True(t, errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_SHARING_VIOLATION), "%s: %v", function, err)
		time.AfterFunc(300*time.Millisecond, letGo)
		require.NoError(t, call(name), function)
	}
}

func TestLastingRefusalIsNotRetried(t *testing.T) {
	noRetry := testkit.OnStep(func(step string) { assert.NotContains(t, step, "retrying") })
	dir := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON})
	require.NoError(t, os.Chmod(dir+"/f", 0o444))
	assert.True(t, os.IsPermission(testkit.WriteFile(dir+"/f", noRetry)))
	require.ErrorIs(t, testkit.WriteFile(dir+"/NUL", noRetry), atomicfile.ErrNotReplaceable)
	require.Error(t, testkit.ReadFile("NUL", noRetry))

	self, err := os.Executable()
	require.NoError(t, err)
	program, err := os.ReadFile(self)
	require.NoError(t, errors.Join(err, os.WriteFile(dir+"/run.exe", program, 0o755)))
	running := testkit.Start(t, exec.CommandContext(t.Context(), dir+"/run.exe"), "wait")
	require.Equal(t, "ready", running.Line())
	require.ErrorIs(t, testkit.WriteFile(dir+"/run.exe", noRetry), fs.ErrPermission)
	require.NoError(t, atomicfile.WriteFile(dir+"/run.exe", program, 0o755, atomicfile.IfChanged(), noRetry))
	running.Resume()
	require.NoError(t, testkit.ErrorOf(running.Wait()))
}
