package tree_test

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestOwnReadOnlyTreeIsRemoved(t *testing.T) {
	uid := testkit.OrdinaryUser()
	for function, remove := range removers {
		dir := testkit.Sandbox(t, uid, `mkdir -p outside in/t/mod/v1; touch in/t/mod/v1/a; ln -s ../../../outside in/t/mod/l
			cp -a in/t in/.x.atomicfile-old-1; own; chmod -R a-w outside in/t in/.x*`)
		t.Chdir("in")
		testkit.As(t, uid, nil, func() {
			require.NoError(t, remove(), function)
			require.NoError(t, testkit.Recover("."), function)
		})
		assert.Empty(t, testkit.Look(t, dir+"/in"), function)
		assert.Equal(t, fs.ModeDir|0o555, testkit.Stat(t, dir+"/outside").Mode(), function)
	}
}

func TestMountPointIsEmptiedButNotRemoved(t *testing.T) {
	testkit.NeedMounts(t)
	dir, _ := testkit.Mount(t, "-t tmpfs tmpfs")
	testkit.PlantIn(t, dir, testkit.Subtree())
	err := atomicfile.RemoveAll(dir)
	require.ErrorIs(t, err, syscall.EBUSY)
	assert.Regexp(t, "mount point.*Clear", err.Error())
	assert.Equal(t, testkit.Subtree(), testkit.Look(t, dir))
	require.NoError(t, testkit.Clear(dir))
	assert.Empty(t, testkit.Look(t, dir))
}

func TestRemovalFreesADiskWithNoBlockOrNoInode(t *testing.T) {
	testkit.NeedMounts(t, "mkfs.ext4")
	for lacking, content := range map[string][]byte{"inode": nil, "block": make([]byte, 256<<10)} {
		image := t.TempDir() + "/image"
		testkit.Sh(t, "truncate -s 4M "+image+"; mkfs.ext4 -q -m 0 -N 128 "+image)
		dir, _ := testkit.Mount(t, "-o loop "+image)
		testkit.PlantIn(t, dir, testkit.Subtree())
		fill := func() {
			var err error
			for i := 0; err == nil; i++ {
				err = os.WriteFile(fmt.Sprintf("%s/z%040d", dir, i), content, 0o644)
			}
			require.ErrorIs(t, err, syscall.ENOSPC)
		}
		fill()
		require.NoError(t, atomicfile.RemoveAll(fmt.Sprintf("%s/z%040d", dir, 0)), lacking)
		fill()
		require.NoError(t, testkit.Clear(dir), lacking)
		assert.Empty(t, testkit.Look(t, dir), lacking)
	}
}

func TestDirectoryFromAnOverlaysImageIsRemoved(t *testing.T) {
	testkit.NeedMounts(t)
	for function, remove := range removers {
		t.Run(function, func(t *testing.T) {
			layers, _ := testkit.Mount(t, "-t tmpfs tmpfs")
			testkit.PlantIn(t, layers+"/lower", testkit.Subtree())
			testkit.Sh(t, "cd "+layers+"; mkdir upper work")
			options := fmt.Sprintf("redirect_dir=off,lowerdir=%s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)
			dir, _ := testkit.Mount(t, "-t overlay -o "+options+" overlay")
			t.Chdir(dir)
			require.ErrorIs(t, os.Rename("t", "u"), syscall.EXDEV)
			require.NoError(t, remove())
			assert.Empty(t, testkit.Look(t, dir))
		})
	}
}
