package proof_test

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestFilesystemsThatLackAFeature(t *testing.T) {
	t.Run("without syncs or locks, writes work and Lock says so", func(t *testing.T) {
		dir := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/"
		bare := testkit.Lacking(sim.FileSync, sim.DirSync, sim.FileTryLock)
		require.NoError(t, testkit.WriteFile(dir+"f", bare))
		require.ErrorIs(t, testkit.ErrorOf(atomicfile.Lock(t.Context(), dir+"f", bare)), errors.ErrUnsupported)
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("without locks, Recover goes by age and still promotes", func(t *testing.T) {
		const young, old = ".f.atomicfile-tmp-1-1", ".f.atomicfile-tmp-1-2"
		dir := testkit.Plant(t, sim.Tree{young: "", old: "", testkit.Backup1: testkit.OldJSON}) + "/"
		testkit.Age(t, dir+old, 61*time.Minute)
		require.NoError(t, testkit.RecoverDir(dir, testkit.Lacking(sim.FileTryLock)))
		assert.Equal(t, sim.Tree{young: "", "f": testkit.OldJSON}, testkit.Look(t, dir))
	})
	t.Run("without no-replace rename, a hard link serves", func(t *testing.T) {
		dir := t.TempDir() + "/"
		require.NoError(t, testkit.WriteFile(dir+"f", atomicfile.IfAbsent(), testkit.Lacking(sim.DirRenameNew)))
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("without either, nothing is overwritten and locks work", func(t *testing.T) {
		dir, bare := testkit.Plant(t, sim.Tree{testkit.Backup1: testkit.OldJSON})+"/", testkit.Lacking(sim.DirRenameNew, sim.DirLink)
		require.ErrorIs(t, testkit.WriteFile(dir+"g", atomicfile.IfAbsent(), bare), errors.ErrUnsupported)
		require.ErrorIs(t, testkit.RecoverDir(dir, bare), errors.ErrUnsupported)
		unlock, err := atomicfile.TryLock(dir+"f", bare)
		require.NoError(t, err)
		require.ErrorIs(t, testkit.ErrorOf(atomicfile.TryLock(dir+"f", bare)), atomicfile.ErrLocked)
		require.NoError(t, unlock())
		assert.Equal(t, sim.Tree{testkit.Backup1: testkit.OldJSON}, testkit.Look(t, dir))
	})
	t.Run("an open file that cannot be renamed is closed first", func(t *testing.T) {
		dir, open := t.TempDir()+"/", true
		require.NoError(t, testkit.WriteFile(dir+"f", testkit.Hooked(func(c sim.Call, do func() error) error {
			open = open && c.Op != sim.FileClose
			if open && c.Op == sim.DirRename {
				return disk.ErrTextBusy
			}
			return do()
		})))
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("a rename whose answer was lost counts", func(t *testing.T) {
		dir := t.TempDir() + "/"
		require.NoError(t, testkit.WriteFile(dir+"f", testkit.Hooked(func(c sim.Call, do func() error) error {
			err := do()
			if c.Op != sim.DirRename {
				return err
			}
			return syscall.EIO
		})))
		assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, testkit.Look(t, dir))
	})
	t.Run("where all files have one id, a failed rename still fails", func(t *testing.T) {
		d := sim.From(sim.Tree{"f": testkit.OldJSON})
		require.ErrorIs(t, testkit.WriteFile("f", testkit.Through(d, func(c sim.Call, do func() error) error {
			switch c.Op {
			case sim.DirRename:
				return syscall.EIO
			case sim.FileStat, sim.DirLstat:
				return nil // with the zero Info
			}
			return do()
		})), syscall.EIO)
	})
	t.Run("there, a temp that someone has removed does not pass for renamed", func(t *testing.T) {
		d, renamed := sim.From(sim.Tree{"f": testkit.OldJSON}), false
		require.Error(t, testkit.WriteFile("f", testkit.Through(d, func(c sim.Call, do func() error) error {
			renamed = renamed || c.Op == sim.DirRename
			switch {
			case renamed && (c.Op == sim.DirRename || c.Op == sim.DirLstat && c.Name != "f"):
				return syscall.ENOENT
			case renamed && (c.Op == sim.FileStat || c.Op == sim.DirLstat):
				return nil
			}
			return do()
		})))
	})
	t.Run("a rename across mounts says what to do", func(t *testing.T) {
		dir := testkit.Plant(t, sim.Tree{"f": testkit.OldJSON}) + "/"
		err := testkit.WriteFile(dir+"f", testkit.Hooked(sim.Failing(disk.ErrCrossDevice, sim.DirRename)))
		require.ErrorIs(t, err, atomicfile.ErrNotReplaceable)
		require.ErrorContains(t, err, "mount its directory")
		assert.Equal(t, sim.Tree{"f": testkit.OldJSON}, testkit.Look(t, dir))
	})
}
