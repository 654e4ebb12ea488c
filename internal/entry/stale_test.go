package entry_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

func TestTempThatAnotherClientRemovesBeforeItIsLockedIsMadeAgain(t *testing.T) {
	d, locks := sim.New(), 0
	require.NoError(t, testkit.WriteFile("f", testkit.Through(d, func(c sim.Call, do func() error) error {
		if c.Op == sim.FileTryLock {
			locks++
			if locks == 1 {
				return disk.ErrStale
			}
		}
		return do()
	})))
	assert.Equal(t, sim.Tree{"f": testkit.NewJSON}, d.Tree())
}
