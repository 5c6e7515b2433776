// Package status holds what the daemon has observed: each harness's state and
// conditions, run records, the operator's intent and the change feed.
package status

import (
	"time"

	"harness/schema"
)

// State is the one-word answer to "what is this harness doing?".
type State string

// The states of a harness.
const (
	Stopped   State = "stopped"
	Starting  State = "starting"
	Running   State = "running"
	Flapping  State = "flapping"
	Stopping  State = "stopping"
	Failed    State = "failed"
	Completed State = "completed"
	OffHours  State = "off-hours"
	Idle      State = "idle"
)

// States lists every State.
var States = []State{Stopped, Starting, Running, Flapping, Stopping, Failed, Completed, OffHours, Idle}

// ConditionType names one question that a Condition answers.
type ConditionType string

// The conditions of a harness.
const (
	// Ready is true for a resident that is up and healthy, and a job that may run.
	Ready ConditionType = "Ready"
	// UpToDate is true when what is saved is what is in force.
	UpToDate ConditionType = "UpToDate"
	// ModelAnswering is present once a model call has been seen.
	ModelAnswering ConditionType = "ModelAnswering"
)

// Condition is one fact about a harness, with a fixed reason for programs and
// a message for people.
type Condition struct {
	Type    ConditionType `json:"type"`
	Status  bool          `json:"status"`
	Reason  Reason        `json:"reason"`
	Message string        `json:"message,omitempty"`
	Since   time.Time     `json:"since,omitzero"`
}

// Exit is how a process ended, or why it never began.
type Exit struct {
	At     time.Time `json:"at"`
	Code   *int      `json:"exit_code,omitempty"`
	Signal string    `json:"signal,omitempty"`
	Error  string    `json:"error,omitempty"`
}

// Skipped counts the firings that a job skipped, or whose events it dropped, for a reason
// that the operator did not ask for. Reason, RunID and At are those of the latest.
type Skipped struct {
	Count  int       `json:"count"`
	Reason Reason    `json:"reason"`
	RunID  int64     `json:"run_id"`
	At     time.Time `json:"at"`
}

// Harness is the status of one harness.
type Harness struct {
	Name        string      `json:"name"`
	Kind        schema.Kind `json:"kind"`
	Description string      `json:"description,omitempty"`
	File        string      `json:"file"`
	Project     string      `json:"project,omitempty"`
	Scratchpad  bool        `json:"scratchpad,omitempty"`
	Job         bool        `json:"job,omitempty"`
	// Observed is true when its transcripts are read.
	Observed bool `json:"observed,omitempty"`

	State State     `json:"state"`
	Since time.Time `json:"since,omitzero"`
	// Note is what a person should know at a glance: why it is not running,
	// "restart to apply", failing model calls. It is empty when all is well.
	Note               string      `json:"note,omitempty"`
	Conditions         []Condition `json:"conditions"`
	Generation         int64       `json:"generation"`
	ObservedGeneration int64       `json:"observed_generation"`

	PID                 int       `json:"pid,omitempty"`
	Restarts            int       `json:"restarts"`
	ConsecutiveFailures int       `json:"consecutive_failures,omitempty"`
	LastExit            *Exit     `json:"last_exit,omitempty"`
	WaitingUntil        time.Time `json:"waiting_until,omitzero"`

	Paused  bool       `json:"paused,omitempty"`
	NextRun *time.Time `json:"next_run"`
	LastRun *Record    `json:"last_run"`
	// AwaitingApproval counts those of the Queued runs that wait for `harness approve`.
	AwaitingApproval int `json:"awaiting_approval,omitempty"`
	Queued           int `json:"queued,omitempty"`
	// InFlight lists the ids of the runs that are running, oldest first.
	InFlight []int64 `json:"in_flight,omitempty"`
	// Skipped is present for a week after the job lost a firing without being told to.
	Skipped *Skipped `json:"skipped,omitempty"`

	// Usage is that of the live process, or of the last one.
	Usage        *Usage   `json:"usage,omitempty"`
	CostTodayUSD *float64 `json:"cost_today_usd,omitempty"`
}
