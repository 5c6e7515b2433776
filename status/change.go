package status

import "time"

// ChangeKind says what a Change is about.
type ChangeKind string

// The kinds of change.
const (
	// HarnessChanged carries the new Status.
	HarnessChanged ChangeKind = "harness"
	HarnessRemoved ChangeKind = "removed"
	// RunChanged carries the Run.
	RunChanged ChangeKind = "run"
	// ConfigChanged follows a save that was applied or rejected.
	ConfigChanged ChangeKind = "config"
)

// Change is one entry of the change feed.
type Change struct {
	At      time.Time  `json:"at"`
	Kind    ChangeKind `json:"kind"`
	Harness string     `json:"harness,omitempty"`
	Message string     `json:"message,omitempty"`
	Status  *Harness   `json:"status,omitempty"`
	Run     *Record    `json:"run,omitempty"`
}

// Transition is one entry of a harness's history.
type Transition struct {
	At      time.Time `json:"at"`
	State   State     `json:"state"`
	Reason  Reason    `json:"reason"`
	Message string    `json:"message,omitempty"`
}
