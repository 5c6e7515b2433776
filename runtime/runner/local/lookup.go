package local

import (
	"context"
	"fmt"
	"sync"
	"time"

	"harness/schema"
)

// lookupTimeout is how long a harness's workdir, program and files get to answer.
const lookupTimeout = 10 * time.Second

// lookups bounds the calls that touch a harness's own paths. On a mount that does not
// answer, such a call cannot be interrupted, so its goroutine is left behind.
type lookups struct {
	// abandoned holds, by harness, a channel that is closed when the call last left behind returns.
	abandoned sync.Map
}

// lookUp calls f, but returns early if ctx ends or f takes too long. While an abandoned
// call of the harness has not returned, f is not called, so such calls do not pile up.
func lookUp[T any](ctx context.Context, l *lookups, h *schema.Harness, f func() (T, error)) (T, error) {
	var none T
	timeout := time.NewTimer(lookupTimeout)
	defer timeout.Stop()
	wait := func(done <-chan struct{}) error {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout.C:
			return fmt.Errorf("its workdir %s, its program, its interpreter or one of its files has not answered in %s; "+
				"check the mounts that they are on", h.Workdir, lookupTimeout)
		}
	}
	if earlier, ok := l.abandoned.Load(h.Name); ok {
		if err := wait(earlier.(chan struct{})); err != nil {
			return none, err
		}
		l.abandoned.CompareAndDelete(h.Name, earlier)
	}
	var result T
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, failure = f()
	}()
	if err := wait(done); err != nil {
		l.abandoned.Store(h.Name, done)
		return none, err
	}
	return result, failure
}
