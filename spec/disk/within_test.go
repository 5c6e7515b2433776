package disk

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStuckCallIsNotMadeAgainUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		calls := make(chan struct{}, 10)
		call := func() (string, error) {
			calls <- struct{}{}
			<-release
			return "answer", nil
		}
		for range 5 {
			if _, err := Within("/dead", time.Second, call); !errors.Is(err, ErrStuck) || len(calls) != 1 {
				t.Fatalf("got %v after %d calls", err, len(calls))
			}
		}
		close(release)
		synctest.Wait()
		if got, err := Within("/dead", time.Second, call); got != "answer" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
