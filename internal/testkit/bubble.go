package testkit

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/atomicfile/atomicfile/internal/sim"
)

// InBubble runs a test on a fake clock, with a simulated disk that shows files.
// It fails if a goroutine or a descriptor outlives the test.
func InBubble(t *testing.T, files sim.Tree, test func(t *testing.T, d *sim.Disk)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		d := sim.From(files)
		test(t, d)
		synctest.Wait()
		assert.Zero(t, d.Handles())
	})
}

// SlowSyncs returns a hook that takes a second for each file sync, so that a
// queue's requests pile up. It passes each call on to next, one at a time.
func SlowSyncs(next sim.Hook) sim.Hook {
	var mu sync.Mutex
	return func(c sim.Call, do func() error) error {
		if c.Op == sim.FileSync {
			time.Sleep(time.Second)
		}
		mu.Lock()
		defer mu.Unlock()
		return next(c, do)
	}
}
