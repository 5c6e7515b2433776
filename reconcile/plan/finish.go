package plan

import (
	"cmp"
	"fmt"
	"time"

	"harness/schema"
	"harness/status"
)

const (
	quotaClass = "quota"
	// A usage limit with no known reset is tried again after these delays.
	firstQuotaDelay = time.Minute
	maxQuotaDelay   = 30 * time.Minute
)

// runExited decides what follows the exit of a run's process, or its failure to start.
func (p *planner) runExited(proc Process) {
	if proc.Exit.NotStarted != "" && !proc.Run.SharesWorktree {
		run := *proc.Run
		run.Worktree = "" // the runner has left none
		proc.Run = &run
	}
	// A daemon that stops has not ended the run, if the run never began.
	wanted := proc.Stop == nil || proc.Stop.Reason == status.ReasonShutdown
	switch notStarted := proc.Exit.NotStarted; {
	case notStarted == Withdrawn && wanted:
		p.requeue(*proc.Run)
	case notStarted == SetupFault && wanted && p.isJob() && !isBareTrigger(proc.Run):
		p.holdAfterFailedStart(proc)
	default:
		p.finishRun(proc)
	}
}

// withExit returns a record with how its process ended.
func withExit(r status.Record, proc Process) status.Record {
	r.EndedAt = proc.Exit.At
	r.ExitCode = proc.Exit.Code
	r.Signal = proc.Exit.Signal
	r.Error = proc.Exit.Error
	r.MissingPath = proc.Exit.MissingPath
	r.Usage = proc.Meter.Usage
	return r
}

// finishRun closes the record of a run that has ended, and repeats it if that is called for.
func (p *planner) finishRun(proc Process) {
	r := withExit(*proc.Run, proc)
	outcome, why := judge(proc)
	if outcome == status.RunBudgetExceeded {
		r.Error = cmp.Or(overRunCap(proc), p.overDailyCost(), "its cost cannot be measured")
	}
	model := proc.Meter.Model
	unsuccessful := outcome == status.RunFailed || outcome == status.RunTimedOut
	limited := unsuccessful && model != nil && model.ErrorClass == quotaClass && p.isJob()
	if limited {
		outcome, why = status.RunFailed, status.ReasonQuota
	}
	retried := !limited && outcome == status.RunFailed && why != status.ReasonEventLost && p.policyRetries(&r)
	r.Retried = retried || (limited && !p.superseded(&r))

	ended := p.finish(r, outcome, why)
	if r.Usage != nil && r.Usage.DeniedTools > 0 {
		p.alert(schema.AlertDenied, ended, fmt.Sprintf("was denied %d of its tool calls", r.Usage.DeniedTools))
	}
	switch {
	case limited:
		p.waitForQuota(ended, model.ResetAt)
	case retried:
		p.retry(proc, ended)
	default:
		p.conclude(ended)
	}
}

// judge gives the outcome of a run that has ended.
func judge(proc Process) (status.Outcome, status.Reason) {
	why := proc.Exit.Reason
	switch {
	case why == status.ReasonLost:
	// A run that had ended by the time it was told to has its own outcome.
	case proc.Stop != nil && proc.Exit.Awake >= proc.Stop.At:
		why = proc.Stop.Reason
	case overRunCap(proc) != "":
		why = status.ReasonBudget
	}
	switch why {
	case status.ReasonTimeout, status.ReasonStalled:
		return status.RunTimedOut, why
	case status.ReasonReplaced:
		return status.RunReplaced, why
	case status.ReasonStopped, status.ReasonRestarted:
		return status.RunCancelled, why
	case status.ReasonShutdown, status.ReasonLost:
		return status.RunInterrupted, why
	case status.ReasonBudget, status.ReasonCostUnknown:
		return status.RunBudgetExceeded, why
	case status.ReasonUnresolved:
		return status.RunSkipped, why
	default:
	}
	if proc.Exit.succeeded() {
		return status.RunSuccess, ""
	}
	return status.RunFailed, why
}

// superseded reports whether a newer firing waits that would replace a repeat of r at once.
func (p *planner) superseded(r *status.Record) bool {
	return p.def.OnOverlap == schema.OverlapReplace && len(p.newerInGroup(r.Group)) > 0
}

// policyRetries reports whether the job's restart policy repeats a run that has failed.
func (p *planner) policyRetries(r *status.Record) bool {
	return p.isJob() && p.def.Restart == schema.RestartOnFailure && p.mayRestart(r.Attempt) && !p.superseded(r)
}

// retry queues a failed run again, after a back-off.
func (p *planner) retry(proc Process, failed *status.Record) {
	p.state.Backoff = p.state.Backoff.after(proc, p.def.RestartDelay)
	p.state.Restarts++
	p.state.Failures++
	again := p.repeatOf(failed, status.ReasonRetry)
	again.Attempt = failed.Attempt + 1
	p.enqueueNew(again)
}

// waitForQuota holds the job until a usage limit resets, with the run's event at the head of the queue.
func (p *planner) waitForQuota(failed *status.Record, resetAt time.Time) {
	quota := &p.state.Quota
	if !resetAt.After(p.world.Wall) {
		resetAt = p.world.Wall.Add(doubled(firstQuotaDelay, quota.Streak, maxQuotaDelay))
	}
	if quota.Streak == 0 {
		p.alert(schema.AlertQuota, failed, "reached a usage limit and waits until "+resetAt.Format(time.RFC3339))
	}
	if resetAt.After(quota.Until) {
		quota.Until = resetAt
	}
	quota.Streak++
	if failed.Retried {
		again := p.repeatOf(failed, status.ReasonQuota)
		again.Attempt = failed.Attempt
		p.enqueueNew(again)
	}
}

// conclude tells of a run that will not be repeated, and fires what follows it.
func (p *planner) conclude(r *status.Record) {
	s := &p.state
	switch r.Outcome {
	case status.RunSuccess:
		if s.Failures > 0 || s.Quota.Streak > 0 {
			p.alert(schema.AlertRecovered, r, "has succeeded again")
		}
		s.Failures = 0
		s.Backoff = Backoff{}
		s.Quota.Streak = 0
	case status.RunFailed:
		s.Failures++
		p.alert(schema.AlertFailed, r, failureText(r))
	case status.RunTimedOut:
		s.Failures++
		if r.Reason == status.ReasonStalled {
			p.alert(schema.AlertStalled, r, "was stopped after stall_timeout with no sign of life")
		} else {
			p.alert(schema.AlertTimedOut, r, "was stopped at its timeout")
		}
	case status.RunInterrupted:
		p.alert(schema.AlertInterrupted, r, "was interrupted: "+r.Reason.Words())
	case status.RunBudgetExceeded:
		p.alert(schema.AlertBudget, r, "was stopped: "+r.Error)
	case status.RunSkipped:
		p.reportSkipped(r, r.Trigger, "its event has no "+r.MissingPath)
	default:
	}
	p.do(Action{Op: Chain, Record: r})
}

// failureText leaves out the record's error, which may quote another program.
func failureText(r *status.Record) string {
	switch {
	case r.Reason == status.ReasonEventLost:
		return "could not start, because its event file is missing or damaged"
	case r.Reason == status.ReasonMaxMemory || r.Reason == status.ReasonMaxProcesses:
		return r.Error
	case r.Error != "":
		return "could not start"
	}
	return "failed: " + describeExit(&status.Exit{Code: r.ExitCode, Signal: r.Signal})
}
