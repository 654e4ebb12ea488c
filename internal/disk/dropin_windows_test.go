package disk_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestAttributesAreKeptAndLongPathsWork(t *testing.T) {
	const attributes = windows.FILE_ATTRIBUTE_HIDDEN | windows.FILE_ATTRIBUTE_SYSTEM
	dir := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON})
	name := windows.StringToUTF16Ptr(dir + "/f")
	require.NoError(t, errors.Join(windows.SetFileAttributes(name, attributes), testkit.WriteFile(dir+"/f")))
	assert.EqualValues(t, attributes, attributesOf(t, dir+"/f")&attributes)

	long := dir + strings.Repeat(`\directory-name`, 25) + `\f`
	require.NoError(t, errors.Join(testkit.Update(long, atomicfile.WithParents(0o755)), testkit.ReadJSON(long), testkit.Recover(dir)))
}

func daclOf(t *testing.T, path string) string {
	t.Helper()
	sd, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	require.NoError(t, err)
	return strings.Replace(sd.String(), "D:PAI", "D:P", 1) // AI says only how it was set
}

// giveDACL opens path to this user alone, and for reading to the local service. It returns that DACL, whose entries have these flags.
func giveDACL(t *testing.T, path, flags string) string {
	t.Helper()
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	require.NoError(t, err)
	sd, err := windows.SecurityDescriptorFromString("D:P(A;" + flags + ";FA;;;" + user.User.Sid.String() + ")(A;" + flags + ";FR;;;LS)")
	require.NoError(t, err)
	dacl, _, err := sd.DACL()
	require.NoError(t, errors.Join(err, windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, dacl, nil)))
	testkit.Need(t, daclOf(t, path) == sd.String(), "a filesystem that stores DACLs, which Wine lacks")
	return sd.String()
}

func TestDACLIsKept(t *testing.T) {
	name := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/f"
	want := giveDACL(t, name, "")
	require.NoError(t, testkit.WriteFile(name))
	assert.Equal(t, want, daclOf(t, name))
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
	assert.NotZero(t, attributesOf(t, name)&windows.FILE_ATTRIBUTE_SYSTEM)
}
