package plan

import (
	"slices"

	"harness/schema"
	"harness/status"
)

// Admit decides whether a firing of a job is queued or skipped, and returns its
// record. The firing is a record with no id and no outcome yet.
func Admit(d Desired, o Observed, w World, firing status.Record) (Result, *status.Record) {
	p := begin(d, o, w)
	p.account()
	r := p.admit(firing)
	return p.end(), r
}

func timed(t status.Trigger) bool { return t == status.BySchedule || t == status.ByCatchUp }

func (p *pass) admit(firing status.Record) *status.Record {
	if timed(firing.Trigger) && p.Paused {
		return p.skip(firing, status.ReasonPaused)
	}
	switch p.Def.OnOverlap {
	case schema.OverlapReplace:
		queued := p.rivalsQueued(firing.Group)
		for _, old := range queued[:max(0, len(queued)+1-p.room())] {
			p.close(p.dequeue(slices.Index(p.Queue, old)), status.RunReplaced, status.ReasonReplaced)
		}
	case schema.OverlapSkip:
		ahead := len(p.rivalsInFlight(firing.Group))
		// Under a hold nothing queued is about to run, and events go on queueing.
		if p.hold() == nil && p.closed() == nil {
			ahead += len(p.rivalsQueued(firing.Group))
		}
		if ahead >= p.room() {
			return p.skip(firing, status.ReasonOverlap)
		}
	case schema.OverlapQueue:
	}
	if timed(firing.Trigger) && slices.ContainsFunc(p.Queue, func(r *status.Record) bool { return timed(r.Trigger) && r.RetryOf == 0 }) {
		return p.skip(firing, status.ReasonOverlap)
	}
	if len(p.Queue) >= p.Def.MaxQueue {
		return p.skip(firing, status.ReasonQueueFull)
	}
	return p.enqueue(p.newRecord(firing))
}

// skip records a skipped firing, in the last record if that is a skip for the same reason.
func (p *pass) skip(firing status.Record, why status.Reason) *status.Record {
	count := max(firing.Coalesced, 1)
	if last := p.LastRun; last != nil && last.RunID == p.LastRunID && last.Outcome == status.RunSkipped && last.Reason == why {
		shared := *last
		shared.Coalesced, shared.EndedAt = shared.Coalesced+count, p.Wall
		p.write(&shared)
		return &shared
	}
	firing.Coalesced, firing.Worktree = count, ""
	return p.close(p.newRecord(firing), status.RunSkipped, why)
}

// Follow admits the firing by which a job follows an earlier run. The loop that
// it would go round again, if any, is bounded by the least max_iterations among
// its members, which limit looks up.
func Follow(d Desired, o Observed, w World, earlier *status.Record, firing status.Record, limit func(name string) int) (Result, *status.Record) {
	chain := append(slices.Clip(earlier.Chain), earlier.Harness)
	firing.Iteration, firing.Chain, firing.Worktree = max(earlier.Iteration, 1), chain, earlier.Worktree
	at := slices.Index(chain, d.Name)
	if at < 0 {
		return Admit(d, o, w, firing)
	}
	firing.Iteration, firing.Chain = firing.Iteration+1, chain[:at]
	if !slices.ContainsFunc(chain[at:], func(name string) bool { return limit(name) > 0 && firing.Iteration > limit(name) }) {
		return Admit(d, o, w, firing)
	}
	p := begin(d, o, w)
	firing.Worktree = ""
	r := p.close(p.newRecord(firing), status.RunSkipped, status.ReasonMaxIterations)
	return p.end(), r
}
