package plan

import (
	"fmt"
	"slices"

	"harness/schema"
	"harness/status"
)

// A run that awaits approval keeps its place in the queue, and others pass it.

func awaitsApproval(r *status.Record) bool { return r.Phase == status.PhaseAwaitingApproval }

// CountAwaiting counts the runs of a queue that wait for approval.
func CountAwaiting(queue []*status.Record) (n int) {
	for _, r := range queue {
		if awaitsApproval(r) {
			n++
		}
	}
	return n
}

func (p *planner) needsApproval(r *status.Record) bool {
	return p.def != nil && p.def.Approval == schema.ApproveStart && !r.Approved
}

// requireApproval applies a new approval key to the runs that were queued before it.
func (p *planner) requireApproval() {
	if p.def.Approval == "" {
		return
	}
	for i := range p.state.Queue {
		if r := p.state.Queue[i]; !awaitsApproval(r) && p.needsApproval(r) {
			p.enqueue(p.dequeue(i))
		}
	}
}

// approvalStatus describes a job that waits only for approval, or returns nil.
func (p *planner) approvalStatus() *Status {
	i := slices.IndexFunc(p.state.Queue, awaitsApproval)
	if i < 0 {
		return nil
	}
	message := fmt.Sprintf("run %d waits for approval", p.state.Queue[i].RunID)
	if n := CountAwaiting(p.state.Queue); n > 1 {
		message = fmt.Sprintf("%d runs wait for approval", n)
	}
	return &Status{State: status.Idle, Ready: true, Reason: status.ReasonApproval, Message: message}
}

func (p *planner) queueIndex(id int64) int {
	return slices.IndexFunc(p.state.Queue, func(r *status.Record) bool { return r.RunID == id })
}

// Approve lets a run that awaits approval go on.
func Approve(id int64) Step {
	return step(func(p *planner) {
		if i := p.queueIndex(id); i >= 0 {
			r := p.dequeue(i)
			r.Approved = true
			p.enqueue(r)
		}
	})
}

// CancelRun ends one run, in the queue or in flight.
func CancelRun(id int64, why status.Reason) Step {
	return step(func(p *planner) {
		if i := p.queueIndex(id); i >= 0 {
			p.finish(p.dequeue(i), status.RunCancelled, why)
		}
		for i := range p.state.Processes {
			if proc := &p.state.Processes[i]; proc.Run != nil && proc.Run.RunID == id {
				p.terminate(proc, why)
			}
		}
	})
}
