//go:build places

package conformance

import (
	"testing"

	"github.com/atomicfile/atomicfile"
)

// TestImage needs the overlay that .ci/places/on makes, whose lower layer holds image/{a,b,c}/f.
// Those directories cannot be renamed.
func TestImage(t *testing.T) {
	p := &place{t: t, ctx: t.Context(), dir: *firstMount + "/image"}
	p.lists("a", "b", "c")

	p.fails(atomicfile.ReplaceDir(p.ctx, p.path("c"), 0o755, fillPair("new")), atomicfile.ErrNotReplaceable)
	p.lists("a", "b", "c")
	p.ok(atomicfile.RemoveAll(p.path("a")))
	p.lists("b", "c")
	p.ok(atomicfile.Clear(p.ctx, p.dir, func(name string) bool { return name == "c" }))
	p.lists("c")
	p.holds("c/f", "")
}
