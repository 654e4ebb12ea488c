package atomicfile_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

func TestWriteFiles(t *testing.T) {
	t.Run("a failed file does not stop the rest, and the buffer may be reused", func(t *testing.T) {
		dir, want := plant(t, tree{"d7/107": sim.Directory}), tree{}
		err := atomicfile.WriteFiles(t.Context(), func(yield func(string, []byte) bool) {
			var buf []byte
			for i := range 300 {
				name := fmt.Sprintf("d%d/%d", i%100, i)
				if buf = fmt.Append(buf[:0], i); !yield(dir+"/"+name, buf) {
					return
				}
				want[name], want[name[:len(name)-len(buf)-1]] = string(buf), sim.Directory
			}
		}, 0o644, atomicfile.WithParents(0o755))
		require.ErrorIs(t, errorFor(err, dir+"/d7/107"), atomicfile.ErrNotReplaceable)
		assert.Equal(t, union(want, tree{"d7/107": sim.Directory}), look(t, dir))
	})
	t.Run("a name given twice ends with its later content", func(t *testing.T) {
		dir := plant(t, tree{"f": "A"})
		require.NoError(t, atomicfile.WriteFiles(t.Context(), func(yield func(string, []byte) bool) {
			_ = yield(dir+"/f", []byte("B")) && yield(dir+"/./f", []byte("A"))
		}, 0o644, atomicfile.IfChanged()))
		assert.Equal(t, tree{"f": "A"}, look(t, dir))
	})
	t.Run("an end by the context or a panic leaves no temp", func(t *testing.T) {
		dir := t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, atomicfile.WriteFiles(ctx, func(yield func(string, []byte) bool) {
			yield(dir+"/a", nil)
			cancel()
			assert.False(t, yield(dir+"/b", nil))
		}, 0o644), context.Canceled)
		assert.Panics(t, func() {
			_ = atomicfile.WriteFiles(t.Context(), func(yield func(string, []byte) bool) {
				yield(dir+"/c", nil)
				panic("files")
			}, 0o644)
		})
		assert.Equal(t, tree{"a": "", "c": ""}, look(t, dir))
	})
	t.Run("an end by the context is not blamed on a written file", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		err := atomicfile.WriteFiles(ctx, func(yield func(string, []byte) bool) {
			yield("a", nil)
			cancel()
		}, 0o644, atomicfile.On(sim.New()))
		require.ErrorIs(t, err, context.Canceled)
		assert.NoError(t, errorFor(err, "a"))
	})
	t.Run("each file is synced, and each directory once", func(t *testing.T) {
		var mu sync.Mutex
		calls, d := map[string]int{}, sim.From(tree{"0": sim.Directory, "1": sim.Directory})
		require.NoError(t, atomicfile.WriteFiles(t.Context(), manyFiles("", 500, 2), 0o644, atomicfile.On(sim.Intercept(d, func(c sim.Call, do func() error) error {
			mu.Lock()
			defer mu.Unlock()
			calls[c.Op]++
			return do()
		}))))
		assert.Equal(t, []int{500, 2}, []int{calls["File.Sync"], calls["Dir.Sync"]})
	})
}

func manyFiles(dir string, files, dirs int) func(func(string, []byte) bool) {
	return func(yield func(string, []byte) bool) {
		for i := range files {
			if !yield(fmt.Sprintf("%s%d/%d", dir, i%dirs, i), []byte(newJSON)) {
				return
			}
		}
	}
}
