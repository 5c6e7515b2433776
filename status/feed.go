package status

import (
	"context"
	"errors"
	"slices"
	"sync"
)

const (
	// maxBacklog is how many unread changes a Feed keeps, for all of its subscribers together.
	maxBacklog = 1 << 14
	// maxBatch is how many changes Next returns at once, and so how many a stalled caller holds.
	maxBatch = 64
)

// ErrBehind ends a subscription that has missed changes.
var ErrBehind = errors.New("the reader fell too far behind the change feed")

// Feed hands each change to every subscriber, and never waits for one.
type Feed struct {
	mu   sync.Mutex
	subs map[*Subscription]struct{}
	// backlog holds the changes that some subscriber has not read. Changes are
	// numbered in order, and first is the number of backlog[0].
	backlog []Change
	first   int
}

// Subscription is one reader's place in a Feed.
type Subscription struct {
	feed *Feed
	wake chan struct{}
	next int // the number of the first unread change; guarded by feed.mu
}

// Subscribe starts collecting changes until the subscription is closed.
func (f *Feed) Subscribe() *Subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &Subscription{feed: f, wake: make(chan struct{}, 1), next: f.first + len(f.backlog)}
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

// Announce hands c to every subscriber, and drops those that are now more than maxBacklog behind.
func (f *Feed) Announce(c Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.backlog = append(f.backlog, c)
	for s := range f.subs {
		if f.first+len(f.backlog)-s.next > maxBacklog {
			delete(f.subs, s)
		}
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
	f.trimLocked()
}

// trimLocked frees the changes that every subscriber has read.
func (f *Feed) trimLocked() {
	read := len(f.backlog)
	for s := range f.subs {
		read = min(read, s.next-f.first)
	}
	clear(f.backlog[:read])
	f.backlog = f.backlog[read:]
	f.first += read
}

// Next waits for changes and returns the oldest unread ones, in order.
func (s *Subscription) Next(ctx context.Context) ([]Change, error) {
	for {
		if changes, err := s.take(); err != nil || len(changes) > 0 {
			return changes, err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Subscription) take() ([]Change, error) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, subscribed := f.subs[s]; !subscribed {
		return nil, ErrBehind
	}
	unread := f.backlog[s.next-f.first:]
	batch := slices.Clone(unread[:min(len(unread), maxBatch)])
	s.next += len(batch)
	f.trimLocked()
	return batch, nil
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	delete(s.feed.subs, s)
	s.feed.trimLocked()
}
