package main

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCopiesRunAtOnceAndASecondRunChangesNothing(t *testing.T) {
	dir := t.TempDir()
	var copies sync.WaitGroup
	for range 3 {
		copies.Go(func() { assert.NoError(t, generate(t.Context(), dir)) })
	}
	copies.Wait()

	past := time.Unix(1e9, 0)
	for name, code := range modules(dir) {
		got, err := os.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, code, got)
		require.NoError(t, os.Chtimes(name, past, past))
	}
	require.NoError(t, generate(t.Context(), dir))
	files, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	require.NoError(t, err)
	require.Len(t, files, packages*modulesEach)
	for _, name := range files {
		info, err := os.Stat(name)
		require.NoError(t, err)
		require.WithinDuration(t, past, info.ModTime(), 0, name)
	}
}
