// Package outbox holds what the daemon has yet to send to the outside, and sends it.
// An item is committed with the change that caused it and is deleted once it has
// been sent, so each arrives at least once.
package outbox

import (
	"maps"
	"slices"
	"time"

	"harness/reconcile/source"
	"harness/schema"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

const (
	// foldWindow is how long after an alert its repeats are gathered into one.
	foldWindow = 10 * time.Minute
	// maxPending bounds what waits for a notifier that is down. The oldest go first.
	maxPending = 1000
)

// Outbox mirrors the store's outbox. It does no I/O, and belongs to one goroutine.
type Outbox struct {
	queues map[string]*queue
	lastID int64
	// saved holds the items as the store has them, by id.
	saved   map[int64]status.OutboxItem
	unsaved bool
}

// queue is what one notifier has yet to send, one item at a time.
type queue struct {
	// notifier is nil until SetNotifiers.
	notifier  *spec.Notify
	items     []status.OutboxItem
	lastSent  time.Time
	lastError string

	sending  bool
	failures int
	retryAt  time.Time
}

// New returns the outbox that a store holds.
func New(items []status.OutboxItem, notifiers []status.Notifier) *Outbox {
	o := &Outbox{queues: map[string]*queue{}}
	for _, n := range notifiers {
		o.queues[n.Name] = &queue{lastSent: n.LastSent, lastError: n.LastError}
	}
	for _, item := range items {
		q := o.queue(item.Notifier)
		q.items = append(q.items, item)
		o.lastID = max(o.lastID, item.ID)
	}
	o.Saved()
	return o
}

func (o *Outbox) queue(name string) *queue {
	if o.queues[name] == nil {
		o.queues[name] = &queue{}
	}
	return o.queues[name]
}

// Clone returns a copy to go back to if a commit fails.
func (o *Outbox) Clone() *Outbox {
	clone := *o
	clone.queues = make(map[string]*queue, len(o.queues))
	for name, q := range o.queues {
		copied := *q
		copied.items = slices.Clone(q.items)
		clone.queues[name] = &copied
	}
	return &clone
}

// SetNotifiers puts notifiers in force. One that was edited is tried again at once.
func (o *Outbox) SetNotifiers(notifiers map[string]*spec.Notify) {
	for name := range o.queues {
		if notifiers[name] == nil {
			delete(o.queues, name)
			o.unsaved = true
		}
	}
	for name, notifier := range notifiers {
		if q := o.queue(name); q.notifier != notifier {
			q.notifier = notifier
			q.failures = 0
			q.retryAt = time.Time{}
		}
	}
}

// Add queues an alert for each notifier that asks for its kind, and names those that had to drop an older one.
func (o *Outbox) Add(alert status.Alert) (overflowed []string) {
	for name, q := range o.queues {
		if q.notifier == nil || !slices.Contains(q.notifier.On, alert.Kind) {
			continue
		}
		o.unsaved = true
		if q.fold(alert) {
			continue
		}
		o.lastID++
		closed := alert.Kind == schema.AlertRecovered
		q.items = append(q.items, status.OutboxItem{ID: o.lastID, Notifier: name, Alert: alert, Count: 1, Closed: closed})
		if len(q.items) > maxPending {
			q.items = slices.Delete(q.items, 0, 1)
			overflowed = append(overflowed, name)
		}
	}
	return overflowed
}

// fold adds an alert to the item that it repeats, and returns false if there is none.
func (q *queue) fold(alert status.Alert) bool {
	q.items = slices.DeleteFunc(q.items, func(item status.OutboxItem) bool {
		return item.Count == 0 && !item.NotBefore.After(alert.At)
	})
	for i := range q.items {
		switch item := &q.items[i]; {
		case alert.Kind == schema.AlertRecovered && item.Harness == alert.Harness:
			// The failures that were held back go out first, so that the recovery is the last message.
			item.Closed = true
			item.NotBefore = time.Time{}
		case repeats(alert, item):
			item.Alert = alert
			item.Count++
			return true
		}
	}
	return false
}

func repeats(alert status.Alert, item *status.OutboxItem) bool {
	// Alerts about no harness, such as config errors, are the same only if they say the same. So are
	// those that name a run to act on.
	byText := alert.Harness == "" || alert.Kind == schema.AlertApproval || alert.Kind == schema.AlertNeedsHuman
	return !item.Closed && item.Kind == alert.Kind && item.Harness == alert.Harness && (!byText || item.Text == alert.Text)
}

// Delivery is an item on its way to a notifier.
type Delivery struct {
	To   *spec.Notify
	Item status.OutboxItem
}

// TakeDue returns what to send now, each of which must be followed by Done,
// and when the next item is due. That time is zero if none is.
func (o *Outbox) TakeDue(now time.Time) (due []Delivery, next time.Time) {
	for _, q := range o.queues {
		for _, item := range q.items {
			if item.Count == 0 || q.sending || q.notifier == nil {
				continue
			}
			at := item.NotBefore
			if q.retryAt.After(at) {
				at = q.retryAt
			}
			switch {
			case !at.After(now):
				q.sending = true
				due = append(due, Delivery{To: q.notifier, Item: item})
			case next.IsZero() || at.Before(next):
				next = at
			}
		}
	}
	return due, next
}

// Done takes the result of a delivery, and returns how many in a row have now failed.
func (o *Outbox) Done(d Delivery, err error, now time.Time) (failures int) {
	q := o.queues[d.Item.Notifier]
	if q == nil {
		return 0
	}
	o.unsaved = true
	q.sending = false
	if err != nil {
		q.failures++
		q.lastError = err.Error()
		q.retryAt = now.Add(source.RetryDelay(q.failures, err))
		return q.failures
	}
	q.failures = 0
	q.lastError = ""
	q.lastSent = now
	for i := range q.items {
		if item := &q.items[i]; item.ID == d.Item.ID {
			// More may have been folded in meanwhile.
			item.Count -= d.Item.Count
			if !item.Closed {
				item.NotBefore = now.Add(foldWindow)
			}
		}
	}
	return 0
}

// Sending reports whether any delivery awaits its Done.
func (o *Outbox) Sending() bool {
	for _, q := range o.queues {
		if q.sending {
			return true
		}
	}
	return false
}

// Notifiers returns the status of every notifier, by name.
func (o *Outbox) Notifiers() []status.Notifier {
	var all []status.Notifier
	for _, name := range slices.Sorted(maps.Keys(o.queues)) {
		q := o.queues[name]
		n := status.Notifier{Name: name, LastSent: q.lastSent, LastError: q.lastError}
		for _, item := range q.items {
			n.Pending += item.Count
		}
		if q.notifier != nil && q.notifier.Err != nil {
			n.LastError = q.notifier.Err.Error()
		}
		all = append(all, n)
	}
	return all
}

// Unsaved reports whether the outbox differs from what the store holds.
func (o *Outbox) Unsaved() bool { return o.unsaved }

// Save writes that difference, or with all set every item. Saved follows once tx is committed.
func (o *Outbox) Save(tx *store.Tx, all bool) {
	items := o.byID()
	for id := range o.saved {
		if _, ok := items[id]; !ok {
			tx.DeleteOutboxItem(id)
		}
	}
	for id, item := range items {
		if all || item != o.saved[id] {
			tx.PutOutboxItem(item)
		}
	}
	tx.PutNotifiers(o.Notifiers())
}

// Saved says that the store holds the outbox as it is.
func (o *Outbox) Saved() {
	o.saved = o.byID()
	o.unsaved = false
}

func (o *Outbox) byID() map[int64]status.OutboxItem {
	items := map[int64]status.OutboxItem{}
	for _, q := range o.queues {
		for _, item := range q.items {
			items[item.ID] = item
		}
	}
	return items
}
