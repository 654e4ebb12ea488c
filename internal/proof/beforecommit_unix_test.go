//go:build unix

package proof_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// A reader looks at the file before each call that the write makes, and after the last.
func TestNoReaderSeesNewContentUnderTheOldOwner(t *testing.T) {
	testkit.NeedRoot(t)
	const newOwner = 61001
	eachWriter(t, func(t *testing.T, write testkit.Call) {
		name, seen := testkit.Plant(t, oldFile)+"/f", map[string][]int{}
		read := func() {
			data, readErr := os.ReadFile(name)
			info, statErr := os.Stat(name)
			if assert.NoError(t, errors.Join(readErr, statErr)) {
				seen[string(data)] = append(seen[string(data)], int(info.Sys().(*syscall.Stat_t).Uid))
			}
		}
		require.NoError(t, write(name, testkit.Hooked(func(_ sim.Call, do func() error) error {
			read()
			return do()
		}), atomicfile.BeforeCommit(func(_ string, staged *os.File) error { return staged.Chown(newOwner, -1) })))
		read()
		assert.Subset(t, []int{0}, seen[testkit.OldJSON])
		assert.Subset(t, []int{newOwner}, seen[testkit.NewJSON])
		assert.NotEmpty(t, seen[testkit.NewJSON])
	})
}

func TestStagedScriptHasItsModeAndCanBeRun(t *testing.T) {
	name := testkit.Plant(t, oldFile) + "/f"
	require.NoError(t, os.Chmod(name, 0o750))
	run := atomicfile.BeforeCommit(func(_ string, staged *os.File) error {
		assert.Equal(t, fs.FileMode(0o750), testkit.Stat(t, staged.Name()).Mode())
		return exec.CommandContext(t.Context(), staged.Name()).Run()
	})
	const good, bad = "#!/bin/sh\nexit 0\n", "#!/bin/sh\nexit 1\n"
	require.NoError(t, atomicfile.WriteFile(name, []byte(good), 0o644, run))
	require.ErrorAs(t, atomicfile.WriteFile(name, []byte(bad), 0o644, run), new(*exec.ExitError))
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	assert.Equal(t, good, string(data))
}

func TestStagedFileThatWasSwappedFailsTheWrite(t *testing.T) {
	// Both kinds of sed take -i with a suffix.
	for _, script := range []string{`sed -i.orig s/1/7/ "$0" && rm "$0.orig"`, `rm "$0"`, `rm "$0" && ln -s f "$0"`} {
		eachWriter(t, func(t *testing.T, write testkit.Call) {
			dir := testkit.Plant(t, oldFile)
			require.ErrorIs(t, write(dir+"/f", atomicfile.BeforeCommit(func(_ string, staged *os.File) error {
				return exec.CommandContext(t.Context(), "sh", "-c", script, staged.Name()).Run()
			})), fs.ErrInvalid, script)
			assert.Equal(t, oldFile, testkit.Look(t, dir), script)
		})
	}
}
