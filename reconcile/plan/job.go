package plan

import (
	"cmp"
	"fmt"
	"slices"

	"harness/schema"
	"harness/status"
)

// planJob decides the windows that are due and starts what may start.
func (p *planner) planJob() {
	s := &p.state
	s.Terminal = ""
	s.RestartReason = ""
	for i := range s.Processes {
		if s.Processes[i].Run == nil {
			p.terminate(&s.Processes[i], status.ReasonChanged)
		}
	}
	if s.Skipped != nil && !p.waitUntilWall(s.Skipped.At.Add(skippedFor)) {
		s.Skipped = nil
	}
	if !p.world.Draining {
		p.decideWindows()
	}
	p.requireApproval()
	p.endIdleStartHold()
	if p.def.OnOverlap == schema.OverlapReplace && p.hold() == nil && p.startHold() == nil {
		p.replaceRuns()
	}
	waiting := p.startQueued()

	now := *cmp.Or(p.whyQueueWaits(), waiting, p.approvalStatus(), &Status{State: status.Idle, Ready: true, Reason: status.ReasonArmed})
	if len(s.Processes) > 0 {
		now.State = status.Stopping
		if slices.ContainsFunc(s.Processes, func(proc Process) bool { return proc.Stop == nil }) {
			now.State = status.Running
		}
		if now.Reason == status.ReasonArmed {
			now.Reason = status.ReasonRunning
		}
	}
	if p.def.Schedule != nil {
		now.NextRun = p.def.Schedule.Next(s.DecidedUntil.In(p.world.Wall.Location()))
		p.waitUntilWall(now.NextRun)
	}
	p.result.Status = now
}

// whyQueueWaits says why a queued event cannot start, however much room there is, or returns nil.
func (p *planner) whyQueueWaits() *Status { return cmp.Or(p.hold(), p.closed(), p.startHold()) }

// hold says why no run may start, not even by hand, or returns nil.
func (p *planner) hold() *Status {
	quota := p.state.Quota.Until
	if p.world.QuotaUntil.After(quota) {
		quota = p.world.QuotaUntil
	}
	var held *Status
	switch {
	case p.world.Draining:
		held = &Status{Reason: status.ReasonShutdown, Message: "the daemon is stopping"}
	case p.desired.Paused:
		held = &Status{Reason: status.ReasonPaused, Message: "paused"}
	case p.state.Quota.Auth && p.waitUntilWall(p.state.Quota.Until):
		held = &Status{Reason: status.ReasonAuth, Message: "the agent's login or key is refused", Until: p.state.Quota.Until}
	case p.waitUntilWall(quota):
		held = &Status{Reason: status.ReasonQuota, Message: "waiting for a usage limit (quota) to reset", Until: quota}
	case p.def.MaxRunsPerDay > 0 && p.state.Today.Runs >= p.def.MaxRunsPerDay:
		held = p.holdUntilTomorrow(fmt.Sprintf("max_runs_per_day (%d) is reached", p.def.MaxRunsPerDay))
	case p.def.MaxTokens > 0 && p.desired.NoTokens:
		held = &Status{
			Reason:  status.ReasonCostUnknown,
			Message: "this agent keeps no count of tokens, so max_tokens cannot be kept: use max_cost_usd",
		}
	default:
		held = p.budgetHold()
	}
	if held != nil {
		held.State = status.Idle
	}
	return held
}

// startQueued starts queued runs in order, and says what the next one waits for.
func (p *planner) startQueued() *Status {
	s := &p.state
	for len(s.Processes) < p.def.MaxParallel && p.hold() == nil {
		i := p.nextToStart()
		if i < 0 {
			return p.takeoverStatus()
		}
		if s.Queue[i].Reason == status.ReasonRetry && p.waitUntil(s.Backoff.RetryAt) {
			return &Status{
				State: status.Idle, Reason: status.ReasonRetry,
				Message: "waiting to retry a failed run", Until: p.wallAt(s.Backoff.RetryAt),
			}
		}
		if p.world.Slots <= 0 {
			p.result.WantsSlot = s.Queue[i].QueuedAt
			return &Status{
				State: status.Idle, Ready: true, Reason: status.ReasonMaxParallel,
				Message: "waiting for a slot under the daemon's max_parallel",
			}
		}
		p.world.Slots--
		p.startRun(p.dequeue(i))
	}
	return nil
}

// nextToStart returns the index of the first queued run that may start now, or -1.
func (p *planner) nextToStart() int {
	closed := p.closed() != nil
	held := p.waitForStartHold()
	return slices.IndexFunc(p.state.Queue, func(r *status.Record) bool {
		byHand := r.Trigger == status.ByManual || r.Trigger == status.ByReply || r.Reason == status.ReasonRestarted
		if awaitsApproval(r) || p.replyMustWait(r) || p.takeoverBefore(r) != nil || (closed && !byHand) || (held && !isBareTrigger(r)) {
			return false
		}
		return len(p.inFlightInGroup(r.Group)) < p.groupLimit()
	})
}

// replyMustWait reports whether a reply would start in a tree, or a conversation, that a run in flight has.
func (p *planner) replyMustWait(r *status.Record) bool {
	return r.ReplyTo != 0 && slices.ContainsFunc(p.state.Processes, func(proc Process) bool {
		return proc.Run != nil && (proc.Run.Resumes == r.Resumes || r.Worktree != "" && proc.Run.Worktree == r.Worktree)
	})
}

// groupLimit is how many runs of one group may be in flight before the next overlaps.
func (p *planner) groupLimit() int {
	if len(p.def.GroupBy) > 0 {
		return 1
	}
	return p.def.MaxParallel
}

// sameGroup is true of any two runs of a job that has no group_by.
func (p *planner) sameGroup(a, b string) bool { return len(p.def.GroupBy) == 0 || a == b }

func (p *planner) inFlightInGroup(group string) []*Process {
	var found []*Process
	for i := range p.state.Processes {
		if proc := &p.state.Processes[i]; proc.Run != nil && p.sameGroup(proc.Run.Group, group) {
			found = append(found, proc)
		}
	}
	return found
}

func (p *planner) queuedInGroup(group string) []*status.Record {
	return slices.DeleteFunc(slices.Clone(p.state.Queue), func(r *status.Record) bool { return !p.sameGroup(r.Group, group) })
}

// newerInGroup returns the queued firings of a group. A retry or a reply is older work, and
// replaces nothing. Nor does a run that may never be approved.
func (p *planner) newerInGroup(group string) []*status.Record {
	return slices.DeleteFunc(p.queuedInGroup(group), func(r *status.Record) bool {
		return r.RetryOf != 0 || r.ReplyTo != 0 || awaitsApproval(r)
	})
}

// replaceRuns stops the oldest runs of each group that newer firings need the room of.
func (p *planner) replaceRuns() {
	byHand := func(r *status.Record) bool { return r.Trigger == status.ByManual }
	if p.closed() != nil && !slices.ContainsFunc(p.state.Queue, byHand) {
		return
	}
	for _, proc := range p.state.Processes {
		if proc.Run == nil {
			continue
		}
		newer := len(p.newerInGroup(proc.Run.Group))
		inFlight := p.inFlightInGroup(proc.Run.Group)
		excess := max(0, len(inFlight)+newer-p.groupLimit())
		for _, old := range inFlight[:min(newer, len(inFlight), excess)] {
			p.terminate(old, status.ReasonReplaced)
		}
	}
}

func (p *planner) startRun(r status.Record) {
	r.Phase = status.PhasePreparing
	r.Reason = ""
	r.StartedAt = p.world.Wall
	if p.def.Worktree && !r.SharesWorktree {
		r.Worktree = p.world.WorktreeFor(r.Harness, r.RunID)
	}
	p.state.Today.Runs++
	if p.state.Today.Runs == p.def.MaxRunsPerDay && r.StartFailures == 0 {
		p.alert(schema.AlertBudget, &r, fmt.Sprintf("has reached max_runs_per_day (%d)", p.def.MaxRunsPerDay))
	}
	p.write(&r)
	p.spawn(&r, status.ReasonQueued)
}

// enforceLimits stops each run in flight that has reached a limit.
func (p *planner) enforceLimits() {
	for i := range p.state.Processes {
		proc := &p.state.Processes[i]
		if proc.Run == nil || proc.Stop != nil {
			continue
		}
		spec := proc.Spec
		timed := proc.TimedFrom != 0
		lastSignOfLife := max(proc.TimedFrom, proc.LastOutput, proc.Meter.LastActivity)
		switch {
		case p.world.Draining:
			p.terminate(proc, status.ReasonShutdown)
		case timed && spec.Timeout > 0 && !p.waitUntil(proc.TimedFrom+spec.Timeout):
			p.terminate(proc, status.ReasonTimeout)
		case timed && spec.StallTimeout > 0 && !p.waitUntil(lastSignOfLife+spec.StallTimeout):
			p.terminate(proc, status.ReasonStalled)
		case overRunCap(*proc) != "" || (spec.ReadsTranscripts && p.overDailyCost() != ""):
			p.terminate(proc, status.ReasonBudget)
		case p.unmeasured(proc):
			p.terminate(proc, status.ReasonCostUnknown)
		}
	}
}
