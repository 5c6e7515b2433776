package disk

import (
	"errors"
	"io/fs"
	"sync"
	"time"
)

// ErrStuck says that a call did not return in time, as on a mount whose server has gone.
var ErrStuck = errors.New("its file system does not answer")

// abandoned maps a path to a channel that is closed when the call that timed out on it returns.
var abandoned sync.Map

// Within runs call, which uses path, and gives up with ErrStuck after timeout. A
// system call cannot be interrupted, so call must share nothing with its caller.
// Until it returns, later calls for that path fail at once: stuck goroutines do not pile up.
func Within[T any](path string, timeout time.Duration, call func() (T, error)) (T, error) {
	var none, value T
	var err error
	stuck := &fs.PathError{Op: "read", Path: path, Err: ErrStuck}
	if earlier, found := abandoned.Load(path); found {
		select {
		case <-earlier.(chan struct{}):
			abandoned.CompareAndDelete(path, earlier)
		default:
			return none, stuck
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = call()
	}()
	select {
	case <-done:
		return value, err
	case <-time.After(timeout):
		abandoned.Store(path, done)
		return none, stuck
	}
}
