package testkit

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"
)

// Scan opens a file as a virus scanner might, sharing it only as share says.
func Scan(t *testing.T, name string, share uint32) (letGo func()) {
	t.Helper()
	h, err := windows.CreateFile(windows.StringToUTF16Ptr(name), windows.GENERIC_READ, share, nil, windows.OPEN_EXISTING, 0, 0)
	require.NoError(t, err)
	return func() { windows.CloseHandle(h) }
}
