package tui

import (
	"context"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/status"
)

const (
	// redialPause is the wait between attempts to reach the daemon.
	redialPause = 500 * time.Millisecond
	// redrawInterval is the shortest time between redraws for the feed or for a process's output.
	redrawInterval = 50 * time.Millisecond
)

// feedUpdate holds the changes since the dashboard last read the feed. It keeps only the latest status
// of each harness, so it stays small during a long attach.
type feedUpdate struct {
	// reset says to start over with client and harnesses, or without a daemon because of err.
	reset     bool
	client    *api.Client
	harnesses []status.Harness
	err       error

	daemon *api.Daemon
	// changed has nil for a harness that was removed, and touched also names those whose runs changed.
	changed map[string]*status.Harness
	touched map[string]bool
	// needsChanged says that a run has come to need a human, or may have been answered.
	needsChanged bool
}

// feed follows the daemon, across its restarts and absences.
type feed struct {
	ready    chan struct{}
	lastSent time.Time

	mu      sync.Mutex
	pending feedUpdate
}

func newFeed() *feed { return &feed{ready: make(chan struct{}, 1)} }

func (f *feed) run(ctx context.Context, p places.Places) {
	for lastError := ""; ctx.Err() == nil; time.Sleep(redialPause) {
		// A new daemon may use another socket.
		client := api.NewClient(p.ClientSocket())
		err := client.Follow(ctx, func() error {
			lastError = ""
			return f.subscribed(ctx, client)
		}, func(c status.Change) error { return f.changed(ctx, client, c) })
		if err.Error() != lastError {
			lastError = err.Error()
			f.addPending(func(n *feedUpdate) { *n = feedUpdate{reset: true, err: err} })
		}
	}
}

func (f *feed) subscribed(ctx context.Context, client *api.Client) error {
	harnesses, _, err := client.Harnesses(ctx)
	if err != nil {
		return err
	}
	daemon, err := client.Daemon(ctx)
	if err == nil {
		f.addPending(func(n *feedUpdate) {
			*n = feedUpdate{reset: true, client: client, harnesses: harnesses, daemon: &daemon}
		})
	}
	return err
}

func (f *feed) changed(ctx context.Context, client *api.Client, c status.Change) error {
	if c.Kind == status.ConfigChanged {
		daemon, err := client.Daemon(ctx)
		if err == nil {
			f.addPending(func(n *feedUpdate) { n.daemon = &daemon })
		}
		return err
	}
	f.addPending(func(n *feedUpdate) {
		if n.changed == nil {
			n.changed, n.touched = map[string]*status.Harness{}, map[string]bool{}
		}
		n.touched[c.Harness] = true
		if r := c.Run; r != nil && (r.Outcome == status.RunNeedsHuman || r.RetryOf != 0 || r.ReplyTo != 0) {
			n.needsChanged = true
		}
		if c.Status != nil || c.Kind == status.HarnessRemoved {
			n.changed[c.Harness] = c.Status
		}
	})
	return nil
}

func (f *feed) addPending(add func(*feedUpdate)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	add(&f.pending)
	signal(f.ready)
}

// next waits for an update. Calls must not overlap.
func (f *feed) next() tea.Msg {
	<-f.ready
	time.Sleep(redrawInterval - time.Since(f.lastSent))
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.pending
	f.pending, f.lastSent = feedUpdate{}, time.Now()
	return n
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
