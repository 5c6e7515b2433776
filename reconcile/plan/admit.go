package plan

import (
	"fmt"
	"slices"

	"harness/schema"
	"harness/status"
)

// Admit decides whether a firing of a job is queued or skipped, and returns its
// record. The firing is a record with no id and no phase yet.
func Admit(d Desired, o Observed, w World, firing status.Record) (Result, *status.Record) {
	p := newPlanner(d, o, w)
	p.account()
	r := p.admit(firing)
	return p.end(), r
}

func isScheduled(t status.Trigger) bool { return t == status.BySchedule || t == status.ByCatchUp }

func (p *planner) admit(firing status.Record) *status.Record {
	if isScheduled(firing.Trigger) && p.desired.Paused {
		return p.skip(firing, status.ReasonPaused)
	}
	switch p.def.OnOverlap {
	case schema.OverlapReplace:
		// What a person has asked for is not dropped for a firing that may never be approved.
		spared := func(r *status.Record) bool { return r.ReplyTo != 0 || r.Approved && p.needsApproval(&firing) }
		queued := slices.DeleteFunc(p.queuedInGroup(firing.Group), spared)
		for _, old := range queued[:max(0, len(queued)+1-p.groupLimit())] {
			p.finish(p.dequeue(slices.Index(p.state.Queue, old)), status.RunReplaced, status.ReasonReplaced)
		}
	case schema.OverlapSkip:
		ahead := len(p.inFlightInGroup(firing.Group))
		// Under a hold nothing queued is about to run, and events go on queueing.
		if p.whyQueueWaits() == nil {
			ahead += len(slices.DeleteFunc(p.queuedInGroup(firing.Group), awaitsApproval))
		}
		if ahead >= p.groupLimit() {
			return p.skip(firing, status.ReasonOverlap)
		}
	case schema.OverlapQueue:
	}
	if isScheduled(firing.Trigger) && slices.ContainsFunc(p.state.Queue, isWaitingWindow) {
		return p.skip(firing, status.ReasonOverlap)
	}
	if len(p.state.Queue) >= p.def.MaxQueue {
		skipped := p.skip(firing, status.ReasonQueueFull)
		p.reportSkipped(skipped, firing.Trigger, fmt.Sprintf("its queue is full (max_queue = %d)", p.def.MaxQueue))
		return skipped
	}
	return p.enqueueNew(firing)
}

// isWaitingWindow reports whether a queued run stands for a schedule window that has not had a run yet.
func isWaitingWindow(r *status.Record) bool {
	return isScheduled(r.Trigger) && (r.RetryOf == 0 || r.StartFailures > 0)
}

// skip records a skipped firing, in the last record if that is a skip for the same reason.
func (p *planner) skip(firing status.Record, why status.Reason) *status.Record {
	count := max(firing.Coalesced, 1)
	last := p.state.LastRun
	if last != nil && last.RunID == p.state.LastRunID && last.Outcome == status.RunSkipped && last.Reason == why {
		shared := *last
		shared.Coalesced += count
		shared.EndedAt = p.world.Wall
		p.write(&shared)
		return &shared
	}
	firing.Coalesced = count
	return p.finishUnqueued(firing, why)
}

// finishUnqueued records a firing that gets neither a place in the queue nor any files.
func (p *planner) finishUnqueued(firing status.Record, why status.Reason) *status.Record {
	firing.StagedEvent = ""
	firing.Worktree = ""
	firing.SharesWorktree = false
	return p.finish(p.newRecord(firing), status.RunSkipped, why)
}

// reportSkipped tells of a skip that the operator did not ask for. Whoever fires by hand is told at once.
func (p *planner) reportSkipped(r *status.Record, trigger status.Trigger, cause string) {
	if trigger != status.ByManual {
		p.state.AddSkipped(r.RunID, r.Reason, p.world.Wall)
		p.alert(schema.AlertSkipped, r, "was skipped: "+cause)
	}
}

// Follow admits the firing by which a job follows an earlier run. The loop that
// it would go round again, if any, is bounded by the least max_iterations among
// its members, which limit looks up.
func Follow(d Desired, o Observed, w World, earlier *status.Record, firing status.Record, limit func(name string) int) (Result, *status.Record) {
	chain := append(slices.Clip(earlier.Chain), earlier.Harness)
	firing.Iteration = max(earlier.Iteration, 1)
	firing.Chain = chain
	// A handler of a failed checkout must not wait on the same tree.
	if earlier.Worktree != "" && earlier.Reason != status.ReasonWorktree {
		firing.Worktree = earlier.Worktree
		firing.SharesWorktree = true
	}
	loopStart := slices.Index(chain, d.Name)
	if loopStart < 0 {
		return Admit(d, o, w, firing)
	}
	firing.Iteration++
	firing.Chain = chain[:loopStart]
	exhausted := func(name string) bool { return limit(name) > 0 && firing.Iteration > limit(name) }
	if !slices.ContainsFunc(chain[loopStart:], exhausted) {
		return Admit(d, o, w, firing)
	}
	p := newPlanner(d, o, w)
	r := p.finishUnqueued(firing, status.ReasonMaxIterations)
	if r.EndsRejectedLoop() {
		p.alert(schema.AlertFailed, r, fmt.Sprintf("reached max_iterations with its work still rejected; see `harness show %s %d`", earlier.Harness, earlier.RunID))
	}
	return p.end(), r
}
