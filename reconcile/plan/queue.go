package plan

import (
	"cmp"
	"slices"
	"time"

	"harness/status"
)

// QueueOrder sorts queued records: those that repeat a run come first, in the
// order of the runs that they repeat, and then the rest by age.
func QueueOrder(a, b *status.Record) int {
	if (a.RetryOf == 0) != (b.RetryOf == 0) {
		return cmp.Compare(b.RetryOf, a.RetryOf)
	}
	return cmp.Or(cmp.Compare(a.RetryOf, b.RetryOf), cmp.Compare(a.RunID, b.RunID))
}

// newRecord gives a firing its run id.
func (p *pass) newRecord(r status.Record) status.Record {
	p.LastRunID++
	r.Harness, r.RunID, r.QueuedAt = p.Name, p.LastRunID, p.Wall
	return r
}

// write stores a record, which must not be modified afterwards.
func (p *pass) write(r *status.Record) {
	if r.Outcome != status.RunQueued {
		p.LastRun = r
	}
	p.do(Action{Op: Write, Record: r, Reason: r.Reason})
}

// close gives a record its final outcome.
func (p *pass) close(r status.Record, outcome status.Outcome, why status.Reason) *status.Record {
	r.Outcome, r.Reason = outcome, why
	if r.EndedAt.IsZero() {
		r.EndedAt = p.Wall
	}
	p.Finished++
	p.write(&r)
	return &r
}

// The queue may be long, so its common changes, to append and to take the head,
// share its array. Neither alters what an earlier Observed holds.

func (p *pass) enqueue(r status.Record) *status.Record {
	r.Outcome = status.RunQueued
	if i, _ := slices.BinarySearchFunc(p.Queue, &r, QueueOrder); i < len(p.Queue) {
		p.Queue = slices.Insert(slices.Clip(p.Queue), i, &r)
	} else {
		p.Queue = append(p.Queue, &r)
	}
	p.write(&r)
	return &r
}

func (p *pass) dequeue(i int) status.Record {
	r := *p.Queue[i]
	switch {
	case len(p.Queue) == 1:
		p.Queue = nil
	case i == 0:
		p.Queue = p.Queue[1:]
	default:
		p.Queue = slices.Concat(p.Queue[:i], p.Queue[i+1:])
	}
	return r
}

func (p *pass) cancelQueue(why status.Reason) {
	for len(p.Queue) > 0 {
		p.close(p.dequeue(0), status.RunCancelled, why)
	}
}

// repeat queues a finished run again, ahead of the rest, with the same event.
func (p *pass) repeat(old *status.Record, attempt int, why status.Reason) *status.Record {
	r := status.Record{
		Trigger: old.Trigger, Source: old.Source, EventID: old.EventID, Window: old.Window, Group: old.Group,
		Iteration: old.Iteration, Chain: old.Chain, RetryOf: old.RunID, Attempt: attempt, Reason: why,
	}
	// A tree that the failed run made itself is not clean, but an inherited one is its input.
	if old.Worktree != p.Dir.Worktree(p.Name, old.RunID) {
		r.Worktree = old.Worktree
	}
	queued := p.enqueue(p.newRecord(r))
	p.do(Action{Op: Repeat, Record: queued, Reason: why})
	return queued
}

// requeue gives a run that never began its place in the queue back; run may be nil.
func (p *pass) requeue(run *status.Record) {
	if run == nil {
		return
	}
	r := *run
	if r.StartedAt = (time.Time{}); r.Worktree == p.Dir.Worktree(p.Name, r.RunID) {
		r.Worktree = ""
	}
	if p.LastRun != nil && p.LastRun.RunID == r.RunID {
		p.LastRun = nil
	}
	p.Today.Runs = max(p.Today.Runs-1, 0)
	p.enqueue(r)
}

func (p *pass) prune() {
	if p.isJob() && p.Finished > p.Def.KeepRuns {
		p.do(Action{Op: Prune, Count: p.Finished - p.Def.KeepRuns})
		p.Finished = p.Def.KeepRuns
	}
}
