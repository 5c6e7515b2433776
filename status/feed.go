package status

import (
	"context"
	"errors"
	"sync"
)

// maxBacklog bounds what a stalled reader can make the daemon hold.
const maxBacklog = 1 << 16

// ErrBehind ends a subscription that has missed changes.
var ErrBehind = errors.New("the reader fell too far behind the change feed")

// Feed hands each change to every subscriber, and never waits for one.
type Feed struct {
	mu   sync.Mutex
	subs map[*Subscription]struct{}
}

// Subscription is one reader's place in a Feed.
type Subscription struct {
	feed    *Feed
	wake    chan struct{}
	backlog []Change // guarded by feed.mu
	behind  bool
}

// Subscribe starts collecting changes until the subscription is closed.
func (f *Feed) Subscribe() *Subscription {
	s := &Subscription{feed: f, wake: make(chan struct{}, 1)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subs == nil {
		f.subs = map[*Subscription]struct{}{}
	}
	f.subs[s] = struct{}{}
	return s
}

func (f *Feed) hasSubscribers() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.subs) > 0
}

// Announce adds c to every subscription.
func (f *Feed) Announce(c Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subs {
		if len(s.backlog) < maxBacklog {
			s.backlog = append(s.backlog, c)
		} else {
			s.backlog, s.behind = nil, true
			delete(f.subs, s)
		}
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// Next waits for changes and returns all that have collected, in order.
func (s *Subscription) Next(ctx context.Context) ([]Change, error) {
	for {
		s.feed.mu.Lock()
		changes, behind := s.backlog, s.behind
		s.backlog = nil
		s.feed.mu.Unlock()
		if behind {
			return nil, ErrBehind
		}
		if len(changes) > 0 {
			return changes, nil
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	delete(s.feed.subs, s)
}
