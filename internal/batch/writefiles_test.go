package batch_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestWriteFiles(t *testing.T) {
	t.Run("a failed file does not stop the rest, and the buffer may be reused", func(t *testing.T) {
		dir, want := testkit.Plant(t, sim.Tree{"d7/107": sim.Directory}), sim.Tree{}
		err := atomicfile.WriteFiles(t.Context(), func(yield func(string, []byte) bool) {
			var buf []byte
			for i := range 300 {
				name := fmt.Sprintf("d%d/%d", i%100, i)
				buf = fmt.Append(buf[:0], i)
				if !yield(dir+"/"+name, buf) {
					return
				}
				want[name], want[name[:len(name)-len(buf)-1]] = string(buf), sim.Directory
			}
		}, 0o644, atomicfile.WithParents(0o755))
		require.ErrorIs(t, testkit.ErrorFor(err, dir+"/d7/107"), atomicfile.ErrNotReplaceable)
		assert.Equal(t, testkit.Union(want, sim.Tree{"d7/107": sim.Directory}), testkit.Look(t, dir))
	})
	t.Run("a name given twice ends with its later content", func(t *testing.T) {
		dir := testkit.Plant(t, sim.Tree{"f": "A"})
		require.NoError(t, atomicfile.WriteFiles(t.Context(), func(yield func(string, []byte) bool) {
			_ = yield(dir+"/f", []byte("B")) && yield(dir+"/./f", []byte("A"))
		}, 0o644, atomicfile.IfChanged()))
		assert.Equal(t, sim.Tree{"f": "A"}, testkit.Look(t, dir))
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
		assert.Equal(t, sim.Tree{"a": "", "c": ""}, testkit.Look(t, dir))
	})
	t.Run("an end by the context is not blamed on a written file", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		err := atomicfile.WriteFiles(ctx, func(yield func(string, []byte) bool) {
			yield("a", nil)
			cancel()
		}, 0o644, testkit.On(sim.New()))
		require.ErrorIs(t, err, context.Canceled)
		assert.NoError(t, testkit.ErrorFor(err, "a"))
	})
	t.Run("each file is synced, and each directory once", func(t *testing.T) {
		var mu sync.Mutex
		calls, d := map[sim.Op]int{}, sim.From(sim.Tree{"0": sim.Directory, "1": sim.Directory})
		counted := testkit.Through(d, func(c sim.Call, do func() error) error {
			mu.Lock()
			defer mu.Unlock()
			calls[c.Op]++
			return do()
		})
		require.NoError(t, atomicfile.WriteFiles(t.Context(), testkit.ManyFiles("", 500, 2), 0o644, counted))
		assert.Equal(t, []int{500, 2}, []int{calls[sim.FileSync], calls[sim.DirSync]})
	})
}

func TestNameThatIsBothFileAndDirectoryEndsAsInALoop(t *testing.T) {
	parents := atomicfile.WithParents(0o755)
	for _, names := range [][]string{
		{"a", "a/b"}, {"a/b", "a"}, {"a", "a/b/c"}, {"d/a", "d/./a/b"}, {"d/a", "x", "d/a/b", "d/c"}, {"a", "a/../b"}, {"l", "a/b"}, {"a", "l/b"},
	} {
		batch, loop := sim.From(sim.Tree{"l": "-> a"}), sim.From(sim.Tree{"l": "-> a"})
		err := atomicfile.WriteFiles(t.Context(), func(yield func(string, []byte) bool) {
			for _, name := range names {
				yield(name, []byte(testkit.NewJSON))
			}
		}, 0o644, parents, testkit.On(batch))
		for _, name := range names {
			want := testkit.WriteFile(name, parents, testkit.On(loop))
			assert.Equal(t, want == nil, testkit.ErrorFor(err, name) == nil, "%s of %v: %v", name, names, err)
		}
		assert.Equal(t, loop.Tree(), batch.Tree(), names)
	}
}
