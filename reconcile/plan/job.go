package plan

import (
	"fmt"
	"slices"

	"harness/schema"
	"harness/status"
)

// planJob decides the windows that are due and starts what may start.
func (p *pass) planJob() {
	p.Settled, p.Next = "", ""
	for i := range p.Processes {
		if p.Processes[i].Run == nil {
			p.terminate(&p.Processes[i], status.ReasonChanged)
		}
	}
	if !p.Draining {
		p.decideWindows()
	}
	if p.Def.OnOverlap == schema.OverlapReplace && p.hold() == nil {
		p.replaceRuns()
	}
	waiting := p.startQueued()

	v := Verdict{State: status.Idle, Ready: true, Reason: status.ReasonArmed}
	if held := p.hold(); held != nil {
		v = *held
	} else if closed := p.closed(); closed != nil {
		v = *closed
	} else if waiting != nil {
		v = *waiting
	}
	if len(p.Processes) > 0 {
		v.State = status.Stopping
		if slices.ContainsFunc(p.Processes, func(proc Process) bool { return proc.Stop == nil }) {
			v.State = status.Running
		}
		if v.Reason == status.ReasonArmed {
			v.Reason = status.ReasonRunning
		}
	}
	if p.Def.Schedule != nil {
		v.NextRun = p.Def.Schedule.Next(p.Mark.In(p.Wall.Location()))
		p.passed(v.NextRun)
	}
	p.result.Verdict = v
}

// hold says why no run may start, not even by hand, or nil.
func (p *pass) hold() *Verdict {
	quota := p.Quota.Until
	if p.QuotaUntil.After(quota) {
		quota = p.QuotaUntil
	}
	var v *Verdict
	switch {
	case p.Draining:
		v = &Verdict{Reason: status.ReasonShutdown, Message: "the daemon is stopping"}
	case p.Paused:
		v = &Verdict{Reason: status.ReasonPaused, Message: "paused"}
	case !p.passed(quota):
		v = &Verdict{Reason: status.ReasonQuota, Message: "waiting for a usage limit (quota) to reset", Until: quota}
	case p.Def.MaxRunsPerDay > 0 && p.Today.Runs >= p.Def.MaxRunsPerDay:
		v = p.untilTomorrow(fmt.Sprintf("max_runs_per_day (%d) is reached", p.Def.MaxRunsPerDay))
	case p.Def.MaxTokens > 0 && p.NoTokens:
		v = &Verdict{Reason: status.ReasonCostUnknown, Message: "this agent keeps no count of tokens, so max_tokens cannot be kept: use max_cost_usd"}
	default:
		v = p.overBudget()
	}
	if v != nil {
		v.State = status.Idle
	}
	return v
}

// startQueued starts queued runs in order, and says what the next one waits for.
func (p *pass) startQueued() *Verdict {
	for len(p.Processes) < p.Def.MaxParallel && p.hold() == nil {
		i := slices.IndexFunc(p.Queue, p.startable())
		if i < 0 {
			return nil
		}
		if p.Queue[i].Reason == status.ReasonRetry && !p.reached(p.Backoff.RetryAt) {
			return &Verdict{State: status.Idle, Reason: status.ReasonRetry, Message: "waiting to retry a failed run", Until: p.wallAt(p.Backoff.RetryAt)}
		}
		if p.Slots <= 0 {
			p.result.WantsSlot = p.Queue[i].QueuedAt
			return &Verdict{State: status.Idle, Ready: true, Reason: status.ReasonMaxParallel, Message: "waiting for a slot under the daemon's max_parallel"}
		}
		p.Slots--
		p.startRun(p.dequeue(i))
	}
	return nil
}

// startable returns the test of whether a queued run may start now.
func (p *pass) startable() func(*status.Record) bool {
	closed := p.closed() != nil
	return func(r *status.Record) bool {
		byHand := r.Trigger == status.ByManual || r.Reason == status.ReasonRestarted
		return (!closed || byHand) && len(p.rivalsInFlight(r.Group)) < p.room()
	}
}

// room is how many runs of one group may be in flight before the next overlaps.
func (p *pass) room() int {
	if len(p.Def.GroupBy) > 0 {
		return 1
	}
	return p.Def.MaxParallel
}

func (p *pass) rivals(a, b string) bool { return len(p.Def.GroupBy) == 0 || a == b }

func (p *pass) rivalsInFlight(group string) []*Process {
	var found []*Process
	for i, proc := range p.Processes {
		if proc.Run != nil && p.rivals(proc.Run.Group, group) {
			found = append(found, &p.Processes[i])
		}
	}
	return found
}

func (p *pass) rivalsQueued(group string) []*status.Record {
	return slices.DeleteFunc(slices.Clone(p.Queue), func(r *status.Record) bool { return !p.rivals(r.Group, group) })
}

// replaceRuns stops the oldest runs of each group that newer firings need the room of.
func (p *pass) replaceRuns() {
	if p.closed() != nil && !slices.ContainsFunc(p.Queue, func(r *status.Record) bool { return r.Trigger == status.ByManual }) {
		return
	}
	for _, proc := range p.Processes {
		if proc.Run == nil {
			continue
		}
		// A retry is older work, and replaces nothing.
		newer := slices.DeleteFunc(p.rivalsQueued(proc.Run.Group), func(r *status.Record) bool { return r.RetryOf != 0 })
		flying := p.rivalsInFlight(proc.Run.Group)
		for _, old := range flying[:min(len(newer), len(flying), max(0, len(flying)+len(newer)-p.room()))] {
			p.terminate(old, status.ReasonReplaced)
		}
	}
}

func (p *pass) startRun(r status.Record) {
	r.Outcome, r.Reason, r.StartedAt = status.RunRunning, "", p.Wall
	if p.Def.Worktree && r.Worktree == "" {
		r.Worktree = p.Dir.Worktree(p.Name, r.RunID)
	}
	if p.Today.Runs++; p.Today.Runs == p.Def.MaxRunsPerDay {
		p.alert(schema.AlertBudget, &r, fmt.Sprintf("has reached max_runs_per_day (%d)", p.Def.MaxRunsPerDay))
	}
	p.write(&r)
	p.spawn(&r, status.ReasonQueued)
}

// watchRuns stops each run in flight that has reached a limit.
func (p *pass) watchRuns() {
	for i := range p.Processes {
		proc := &p.Processes[i]
		if proc.Run == nil || proc.Stop != nil {
			continue
		}
		terms := proc.Terms
		switch {
		case p.Draining:
			p.terminate(proc, status.ReasonShutdown)
		case terms.Timeout > 0 && p.reached(proc.Began+terms.Timeout):
			p.terminate(proc, status.ReasonTimeout)
		case terms.StallTimeout > 0 && p.reached(max(proc.Began, proc.LastOutput, proc.Meter.LastActivity)+terms.StallTimeout):
			p.terminate(proc, status.ReasonStalled)
		case overRunCap(*proc) != "" || (terms.Observed && p.overDailyCost() != ""):
			p.terminate(proc, status.ReasonBudget)
		case p.unmeasured(proc):
			p.terminate(proc, status.ReasonCostUnknown)
		}
	}
}
