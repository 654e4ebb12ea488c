package atomicfile

import (
	"context"
	"math/rand/v2"
	"time"
)

// maxRaces bounds the loops that start again when another process got there
// first, so that a filesystem that misbehaves gives an error and not a hang.
const maxRaces = 100

// retry repeats try while it fails with a transient error, until the budget
// or the context ends, and returns its last error.
func (c *call) retry(entry string, try func() error) error {
	err := try()
	if err == nil || !c.Transient(err) || c.Budget <= 0 || c.ctx.Err() != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.Budget)
	defer cancel()
	c.log("retrying after: "+err.Error(), entry)
	// The pauses stay short, as busy readers leave only brief gaps.
	for pause := (backoff{time.Millisecond, 5 * time.Millisecond}); c.Transient(err) && ctx.Err() == nil; err = try() {
		pause.sleep(ctx)
	}
	return err
}

// retried is [call.retry] for a step that has a result.
func retried[T any](c *call, entry string, try func(entry string) (T, error)) (result T, err error) {
	err = c.retry(entry, func() error {
		result, err = try(entry)
		return err
	})
	return result, err
}

// A backoff is a pause that doubles up to a limit. It is jittered, so that
// rivals fall out of step.
type backoff struct{ next, limit time.Duration }

func (b *backoff) sleep(ctx context.Context) {
	select {
	case <-time.After(b.next/2 + rand.N(b.next/2)):
	case <-ctx.Done():
	}
	b.next = min(2*b.next, b.limit)
}
