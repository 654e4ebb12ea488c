package disk_test

// These tests give the answers of FAT, of shares and of a deletion in progress, none of which a test can set up.

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// inject replaces a system call until the test ends.
func inject[F any](t *testing.T, call *F, with F) {
	old := *call
	*call = with
	t.Cleanup(func() { *call = old })
}

func injectFilesystem(t *testing.T, name string) {
	inject(t, disk.VolumeInformation, func(_ windows.Handle, _ *uint16, _ uint32, _, _, _ *uint32, buf *uint16, size uint32) error {
		copy(unsafe.Slice(buf, size), windows.StringToUTF16(name))
		return nil
	})
}

// injectRename lets refuse answer each rename first. It sees the directory that the new name is relative to.
func injectRename(t *testing.T, refuse func(dir windows.Handle) error) {
	inject(t, disk.SetInformation, func(h windows.Handle, status *windows.IO_STATUS_BLOCK, buf *byte, size, class uint32) error {
		info := (*struct {
			flags uint32
			dir   windows.Handle
		})(unsafe.Pointer(buf))
		if err := refuse(info.dir); err != nil {
			return err
		}
		return windows.NtSetInformationFile(h, status, buf, size, class)
	})
}

// injectOpen lets refuse answer each open first. It sees the full path.
func injectOpen(t *testing.T, refuse func(path string, access uint32) error) {
	inject(t, disk.CreateFile, func(h *windows.Handle, access uint32, object *windows.OBJECT_ATTRIBUTES, status *windows.IO_STATUS_BLOCK,
		size *int64, attributes, share, disposition, options uint32, ea uintptr, eaSize uint32,
	) error {
		dir, _ := disk.FinalPath(object.RootDirectory, 0)
		if err := refuse(filepath.Join(dir, object.ObjectName.String()), access); err != nil {
			return err
		}
		return windows.NtCreateFile(h, access, object, status, size, attributes, share, disposition, options, ea, eaSize)
	})
}

func TestOnlyNTFSWithIDsOnThisMachineIsLocal(t *testing.T) {
	assert.True(t, disk.IsLocal("NTFS", `\\?\C:\d`, disk.ID{Inode: 7}))
	assert.False(t, disk.IsLocal("NTFS", `\\?\UNC\host\share\d`, disk.ID{Inode: 7}))
	assert.False(t, disk.IsLocal("NTFS", `\\?\C:\d`, disk.ID{Inode: 0}))
	assert.False(t, disk.IsLocal("NTFS", `\\?\C:\d`, disk.ID{Inode: math.MaxUint64}))
	for name, want := range map[string]bool{"NTFS": true, "ReFS": false, "FAT32": false, "": false} {
		injectFilesystem(t, name)
		assert.Equal(t, want, holdDir(t, t.TempDir()).Local(), name)
	}
}

func TestOnFATTheTopOfTheVolumeIsFlushed(t *testing.T) {
	top := t.TempDir()
	d := holdDir(t, top)
	for name, wantTop := range map[string]bool{"NTFS": false, "FAT32": true} {
		injectFilesystem(t, name)
		var opened string
		injectOpen(t, func(path string, _ uint32) error {
			opened = path
			return windows.STATUS_IO_DEVICE_ERROR // so that no real volume is flushed
		})
		require.ErrorIs(t, d.Sync(), windows.ERROR_IO_DEVICE)
		assert.Equal(t, wantTop, strings.HasSuffix(opened, `}\`), "%s: %s", name, opened)
		assert.Equal(t, !wantTop, filepath.Base(opened) == filepath.Base(top), "%s: %s", name, opened)
	}
}

func TestOnFATAReadOnlyFileIsReplacedWithExactPerm(t *testing.T) {
	name := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/f"
	require.NoError(t, os.Chmod(name, 0o444))
	injectRename(t, func(windows.Handle) error {
		if attributesOf(t, name)&windows.FILE_ATTRIBUTE_READONLY != 0 {
			return windows.STATUS_OBJECT_NAME_COLLISION
		}
		return nil
	})
	require.NoError(t, testkit.WriteFile(name, atomicfile.ExactPerm()))
	assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, filepath.Dir(name)))
}

func TestRenameOnAShareFallsBackOnTheFullPath(t *testing.T) {
	injectRename(t, func(dir windows.Handle) error {
		if dir != 0 {
			return windows.STATUS_INVALID_PARAMETER
		}
		return nil
	})
	top := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON})
	require.NoError(t, testkit.Update(top+"/f"))
	assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, top))
}

func TestDirectoryThatIsBeingDeletedDoesNotExist(t *testing.T) {
	top := testkit.Plant(t, sim.Tree{"deleted/f": "x", "file": "x"})
	d, deleted := holdDir(t, top), holdDir(t, top+`\deleted`)
	injectOpen(t, func(path string, _ uint32) error {
		if strings.Contains(path, `\deleted`) || strings.HasSuffix(path, `\file`) {
			return windows.STATUS_DELETE_PENDING
		}
		return nil
	})
	assert.ErrorIs(t, testkit.ErrorOf(deleted.Lstat("f")), fs.ErrNotExist)
	assert.Equal(t, windows.ERROR_ACCESS_DENIED, testkit.ErrorOf(d.Lstat("file")), "a file is still waited for")
	assert.NoError(t, testkit.Recover(top, atomicfile.WithRetry(0)))
}

func TestDeletedDirectoryThatIsStillOpenDoesNotFailRecover(t *testing.T) {
	top := t.TempDir()
	require.NoError(t, os.Mkdir(top+"/d", 0o755))
	const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	path := windows.StringToUTF16Ptr(top + "/d")
	h, err := windows.CreateFile(path, windows.DELETE, shareAll, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	require.NoError(t, err)
	defer windows.CloseHandle(h)
	remove := byte(1)
	require.NoError(t, windows.SetFileInformationByHandle(h, windows.FileDispositionInfo, &remove, 1))
	testkit.Need(t, errors.Is(testkit.ErrorOf(os.ReadDir(top+"/d")), fs.ErrPermission), "deletion that is pending, which Wine lacks")
	assert.NoError(t, testkit.Recover(top, atomicfile.WithRetry(0)))
}
