package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"harness/schema/event"
	"harness/schema/result"
)

// Trigger says what fired a run.
type Trigger string

// The triggers of a run.
const (
	BySchedule Trigger = "schedule"
	ByCatchUp  Trigger = "catch_up"
	ByManual   Trigger = "manual"
	ByWebhook  Trigger = "webhook"
	ByChannel  Trigger = "channel"
	ByRun      Trigger = "run"
	ByReply    Trigger = "reply"
)

// Phase is how far a run has got.
type Phase string

// The phases of a run, in order. A run that could not start goes back to PhaseQueued.
const (
	PhaseAwaitingApproval Phase = "awaiting_approval"
	PhaseQueued           Phase = "queued"
	// PhasePreparing lasts from leaving the queue until the process has started.
	PhasePreparing Phase = "preparing"
	PhaseRunning   Phase = "running"
	PhaseFinished  Phase = "finished"
)

// Outcome is the result of a run. It is empty until the run has one.
type Outcome string

// The outcomes of a run.
const (
	RunSuccess        Outcome = "success"
	RunFailed         Outcome = "failed"
	RunNeedsHuman     Outcome = "needs_human"
	RunTimedOut       Outcome = "timed_out"
	RunSkipped        Outcome = "skipped"
	RunMissed         Outcome = "missed"
	RunReplaced       Outcome = "replaced"
	RunCancelled      Outcome = "cancelled"
	RunInterrupted    Outcome = "interrupted"
	RunBudgetExceeded Outcome = "budget_exceeded"
)

// Outcomes lists every Outcome.
var Outcomes = []Outcome{
	RunSuccess, RunFailed, RunNeedsHuman, RunTimedOut, RunSkipped, RunMissed, RunReplaced, RunCancelled, RunInterrupted, RunBudgetExceeded,
}

// RunRef names a run.
type RunRef struct {
	Harness string
	ID      int64
}

// Record is one firing of a job. It never holds a prompt, an environment or payload data.
type Record struct {
	Harness   string    `json:"harness"`
	RunID     int64     `json:"run_id"`
	Trigger   Trigger   `json:"trigger"`
	Phase     Phase     `json:"phase"`
	Outcome   Outcome   `json:"outcome"`
	QueuedAt  time.Time `json:"queued_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`

	ExitCode    *int   `json:"exit_code,omitempty"`
	Signal      string `json:"signal,omitempty"`
	Reason      Reason `json:"reason,omitempty"`
	Error       string `json:"error,omitempty"`
	MissingPath string `json:"missing_path,omitempty"`
	// Coalesced counts the firings that a shared record stands for, itself included.
	Coalesced int `json:"coalesced,omitempty"`

	Source  string    `json:"source,omitempty"`
	EventID string    `json:"event_id,omitempty"`
	Window  time.Time `json:"window,omitzero"`
	// Group is a keyed hash of the group_by values.
	Group string `json:"group,omitempty"`
	// SubjectKey is set for each event that 0.1.0 did not store, even one with no subject.
	SubjectKey string `json:"subject_key,omitempty"`
	// DeliveryKey names the delivery whose event the run has yet to deal with, if its sender gave it an id.
	DeliveryKey []byte `json:"delivery_key,omitempty"`
	// StagedEvent is the name under which the event file was written, before the run had an id.
	StagedEvent string `json:"staged_event,omitempty"`

	// RetryOf is the run that this one repeats. It belongs to the job RetryFrom, if that is set.
	RetryOf   int64  `json:"retry_of,omitempty"`
	RetryFrom string `json:"retry_from,omitempty"`
	// Attempt counts the automatic retries so far.
	Attempt int `json:"attempt,omitempty"`
	// StartFailures counts the times that the run's event went back to the queue because it could not start.
	StartFailures int `json:"start_failures,omitempty"`
	// Retried is true once another run repeats this one, or replies to it.
	Retried bool `json:"retried,omitempty"`
	// Dismissed is true once a person has said that the run needs no reply or retry.
	Dismissed bool `json:"dismissed,omitempty"`
	// Approved is true once a person has let the run, or the one that it repeats, go on.
	Approved bool `json:"approved,omitempty"`

	Verdict result.Verdict `json:"verdict,omitempty"`
	// Session is the agent's id for the conversation that the run had. Resumes is the one that it must go on with.
	Session string `json:"session,omitempty"`
	Resumes string `json:"resumes,omitempty"`
	// ReplyTo is the run that a reply answers.
	ReplyTo int64 `json:"reply_to,omitempty"`

	// Follows is the run whose end fired this one.
	Follows *event.Run `json:"follows,omitempty"`
	// Iteration counts the rounds of a chain, from 1.
	Iteration int `json:"iteration,omitempty"`
	// Chain names the jobs that led to this run in its iteration, first to last.
	Chain []string `json:"chain,omitempty"`

	// Worktree is the runner's name for the tree that the run works in.
	Worktree string `json:"worktree,omitempty"`
	// SharesWorktree is true if that tree was made for an earlier run of the chain.
	SharesWorktree bool   `json:"shares_worktree,omitempty"`
	Usage          *Usage `json:"usage,omitempty"`
	// OutputPruned is true once the run's log has been removed, although its record is kept.
	OutputPruned bool `json:"output_pruned,omitempty"`
	// KeptForWork is true of a run that is past keep_runs, until what it did in its worktree is known to exist elsewhere.
	KeptForWork bool `json:"kept_for_work,omitempty"`
}

// Ref names the run.
func (r *Record) Ref() RunRef { return RunRef{Harness: r.Harness, ID: r.RunID} }

// Finished reports whether the run has reached its last phase.
func (r *Record) Finished() bool { return r.Phase == PhaseFinished }

// InFlight reports whether the run has left the queue for a runner, and has not ended.
func (r *Record) InFlight() bool { return r.Phase == PhasePreparing || r.Phase == PhaseRunning }

// Word is what a table shows for the run: its outcome once it has finished, and until then its phase.
func (r *Record) Word() string {
	if r.Finished() {
		return string(r.Outcome)
	}
	return string(r.Phase)
}

// FollowedUp reports whether the run has been retried, replied to or dismissed.
func (r *Record) FollowedUp() bool { return r.Retried || r.Dismissed }

// NeedsRetry reports whether `retry --failed` repeats the run.
func (r *Record) NeedsRetry() bool {
	switch {
	case r.FollowedUp() || r.Reason == ReasonEventLost:
		return false
	case r.Reason == ReasonRecordLost:
		// One that started may well have succeeded.
		return r.StartedAt.IsZero()
	case r.Outcome == RunCancelled:
		return r.Reason == ReasonRemoved
	}
	return r.Outcome == RunFailed || r.Outcome == RunTimedOut || r.Outcome == RunInterrupted
}

// WaitsForPerson reports whether the run awaits approval, or needs a human and has not been followed up.
func (r *Record) WaitsForPerson() bool {
	return r.Phase == PhaseAwaitingApproval || r.Outcome == RunNeedsHuman && !r.FollowedUp()
}

// EndsRejectedLoop reports whether the record is of a round that max_iterations skipped, although the last verdict was reject.
func (r *Record) EndsRejectedLoop() bool {
	return r.Reason == ReasonMaxIterations && r.Follows != nil && r.Follows.Verdict == string(result.Reject)
}

// IsOpenFailure reports whether the run has left its work undone, and has not been followed up.
func (r *Record) IsOpenFailure() bool {
	undone := r.Outcome == RunFailed || r.Outcome == RunBudgetExceeded || r.EndsRejectedLoop()
	return r.NeedsRetry() || undone && !r.FollowedUp()
}

// IsOpen reports whether the run has ended, and still needs a person to follow it up.
func (r *Record) IsOpen() bool { return r.Finished() && (r.WaitsForPerson() || r.IsOpenFailure()) }

// Unhandled reports whether the run's event has not been dealt with. keep_runs spares such an event.
func (r *Record) Unhandled() bool { return r.EventID != "" && r.NeedsRetry() }

// NeedsWorktree reports whether pruning must leave the run's tree: its output is kept, or a retry would work there.
func (r *Record) NeedsWorktree() bool { return !r.OutputPruned || r.SharesWorktree && r.Unhandled() }

// EarlierRun names the run from whose files this run's event is made, if there is one.
func (r *Record) EarlierRun() (earlier RunRef, ok bool) {
	switch {
	case r.RetryOf != 0:
		return RunRef{Harness: cmp.Or(r.RetryFrom, r.Harness), ID: r.RetryOf}, r.EventID != ""
	case r.Follows != nil:
		return RunRef{Harness: r.Follows.Harness, ID: r.Follows.RunID}, true
	}
	return RunRef{}, false
}

// recordFields is a Record without its JSON methods.
type recordFields Record

// MarshalJSON gives an unfinished run its phase as its outcome, with "running" for "preparing". Programs rely on that.
func (r Record) MarshalJSON() ([]byte, error) {
	r.Outcome = Outcome(r.Word())
	if r.Phase == PhasePreparing {
		r.Outcome = Outcome(PhaseRunning)
	}
	return json.Marshal(recordFields(r))
}

// UnmarshalJSON also reads a record of format 1, which has no phase.
func (r *Record) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*recordFields)(r)); err != nil {
		return err
	}
	if r.Phase == "" {
		r.Phase = Phase(r.Outcome)
		if r.Phase != PhaseQueued && r.Phase != PhaseRunning {
			r.Phase = PhaseFinished
		}
		r.SharesWorktree = r.Worktree != "" && !strings.HasSuffix(r.Worktree, fmt.Sprintf("/%s/%d", r.Harness, r.RunID))
	}
	if !r.Finished() {
		r.Outcome = ""
	}
	return nil
}

// Tokens counts tokens by kind. Input leaves out cached tokens.
type Tokens struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cache_read"`
	CacheWrite int64 `json:"cache_write"`
}

// Total sums every kind.
func (t Tokens) Total() int64 { return t.Input + t.Output + t.CacheRead + t.CacheWrite }

// Usage is what an agent did. A value that is not known is nil, never zero.
type Usage struct {
	ModelCalls  int            `json:"model_calls"`
	ModelErrors map[string]int `json:"model_errors,omitempty"`
	ToolCalls   int            `json:"tool_calls"`
	DeniedTools int            `json:"denied_tools,omitempty"`
	Tokens      *Tokens        `json:"tokens,omitempty"`
	CostUSD     *float64       `json:"cost_usd,omitempty"`
	Transcript  string         `json:"transcript,omitempty"`
}

// DayUsage is what one harness used on one local day.
type DayUsage struct {
	Day     string   `json:"day"`
	Harness string   `json:"harness"`
	Runs    int      `json:"runs"`
	Tokens  *int64   `json:"tokens,omitempty"`
	CostUSD *float64 `json:"cost_usd,omitempty"`
}
