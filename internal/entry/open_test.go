package entry_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestParentsMadeUnderNoDirSyncCostNoLaterWrite(t *testing.T) {
	parents := atomicfile.WithParents(0o755)
	for _, function := range []string{"WriteFile", "WriteFiles", "Create", "Update", "Queue", "Symlink"} {
		for _, dir := range []string{"data/", "a/b/data/"} {
			d := sim.New()
			require.NoError(t, testkit.Functions[function](dir+"cache", testkit.On(d), testkit.Rooted(true), parents, atomicfile.NoDirSync()))
			require.NoError(t, testkit.WriteFile(dir+"state", testkit.On(d), parents))
			for _, cut := range d.PowerCuts() {
				assert.Equal(t, testkit.NewJSON, cut.Tree()[dir+"state"], function)
			}
		}
	}
}
