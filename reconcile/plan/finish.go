package plan

import (
	"cmp"
	"fmt"
	"slices"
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

// finishRun closes the record of a run that has ended, and decides what follows.
func (p *pass) finishRun(proc Process) {
	r, exit := *proc.Run, proc.Exit
	r.EndedAt, r.ExitCode, r.Signal, r.Error, r.MissingPath = exit.At, exit.Code, exit.Signal, exit.Error, exit.MissingPath
	r.Usage = proc.Meter.Usage
	outcome, why := judge(proc)
	if outcome == status.RunBudgetExceeded {
		r.Error = cmp.Or(overRunCap(proc), p.overDailyCost(), "its cost cannot be measured")
	}
	model := proc.Meter.Model
	limited := model != nil && model.ErrorClass == quotaClass && (outcome == status.RunFailed || outcome == status.RunTimedOut) && p.isJob()
	if limited {
		outcome, why = status.RunFailed, status.ReasonQuota
	}
	ended := p.close(r, outcome, why)
	if r.Usage != nil && r.Usage.DeniedTools > 0 {
		p.alert(schema.AlertDenied, ended, fmt.Sprintf("was denied %d of its tool calls", r.Usage.DeniedTools))
	}
	switch {
	case limited:
		p.waitForQuota(ended, model.ResetAt)
	case outcome == status.RunFailed && p.retry(proc, ended):
		p.Failures++
	default:
		p.conclude(ended)
	}
}

// judge gives the outcome of a run that has ended.
func judge(proc Process) (status.Outcome, status.Reason) {
	why := proc.Exit.Reason
	// A run that had ended by the time it was told to has its own outcome.
	if proc.Stop != nil && proc.Exit.Awake >= proc.Stop.At {
		why = proc.Stop.Reason
	} else if overRunCap(proc) != "" {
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
func (p *pass) superseded(r *status.Record) bool {
	return p.Def.OnOverlap == schema.OverlapReplace &&
		slices.ContainsFunc(p.rivalsQueued(r.Group), func(q *status.Record) bool { return q.RetryOf == 0 })
}

// retry queues a failed run again if its policy says so.
func (p *pass) retry(proc Process, failed *status.Record) bool {
	if !p.isJob() || p.Def.Restart != schema.RestartOnFailure || !p.mayRestart(failed.Attempt) || p.superseded(failed) {
		return false
	}
	p.Backoff = p.Backoff.after(proc, p.Def.RestartDelay)
	p.Restarts++
	p.repeat(failed, failed.Attempt+1, status.ReasonRetry)
	return true
}

// waitForQuota puts the event back at the head of the queue and closes the door.
func (p *pass) waitForQuota(failed *status.Record, resetAt time.Time) {
	if !resetAt.After(p.Wall) {
		resetAt = p.Wall.Add(doubled(firstQuotaDelay, p.Quota.Streak, maxQuotaDelay))
	}
	if p.Quota.Streak == 0 {
		p.alert(schema.AlertQuota, failed, "reached a usage limit and waits until "+resetAt.Format(time.RFC3339))
	}
	if resetAt.After(p.Quota.Until) {
		p.Quota.Until = resetAt
	}
	p.Quota.Streak++
	if !p.superseded(failed) {
		p.repeat(failed, failed.Attempt, status.ReasonQuota)
	}
}

// conclude tells of a run that will not be repeated, and fires what follows it.
func (p *pass) conclude(r *status.Record) {
	switch r.Outcome {
	case status.RunSuccess:
		if p.Failures > 0 || p.Quota.Streak > 0 {
			p.alert(schema.AlertRecovered, r, "has succeeded again")
		}
		p.Failures, p.Backoff, p.Quota.Streak = 0, Backoff{}, 0
	case status.RunFailed:
		p.Failures++
		p.alert(schema.AlertFailed, r, failureText(r))
	case status.RunTimedOut:
		p.Failures++
		if r.Reason == status.ReasonStalled {
			p.alert(schema.AlertStalled, r, "was stopped after stall_timeout with no sign of life")
		} else {
			p.alert(schema.AlertTimedOut, r, "was stopped at its timeout")
		}
	case status.RunInterrupted:
		p.alert(schema.AlertInterrupted, r, "was interrupted: "+r.Reason.Words())
	case status.RunBudgetExceeded:
		p.alert(schema.AlertBudget, r, "was stopped: "+r.Error)
	default:
	}
	p.do(Action{Op: Chain, Record: r})
}

// failureText leaves out the record's error, which may quote another program.
func failureText(r *status.Record) string {
	if r.Error != "" {
		return "could not start"
	}
	return "failed: " + describeExit(&status.Exit{Code: r.ExitCode, Signal: r.Signal})
}
