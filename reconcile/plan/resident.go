package plan

import (
	"fmt"
	"strings"
	"time"

	"harness/schema"
	"harness/status"
)

// quietPeriod is how long a transcript must be quiet before hours may end a conversation.
const quietPeriod = 2 * time.Minute

// planResident plans a harness that has no records: a resident, a one-shot that
// is no job, and what remains of one that is no longer declared.
func (p *planner) planResident() {
	var proc *Process
	if len(p.state.Processes) > 0 {
		proc = &p.state.Processes[0]
	}
	if proc != nil && proc.Run != nil {
		const message = "finishing a run of a job that is no longer declared"
		p.result.Status = Status{State: status.Running, Reason: status.ReasonRemoved, Message: message}
		return
	}
	stopped := p.whyStopped(proc != nil)
	switch {
	case proc != nil:
		p.planRunning(proc, stopped)
	case stopped != nil:
		p.state.ClosedAt = time.Time{}
		p.result.Status = *stopped
	default:
		p.planStart()
	}
	p.explainBackground(proc)
}

// explainBackground replaces the status of a resident whose exits only seem to be successes. proc may be nil.
func (p *planner) explainBackground(proc *Process) {
	if !p.state.WentToBackground {
		return
	}
	if proc != nil && proc.Stop == nil && !p.waitUntil(proc.Began+quickExit) {
		p.state.WentToBackground = false
		return
	}
	if now := &p.result.Status; now.Reason == status.ReasonExited || now.Reason == status.ReasonFlapping || now.Reason == status.ReasonMaxRestarts {
		now.Reason = status.ReasonBackground
		now.Message = "puts itself in the background, where it is stopped; make it stay in the foreground"
	}
}

// IsStopping reports whether a harness has a process that is being stopped, or that a plan would now stop.
func IsStopping(d Desired, o Observed, w World) bool {
	p := newPlanner(d, o, w)
	if len(o.Processes) == 0 || p.isJob() {
		return false
	}
	return o.Processes[0].Stop != nil || p.whyStopped(true) != nil
}

// whyStopped says why the resident should not be running, or nil if it should.
func (p *planner) whyStopped(running bool) *Status {
	switch {
	case p.def == nil:
		return &Status{State: status.Stopped, Reason: status.ReasonRemoved, Message: "no longer declared"}
	case p.world.Draining:
		return &Status{State: status.Stopped, Reason: status.ReasonShutdown, Message: "the daemon is stopping"}
	case !p.def.IsOneShot() && !p.desired.Wanted:
		// A later start is a fresh one.
		p.state.Backoff = Backoff{}
		p.state.Terminal = ""
		p.state.RestartReason = ""
		if p.desired.Why == status.ReasonStopped {
			return &Status{State: status.Stopped, Reason: p.desired.Why, Message: "stopped by `harness stop`"}
		}
		return &Status{State: status.Stopped, Reason: p.desired.Why, Message: "not enabled"}
	case p.state.Terminal != "":
		return p.terminalStatus()
	case p.def.IsOneShot() && !p.state.Requested:
		return &Status{State: status.Stopped, Reason: status.ReasonDisabled, Message: "runs on `harness start`"}
	}
	if now := p.offHours(running); now != nil {
		return now
	}
	if now := p.budgetHold(); now != nil {
		now.State = status.Stopped
		return now
	}
	return nil
}

func (p *planner) terminalStatus() *Status {
	s := &p.state
	now := &Status{State: s.Terminal, Ready: s.Terminal == status.Completed, Reason: status.ReasonExited, Message: describeExit(s.LastExit)}
	if s.Terminal == status.Failed && p.def.Restart != schema.RestartNo && s.Backoff.Attempts == p.def.MaxRestarts {
		now.Reason = status.ReasonMaxRestarts
		now.Message += fmt.Sprintf("; gave up after %d restarts", s.Backoff.Attempts)
	} else if e := s.LastExit; e != nil && e.Code == nil && e.Signal == "" {
		now.Reason = status.ReasonSpawnFailed
	}
	return now
}

// offHours holds a resident outside its hours, but lets a running agent reach a pause first.
func (p *planner) offHours(running bool) *Status {
	closed := p.closed()
	if closed == nil || p.waitUntilWall(p.desired.AnyHourUntil) {
		p.state.ClosedAt = time.Time{}
		return nil
	}
	if running && p.def.HoursShutdown == schema.ShutdownGraceful && p.def.Observed() != "" {
		if p.state.ClosedAt.IsZero() {
			p.state.ClosedAt = p.world.Wall
		}
		active := p.state.Processes[0].Meter.LastActivity
		if active == 0 {
			active = p.state.Processes[0].Began
		}
		if p.waitUntil(active+quietPeriod) && p.waitUntilWall(p.state.ClosedAt.Add(p.def.HoursShutdownTimeout)) {
			return nil
		}
	}
	return closed
}

// closed says until when operating hours are closed, or nil if they are open.
func (p *planner) closed() *Status {
	if p.def.Hours == nil {
		return nil
	}
	open, until := p.def.Hours.Open(p.world.Wall)
	p.waitUntilWall(until)
	if open {
		return nil
	}
	return &Status{State: status.OffHours, Reason: status.ReasonOffHours, Message: "outside operating_hours", Until: until}
}

func (p *planner) planRunning(proc *Process, stopped *Status) {
	if p.def != nil {
		proc.Spec.setStopping(p.def)
	}
	switch {
	case stopped != nil && proc.Stop == nil && len(p.world.Dependents) > 0:
		message := "waiting for " + strings.Join(p.world.Dependents, ", ") + " to stop first"
		p.result.Status = Status{State: status.Stopping, Reason: status.ReasonDependents, Message: message}
		return
	case stopped != nil:
		if stopped.Reason == status.ReasonBudget && proc.Stop == nil {
			p.alert(schema.AlertBudget, nil, "is stopped: "+stopped.Message)
		}
		p.terminate(proc, stopped.Reason)
	case p.unmeasured(proc):
		p.terminate(proc, status.ReasonCostUnknown)
	case proc.Spec.ExecDigest == p.desired.ExecDigest:
		proc.Spec.Generation = p.state.Generation
	case p.def.OnChange == schema.ChangeRestart && !p.def.IsOneShot():
		p.terminate(proc, status.ReasonChanged)
	}
	if proc.Stop == nil {
		p.checkHealth(proc)
	}
	hasFailed := p.state.Backoff != Backoff{} || p.state.Failures > 0
	if proc.Stop == nil && proc.Started != nil && hasFailed && !p.waitUntil(proc.Began+steadyAfter) {
		if p.state.Backoff.flapping() {
			p.alert(schema.AlertRecovered, nil, "has stayed up for a minute")
		}
		p.state.Backoff = Backoff{}
		p.state.Failures = 0
	}
	p.result.Status = p.runningStatus(proc)
}

func (p *planner) runningStatus(proc *Process) Status {
	switch {
	case proc.Stop != nil && proc.Stop.Reason == status.ReasonUnhealthy:
		return Status{State: status.Stopping, Reason: proc.Stop.Reason, Message: describeUnhealthy(proc.Health)}
	case proc.Stop != nil:
		return Status{State: status.Stopping, Reason: proc.Stop.Reason, Message: proc.Stop.Reason.Words()}
	case p.state.Backoff.flapping() && p.waitUntil(proc.Began+quickExit):
		return Status{State: status.Flapping, Reason: status.ReasonFlapping, Message: describeExit(p.state.LastExit) + "; trying again now"}
	case proc.Started == nil:
		return Status{State: status.Starting, Reason: status.ReasonStarting}
	case p.def.Health != nil && !proc.Health.Passed:
		return Status{State: status.Starting, Reason: status.ReasonStarting, Message: joined("waiting for its health check", proc.Health.Error)}
	case p.def.Health != nil && proc.Health.Failures > 0:
		return Status{State: status.Running, Reason: status.ReasonUnhealthy, Message: joined("its health check is failing", proc.Health.Error)}
	}
	return Status{State: status.Running, Ready: true, Reason: status.ReasonRunning}
}

func (p *planner) planStart() {
	switch {
	case p.waitUntil(p.state.Backoff.RetryAt):
		now := Status{
			State: status.Starting, Reason: status.ReasonExited,
			Message: describeExit(p.state.LastExit), Until: p.wallAt(p.state.Backoff.RetryAt),
		}
		if p.state.Backoff.flapping() {
			now.State, now.Reason = status.Flapping, status.ReasonFlapping
		}
		p.result.Status = now
	case len(p.world.Blocked) > 0:
		message := "waiting for " + strings.Join(p.world.Blocked, ", ")
		p.result.Status = Status{State: status.Starting, Reason: status.ReasonDependency, Message: message}
	default:
		why := p.desired.Why
		if p.state.RestartReason != "" {
			why = p.state.RestartReason
			p.state.RestartReason = ""
			p.state.Restarts++
		}
		p.spawn(nil, why)
		p.result.Status = p.runningStatus(&p.state.Processes[0])
	}
}

// residentExited decides what follows the exit of a process that has no record.
func (p *planner) residentExited(proc Process) {
	if proc.Exit.Reason == status.ReasonLost || (proc.Exit.NotStarted == Withdrawn && proc.Stop == nil) {
		return // the daemon's fault counts as no failure of the harness
	}
	p.state.LastExit = &proc.Exit.Exit
	unhealthy := proc.Stop != nil && proc.Stop.Reason == status.ReasonUnhealthy
	if unhealthy {
		exit := proc.Exit.Exit
		exit.Error = describeUnhealthy(proc.Health)
		p.state.LastExit = &exit
	}
	if p.def == nil || p.def.IsJob() {
		return
	}
	if proc.Stop != nil && !unhealthy {
		switch proc.Stop.Reason {
		case status.ReasonChanged, status.ReasonRestarted:
			p.state.RestartReason = proc.Stop.Reason
		case status.ReasonBudget, status.ReasonCostUnknown, status.ReasonShutdown:
			// Running a one-shot again would repeat its work unasked.
			if p.def.IsOneShot() {
				p.makeTerminal(status.Failed)
			}
		default:
		}
		return
	}
	failed := unhealthy || !proc.Exit.succeeded()
	// The hang-up of its terminal may end what it left before that is counted, so one sighting stands.
	quick := !failed && proc.Exit.Awake-proc.Began < quickExit+proc.Spec.StopGrace
	p.state.WentToBackground = quick && (proc.Exit.Leftovers > 0 || p.state.WentToBackground)
	if failed {
		p.state.Failures++
	} else {
		p.state.Failures = 0
	}
	wasFlapping := p.state.Backoff.flapping()
	p.state.Backoff = p.state.Backoff.after(proc, p.def.RestartDelay)
	again := p.def.Restart == schema.RestartAlways || (failed && p.def.Restart == schema.RestartOnFailure)
	switch {
	case again && p.mayRestart(p.state.Backoff.Attempts):
		p.state.Backoff.Attempts++
		p.state.RestartReason = status.ReasonExited
		if proc.Exit.Reason == status.ReasonMaxMemory || proc.Exit.Reason == status.ReasonMaxProcesses {
			p.state.RestartReason = proc.Exit.Reason
		}
		if unhealthy {
			p.state.RestartReason = status.ReasonUnhealthy
		}
		if p.state.Backoff.flapping() && !wasFlapping {
			p.alert(schema.AlertFlapping, nil, "keeps exiting within seconds of its start")
		}
	case again || failed:
		p.makeTerminal(status.Failed)
		p.alert(schema.AlertFailed, nil, "has failed and will not be restarted")
	default:
		p.makeTerminal(status.Completed)
	}
}

func (p *planner) mayRestart(soFar int) bool {
	return p.def.MaxRestarts == schema.Unlimited || soFar < p.def.MaxRestarts
}

// makeTerminal says that no restart follows.
func (p *planner) makeTerminal(state status.State) {
	p.state.Terminal = state
	p.state.Requested = false
	p.state.RestartReason = ""
}

func describeExit(e *status.Exit) string {
	switch {
	case e == nil:
		return "ended"
	case e.Error != "":
		return e.Error
	case e.Code == nil:
		return "ended by " + e.Signal
	}
	return fmt.Sprintf("exited with code %d", *e.Code)
}

func joined(what, detail string) string {
	if detail == "" {
		return what
	}
	return what + ": " + detail
}
