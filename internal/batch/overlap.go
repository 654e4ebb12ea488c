package batch

import (
	"sync"
	"sync/atomic"

	"github.com/atomicfile/atomicfile/internal/entry"
)

const maxSyncs = 16 // at once, in a lot

// Start finishes files in the background. It starts to write them all out
// before it syncs any. The function that it returns waits for their errors.
func Start(c *entry.Call, files []Staged) (wait func() []error) {
	results := make(chan []error)
	go func() {
		for _, f := range files {
			if !c.Opts.NoSync {
				f.File.WriteBack()
			}
		}
		results <- Each(files, func(f Staged) error { return f.Finish() })
	}()
	return func() []error { return <-results }
}

// Each calls do on all items, several at once, and returns the errors in order.
func Each[T any](items []T, do func(T) error) []error {
	errs := make([]error, len(items))
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(len(items), maxSyncs) {
		workers.Go(func() {
			for {
				i := int(taken.Add(1)) - 1
				if i >= len(items) {
					return
				}
				errs[i] = do(items[i])
			}
		})
	}
	workers.Wait()
	return errs
}
