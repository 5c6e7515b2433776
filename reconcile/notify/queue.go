package notify

import (
	"slices"
	"time"

	"harness/schema"
)

const (
	// foldWindow is how long after an alert its repeats are gathered into one.
	foldWindow = 10 * time.Minute
	// maxPending bounds what waits for a notifier that is down. The oldest go first.
	maxPending = 1000
)

// queue is what one notifier has yet to send. It does no I/O.
type queue struct {
	Entries   []*entry  `json:"entries,omitempty"`
	LastSent  time.Time `json:"last_sent,omitzero"`
	LastError string    `json:"last_error,omitempty"`

	sending  bool
	failures int
	retryAt  time.Time
}

// entry stands for an alert and its repeats. With a Count of zero it has been
// sent, and stays only to hold repeats back until NotBefore.
type entry struct {
	Message
	Count     int       `json:"count"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Closed entries take no more repeats, because the harness has recovered since.
	Closed bool `json:"closed,omitempty"`
}

func (e *entry) repeatedBy(m Message) bool {
	// Two config errors are the same news only if they say the same.
	return !e.Closed && e.Alert == m.Alert && e.Harness == m.Harness && (m.Alert != schema.AlertConfigError || e.Text == m.Text)
}

// add queues or folds a message, and reports whether an older one had to go.
func (q *queue) add(m Message, now time.Time) (overflowed bool) {
	q.Entries = slices.DeleteFunc(q.Entries, func(e *entry) bool { return e.Count == 0 && !e.NotBefore.After(now) })
	recovered := m.Alert == schema.AlertRecovered
	for _, e := range q.Entries {
		switch {
		case recovered && e.Harness == m.Harness:
			// What was held back goes out first, so that the last word is the true one.
			e.Closed, e.NotBefore = true, time.Time{}
		case e.repeatedBy(m):
			e.Message = m
			e.Count++
			return false
		}
	}
	q.Entries = append(q.Entries, &entry{Message: m, Count: 1, Closed: recovered})
	if overflowed = len(q.Entries) > maxPending; overflowed {
		q.Entries = slices.Delete(q.Entries, 0, 1)
	}
	return overflowed
}

// next returns the entry to send now, or else the time to look again (zero: never).
func (q *queue) next(now time.Time) (due *entry, again time.Time) {
	for _, e := range q.Entries {
		if e.Count == 0 || q.sending {
			continue
		}
		at := e.NotBefore
		if q.retryAt.After(at) {
			at = q.retryAt
		}
		if !at.After(now) {
			return e, time.Time{}
		}
		again = sooner(again, at)
	}
	return nil, again
}

// sent notes that count of an entry's alerts were delivered. More may have been folded in meanwhile.
func (q *queue) sent(e *entry, count int, now time.Time) {
	e.Count -= count
	if !e.Closed {
		e.NotBefore = now.Add(foldWindow)
	}
	q.LastSent, q.LastError, q.failures = now, "", 0
}

func (q *queue) pending() (n int) {
	for _, e := range q.Entries {
		n += e.Count
	}
	return n
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
