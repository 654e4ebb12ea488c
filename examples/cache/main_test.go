package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if os.Getenv("CACHE_WORKER") != "" {
		main()
		return
	}
	m.Run()
}

func TestClearsKeepWhatTheyShouldAndBreakNoWorker(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := cache("c").run(t.Context())
	require.NoError(t, err)

	left, err := filepath.Glob("c/[^.]*")
	require.NoError(t, err)
	assert.Equal(t, []string{filepath.Join("c", "state.json"), filepath.Join("c", "toolchain")}, left)
	assert.FileExists(t, "c/toolchain/output")
	saved, err := os.ReadFile("c/state.json")
	require.NoError(t, err)
	assert.JSONEq(t, `{"settings":{"mirror":"near"}}`, string(saved))
}
