//go:build linux || windows || aix || js || solaris

package disk_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// holdDir opens a directory until the test ends.
func holdDir(t *testing.T, path string) disk.Dir {
	t.Helper()
	dir, err := disk.OS(nil).OpenDir(path + string(filepath.Separator))
	require.NoError(t, err)
	t.Cleanup(func() { dir.Close() })
	return dir
}
