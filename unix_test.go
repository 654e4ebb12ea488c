//go:build unix

package atomicfile_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	require.NoError(t, errors.Join(syscall.Mkfifo(dir+"/fifo", 0o644), syscall.Mkfifo(dir+"/.f.atomicfile-lock", 0o644)))
	for _, function := range []string{"ReadFile", "ReadJSON", "Open"} {
		require.ErrorIs(t, testkit.Functions[function](dir+"/fifo"), fs.ErrInvalid, function)
		require.ErrorIs(t, testkit.Functions[function](dir+"/link"), fs.ErrInvalid, function)
	}
	for function, call := range testkit.Functions {
		if function != "Recover" && function != "Inspect" {
			require.Error(t, call(dir+"/fifo/x"), function)
		}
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

func init() {
	roles["frugal"] = func(args []string) error {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: 256}); err != nil {
			return err
		}
		parents := atomicfile.WithParents(0o755)
		q := atomicfile.NewQueue(parents)
		for name := range testkit.ManyFiles(args[0]+"/queued/", 300, 100) {
			q.Update(name, 0o644, testkit.Increment)
		}
		return errors.Join(
			q.Close(context.Background()),
			atomicfile.WriteFiles(context.Background(), testkit.ManyFiles(args[0]+"/wide/", 400, 200), 0o644, parents),
			atomicfile.WriteFiles(context.Background(), testkit.ManyFiles(args[0]+"/programs/", 700, 31), 0o755, parents),
			testkit.RecoverDir(args[0]),
		)
	}
}

func TestWorksUnderALimitOf256Descriptors(t *testing.T) {
	t.Parallel()
	backups := sim.Tree{}
	for i := range 300 {
		backups[fmt.Sprintf(".%d.bak_1798176144873_a.tmp", i)] = "1"
	}
	dir := testkit.Plant(t, backups)
	require.NoError(t, testkit.ErrorOf(testkit.Spawn(t, "frugal", dir).Wait()))
	assert.Len(t, testkit.Visible(testkit.Look(t, dir)), 300+(1+100+300)+(1+200+400)+(1+31+700))
}
