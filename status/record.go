package status

import "time"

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
)

// Outcome is where a run stands.
type Outcome string

// The outcomes of a run.
const (
	RunQueued         Outcome = "queued"
	RunRunning        Outcome = "running"
	RunSuccess        Outcome = "success"
	RunFailed         Outcome = "failed"
	RunTimedOut       Outcome = "timed_out"
	RunSkipped        Outcome = "skipped"
	RunMissed         Outcome = "missed"
	RunReplaced       Outcome = "replaced"
	RunCancelled      Outcome = "cancelled"
	RunInterrupted    Outcome = "interrupted"
	RunBudgetExceeded Outcome = "budget_exceeded"
)

// Finished reports whether the outcome is final.
func (o Outcome) Finished() bool { return o != RunQueued && o != RunRunning }

// Retriable reports whether `retry --failed` picks a run with this outcome.
func (o Outcome) Retriable() bool { return o == RunFailed || o == RunTimedOut || o == RunInterrupted }

// Record is one firing of a job. It never holds a prompt, an environment or payload data.
type Record struct {
	Harness   string    `json:"harness"`
	RunID     int64     `json:"run_id"`
	Trigger   Trigger   `json:"trigger"`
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
	// RetryOf is the run that this one repeats, and Attempt counts the automatic retries so far.
	RetryOf int64 `json:"retry_of,omitempty"`
	Attempt int   `json:"attempt,omitempty"`
	// Iteration counts the rounds of a chain, from 1.
	Iteration int `json:"iteration,omitempty"`
	// Chain names the jobs that led to this run in its iteration, first to last.
	Chain    []string `json:"chain,omitempty"`
	Worktree string   `json:"worktree,omitempty"`
	Usage    *Usage   `json:"usage,omitempty"`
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
