// Package plan makes every decision of the daemon, with no I/O. From what is
// desired, what is observed and the time, it gives the actions to take, what
// will be observed once they are taken, and when to plan again.
package plan

import (
	"slices"
	"time"

	"harness/runtime/runner"
	"harness/schema"
	"harness/status"
)

// Desired is what config and the operator ask of one harness.
type Desired struct {
	Name string
	// Def is nil once the harness is no longer declared.
	Def                *schema.Harness
	Digest, ExecDigest string
	// Wanted says whether a resident should run, and Why says who decided.
	Wanted bool
	Why    status.Reason
	Paused bool
	// AnyHourUntil lets a resident run outside its operating hours.
	AnyHourUntil time.Time
	// NeverPriced is true when its CLI reports no cost and [price] does not cover it.
	NeverPriced bool
	// NoTokens is true when its CLI keeps no count of tokens.
	NoTokens bool
	// CostAtEnd is true when its CLI reports a cost only as it exits.
	CostAtEnd bool
}

// World is the time, and what the rest of the daemon means for one harness.
type World struct {
	// Wall judges schedules, hours and days, in its own zone unless they name one.
	Wall time.Time
	// ZoneChanged is when the zone of Wall last changed, in the zone that held until then; or zero.
	ZoneChanged time.Time
	// Awake stands still in suspend and judges every duration.
	Awake time.Duration
	// Woke is when, on the Awake clock, the machine last came out of suspend.
	Woke time.Duration
	// Epoch makes this controller's tokens differ from every other's.
	Epoch string
	// Handle is the runner's, for a process that starts now.
	Handle runner.Handle
	// WorktreeFor is the runner's name for a run's own worktree.
	WorktreeFor func(harness string, runID int64) string
	// Draining is true once the daemon has been told to stop.
	Draining bool
	// Slots is how many runs may start under the daemon's max_parallel.
	Slots int
	// Blocked lists the harnesses in "after" that are not ready.
	Blocked []string
	// Dependents lists the harnesses that have this one in "after", and are to stop but still run.
	Dependents []string
	// QuotaUntil is when the usage limit of the harness's quota_group resets.
	QuotaUntil time.Time
	// Takeovers lists those of every harness.
	Takeovers []*Takeover
	// FleetCost is today's cost of all harnesses, and FleetCap its cap or 0.
	FleetCost, FleetCap float64
	Prices              map[string]schema.Price
}

// Op is the kind of an Action.
type Op string

// The kinds of action. None waits for its effect.
const (
	// Start starts Process.
	Start Op = "start"
	// Terminate asks Process to end, and Kill ends it.
	Terminate Op = "terminate"
	Kill      Op = "kill"
	// Release acknowledges the exit of Process.
	Release Op = "release"
	// Probe runs the health check of Process.
	Probe Op = "probe"
	// Write stores Record, which is new or in a new phase. Nothing else of the plan holds unless that succeeds.
	Write Op = "write"
	// WriteRunning stores Record, whose process has started. Recovery does not depend on it.
	WriteRunning Op = "write running"
	// Rewrite stores Record, which had finished before and is now repeated or dismissed.
	Rewrite Op = "rewrite"
	// PlaceEvent gives the new Record its event file.
	PlaceEvent Op = "place event"
	// KeepConversation remembers the session of Record, for the next run of its group.
	KeepConversation Op = "keep conversation"
	// Chain fires the jobs that follow Record, which has ended and is not repeated.
	Chain Op = "chain"
	// Notify raises Alert.
	Notify Op = "notify"
)

// Action is one step, and the reason for it.
type Action struct {
	Op      Op
	Reason  status.Reason
	Process *Process
	Record  *status.Record
	Alert   schema.Alert
	Text    string
}

// Status is the state that a plan leaves a harness in, and why.
type Status struct {
	State   status.State
	Ready   bool
	Reason  status.Reason
	Message string
	// Until is when the wait that Reason names ends, if that is known.
	Until   time.Time
	NextRun time.Time
}

// Result is the outcome of planning.
type Result struct {
	Actions []Action
	// After is what will be observed once the actions are taken.
	After  Observed
	Status Status
	// RequeueAt is when to plan again, on the Awake clock; zero if only an event can change anything.
	RequeueAt time.Duration
	// WantsSlot is when the run was queued that only World.Slots holds back.
	WantsSlot time.Time
}

// planner makes one plan. It changes its own copy of what is observed.
type planner struct {
	desired Desired
	// def is desired.Def.
	def    *schema.Harness
	world  World
	state  Observed
	result Result
}

func newPlanner(d Desired, o Observed, w World) *planner {
	o.Processes = slices.Clone(o.Processes)
	return &planner{desired: d, def: d.Def, world: w, state: o}
}

func (p *planner) end() Result {
	p.result.After = p.state
	return p.result
}

// Plan decides what to do about one harness. It changes none of its arguments,
// and planning again from its After, at the same time, gives no actions.
func Plan(d Desired, o Observed, w World) Result {
	p := newPlanner(d, o, w)
	p.applyEdit()
	p.account()
	p.recordStarts()
	p.reap()
	if p.isJob() {
		p.planJob()
	} else {
		p.retireJob()
		p.planResident()
	}
	p.enforceLimits()
	p.killOverdue()
	return p.end()
}

func (p *planner) isJob() bool { return p.def != nil && p.def.IsJob() }

func (p *planner) do(a Action) { p.result.Actions = append(p.result.Actions, a) }

// doTo adds an action on a process as it is now.
func (p *planner) doTo(proc Process, op Op, why status.Reason) {
	p.do(Action{Op: op, Process: &proc, Reason: why})
}

// alert raises an alert about the harness, or about one of its runs unless r is nil.
func (p *planner) alert(alert schema.Alert, r *status.Record, text string) {
	p.do(Action{Op: Notify, Alert: alert, Record: r, Text: text})
}

// waitUntil asks for another plan at t, on the Awake clock. It returns false if t has come.
func (p *planner) waitUntil(t time.Duration) (waiting bool) {
	if p.world.Awake >= t {
		return false
	}
	if p.result.RequeueAt == 0 || t < p.result.RequeueAt {
		p.result.RequeueAt = t
	}
	return true
}

// waitUntilWall is waitUntil for the wall clock. The zero time has always come.
func (p *planner) waitUntilWall(t time.Time) (waiting bool) {
	return t.After(p.world.Wall) && p.waitUntil(p.world.Awake+min(t.Sub(p.world.Wall), 24*time.Hour))
}

func (p *planner) wallAt(awake time.Duration) time.Time {
	return p.world.Wall.Add(awake - p.world.Awake)
}

// applyEdit counts a new generation, and lets whatever had failed be tried again at once.
func (p *planner) applyEdit() {
	s := &p.state
	if p.desired.Digest == s.SeenDigest {
		return
	}
	if p.def != nil {
		s.Generation++
	}
	if p.def == nil || p.editRevives() {
		s.Terminal = ""
	}
	if p.def == nil || !p.def.IsOneShot() || p.def.IsJob() {
		s.Requested = false
	}
	s.SeenDigest = p.desired.Digest
	s.SeenExec = p.desired.ExecDigest
	s.Backoff = Backoff{}
	s.StartHold.RetryAt = 0
	if s.Quota.Auth {
		s.Quota.Until = time.Time{}
	}
	s.WentToBackground = false
	s.Unpriced = nil
	s.Skipped = nil
}

// editRevives reports whether an edit starts a resident that had ended. One that
// has completed stays so, unless it would now run differently or for ever.
func (p *planner) editRevives() bool {
	if p.def.IsOneShot() {
		return false
	}
	return p.state.Terminal == status.Failed || p.desired.ExecDigest != p.state.SeenExec || p.def.Restart == schema.RestartAlways
}
