// Package plan makes every decision of the daemon, with no I/O. From what is
// desired, what is observed and the time, it gives the actions to take, what
// will be observed once they are taken, and when to look again.
package plan

import (
	"slices"
	"time"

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

// World is the time, and what the rest of the fleet means for one harness.
type World struct {
	// Wall judges schedules, hours and days, in its own zone unless they name one.
	Wall time.Time
	// Awake stands still in suspend and judges every duration.
	Awake time.Duration
	// Woke is when, on the Awake clock, the machine last came out of suspend.
	Woke time.Duration
	// Epoch makes this controller's tokens differ from every other's.
	Epoch string
	// Draining is true once the daemon has been told to stop.
	Draining bool
	// Slots is how many runs may start under the daemon's max_parallel.
	Slots int
	// Blocked lists the harnesses in "after" that are not ready.
	Blocked []string
	// QuotaUntil is when the usage limit of the harness's quota_group resets.
	QuotaUntil time.Time
	// FleetCost is today's cost of all harnesses, and FleetCap its cap or 0.
	FleetCost, FleetCap float64
	Prices              map[string]schema.Price
	Dir                 status.Dir
}

// Op is the kind of an Action.
type Op string

// The kinds of action. None waits for its effect.
const (
	// Start spawns Process.
	Start Op = "start"
	// Terminate sends SIGTERM to the tree of Process, and Kill sends SIGKILL.
	Terminate Op = "terminate"
	Kill      Op = "kill"
	// Release acknowledges the exit of Process.
	Release Op = "release"
	// Probe runs the health check of Process.
	Probe Op = "probe"
	// Write stores Record.
	Write Op = "record"
	// Repeat gives the new Record the event of the run that it repeats.
	Repeat Op = "retry"
	// Chain fires the jobs that follow Record, which has ended for good.
	Chain Op = "chain"
	// Prune deletes the Count finished records that ended longest ago.
	Prune Op = "prune"
	// Notify raises Alert.
	Notify Op = "notify"
)

// Action is one step, and the reason for it.
type Action struct {
	Op      Op
	Reason  status.Reason
	Process *Process
	Record  *status.Record
	Count   int
	Alert   schema.Alert
	Text    string
}

// Verdict is the status that a plan leaves a harness in.
type Verdict struct {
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
	After   Observed
	Verdict Verdict
	// Wake is when to plan again, on the Awake clock; zero if only an event can change anything.
	Wake time.Duration
	// WantsSlot is when the run was queued that only World.Slots holds back.
	WantsSlot time.Time
}

// pass is one act of planning. It changes its own copy of what is observed.
type pass struct {
	Desired
	World
	Observed

	result Result
}

func begin(d Desired, o Observed, w World) *pass {
	o.Processes = slices.Clone(o.Processes)
	return &pass{Desired: d, World: w, Observed: o}
}

func (p *pass) end() Result {
	p.result.After = p.Observed
	return p.result
}

// Plan decides what to do about one harness. It changes none of its arguments,
// and planning again from its After, at the same time, gives no actions.
func Plan(d Desired, o Observed, w World) Result {
	p := begin(d, o, w)
	p.noteEdit()
	p.account()
	p.reap()
	if p.isJob() {
		p.planJob()
	} else {
		p.Schedule = ""
		p.cancelQueue(status.ReasonRemoved)
		p.planResident()
	}
	p.watchRuns()
	p.escalate()
	p.prune()
	return p.end()
}

func (p *pass) isJob() bool { return p.Def != nil && p.Def.IsJob() }

func (p *pass) do(a Action) { p.result.Actions = append(p.result.Actions, a) }

// on returns an action on a process as it is now.
func on(op Op, proc Process, why status.Reason) Action {
	return Action{Op: op, Process: &proc, Reason: why}
}

func (p *pass) alert(alert schema.Alert, r *status.Record, text string) {
	p.do(Action{Op: Notify, Alert: alert, Record: r, Text: text})
}

// reached reports whether the Awake clock is at t, and if not asks to be woken then.
func (p *pass) reached(t time.Duration) bool {
	if p.Awake >= t {
		return true
	}
	if p.result.Wake == 0 || t < p.result.Wake {
		p.result.Wake = t
	}
	return false
}

// passed is reached for the wall clock. The zero time has always passed.
func (p *pass) passed(t time.Time) bool {
	return !t.After(p.Wall) || p.reached(p.Awake+min(t.Sub(p.Wall), 24*time.Hour))
}

func (p *pass) wallAt(awake time.Duration) time.Time { return p.Wall.Add(awake - p.Awake) }

// noteEdit counts a new generation, and lets an edit retry at once.
func (p *pass) noteEdit() {
	if p.Digest == p.SeenDigest {
		return
	}
	if p.Def != nil {
		p.Generation++
	}
	// What has completed stays so, unless it would now run differently or for ever.
	if p.Def == nil || (!p.Def.IsOneShot() && (p.Settled == status.Failed || p.ExecDigest != p.SeenExec || p.Def.Restart == schema.RestartAlways)) {
		p.Settled = ""
	}
	if p.Def == nil || !p.Def.IsOneShot() || p.Def.IsJob() {
		p.Requested = false
	}
	p.SeenDigest, p.SeenExec = p.Digest, p.ExecDigest
	p.Backoff, p.Unpriced = Backoff{}, nil
}

// terminate begins to stop a process, unless that has begun.
func (p *pass) terminate(proc *Process, why status.Reason) {
	if proc.Stop != nil || proc.Exit != nil {
		return
	}
	grace := proc.Terms.StopGrace
	if proc.Run == nil && p.Def != nil {
		grace = p.Def.StopGrace
	}
	proc.Stop = &Stop{Reason: why, At: p.Awake, Deadline: p.Awake + grace}
	p.do(on(Terminate, *proc, why))
}

// escalate kills what has outlived its grace.
func (p *pass) escalate() {
	for i := range p.Processes {
		proc := &p.Processes[i]
		if proc.Stop != nil && !proc.Killed && p.reached(proc.Stop.Deadline) {
			proc.Killed = true
			p.do(on(Kill, *proc, status.ReasonGraceOver))
		}
	}
}

// reap takes each process that has ended off the books.
func (p *pass) reap() {
	all := p.Processes
	p.Processes = slices.DeleteFunc(slices.Clone(all), func(proc Process) bool { return proc.Exit != nil })
	for _, proc := range all {
		if proc.Exit == nil {
			continue
		}
		p.LastUsage, p.LastModel = proc.Meter.Usage, proc.Meter.Model.or(p.LastModel)
		switch {
		case proc.Exit.NeverSpawned && proc.Stop == nil:
			p.requeue(proc.Run)
		case proc.Run != nil:
			p.finishRun(proc)
		default:
			p.residentExited(proc)
		}
		p.noteUnpriced(proc)
		p.do(on(Release, proc, status.ReasonExited))
	}
}
