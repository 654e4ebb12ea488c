package disk_test

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestTypeIsLookedUpWhereAListingLacksIt(t *testing.T) {
	top := testkit.Plant(t, sim.Tree{"file": "", "dir": sim.Directory, "link": "-> dir"})
	require.NoError(t, unix.Mkfifo(top+"/fifo", 0o600))
	dir, err := os.Open(top)
	require.NoError(t, err)
	defer dir.Close()
	for name, want := range map[string]fs.FileMode{"file": 0, "dir": fs.ModeDir, "link": fs.ModeSymlink, "fifo": fs.ModeIrregular} {
		got, err := disk.TypeOf(int(dir.Fd()), name, unix.DT_UNKNOWN)
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
}
