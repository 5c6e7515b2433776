package plan

import (
	"slices"
	"time"

	"harness/schema"
	"harness/status"
)

// StartHold holds a job's queue after a run could not start through no fault of its
// event. One run is tried after each back-off, and the first that starts ends the hold.
type StartHold struct {
	// Failures counts the tries so far. It is 0 when there is no hold.
	Failures int           `json:"failures,omitempty"`
	Reason   status.Reason `json:"reason,omitempty"`
	Error    string        `json:"error,omitempty"`
	// RetryAt is on the Awake clock.
	RetryAt time.Duration `json:"retry_at,omitempty"`
}

// isBareTrigger reports whether a run was fired by hand with no event. It has nothing to
// lose, and a person waits for the answer, so it is tried at once and is not queued again.
func isBareTrigger(r *status.Record) bool { return r.Trigger == status.ByManual && r.EventID == "" }

// startHold returns the status of a job under a StartHold, or nil.
func (p *planner) startHold() *Status {
	hold := p.state.StartHold
	if hold.Failures == 0 {
		return nil
	}
	held := &Status{State: status.Idle, Reason: hold.Reason, Message: "cannot start: " + hold.Error}
	if hold.RetryAt > p.world.Awake {
		held.Until = p.wallAt(hold.RetryAt)
	}
	return held
}

// waitForStartHold returns true during the back-off, and while another run is being tried.
func (p *planner) waitForStartHold() (waiting bool) {
	if p.state.StartHold.Failures == 0 {
		return false
	}
	return p.waitUntil(p.state.StartHold.RetryAt) || p.isPreparing()
}

func (p *planner) isPreparing() bool {
	return slices.ContainsFunc(p.state.Processes, func(proc Process) bool { return proc.Started == nil })
}

// endIdleStartHold ends a hold under which no run is left to try.
func (p *planner) endIdleStartHold() {
	if p.state.StartHold.Failures > 0 && CountAwaiting(p.state.Queue) == len(p.state.Queue) && !p.isPreparing() {
		p.state.StartHold = StartHold{}
	}
}

// holdAfterFailedStart puts a run's event back at the head of the queue, and holds the job.
// Only the first failure gets a record of its own: later ones would crowd out the job's history.
func (p *planner) holdAfterFailedStart(proc Process) {
	hold := &p.state.StartHold
	first := hold.Failures == 0
	// Runs that were started side by side fail together, and count as one try.
	if hold.RetryAt <= p.world.Awake {
		hold.RetryAt = p.world.Awake + doubled(firstDelay, hold.Failures, maxDelay)
		hold.Failures++
	}
	hold.Reason = proc.Exit.Reason
	hold.Error = proc.Exit.Error
	if first {
		p.state.Failures++
		p.alert(schema.AlertFailed, proc.Run, "could not start, so the job is held; its events stay queued")
	}

	run := *proc.Run
	superseded := p.superseded(&run)
	if run.StartFailures > 0 && !superseded {
		run.StartFailures++
		run.Reason = proc.Exit.Reason
		p.requeue(run)
		return
	}
	p.uncountRun(&run)
	run = withExit(run, proc)
	run.Retried = !superseded
	failed := p.finish(run, status.RunFailed, proc.Exit.Reason)
	if !superseded {
		again := p.repeatOf(failed, proc.Exit.Reason)
		again.Attempt = failed.Attempt
		again.StartFailures = 1
		p.enqueueNew(again)
	}
}

// requeue gives a run that never began its place in the queue back.
func (p *planner) requeue(r status.Record) {
	p.uncountRun(&r)
	r.StartedAt = time.Time{}
	if last := p.state.LastRun; last != nil && last.RunID == r.RunID {
		p.state.LastRun = nil
	}
	p.enqueue(r)
}

// uncountRun takes a run that never began out of today's runs, which max_runs_per_day limits.
func (p *planner) uncountRun(r *status.Record) {
	if p.world.dayOf(r.StartedAt) == p.state.Today.Day {
		p.state.Today.Runs = max(p.state.Today.Runs-1, 0)
	}
}
