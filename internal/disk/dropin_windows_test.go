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
