package atomicfile_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
)

// mount mounts something on a new directory, until unmount or the test's end.
func mount(t *testing.T, args string) (dir string, unmount func()) {
	t.Helper()
	dir = t.TempDir()
	sh(t, "mount "+args+" "+dir)
	unmount = sync.OnceFunc(func() { sh(t, "umount "+dir) })
	t.Cleanup(unmount)
	return dir, unmount
}

func needMounts(t *testing.T, tools ...string) {
	t.Helper()
	needRoot(t, append(tools, "mount", "losetup")...)
	dir := t.TempDir()
	can := syscall.Mount("tmpfs", dir, "tmpfs", 0, "") == nil && syscall.Unmount(dir, 0) == nil
	need(t, can && exec.CommandContext(t.Context(), "losetup", "--find").Run() == nil, "the right to mount, and loop devices")
}

// A copy of a mounted filesystem's image has only what reached the device:
// it is what a power cut would leave.
func TestRealPowerCuts(t *testing.T) {
	control := operation{
		name: "renameio", before: tree{"f": oldJSON}, after: tree{"f": newJSON},
		run: func(dir string, _ ...atomicfile.Option) error {
			return renameio.WriteFile(dir+"f", []byte(newJSON), 0o644, renameio.WithTempDir(dir))
		},
	}
	// The long commit intervals keep the kernel from syncing for us.
	for _, fsys := range []struct{ name, size, options string }{
		{"ext4", "16M", "commit=300"}, {"xfs", "320M", "nouuid"}, {"btrfs", "128M", "commit=300"},
	} {
		t.Run(fsys.name, func(t *testing.T) {
			needMounts(t, "mkfs."+fsys.name)
			images, _ := mount(t, "-t tmpfs tmpfs")
			sh(t, fmt.Sprintf("truncate -s %s %s/blank; mkfs.%s -q %[2]s/blank; fallocate -d %[2]s/blank", fsys.size, images, fsys.name))

			// cut runs op, cuts the power, and returns the filesystem that is left.
			cut := func(t *testing.T, op operation) string {
				t.Helper()
				kept, log := evidence(t)
				sh(t, fmt.Sprintf("cp %s/blank %[1]s/live", images))
				dir, unmount := mount(t, fmt.Sprintf("-o loop,%s %s/live", fsys.options, images))
				require.NoError(t, os.Mkdir(dir+"/d", 0o755))
				sh(t, "sync -f "+plantIn(t, dir+"/d", op.before))
				require.NoError(t, op.run(dir+"/d/", logTo(log)))
				sh(t, fmt.Sprintf("cp %s/live %[1]s/cut", images))
				unmount()
				dir, _ = mount(t, fmt.Sprintf("-o loop,%s %s/cut", fsys.options, images))
				plantIn(t, kept, look(t, dir+"/d"))
				return dir + "/d"
			}
			for _, op := range operations {
				t.Run(op.name, func(t *testing.T) {
					dir := cut(t, op)
					require.NoError(t, op.done(look(t, dir)))
					require.NoError(t, recoverDir(dir))
					require.NoError(t, errors.Join(op.done(look(t, dir)), clean(look(t, dir))))
				})
			}
			t.Run("the control loses its write", func(t *testing.T) {
				assert.Equal(t, oldJSON, look(t, cut(t, control))["f"])
			})
		})
	}
}

func TestFullDiskLeavesTheOldContentAndNoTemp(t *testing.T) {
	needMounts(t)
	dir, _ := mount(t, "-t tmpfs -o size=64k tmpfs")
	plantIn(t, dir, tree{"f": oldJSON})
	require.ErrorIs(t, atomicfile.WriteFile(dir+"/f", big(1), 0o644), syscall.ENOSPC)
	assert.Equal(t, tree{"f": oldJSON}, look(t, dir))
}

func TestBindMountedFileIsNotWrittenInPlace(t *testing.T) {
	needMounts(t)
	dir := plant(t, tree{"source": oldJSON, "f": ""})
	require.NoError(t, syscall.Mount(dir+"/source", dir+"/f", "", syscall.MS_BIND, ""))
	defer func() { assert.NoError(t, syscall.Unmount(dir+"/f", 0)) }()
	err := write("f")(dir + "/")
	require.ErrorIs(t, err, atomicfile.ErrNotReplaceable)
	require.ErrorIs(t, err, syscall.EBUSY)
	assert.Equal(t, tree{"source": oldJSON, "f": oldJSON}, look(t, dir))
}
