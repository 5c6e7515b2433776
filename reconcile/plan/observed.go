package plan

import (
	"fmt"
	"slices"
	"time"

	"harness/schema"
	"harness/status"
)

// Observed is all that is known of one harness. Its JSON form is stored, so a
// field may be added but not renamed. What it points to is never modified.
type Observed struct {
	Memo

	Processes []Process `json:"processes,omitempty"`
	// Queue mirrors the harness's queued records: retries first, then oldest first.
	Queue []*status.Record `json:"-"`
}

// Memo is what the planner remembers of a harness.
type Memo struct {
	Generation int64  `json:"generation"`
	SeenDigest string `json:"digest,omitempty"`
	SeenExec   string `json:"exec_digest,omitempty"`
	// Spawns numbers the processes, so that one seen again after a crash is known.
	Spawns  int64               `json:"spawns,omitempty"`
	History []status.Transition `json:"history,omitempty"`

	Backoff  Backoff `json:"backoff,omitzero"`
	Restarts int     `json:"restarts,omitempty"`
	Failures int     `json:"failures,omitempty"`
	// Next is the reason for the next start of a resident, if that will be a restart.
	Next status.Reason `json:"next,omitempty"`
	// Settled is Failed or Completed when no restart follows the last exit.
	Settled  status.State `json:"settled,omitempty"`
	LastExit *status.Exit `json:"last_exit,omitempty"`
	// Requested is true from `start` of a one-shot that is no job until it settles.
	Requested bool `json:"requested,omitempty"`
	// ClosedAt is when a running resident was first seen outside its hours.
	ClosedAt time.Time `json:"closed_at,omitzero"`

	// Mark is the time up to which the windows of Schedule are decided.
	Schedule  string         `json:"schedule,omitempty"`
	Mark      time.Time      `json:"mark,omitzero"`
	LastRunID int64          `json:"last_run_id,omitempty"`
	Finished  int            `json:"finished,omitempty"`
	LastRun   *status.Record `json:"last_run,omitempty"`

	Today     status.DayUsage `json:"today,omitzero"`
	LastUsage *status.Usage   `json:"last_usage,omitempty"`
	LastModel *Model          `json:"last_model,omitempty"`
	// Unpriced is set when a run under a cost cap had a cost that is not known.
	Unpriced *Unpriced `json:"unpriced,omitempty"`
	Quota    Quota     `json:"quota,omitzero"`
}

const maxHistory = 16

// Remember adds a verdict to the history if it differs from the one before.
func (m *Memo) Remember(v Verdict, at time.Time) {
	if n := len(m.History); n > 0 && m.History[n-1].State == v.State && m.History[n-1].Reason == v.Reason {
		return
	}
	kept := m.History[max(0, len(m.History)+1-maxHistory):]
	m.History = append(slices.Clip(kept), status.Transition{At: at, State: v.State, Reason: v.Reason, Message: v.Message})
}

// Unpriced names the models that would make a cost known if they had a price.
type Unpriced struct {
	Models []string `json:"models,omitempty"`
	// Ambiguous is true when no price would help, because its transcript was not found.
	Ambiguous bool `json:"ambiguous,omitempty"`
}

// Quota is a wait for a usage limit to reset.
type Quota struct {
	Until  time.Time `json:"until,omitzero"`
	Streak int       `json:"streak,omitempty"`
}

// Process is a process that is starting, running, or ended and not yet reaped.
type Process struct {
	Token   string `json:"token"`
	Harness string `json:"harness"`
	Seq     int64  `json:"seq"`
	// Run is nil for a process that has no record.
	Run   *status.Record `json:"run,omitempty"`
	Terms Terms          `json:"terms"`
	// Began is on the Awake clock, as are the other durations here.
	Began time.Duration `json:"began"`
	Stop  *Stop         `json:"stop,omitempty"`
	// Counted is the part of the meter that is in the daily totals.
	Counted Spend  `json:"counted,omitzero"`
	Health  Health `json:"health,omitzero"`

	// The controller observes the rest, and a new one does so afresh.

	// PID is 0 until the spawn has succeeded.
	PID        int           `json:"-"`
	Killed     bool          `json:"-"`
	LastOutput time.Duration `json:"-"`
	Meter      Meter         `json:"-"`
	Exit       *Exit         `json:"-"`
}

// Terms is what a process keeps of the definition that started it.
type Terms struct {
	Generation   int64         `json:"generation"`
	ExecDigest   string        `json:"exec_digest"`
	Kind         schema.Kind   `json:"kind"`
	StopGrace    time.Duration `json:"stop_grace"`
	Timeout      time.Duration `json:"timeout,omitempty"`
	StallTimeout time.Duration `json:"stall_timeout,omitempty"`
	MaxTokens    int64         `json:"max_tokens,omitempty"`
	MaxCostUSD   float64       `json:"max_cost_usd,omitempty"`
	Observed     bool          `json:"observed,omitempty"`
	CostAtEnd    bool          `json:"cost_at_end,omitempty"`
}

// Stop is a termination in progress.
type Stop struct {
	Reason   status.Reason `json:"reason"`
	At       time.Duration `json:"at"`
	Deadline time.Duration `json:"deadline"`
}

// Exit is how a process ended, or why it never began.
type Exit struct {
	status.Exit

	Awake time.Duration
	// Reason is set when the process never began.
	Reason      status.Reason
	MissingPath string
	// NeverSpawned is true for a start that was committed, but that a crash kept from the keeper.
	NeverSpawned bool
}

func (e *Exit) succeeded() bool { return e.Code != nil && *e.Code == 0 }

// Meter is what the observer has seen of a process's agent.
type Meter struct {
	// Usage is nil until something has been seen.
	Usage *status.Usage
	Model *Model
	// Unpriced lists the models that have used tokens at no known cost.
	Unpriced []string
	// Ambiguous is true when a transcript that may be the process's was credited to nobody.
	Ambiguous    bool
	LastActivity time.Duration
}

// Model says how the last model call went.
type Model struct {
	// ErrorClass is "" if it succeeded.
	ErrorClass string    `json:"error_class,omitempty"`
	ResetAt    time.Time `json:"reset_at,omitzero"`
}

func (m *Model) or(other *Model) *Model {
	if m != nil {
		return m
	}
	return other
}

// Spend is an amount of tokens and money.
type Spend struct {
	Tokens  int64   `json:"tokens,omitempty"`
	CostUSD float64 `json:"cost_usd,omitempty"`
}

func (m Meter) spend() Spend {
	var s Spend
	if m.Usage != nil && m.Usage.Tokens != nil {
		s.Tokens = m.Usage.Tokens.Total()
	}
	if m.Usage != nil && m.Usage.CostUSD != nil {
		s.CostUSD = *m.Usage.CostUSD
	}
	return s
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

// With returns o with a process that it had no record of.
func (o Observed) With(proc Process) Observed {
	o.Processes, o.Spawns = append(slices.Clip(o.Processes), proc), max(o.Spawns, proc.Seq)
	if proc.Run != nil {
		o.LastRunID = max(o.LastRunID, proc.Run.RunID)
	}
	return o
}

// Model returns how the latest model call went, or nil if none was seen.
func (o *Observed) Model() *Model {
	model := o.LastModel
	for _, proc := range o.Processes {
		model = proc.Meter.Model.or(model)
	}
	return model
}

// spawn adds a process and asks for its start.
func (p *pass) spawn(run *status.Record, why status.Reason) {
	p.Spawns++
	proc := Process{
		Token: fmt.Sprintf("%s:%s:%d", p.Epoch, p.Name, p.Spawns), Harness: p.Name, Seq: p.Spawns, Run: run, Began: p.Awake,
		Terms: Terms{
			Generation: p.Generation, ExecDigest: p.ExecDigest, Kind: p.Def.Kind, StopGrace: p.Def.StopGrace,
			Observed: p.Def.Observed() != "", CostAtEnd: p.CostAtEnd,
		},
	}
	if run != nil {
		proc.Terms.Timeout, proc.Terms.StallTimeout = p.Def.Timeout, p.Def.StallTimeout
		proc.Terms.MaxTokens, proc.Terms.MaxCostUSD = p.Def.MaxTokens, p.Def.MaxCostUSD
	}
	p.Processes = append(p.Processes, proc)
	p.do(on(Start, proc, why))
}
