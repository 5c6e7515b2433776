package reconcile

import (
	"context"
	"sync"
	"time"
)

// ErrClosing answers a request that the controller will not get to.
var ErrClosing = Refuse(ErrUnavailable, "the daemon is restarting or stopping; try again")

// mailbox carries work to the loop. Posting never waits.
type mailbox struct {
	mu       sync.Mutex
	notes    []func()
	requests []*request
	signal   chan struct{}
	closed   chan struct{}
}

// request is work whose sender waits for it to be committed.
type request struct {
	run  func(*turn) error
	err  error
	done chan error
	// stores is true if it wrote to the turn's transaction, and so shares its fate.
	stores bool
}

func (m *mailbox) put(add func()) {
	m.mu.Lock()
	add()
	m.mu.Unlock()
	select {
	case m.signal <- struct{}{}:
	default:
	}
}

func (m *mailbox) take() ([]func(), []*request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	notes, requests := m.notes, m.requests
	m.notes, m.requests = nil, nil
	return notes, requests
}

// gather waits briefly for as many more requests as were just answered. Their senders
// are probably about to send again, and if they share the next commit with those
// that are waiting, a burst takes half as many fsyncs.
func (m *mailbox) gather(answered int, patience time.Duration) {
	if answered < 2 {
		return
	}
	deadline := time.NewTimer(patience)
	defer deadline.Stop()
	// What was heard here must still wake the loop.
	defer m.put(func() {})
	for want := m.waiting() + answered; m.waiting() < want; {
		select {
		case <-m.signal:
		case <-deadline.C:
			return
		}
	}
}

func (m *mailbox) waiting() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.requests)
}

// post has the loop take note of a fact. Notes are handled before requests, and never undone.
func (c *Controller) post(note func()) {
	c.mailbox.put(func() { c.mailbox.notes = append(c.mailbox.notes, note) })
}

// ask runs f on the loop and returns once its turn is committed and published.
func (c *Controller) ask(f func(*turn) error) error {
	r := &request{run: f, done: make(chan error, 1)}
	c.mailbox.put(func() { c.mailbox.requests = append(c.mailbox.requests, r) })
	return c.answer(context.Background(), r.done)
}

func (c *Controller) answer(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.mailbox.closed:
	}
	// The last turn answers before the mailbox closes.
	select {
	case err := <-done:
		return err
	default:
		return ErrClosing
	}
}

// waiter waits for a state of the loop.
type waiter struct {
	holds func() bool
	gone  <-chan struct{}
	done  chan error
}

// await returns after the first turn at whose end holds is true.
func (c *Controller) await(ctx context.Context, holds func() bool) error {
	w := &waiter{holds: holds, gone: ctx.Done(), done: make(chan error, 1)}
	c.post(func() { c.waiters = append(c.waiters, w) })
	return c.answer(ctx, w.done)
}

func (w *waiter) over() bool {
	select {
	case <-w.gone:
		return true
	default:
	}
	if !w.holds() {
		return false
	}
	w.done <- nil
	return true
}
