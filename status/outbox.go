package status

import (
	"time"

	"harness/schema"
)

// Alert is one message to the notifiers. Text is the daemon's own words, never a run's output or a payload.
type Alert struct {
	Text    string       `json:"text"`
	Kind    schema.Alert `json:"alert"`
	Harness string       `json:"harness,omitempty"`
	RunID   int64        `json:"run_id,omitempty"`
	At      time.Time    `json:"at"`
}

// OutboxItem is something that the daemon has yet to send. It is committed with the change that caused it.
type OutboxItem struct {
	ID       int64  `json:"id"`
	Notifier string `json:"notifier"`
	Alert
	// Count is the number of alerts that the item stands for. An item with none
	// has been sent, and stays only to hold its repeats back until NotBefore.
	Count     int       `json:"count"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Closed is true if the item takes no more repeats, because the harness has recovered since.
	Closed bool `json:"closed,omitempty"`
}

// Notifier is the status of a [notify.NAME] table.
type Notifier struct {
	Name      string    `json:"name"`
	Pending   int       `json:"pending"`
	LastSent  time.Time `json:"last_sent,omitzero"`
	LastError string    `json:"last_error,omitempty"`
}
