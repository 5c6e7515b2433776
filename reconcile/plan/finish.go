package plan

import (
	"cmp"
	"fmt"
	"time"

	"harness/schema"
	"harness/status"
)

const (
	// A usage limit with no known reset, and a login that is refused, are tried again after these delays.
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
	r.Verdict = proc.Exit.Findings.Verdict
	r.Session = proc.Exit.Findings.Session
	return r
}

// finishRun closes the record of a run that has ended, and repeats it if that is called for.
func (p *planner) finishRun(proc Process) {
	r := withExit(*proc.Run, proc)
	j := judge(proc)
	unknown := p.unknownSpend(&proc)
	if j.outcome == status.RunSuccess && unknown != nil {
		j = judgement{outcome: status.RunBudgetExceeded, reason: status.ReasonCostUnknown}
	}
	r.Error = cmp.Or(j.detail, r.Error)
	if j.outcome == status.RunBudgetExceeded {
		r.Error = cmp.Or(overRunCap(proc), p.overDailyCost(), j.detail, "its cost cannot be measured")
		if j.reason == status.ReasonCostUnknown && unknown != nil {
			r.Error = unknown.explain()
		}
	}
	refused := (j.reason == status.ReasonQuota || j.reason == status.ReasonAuth) && p.isJob()
	retried := !refused && j.outcome == status.RunFailed && j.reason != status.ReasonEventLost && p.policyRetries(&r)
	r.Retried = retried || (refused && !p.superseded(&r))

	ended := p.finish(r, j.outcome, j.reason)
	if proc.Spec.Continues && ended.Session != "" {
		p.do(Action{Op: KeepConversation, Record: ended})
	}
	if r.Usage != nil && r.Usage.DeniedTools > 0 {
		p.alert(schema.AlertDenied, ended, fmt.Sprintf("was denied %d of its tool calls", r.Usage.DeniedTools))
	}
	switch {
	case refused:
		p.waitForProvider(proc, ended)
	case retried:
		p.retry(proc, ended)
	default:
		p.conclude(ended)
	}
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

// waitForProvider holds the job until a usage limit resets or its login works, with the run's event at the head of the queue.
func (p *planner) waitForProvider(proc Process, failed *status.Record) {
	quota := &p.state.Quota
	resetAt := proc.Meter.Model.ResetAt
	if !resetAt.After(p.world.Wall) {
		resetAt = p.world.Wall.Add(doubled(firstQuotaDelay, quota.Streak, maxQuotaDelay))
	}
	auth := failed.Reason == status.ReasonAuth
	switch {
	case quota.Streak > 0 && quota.Auth == auth:
	case auth:
		p.alert(schema.AlertFailed, failed, "was refused its login, so the job is held; its events stay queued")
	default:
		p.alert(schema.AlertQuota, failed, "reached a usage limit and waits until "+resetAt.Format(time.RFC3339))
	}
	quota.Auth = auth
	if resetAt.After(quota.Until) {
		quota.Until = resetAt
	}
	quota.Streak++
	if failed.Retried {
		again := p.repeatOf(failed, failed.Reason)
		again.Attempt = failed.Attempt
		// The conversation goes on, so what it has done so far must be there.
		if proc.Spec.Continues && failed.Worktree != "" {
			again.Worktree = failed.Worktree
			again.SharesWorktree = true
		}
		p.enqueueNew(again)
	}
}

// conclude tells of a run that will not be repeated, and fires what follows it.
func (p *planner) conclude(r *status.Record) {
	s := &p.state
	switch r.Outcome {
	case status.RunNeedsHuman:
		p.alert(schema.AlertNeedsHuman, r, fmt.Sprintf("needs a person (%s); see `harness show %s %d`", r.Reason, r.Harness, r.RunID))
		s.Quota.Streak = 0
	case status.RunSuccess:
		p.alert(schema.AlertSuccess, r, "has succeeded")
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

// failureText leaves out an error that may quote another program.
func failureText(r *status.Record) string {
	switch r.Reason {
	case status.ReasonEventLost:
		return "could not start, because its event file is missing or damaged"
	case status.ReasonSpawnFailed, status.ReasonWorktree:
		return fmt.Sprintf("could not start (%s); see `harness show %s %d`", r.Reason, r.Harness, r.RunID)
	case status.ReasonMaxMemory, status.ReasonMaxProcesses:
		return r.Error
	case "":
		return "failed: " + describeExit(&status.Exit{Code: r.ExitCode, Signal: r.Signal})
	default:
		return fmt.Sprintf("failed (%s); see `harness show %s %d`", r.Reason, r.Harness, r.RunID)
	}
}
