package plan

import (
	"fmt"
	"strings"
	"time"

	"harness/schema"
	"harness/status"
)

// quietSpell is how long a transcript must be quiet before hours may end a conversation.
const quietSpell = 2 * time.Minute

// planResident plans a harness that has no records: a resident, a one-shot that
// is no job, and what remains of one that is no longer declared.
func (p *pass) planResident() {
	var proc *Process
	if len(p.Processes) > 0 {
		proc = &p.Processes[0]
	}
	if proc != nil && proc.Run != nil {
		p.result.Verdict = Verdict{State: status.Running, Reason: status.ReasonRemoved, Message: "finishing a run of a job that is no longer declared"}
		return
	}
	stay := p.keepDown(proc != nil)
	switch {
	case proc != nil:
		p.planRunning(proc, stay)
	case stay != nil:
		p.ClosedAt = time.Time{}
		p.result.Verdict = *stay
	default:
		p.planStart()
	}
}

// keepDown says why the resident should not be running, or nil if it should.
func (p *pass) keepDown(running bool) *Verdict {
	switch {
	case p.Def == nil:
		return &Verdict{State: status.Stopped, Reason: status.ReasonRemoved, Message: "no longer declared"}
	case p.Draining:
		return &Verdict{State: status.Stopped, Reason: status.ReasonShutdown, Message: "the daemon is stopping"}
	case !p.Def.IsOneShot() && !p.Wanted:
		// A later start is a fresh one.
		p.Backoff, p.Settled, p.Next = Backoff{}, "", ""
		if p.Why == status.ReasonStopped {
			return &Verdict{State: status.Stopped, Reason: p.Why, Message: "stopped by `harness stop`"}
		}
		return &Verdict{State: status.Stopped, Reason: p.Why, Message: "not enabled"}
	case p.Settled != "":
		return p.settledVerdict()
	case p.Def.IsOneShot() && !p.Requested:
		return &Verdict{State: status.Stopped, Reason: status.ReasonDisabled, Message: "runs on `harness start`"}
	}
	if v := p.offHours(running); v != nil {
		return v
	}
	if v := p.overBudget(); v != nil {
		v.State = status.Stopped
		return v
	}
	return nil
}

func (p *pass) settledVerdict() *Verdict {
	v := &Verdict{State: p.Settled, Ready: p.Settled == status.Completed, Reason: status.ReasonExited, Message: describeExit(p.LastExit)}
	if p.Settled == status.Failed && p.Def.Restart != schema.RestartNo && p.Backoff.Attempts == p.Def.MaxRestarts {
		v.Reason, v.Message = status.ReasonMaxRestarts, fmt.Sprintf("%s; gave up after %d restarts", v.Message, p.Backoff.Attempts)
	} else if e := p.LastExit; e != nil && e.Code == nil && e.Signal == "" {
		v.Reason = status.ReasonSpawnFailed
	}
	return v
}

// offHours holds a resident outside its hours, but lets a running agent reach a pause first.
func (p *pass) offHours(running bool) *Verdict {
	closed := p.closed()
	if closed == nil || !p.passed(p.AnyHourUntil) {
		p.ClosedAt = time.Time{}
		return nil
	}
	if running && p.Def.HoursShutdown == schema.ShutdownGraceful && p.Def.Observed() != "" {
		if p.ClosedAt.IsZero() {
			p.ClosedAt = p.Wall
		}
		active := p.Processes[0].Meter.LastActivity
		if active == 0 {
			active = p.Processes[0].Began
		}
		if !p.reached(active+quietSpell) && !p.passed(p.ClosedAt.Add(p.Def.HoursShutdownTimeout)) {
			return nil
		}
	}
	return closed
}

// closed says until when operating hours are closed, or nil if they are open.
func (p *pass) closed() *Verdict {
	if p.Def.Hours == nil {
		return nil
	}
	open, until := p.Def.Hours.Open(p.Wall)
	p.passed(until)
	if open {
		return nil
	}
	return &Verdict{State: status.OffHours, Reason: status.ReasonOffHours, Message: "outside operating_hours", Until: until}
}

func (p *pass) planRunning(proc *Process, stay *Verdict) {
	switch {
	case stay != nil:
		if stay.Reason == status.ReasonBudget && proc.Stop == nil {
			p.alert(schema.AlertBudget, nil, "is stopped: "+stay.Message)
		}
		p.terminate(proc, stay.Reason)
	case p.unmeasured(proc):
		p.terminate(proc, status.ReasonCostUnknown)
	case proc.Terms.ExecDigest == p.ExecDigest:
		proc.Terms.Generation = p.Generation
	case p.Def.OnChange == schema.ChangeRestart && !p.Def.IsOneShot():
		p.terminate(proc, status.ReasonChanged)
	}
	if proc.Stop == nil {
		p.checkHealth(proc)
	}
	if proc.Stop == nil && proc.PID != 0 && (p.Backoff != Backoff{} || p.Failures > 0) && p.reached(proc.Began+steadyAfter) {
		if p.Backoff.flapping() {
			p.alert(schema.AlertRecovered, nil, "has stayed up for a minute")
		}
		p.Backoff, p.Failures = Backoff{}, 0
	}
	p.result.Verdict = p.runningVerdict(proc)
}

func (p *pass) runningVerdict(proc *Process) Verdict {
	switch {
	case proc.Stop != nil && proc.Stop.Reason == status.ReasonUnhealthy:
		return Verdict{State: status.Stopping, Reason: proc.Stop.Reason, Message: describeUnhealthy(proc.Health)}
	case proc.Stop != nil:
		return Verdict{State: status.Stopping, Reason: proc.Stop.Reason, Message: proc.Stop.Reason.Words()}
	case p.Backoff.flapping() && !p.reached(proc.Began+quickExit):
		return Verdict{State: status.Flapping, Reason: status.ReasonFlapping, Message: describeExit(p.LastExit) + "; trying again now"}
	case proc.PID == 0:
		return Verdict{State: status.Starting, Reason: status.ReasonStarting}
	case p.Def.Health != nil && !proc.Health.Passed:
		return Verdict{State: status.Starting, Reason: status.ReasonStarting, Message: joined("waiting for its health check", proc.Health.Error)}
	case p.Def.Health != nil && proc.Health.Failures > 0:
		return Verdict{State: status.Running, Reason: status.ReasonUnhealthy, Message: joined("its health check is failing", proc.Health.Error)}
	}
	return Verdict{State: status.Running, Ready: true, Reason: status.ReasonRunning}
}

func (p *pass) planStart() {
	switch {
	case !p.reached(p.Backoff.RetryAt):
		v := Verdict{State: status.Starting, Reason: status.ReasonExited, Message: describeExit(p.LastExit), Until: p.wallAt(p.Backoff.RetryAt)}
		if p.Backoff.flapping() {
			v.State, v.Reason = status.Flapping, status.ReasonFlapping
		}
		p.result.Verdict = v
	case len(p.Blocked) > 0:
		p.result.Verdict = Verdict{State: status.Starting, Reason: status.ReasonDependency, Message: "waiting for " + strings.Join(p.Blocked, ", ")}
	default:
		why := p.Why
		if p.Next != "" {
			why, p.Next = p.Next, ""
			p.Restarts++
		}
		p.spawn(nil, why)
		p.result.Verdict = p.runningVerdict(&p.Processes[0])
	}
}

// residentExited decides what follows the exit of a process that has no record.
func (p *pass) residentExited(proc Process) {
	p.LastExit = &proc.Exit.Exit
	unhealthy := proc.Stop != nil && proc.Stop.Reason == status.ReasonUnhealthy
	if unhealthy {
		exit := proc.Exit.Exit
		exit.Error = describeUnhealthy(proc.Health)
		p.LastExit = &exit
	}
	if p.Def == nil || p.Def.IsJob() {
		return
	}
	if proc.Stop != nil && !unhealthy {
		switch proc.Stop.Reason {
		case status.ReasonChanged, status.ReasonRestarted:
			p.Next = proc.Stop.Reason
		case status.ReasonBudget, status.ReasonCostUnknown, status.ReasonShutdown:
			// Running a one-shot again would repeat its work unasked.
			if p.Def.IsOneShot() {
				p.settle(status.Failed)
			}
		default:
		}
		return
	}
	failed := unhealthy || !proc.Exit.succeeded()
	if p.Failures++; !failed {
		p.Failures = 0
	}
	wasFlapping := p.Backoff.flapping()
	p.Backoff = p.Backoff.after(proc, p.Def.RestartDelay)
	again := p.Def.Restart == schema.RestartAlways || (failed && p.Def.Restart == schema.RestartOnFailure)
	switch {
	case again && p.mayRestart(p.Backoff.Attempts):
		p.Backoff.Attempts++
		if p.Next = status.ReasonExited; unhealthy {
			p.Next = status.ReasonUnhealthy
		}
		if p.Backoff.flapping() && !wasFlapping {
			p.alert(schema.AlertFlapping, nil, "keeps exiting within seconds of its start")
		}
	case again || failed:
		p.settle(status.Failed)
		p.alert(schema.AlertFailed, nil, "has failed and will not be restarted")
	default:
		p.settle(status.Completed)
	}
}

func (p *pass) mayRestart(soFar int) bool {
	return p.Def.MaxRestarts == schema.Unlimited || soFar < p.Def.MaxRestarts
}

func (p *pass) settle(as status.State) { p.Settled, p.Requested, p.Next = as, false, "" }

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
