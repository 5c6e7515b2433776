package status

import (
	"errors"
	"time"
)

// SourceState says whether a source can deliver events.
type SourceState string

// The states of a source.
const (
	SourceListening  SourceState = "listening"
	SourceConnected  SourceState = "connected"
	SourceConnecting SourceState = "connecting"
	SourceDown       SourceState = "down"
	SourceDisabled   SourceState = "disabled"
	SourceUnbound    SourceState = "unbound"
)

// Up reports whether events can arrive.
func (s SourceState) Up() bool { return s == SourceListening || s == SourceConnected }

// Source is the status of a webhook or a channel.
type Source struct {
	// Name is "webhook.NAME" or "channel.NAME".
	Name        string      `json:"name"`
	Description string      `json:"description,omitempty"`
	State       SourceState `json:"state"`
	URL         string      `json:"url,omitempty"`
	Harnesses   []string    `json:"harnesses"`
	LastEvent   time.Time   `json:"last_event,omitzero"`
	LastError   string      `json:"last_error,omitempty"`
	// Events counts by outcome since the controller started.
	Events map[string]int64 `json:"events,omitempty"`
}

// Decision is what became of an event as a whole.
type Decision string

// The decisions on an event.
const (
	Fired     Decision = "fired"
	Ignored   Decision = "ignored"
	Duplicate Decision = "duplicate"
)

// Firing is what became of an event at one harness.
type Firing struct {
	Harness string `json:"harness"`
	RunID   int64  `json:"run_id"`
	// Decision is the Word of its record: "queued" or "skipped".
	Decision string `json:"decision"`
}

// Delivery is the answer to an event. Its firings are on disk.
type Delivery struct {
	Decision Decision `json:"decision"`
	Firings  []Firing `json:"firings"`
}

// ErrQueuesFull refuses an event for which no bound harness has room.
var ErrQueuesFull = errors.New("every bound queue is full")
