package plan

import (
	"slices"
	"time"

	"harness/schema/result"
	"harness/status"
)

// Observed is all that is known of one harness. Its JSON form is stored, so a
// field may be added but its JSON name not changed. What it points to is never modified.
type Observed struct {
	PersistedState

	Processes []Process `json:"processes,omitempty"`
	// Queue mirrors the harness's queued records, in QueueOrder.
	Queue []*status.Record `json:"-"`
	// Finished counts the finished records that keep_runs applies to.
	Finished int `json:"-"`
}

// PersistedState is what the planner remembers of a harness.
type PersistedState struct {
	Generation int64  `json:"generation"`
	SeenDigest string `json:"digest,omitempty"`
	SeenExec   string `json:"exec_digest,omitempty"`
	// Spawns numbers the processes, so that one seen again after a crash is known.
	Spawns  int64               `json:"spawns,omitempty"`
	History []status.Transition `json:"history,omitempty"`

	Backoff  Backoff `json:"backoff,omitzero"`
	Restarts int     `json:"restarts,omitempty"`
	Failures int     `json:"failures,omitempty"`
	// RestartReason is the reason for the next start of a resident, if that will be a restart.
	RestartReason status.Reason `json:"next,omitempty"`
	// Terminal is Failed or Completed when no restart follows the last exit.
	Terminal status.State `json:"settled,omitempty"`
	LastExit *status.Exit `json:"last_exit,omitempty"`
	// WentToBackground is true once a resident has exited 0 at once and left descendants, until one stays up.
	WentToBackground bool `json:"went_to_background,omitempty"`
	// Requested is true from `start` of a one-shot that is no job until it is terminal.
	Requested bool `json:"requested,omitempty"`
	// ClosedAt is when a running resident was first seen outside its hours.
	ClosedAt time.Time `json:"closed_at,omitzero"`

	// DecidedUntil is the time up to which the windows of Schedule are decided.
	Schedule     string          `json:"schedule,omitempty"`
	DecidedUntil time.Time       `json:"mark,omitzero"`
	LastRunID    int64           `json:"last_run_id,omitempty"`
	LastRun      *status.Record  `json:"last_run,omitempty"`
	StartHold    StartHold       `json:"start_hold,omitzero"`
	Skipped      *status.Skipped `json:"skipped,omitempty"`

	Today     status.DayUsage `json:"today,omitzero"`
	LastUsage *status.Usage   `json:"last_usage,omitempty"`
	LastModel *Model          `json:"last_model,omitempty"`
	// Unpriced is set when a run under a cost cap had a cost that is not known.
	Unpriced *Unpriced `json:"unpriced,omitempty"`
	Quota    Quota     `json:"quota,omitzero"`
}

const (
	maxHistory = 16
	// skippedFor is how long a skipped firing stays in the status.
	skippedFor = 7 * 24 * time.Hour
)

// AddTransition adds a status to the history if it differs from the one before.
func (s *PersistedState) AddTransition(now Status, at time.Time) {
	if n := len(s.History); n > 0 && s.History[n-1].State == now.State && s.History[n-1].Reason == now.Reason {
		return
	}
	kept := s.History[max(0, len(s.History)+1-maxHistory):]
	s.History = append(slices.Clip(kept), status.Transition{At: at, State: now.State, Reason: now.Reason, Message: now.Message})
}

// AddSkipped counts a firing that was skipped, or an event that was dropped, unasked.
func (s *PersistedState) AddSkipped(runID int64, why status.Reason, at time.Time) {
	next := status.Skipped{Count: 1, Reason: why, RunID: runID, At: at}
	if s.Skipped != nil {
		next.Count += s.Skipped.Count
	}
	s.Skipped = &next
}

// Unpriced names the models that would make a cost known if they had a price.
type Unpriced struct {
	Models []string `json:"models,omitempty"`
	// Ambiguous is true when no price would help, because its transcript could not be told from another's.
	Ambiguous bool `json:"ambiguous,omitempty"`
	// Gap is any other cause for which no price would help.
	Gap result.Gap `json:"gap,omitempty"`
}

// Quota is a wait for a usage limit to reset or, if Auth is set, for the next try with a login that was refused.
type Quota struct {
	Until  time.Time `json:"until,omitzero"`
	Streak int       `json:"streak,omitempty"`
	Auth   bool      `json:"auth,omitempty"`
}

// Process returns the process with the token, or nil.
func (o *Observed) Process(token string) *Process {
	for i := range o.Processes {
		if o.Processes[i].Token == token {
			return &o.Processes[i]
		}
	}
	return nil
}

// With returns o with a process that the store had lost.
func (o Observed) With(proc Process) Observed {
	o.Processes = append(slices.Clip(o.Processes), proc)
	o.Spawns = max(o.Spawns, proc.Seq)
	if proc.Run != nil {
		o.LastRunID = max(o.LastRunID, proc.Run.RunID)
		o.Queue = slices.DeleteFunc(slices.Clone(o.Queue), func(r *status.Record) bool { return r.RunID == proc.Run.RunID })
	}
	return o
}

// Model returns how the latest model call went, or nil if none was seen.
func (o *Observed) Model() *Model {
	model := o.LastModel
	for _, proc := range o.Processes {
		if proc.Meter.Model != nil {
			model = proc.Meter.Model
		}
	}
	return model
}
