//go:build unix

package disk_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestAgreesWithRenameio(t *testing.T) {
	type library struct {
		write, exact func(name string, data []byte, perm fs.FileMode) error
		symlink      func(oldname, newname string) error
	}
	outcome := func(l library) (said string) {
		dir := testkit.Plant(t, sim.Tree{"private": "", "exact": "", "linked": "old", "link": "-> old"}) + "/"
		require.NoError(t, errors.Join(os.Chmod(dir+"private", 0o600), os.Link(dir+"linked", dir+"second")))
		require.NoError(t, errors.Join(
			l.write(dir+"new", []byte("a"), 0o777),
			l.write(dir+"private", []byte("b"), 0o644),
			l.write(dir+"linked", []byte("c"), 0o644),
			l.exact(dir+"exact", []byte("d"), 0o666),
			l.symlink("new", dir+"link"),
		))
		assert.Equal(t, "old", testkit.Look(t, dir)["second"], "another hard link keeps the old content")
		for _, name := range []string{"new", "private", "exact"} {
			said += fmt.Sprintln(name, testkit.Stat(t, dir+name).Mode())
		}
		return said + testkit.Look(t, dir).String()
	}
	assert.Equal(t, outcome(library{
		func(name string, data []byte, perm fs.FileMode) error { return renameio.WriteFile(name, data, perm) },
		func(name string, data []byte, perm fs.FileMode) error {
			f, err := renameio.NewPendingFile(name, renameio.WithStaticPermissions(perm))
			require.NoError(t, err)
			return errors.Join(testkit.ErrorOf(f.Write(data)), f.CloseAtomicallyReplace())
		},
		renameio.Symlink,
	}), outcome(library{
		func(name string, data []byte, perm fs.FileMode) error { return atomicfile.WriteFile(name, data, perm) },
		func(name string, data []byte, perm fs.FileMode) error {
			return atomicfile.WriteFile(name, data, perm, atomicfile.ExactPerm())
		},
		func(oldname, newname string) error { return atomicfile.Symlink(oldname, newname) },
	}))
}

func TestFIFOIsRefusedRatherThanWaitedOn(t *testing.T) {
	dir := testkit.Plant(t, sim.Tree{"link": "-> fifo"})
	require.NoError(t, errors.Join(unix.Mkfifo(dir+"/fifo", 0o644), unix.Mkfifo(dir+"/.f.atomicfile-lock", 0o644)))
	for _, function := range []string{"ReadFile", "ReadJSON", "Open"} {
		require.ErrorIs(t, testkit.Functions[function](dir+"/fifo"), fs.ErrInvalid, function)
		require.ErrorIs(t, testkit.Functions[function](dir+"/link"), fs.ErrInvalid, function)
	}
	calls := maps.Clone(testkit.Functions)
	delete(calls, "Recover") // to these two, a path that leads nowhere has nothing to recover
	delete(calls, "Inspect")
	for function, call := range calls {
		require.Error(t, call(dir+"/fifo/x"), function)
	}
	require.Error(t, testkit.Lock(dir+"/f"))
	require.NoError(t, testkit.Recover(dir+"/fifo"))
}

func TestModeChangedBeforeCommitIsKept(t *testing.T) {
	name := testkit.Plant(t, sim.Tree{"f": ""}) + "/f"
	f, err := atomicfile.Create(name, 0o644)
	require.NoError(t, err)
	require.NoError(t, errors.Join(os.Chmod(name, 0o600), f.Commit()))
	assert.Equal(t, fs.FileMode(0o600), testkit.Stat(t, name).Mode())
}
