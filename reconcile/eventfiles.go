package reconcile

import (
	"cmp"
	"context"

	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// stage writes a job's copy of an event, on the goroutine that received it. placeOrDiscard must follow.
func (c *Controller) stage(def *spec.Harness, trigger status.Trigger, e *event.Envelope) (f *firing, err error) {
	f = c.newFiring(def, trigger, e)
	f.record.StagedEvent, err = c.files.Stage(def.Name, e)
	if err != nil {
		c.faults.staging.Store(&stagingFault{job: def.Name, err: err})
		signal(c.inbox.signal) // each turn reports a new fault
		return nil, Refuse(ErrUnavailable, "nothing was queued, because the event could not be stored: %v", err)
	}
	return f, nil
}

// placeOrDiscard gives each firing that was queued its event file, so that whoever is told of the run finds it.
func (c *Controller) placeOrDiscard(firings ...*firing) {
	for _, f := range firings {
		if f.queued == nil {
			c.files.Discard(f.job, f.record.StagedEvent)
		} else {
			_ = c.files.Place(f.queued.Ref()) // the staged file is durable, and the run's start tries again
		}
	}
}

// expectEvent arranges for a new record's event file, and keeps what that is made from until then.
func (c *Controller) expectEvent(t *turn, ch *change, r *status.Record) {
	earlier, fromEarlier := r.EarlierRun()
	t.needed[r.Ref()] = true
	ch.afterCommit(func() { c.files.Expect(r) })
	if fromEarlier {
		t.needed[earlier] = true
		ch.copies = append(ch.copies, r.Ref())
	}
}

// copyEvents makes the event files of retries and chained runs, in the background.
func (c *Controller) copyEvents(runs []status.RunRef) {
	if len(runs) == 0 {
		return
	}
	c.workers.Go(func() {
		_ = c.placeEach(runs) // retryDeferred tries again, and the run's start reports a failure
		c.notify(c.pruneSpared)
	})
}

func (c *Controller) placeEach(runs []status.RunRef) (firstErr error) {
	for _, run := range runs {
		if err := c.background.Err(); err != nil {
			return err
		}
		firstErr = cmp.Or(firstErr, c.files.Place(run))
	}
	return firstErr
}

// awaitEvent returns once a run has its event file, or ctx has ended. The file may be a large copy.
func (c *Controller) awaitEvent(ctx context.Context, run status.RunRef) error {
	if !c.files.IsPending(run) {
		return ctx.Err()
	}
	placed := make(chan error, 1)
	go func() { placed <- c.files.Place(run) }()
	select {
	case err := <-placed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
