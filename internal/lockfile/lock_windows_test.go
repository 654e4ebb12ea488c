package lockfile_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestScannerOnALockFileBlocksNoOne(t *testing.T) {
	const readWrite = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE
	for _, share := range []uint32{readWrite, readWrite | windows.FILE_SHARE_DELETE} {
		dir := t.TempDir()
		unlock := testkit.Hold(t, dir+"/f")
		letGo := testkit.Scan(t, dir+"/.f.atomicfile-lock", share)
		require.NoError(t, errors.Join(unlock(), testkit.TryLock(dir+"/f", atomicfile.WithRetry(0))))
		letGo()
		require.NoError(t, testkit.Lock(dir+"/f"))
		assert.Empty(t, testkit.Look(t, dir))
	}
}
