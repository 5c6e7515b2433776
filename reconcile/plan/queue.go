package plan

import (
	"cmp"
	"fmt"
	"slices"

	"harness/schema"
	"harness/status"
)

// QueueOrder sorts queued records: first those that could not start, then other
// repeats in the order of the runs that they repeat, and then the rest by age.
func QueueOrder(a, b *status.Record) int {
	rank := func(r *status.Record) int {
		switch {
		case r.StartFailures > 0:
			return 0
		case r.RetryOf != 0:
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.RetryOf, b.RetryOf), cmp.Compare(a.RunID, b.RunID))
}

// newRecord gives a firing its run id.
func (p *planner) newRecord(r status.Record) status.Record {
	p.state.LastRunID++
	r.Harness = p.desired.Name
	r.RunID = p.state.LastRunID
	r.QueuedAt = p.world.Wall
	return r
}

// write stores a record, which must not be modified afterwards.
func (p *planner) write(r *status.Record) {
	// Another try at starting does not hide the run that failed, until it has started.
	if r.Finished() || (r.InFlight() && r.StartFailures == 0) {
		p.state.LastRun = r
	}
	p.do(Action{Op: Write, Record: r, Reason: r.Reason})
}

// replaceLastRun keeps LastRun up to date with a new version of a record.
func (p *planner) replaceLastRun(r *status.Record) {
	if last := p.state.LastRun; last != nil && last.Ref() == r.Ref() {
		p.state.LastRun = r
	}
}

// rewrite stores a new version of a record that had finished.
func (p *planner) rewrite(r *status.Record) {
	p.replaceLastRun(r)
	p.do(Action{Op: Rewrite, Record: r})
}

// finish gives a record its outcome and its last phase.
func (p *planner) finish(r status.Record, outcome status.Outcome, why status.Reason) *status.Record {
	r.Phase = status.PhaseFinished
	r.Outcome = outcome
	r.Reason = why
	if r.EndedAt.IsZero() {
		r.EndedAt = p.world.Wall
	}
	p.state.Finished++
	p.write(&r)
	return &r
}

// enqueueNew queues a firing that has no record yet.
func (p *planner) enqueueNew(firing status.Record) *status.Record {
	r := p.enqueue(p.newRecord(firing))
	if r.EventID != "" {
		p.do(Action{Op: PlaceEvent, Record: r})
	}
	return r
}

// The queue may be long, so its common changes, to append and to take the head,
// share its array. Neither alters what an earlier Observed holds.

func (p *planner) enqueue(r status.Record) *status.Record {
	r.Phase = status.PhaseQueued
	if p.needsApproval(&r) {
		r.Phase = status.PhaseAwaitingApproval
		p.alert(schema.AlertApproval, &r, fmt.Sprintf("waits for `harness approve %s %d`", r.Harness, r.RunID))
	}
	queue := p.state.Queue
	if i, _ := slices.BinarySearchFunc(queue, &r, QueueOrder); i < len(queue) {
		p.state.Queue = slices.Insert(slices.Clip(queue), i, &r)
	} else {
		p.state.Queue = append(p.state.Queue, &r)
	}
	p.write(&r)
	return &r
}

func (p *planner) dequeue(i int) status.Record {
	queue := p.state.Queue
	switch {
	case len(queue) == 1:
		p.state.Queue = nil
	case i == 0:
		p.state.Queue = queue[1:]
	default:
		p.state.Queue = slices.Concat(queue[:i], queue[i+1:])
	}
	return *queue[i]
}

// cancelQueue returns how many of the cancelled runs leave an unhandled event.
func (p *planner) cancelQueue(why status.Reason) (unhandled int) {
	for len(p.state.Queue) > 0 {
		if p.finish(p.dequeue(0), status.RunCancelled, why).Unhandled() {
			unhandled++
		}
	}
	return unhandled
}

// retireJob ends the schedule and the queue of a harness that is no longer a job.
func (p *planner) retireJob() {
	p.state.Schedule = ""
	p.state.StartHold = StartHold{}
	if n := p.cancelQueue(status.ReasonRemoved); n > 0 {
		p.alert(schema.AlertSkipped, nil, fmt.Sprintf("was removed before it ran %d of its events; "+
			"`harness retry NEW --from %s` gives them to another job", n, p.desired.Name))
	}
}

// repeatOf returns a firing with the event of a finished run.
func (p *planner) repeatOf(old *status.Record, why status.Reason) status.Record {
	r := status.Record{
		Trigger: old.Trigger, Source: old.Source, EventID: old.EventID, Window: old.Window, Group: old.Group,
		Follows: old.Follows, Iteration: old.Iteration, Chain: old.Chain, RetryOf: old.RunID, Reason: why,
		Approved: old.Approved, ReplyTo: old.ReplyTo, Resumes: old.Resumes, SubjectKey: old.SubjectKey,
	}
	if old.Outcome != status.RunSuccess {
		r.DeliveryKey = old.DeliveryKey
	}
	if old.Harness != p.desired.Name {
		r.RetryFrom = old.Harness
	}
	// A tree that the failed run made itself is not clean, but a shared one is its input.
	if old.SharesWorktree {
		r.Worktree = old.Worktree
		r.SharesWorktree = true
	}
	return r
}
