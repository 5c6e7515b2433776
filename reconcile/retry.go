package reconcile

import (
	"cmp"
	"errors"
	"fmt"

	"harness/reconcile/plan"
	"harness/status"
)

// Retry queues a finished run again with its event or, if id is 0, every run that needs a
// retry. The runs are those of the job from, which need not be declared, unless that is "".
func (c *Controller) Retry(name, from string, id int64) (records []status.Record, err error) {
	if _, err := jobNamed(c.Snapshot(), name); errors.Is(err, ErrNotFound) && from == "" {
		return nil, fmt.Errorf("%w; if it was renamed, run `harness retry NEW --from %s`", err, name)
	} else if err != nil {
		return nil, err
	}
	run := status.RunRef{Harness: cmp.Or(from, name), ID: id}
	hasEvent := id != 0 && c.files.Place(run) == nil && c.files.Stat(run, status.EventFile) != nil
	err = c.call(func(t *turn) error {
		if _, err := jobNamed(c.config.Snapshot, name); err != nil {
			return err
		}
		if c.harnesses[run.Harness] == nil {
			return Refuse(ErrNotFound, "no job named %q has any runs; `harness runs` lists those there are", from)
		}
		runs, err := toRetry(t, run, hasEvent)
		if err != nil {
			return err
		}
		c.step(t, c.harnesses[name], func(d plan.Desired, o plan.Observed, w plan.World) (result plan.Result) {
			result, records = plan.Retry(d, o, w, runs)
			return result
		})
		return nil
	})
	return records, err
}

func toRetry(t *turn, run status.RunRef, hasEvent bool) ([]status.Record, error) {
	if run.ID == 0 {
		return t.durableTx().NeedingRetry(run.Harness), nil
	}
	r, err := t.durableTx().Run(run)
	switch {
	case err != nil:
		return nil, err
	case !r.Finished():
		return nil, Refuse(ErrConflict, "run %d of %q is still %s", run.ID, run.Harness, r.Phase)
	case r.EventID != "" && !hasEvent:
		fix := "have its sender send it as a new delivery"
		if r.Reason == status.ReasonQueueFull || r.Reason == status.ReasonEventLost {
			fix = "have its sender deliver it again"
		}
		return nil, Refuse(ErrConflict, "the event of run %d of %q was not kept; %s", run.ID, run.Harness, fix)
	}
	return []status.Record{r}, nil
}
