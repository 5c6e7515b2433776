package plan

import "time"

const (
	// An exit within quickExit of its start counts towards flapping.
	quickExit     = 10 * time.Second
	flappingAfter = 3
	// A process that lasts steadyAfter has its back-off forgotten.
	steadyAfter = time.Minute
	firstDelay  = time.Second
	maxDelay    = 5 * time.Minute
)

// Backoff spaces the restarts of a resident and the retries of a job.
type Backoff struct {
	// Quick counts the quick exits in a row and, once flapping, every exit.
	Quick int `json:"quick,omitempty"`
	// Attempts counts the restarts in a row.
	Attempts int `json:"attempts,omitempty"`
	// RetryAt is on the Awake clock.
	RetryAt time.Duration `json:"retry_at,omitempty"`
}

func (b Backoff) flapping() bool { return b.Quick >= flappingAfter }

// after returns the back-off that follows the exit of proc.
func (b Backoff) after(proc Process, restartDelay time.Duration) Backoff {
	switch lasted := proc.Exit.Awake - proc.Began; {
	case lasted >= steadyAfter:
		b = Backoff{}
	case lasted < quickExit || b.flapping():
		b.Quick++
	default:
		b.Quick = 0
	}
	if b.flapping() {
		restartDelay = max(restartDelay, doubled(firstDelay, b.Quick-flappingAfter, maxDelay))
	}
	b.RetryAt = proc.Exit.Awake + restartDelay
	return b
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
