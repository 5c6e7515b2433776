package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"harness/runtime/runner"
	"harness/schema"
	"harness/schema/result"
	"harness/status"
)

// Process is a process that is starting, running, or ended and not yet reaped.
// Its points in time are on the Awake clock.
type Process struct {
	Token   string        `json:"token"`
	Handle  runner.Handle `json:"handle,omitempty"`
	Harness string        `json:"harness"`
	Seq     int64         `json:"seq"`
	// Run is nil for a process that has no record.
	Run  *status.Record `json:"run,omitempty"`
	Spec ProcessSpec    `json:"terms"`
	// Began is when its start was planned. TimedFrom is when its timeouts began to count, or 0.
	Began     time.Duration `json:"began"`
	TimedFrom time.Duration `json:"timed_from,omitempty"`
	Stop      *Stop         `json:"stop,omitempty"`
	// Counted is the part of the meter that is in the daily totals.
	Counted Spend  `json:"counted,omitzero"`
	Health  Health `json:"health,omitzero"`

	// The controller observes the rest, and a new one does so afresh.

	// Started is nil until the runner has started the process.
	Started    *runner.Started `json:"-"`
	Killed     bool            `json:"-"`
	LastOutput time.Duration   `json:"-"`
	Meter      Meter           `json:"-"`
	Exit       *Exit           `json:"-"`
}

// ProcessSpec is what a process keeps of the definition that started it.
type ProcessSpec struct {
	Generation       int64             `json:"generation"`
	ExecDigest       string            `json:"exec_digest"`
	Kind             schema.Kind       `json:"kind"`
	StopGrace        time.Duration     `json:"stop_grace"`
	StopPolicy       runner.StopPolicy `json:"stop_policy,omitzero"`
	After            []string          `json:"after,omitempty"`
	Timeout          time.Duration     `json:"timeout,omitempty"`
	StallTimeout     time.Duration     `json:"stall_timeout,omitempty"`
	MaxTokens        int64             `json:"max_tokens,omitempty"`
	MaxCostUSD       float64           `json:"max_cost_usd,omitempty"`
	ReadsTranscripts bool              `json:"observed,omitempty"`
	CostAtEnd        bool              `json:"cost_at_end,omitempty"`
	// IgnoresDenied is on_denied = "ignore", and Continues is conversation = "continue".
	IgnoresDenied bool `json:"ignores_denied,omitempty"`
	Continues     bool `json:"continues,omitempty"`
}

// setStopping takes the keys that say how and when the process is stopped.
func (s *ProcessSpec) setStopping(def *schema.Harness) {
	s.StopGrace = def.StopGrace
	s.StopPolicy = runner.StopPolicyOf(def)
	s.After = def.After
}

// Stop is a termination in progress.
type Stop struct {
	Reason   status.Reason `json:"reason"`
	At       time.Duration `json:"at"`
	Deadline time.Duration `json:"deadline"`
}

// NotStarted says why a process never began.
type NotStarted string

// The causes of a process that never began.
const (
	// Withdrawn is a start that a stop or a controller's crash came before.
	Withdrawn NotStarted = "withdrawn"
	// SetupFault is the machine's or the config's, so the next event would meet it too.
	SetupFault NotStarted = "setup"
	// EventFault is the event's own.
	EventFault NotStarted = "event"
)

// Exit is how a process ended, or why it never began.
type Exit struct {
	status.Exit

	Awake time.Duration
	// NotStarted is empty for a process that began, or may have.
	NotStarted NotStarted
	// Reason is set for a start that failed, and for a process that is lost or was killed for a limit.
	Reason      status.Reason
	MissingPath string
	// Leftovers counts the descendants that a resident left behind.
	Leftovers int
	Findings  runner.Findings
}

// ExitOf gives the planner's form to what a runner has reported.
func ExitOf(e runner.Exit) *Exit {
	exit := &Exit{Exit: status.Exit{At: e.At, Code: e.Code, Signal: e.Signal}, Awake: e.Awake, Leftovers: e.Leftovers, Findings: e.Findings}
	if e.Exceeded != "" {
		exit.Reason = status.Reason(e.Exceeded)
		exit.Error = "was killed for going over " + e.Exceeded
	}
	return exit
}

func (e *Exit) succeeded() bool { return e.Code != nil && *e.Code == 0 && e.Reason == "" }

// Meter is what the runner has seen of a process's agent.
type Meter struct {
	// Usage is nil until something has been seen.
	Usage *status.Usage
	Model *Model
	// Unpriced lists the models that have used tokens at no known cost.
	Unpriced []string
	// Ambiguous is true when a transcript that may be the process's was credited to nobody.
	Ambiguous bool
	// Gap is any other cause for which Usage may be short.
	Gap result.Gap
	// PartialUSD is the part of the cost that is known, while the whole is not.
	PartialUSD   float64
	LastActivity time.Duration
}

// Model says how the last model call went.
type Model struct {
	// ErrorClass is "" if it succeeded.
	ErrorClass string    `json:"error_class,omitempty"`
	ResetAt    time.Time `json:"reset_at,omitzero"`
}

// Spend is an amount of tokens and money.
type Spend struct {
	Tokens  int64   `json:"tokens,omitempty"`
	CostUSD float64 `json:"cost_usd,omitempty"`
}

func (m Meter) spend() Spend {
	s := Spend{CostUSD: m.PartialUSD}
	if m.Usage != nil && m.Usage.Tokens != nil {
		s.Tokens = m.Usage.Tokens.Total()
	}
	if m.Usage != nil && m.Usage.CostUSD != nil {
		s.CostUSD = *m.Usage.CostUSD
	}
	return s
}

// spawn adds a process and asks for its start. run is nil for a process that has no record.
func (p *planner) spawn(run *status.Record, why status.Reason) {
	spec := ProcessSpec{
		Generation: p.state.Generation, ExecDigest: p.desired.ExecDigest, Kind: p.def.Kind,
		ReadsTranscripts: p.def.Observed() != "", CostAtEnd: p.desired.CostAtEnd,
	}
	spec.setStopping(p.def)
	if run != nil {
		spec.Timeout = p.def.Timeout
		spec.StallTimeout = p.def.StallTimeout
		spec.MaxTokens = p.def.MaxTokens
		spec.MaxCostUSD = p.def.MaxCostUSD
		spec.IgnoresDenied = p.def.OnDenied == schema.DeniedIgnore
		spec.Continues = p.def.Conversation == schema.ConversationContinue
	}
	p.state.Spawns++
	proc := Process{
		Token: fmt.Sprintf("%s:%s:%d", p.world.Epoch, p.desired.Name, p.state.Spawns), Handle: p.world.Handle,
		Harness: p.desired.Name, Seq: p.state.Spawns, Run: run, Spec: spec, Began: p.world.Awake,
	}
	p.state.Processes = append(p.state.Processes, proc)
	p.doTo(proc, Start, why)
}

// recordStarts moves each run whose process has started to PhaseRunning.
func (p *planner) recordStarts() {
	for i := range p.state.Processes {
		proc := &p.state.Processes[i]
		if proc.Started == nil || proc.Run == nil || proc.Run.Phase != status.PhasePreparing {
			continue
		}
		run := *proc.Run
		run.Phase = status.PhaseRunning
		proc.Run = &run
		proc.TimedFrom = cmp.Or(proc.TimedFrom, p.world.Awake)
		p.state.StartHold = StartHold{}
		if proc.Exit != nil {
			continue
		}
		if run.StartFailures > 0 {
			p.state.LastRun = &run
		}
		p.replaceLastRun(&run)
		p.do(Action{Op: WriteRunning, Record: &run})
	}
}

// terminate begins to stop a process, unless that has begun.
func (p *planner) terminate(proc *Process, why status.Reason) {
	if proc.Stop != nil || proc.Exit != nil {
		return
	}
	if proc.Run == nil && p.def != nil {
		proc.Spec.setStopping(p.def)
	}
	proc.Stop = &Stop{Reason: why, At: p.world.Awake, Deadline: p.world.Awake + proc.Spec.StopGrace}
	p.doTo(*proc, Terminate, why)
}

func (p *planner) terminateAll(why status.Reason) {
	for i := range p.state.Processes {
		p.terminate(&p.state.Processes[i], why)
	}
}

// killOverdue kills what has outlived its grace.
func (p *planner) killOverdue() {
	for i := range p.state.Processes {
		proc := &p.state.Processes[i]
		if proc.Stop != nil && !proc.Killed && !p.waitUntil(proc.Stop.Deadline) {
			proc.Killed = true
			p.doTo(*proc, Kill, status.ReasonGraceOver)
		}
	}
}

// reap removes each process that has ended, and decides what follows from that.
func (p *planner) reap() {
	all := p.state.Processes
	p.state.Processes = slices.DeleteFunc(slices.Clone(all), func(proc Process) bool { return proc.Exit != nil })
	for _, proc := range all {
		if proc.Exit == nil {
			continue
		}
		p.state.LastUsage = proc.Meter.Usage
		p.state.LastModel = cmp.Or(proc.Meter.Model, p.state.LastModel)
		if proc.Run != nil {
			p.runExited(proc)
		} else {
			p.residentExited(proc)
		}
		p.holdIfUnpriced(proc)
		p.doTo(proc, Release, status.ReasonExited)
	}
}
