//go:build windows

package atomicfile_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// scan opens a file as a virus scanner might, and returns how to let go.
func scan(t *testing.T, name string, share uint32) (letGo func()) {
	t.Helper()
	h, err := windows.CreateFile(windows.StringToUTF16Ptr(name), windows.GENERIC_READ, share, nil, windows.OPEN_EXISTING, 0, 0)
	require.NoError(t, err)
	return func() { windows.CloseHandle(h) }
}

func TestFileHeldFor300msIsWaitedFor(t *testing.T) {
	for function, call := range map[string]testkit.Call{
		"WriteFile": testkit.WriteFile, "Update": testkit.Update, "ReadFile": testkit.ReadFile, "RemoveAll": atomicfile.RemoveAll,
	} {
		name := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/f"
		letGo := scan(t, name, 0)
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
	cmd := exec.CommandContext(t.Context(), dir+"/run.exe", dir+"/held")
	cmd.Env = append(os.Environ(), "ATOMICFILE_TEST_ROLE=hold")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	require.NoError(t, errors.Join(cmd.Start(), testkit.ErrorOf(out.Read(make([]byte, 1)))))
	require.ErrorIs(t, testkit.WriteFile(dir+"/run.exe", noRetry), fs.ErrPermission)
	require.NoError(t, atomicfile.WriteFile(dir+"/run.exe", program, 0o755, atomicfile.IfChanged(), noRetry))
	require.NoError(t, errors.Join(in.Close(), cmd.Wait()))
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

func TestScannerOnALockFileBlocksNoOne(t *testing.T) {
	const readWrite = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE
	for _, share := range []uint32{readWrite, readWrite | windows.FILE_SHARE_DELETE} {
		dir := t.TempDir()
		unlock := testkit.Hold(t, dir+"/f")
		letGo := scan(t, dir+"/.f.atomicfile-lock", share)
		require.NoError(t, errors.Join(unlock(), testkit.TryLock(dir+"/f", atomicfile.WithRetry(0))))
		letGo()
		require.NoError(t, testkit.Lock(dir+"/f"))
		assert.Empty(t, testkit.Look(t, dir))
	}
}

func TestAttributesAreKeptAndLongPathsWork(t *testing.T) {
	const attributes = windows.FILE_ATTRIBUTE_HIDDEN | windows.FILE_ATTRIBUTE_SYSTEM
	dir := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON})
	name := windows.StringToUTF16Ptr(dir + "/f")
	require.NoError(t, errors.Join(windows.SetFileAttributes(name, attributes), testkit.WriteFile(dir+"/f")))
	got, err := windows.GetFileAttributes(name)
	require.NoError(t, err)
	assert.EqualValues(t, attributes, got&attributes)

	long := dir + strings.Repeat(`\directory-name`, 25) + `\f`
	require.NoError(t, errors.Join(testkit.Update(long, atomicfile.WithParents(0o755)), testkit.ReadJSON(long), testkit.Recover(dir)))
}

func TestDACLIsKept(t *testing.T) {
	name := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/f"
	read := func() string {
		sd, err := windows.GetNamedSecurityInfo(name, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
		require.NoError(t, err)
		return strings.Replace(sd.String(), "D:PAI", "D:P", 1) // AI says only how it was set
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	require.NoError(t, err)
	sd, err := windows.SecurityDescriptorFromString("D:P(A;;FA;;;" + user.User.Sid.String() + ")(A;;FR;;;LS)")
	require.NoError(t, err)
	dacl, _, err := sd.DACL()
	require.NoError(t, errors.Join(err, windows.SetNamedSecurityInfo(name, windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, dacl, nil)))
	testkit.Need(t, read() == sd.String(), "a filesystem that stores DACLs, which Wine lacks")
	require.NoError(t, testkit.WriteFile(name))
	assert.Equal(t, sd.String(), read())
}

func TestExtendedPathsWork(t *testing.T) {
	name := `\\?\` + t.TempDir() + `\f`
	require.NoError(t, errors.Join(testkit.Update(name), testkit.ReadFile(name), testkit.Recover(name), atomicfile.RemoveAll(name)))
}

func TestAttributeSetBeforeCommitIsKept(t *testing.T) {
	name := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/f"
	f, err := atomicfile.Create(name, 0o644)
	require.NoError(t, err)
	require.NoError(t, errors.Join(windows.SetFileAttributes(windows.StringToUTF16Ptr(name), windows.FILE_ATTRIBUTE_SYSTEM), f.Commit()))
	got, err := windows.GetFileAttributes(windows.StringToUTF16Ptr(name))
	require.NoError(t, err)
	assert.NotZero(t, got&windows.FILE_ATTRIBUTE_SYSTEM)
}
