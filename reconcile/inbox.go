package reconcile

import (
	"context"
	"sync"
)

// inbox carries work to the loop. Adding to it never waits.
type inbox struct {
	mu            sync.Mutex
	notifications []func()
	requests      []*request
	signal        chan struct{}
	closed        chan struct{}
}

// request is work whose sender waits for it to be committed.
type request struct {
	run  func(*turn) error
	err  error
	done chan error
	// usedTx is true if it used the turn's transaction, and so fails if the commit does.
	usedTx bool
}

func (in *inbox) put(add func()) {
	in.mu.Lock()
	add()
	in.mu.Unlock()
	signal(in.signal)
}

// signal wakes whoever waits on a channel of capacity 1.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (in *inbox) take() (notifications []func(), requests []*request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	notifications, in.notifications = in.notifications, nil
	requests, in.requests = in.requests, nil
	return notifications, requests
}

// notify runs f on the loop, to tell it a fact. Notifications run before a turn's requests, and are never undone.
func (c *Controller) notify(f func()) {
	c.inbox.put(func() { c.inbox.notifications = append(c.inbox.notifications, f) })
}

// call runs f on the loop and returns once its turn is committed and published.
func (c *Controller) call(f func(*turn) error) error {
	r := &request{run: f, done: make(chan error, 1)}
	c.inbox.put(func() { c.inbox.requests = append(c.inbox.requests, r) })
	return c.receive(context.Background(), r.done)
}

func (c *Controller) receive(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.inbox.closed:
	}
	// The last turn answers before the inbox closes.
	select {
	case err := <-done:
		return err
	default:
		return ErrClosing
	}
}

// waiter waits for a state of the loop.
type waiter struct {
	satisfied func() bool
	cancelled <-chan struct{}
	done      chan error
}

// await returns after the first turn at whose end satisfied is true.
func (c *Controller) await(ctx context.Context, satisfied func() bool) error {
	w := &waiter{satisfied: satisfied, cancelled: ctx.Done(), done: make(chan error, 1)}
	c.notify(func() { c.waiters = append(c.waiters, w) })
	return c.receive(ctx, w.done)
}

// tryAnswer answers a waiter that is satisfied, and reports whether it is done with.
func (w *waiter) tryAnswer() bool {
	select {
	case <-w.cancelled:
		return true
	default:
	}
	if !w.satisfied() {
		return false
	}
	w.done <- nil
	return true
}
