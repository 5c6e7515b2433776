package reconcile

import (
	"slices"

	"harness/reconcile/plan"
	"harness/status"
)

// TakeOver keeps a finished run, its tree and its conversation for a person, until the channel is closed.
// Meanwhile the run is not pruned, and no run that would use either starts.
func (c *Controller) TakeOver(run status.RunRef, until <-chan struct{}) (record status.Record, err error) {
	err = c.call(func(t *turn) error {
		def, err := jobNamed(c.config.Snapshot, run.Harness)
		if err != nil {
			return err
		}
		if record, err = t.durableTx().Run(run); err != nil {
			return err
		}
		if err := CheckResumable(def, &record); err != nil {
			return err
		}
		takeover := &plan.Takeover{Run: record, Workdir: def.Workdir}
		if r := c.runExcludedBy(takeover); r != nil {
			return Refuse(ErrConflict, "run %d of %q is using that tree or conversation; wait for it, or `harness stop %[2]s --run %[1]d`", r.RunID, r.Harness)
		}
		c.watch(run, until)
		c.holdFor(takeover, until)
		return nil
	})
	return record, err
}

// runExcludedBy returns a run in flight that cannot go with a takeover, or nil.
func (c *Controller) runExcludedBy(takeover *plan.Takeover) *status.Record {
	for _, h := range c.harnesses {
		for _, proc := range h.observed.Processes {
			if h.def != nil && proc.Run != nil && takeover.Excludes(h.def.Harness, proc.Run) {
				return proc.Run
			}
		}
	}
	return nil
}

func (c *Controller) holdFor(takeover *plan.Takeover, until <-chan struct{}) {
	h := c.harness(takeover.Run.Harness)
	c.fleet.takeovers = append(c.fleet.takeovers, takeover)
	c.markUnsaved(h)
	c.notifyAfter(until, func() {
		c.fleet.takeovers = slices.DeleteFunc(c.fleet.takeovers, func(t *plan.Takeover) bool { return t == takeover })
		c.markUnsaved(h)
		c.enqueueAll()
	})
}

// takeoversOf returns what the next controller needs, to hold a harness's takeovers until their clients have come back.
func (c *Controller) takeoversOf(h *harness) []*plan.Takeover {
	return slices.DeleteFunc(slices.Clone(c.fleet.takeovers), func(t *plan.Takeover) bool { return t.Run.Harness != h.name })
}
