package reconcile

import (
	"strings"
	"time"

	"harness/reconcile/plan"
	"harness/spec"
	"harness/status"
)

// maxReply is what every system takes as one argument.
const maxReply = 120 << 10

// Approve lets a run that awaits approval go on.
func (c *Controller) Approve(run status.RunRef) (status.Record, error) {
	return c.orderRun(run, func(r status.Record) (plan.Step, error) {
		return plan.Approve(run.ID), mustAwaitApproval(&r)
	})
}

// Reject cancels a run that awaits approval.
func (c *Controller) Reject(run status.RunRef) (status.Record, error) {
	return c.orderRun(run, func(r status.Record) (plan.Step, error) {
		return plan.CancelRun(run.ID, status.ReasonNotApproved), mustAwaitApproval(&r)
	})
}

// StopRun cancels one run, in the queue or in flight.
func (c *Controller) StopRun(run status.RunRef) (status.Record, error) {
	return c.orderRun(run, func(r status.Record) (plan.Step, error) {
		if r.Finished() {
			return nil, Refuse(ErrConflict, "run %d of %q has ended already, as %s", r.RunID, r.Harness, r.Outcome)
		}
		return plan.CancelRun(run.ID, status.ReasonStopped), nil
	})
}

// Dismiss takes a finished run off the list of what needs a person.
func (c *Controller) Dismiss(run status.RunRef) (status.Record, error) {
	return c.orderRun(run, func(r status.Record) (plan.Step, error) {
		if !r.Finished() {
			return nil, Refuse(ErrConflict, "run %d of %q is still %s; `harness stop %[2]s --run %[1]d` cancels it", r.RunID, r.Harness, r.Phase)
		}
		if !r.IsOpen() {
			return nil, Refuse(ErrConflict, "run %d of %q needs nobody, so there is nothing to dismiss", r.RunID, r.Harness)
		}
		return plan.Dismiss(r), nil
	})
}

func mustAwaitApproval(r *status.Record) error {
	switch {
	case r.Phase == status.PhaseAwaitingApproval:
		return nil
	case r.WaitsForPerson():
		return Refuse(ErrConflict, "run %d of %q does not await approval: it has ended, and needs `harness reply`, `retry` or `dismiss`", r.RunID, r.Harness)
	}
	return Refuse(ErrConflict, "run %d of %q does not await approval: it reads %s", r.RunID, r.Harness, r.Word())
}

// orderRun takes the step that stepFor gives for a run, and returns the run's record as it then is.
func (c *Controller) orderRun(run status.RunRef, stepFor func(status.Record) (plan.Step, error)) (r status.Record, err error) {
	err = c.call(func(t *turn) error {
		h := c.harnesses[run.Harness]
		if h == nil {
			return notFound(c.config.Snapshot, run.Harness)
		}
		if r, err = t.durableTx().Run(run); err != nil {
			return err
		}
		step, err := stepFor(r)
		if err != nil {
			return err
		}
		c.step(t, h, step)
		r, err = t.durableTx().Run(run)
		return err
	})
	return r, err
}

// Reply queues a run that goes on with a finished run's conversation, with text as its prompt.
// Unless keepUntil is nil, the new run is not pruned until that channel is closed.
func (c *Controller) Reply(run status.RunRef, text string, keepUntil <-chan struct{}) (record status.Record, err error) {
	if strings.TrimSpace(text) == "" || strings.Contains(text, "\x00") || len(text) > maxReply {
		return record, Refuse(ErrInvalid, "a reply must be text of 1 byte to %d KiB", maxReply>>10)
	}
	def, err := jobNamed(c.Snapshot(), run.Harness)
	if err != nil {
		return record, err
	}
	earlier, err := c.opts.Store.Run(run.Harness, run.ID)
	if err != nil {
		return record, err
	}
	if err := CheckResumable(def, &earlier); err != nil {
		return record, err
	}
	if arg := def.ResumeArg(); arg != "" {
		return record, Refuse(ErrConflict, `%s in the agent_args of %q chooses the conversation; remove it, and set conversation = "continue"`, arg, def.Name)
	}
	e := c.files.Follow(endOf(&earlier), time.Now())
	e.Reply = text
	f, err := c.stage(def, status.ByReply, e)
	if err != nil {
		return record, err
	}
	defer c.placeOrDiscard(f)
	err = c.call(func(t *turn) error {
		r, err := c.admitReply(t, run, f)
		if err != nil {
			return err
		}
		record = *r
		if keepUntil != nil {
			c.watch(r.Ref(), keepUntil)
		}
		return nil
	})
	return record, err
}

// CheckResumable says why a run's conversation cannot be gone on with, or returns nil.
func CheckResumable(def *spec.Harness, r *status.Record) error {
	switch {
	case !def.Kind.IsAgent():
		return Refuse(ErrConflict, "%q is a %s harness, and only an agent kind has a conversation to resume", def.Name, def.Kind)
	case !def.Kind.CanResume():
		return Refuse(ErrConflict, "%s cannot resume a conversation; `harness retry %s %d` starts the run afresh", def.Kind, r.Harness, r.RunID)
	case !r.Finished():
		return Refuse(ErrConflict, "run %d of %q is still %s; wait for it, or `harness stop %[2]s --run %[1]d`", r.RunID, r.Harness, r.Phase)
	case r.Session == "":
		return Refuse(ErrConflict, "run %d of %q left no conversation; `harness retry %[2]s %[1]d` starts it afresh", r.RunID, r.Harness)
	}
	return nil
}

func (c *Controller) admitReply(t *turn, run status.RunRef, f *firing) (r *status.Record, err error) {
	def, err := jobNamed(c.config.Snapshot, run.Harness)
	if err != nil {
		return nil, err
	}
	earlier, err := t.durableTx().Run(run)
	if err != nil {
		return nil, err
	}
	inheritSubject(&f.record, &earlier)
	h := c.harnesses[run.Harness]
	if len(h.observed.Queue) >= def.MaxQueue {
		return nil, Refuse(ErrConflict, "the queue of %q is full (max_queue = %d); reply once there is room", h.name, def.MaxQueue)
	}
	c.step(t, h, func(d plan.Desired, o plan.Observed, w plan.World) (result plan.Result) {
		result, r = plan.Reply(d, o, w, earlier, f.record)
		return result
	})
	f.noteQueued(t.changeOf(h), r)
	return r, nil
}
