package reconcile

import (
	"fmt"
	"slices"
	"time"

	"harness/schema"
	"harness/status"
)

// retainFor is how long an unhandled event is kept past keep_runs.
const retainFor = 30 * 24 * time.Hour

// pruning is what one transaction prunes of one harness. Its files go once that is committed.
type pruning struct {
	harness *harness
	// leftHistory counts the runs that keep_runs no longer applies to.
	leftHistory int
	// deleted runs lose all their files, and retained ones their output.
	deleted, retained []status.Record
	worktrees         []string
	spared            bool
}

// prune applies keep_runs to a harness, and the limits on the runs that are retained past it.
func (c *Controller) prune(t *turn, h *harness) pruning {
	p := pruning{harness: h}
	isJob := h.def != nil && h.def.IsJob()
	if isJob && h.observed.Finished > h.def.KeepRuns {
		oldest := t.tx.OldestInHistory(h.name, h.observed.Finished-h.def.KeepRuns)
		for _, r := range c.withoutNeeded(t, &p, withoutUnanswered(oldest, h.def.MaxQueue)) {
			p.leftHistory++
			if r.Unhandled() || r.Worktree != "" {
				p.retain(t, r)
			} else {
				p.delete(t, r)
			}
		}
	}
	if !h.checkRetained && len(p.retained) == 0 {
		return p
	}
	for _, r := range c.withoutNeeded(t, &p, t.tx.RetainedNoLonger(h.name, c.clock.wall.Add(-retainFor))) {
		p.delete(t, r)
	}
	// A spared run may be a retried one, which must not count towards the excess.
	if isJob && !p.spared {
		for _, r := range c.withoutNeeded(t, &p, t.tx.RetainedBeyond(h.name, h.def.MaxQueue)) {
			p.delete(t, r)
		}
	}
	return p
}

// withoutUnanswered spares the last runs, up to limit, that still need a human: later runs must not push a question out unread.
func withoutUnanswered(runs []status.Record, limit int) []status.Record {
	for i := len(runs) - 1; i >= 0 && limit > 0; i-- {
		if runs[i].WaitsForPerson() {
			runs = slices.Delete(runs, i, i+1)
			limit--
		}
	}
	return runs
}

// isNeeded reports whether a client waits on a run, or another run's event has yet to be made from its files.
func (c *Controller) isNeeded(t *turn, run status.RunRef) bool {
	h := c.harnesses[run.Harness]
	return (h != nil && h.watchers[run.ID] > 0) || t.needed[run] || c.files.InUse(run)
}

func (c *Controller) withoutNeeded(t *turn, p *pruning, runs []status.Record) []status.Record {
	count := len(runs)
	runs = slices.DeleteFunc(runs, func(r status.Record) bool { return c.isNeeded(t, r.Ref()) })
	p.spared = p.spared || len(runs) < count
	return runs
}

func (p *pruning) delete(t *turn, r status.Record) {
	t.tx.DeleteRun(r.Ref())
	p.deleted = append(p.deleted, r)
	if r.Worktree != "" {
		p.worktrees = append(p.worktrees, r.Worktree)
	}
}

// retain keeps the record and the event, for a retry, and the changes until reviewWork has looked at them.
func (p *pruning) retain(t *turn, r status.Record) {
	r.KeptForWork = r.Worktree != ""
	r.OutputPruned = true
	t.tx.PutRun(&r)
	t.tx.Retain(r.Ref())
	p.retained = append(p.retained, r)
}

// finishPruning follows the commit of a pruning.
func (c *Controller) finishPruning(p pruning) {
	h := p.harness
	h.observed.Finished -= p.leftHistory
	h.checkRetained = p.spared
	if p.spared {
		c.sparing[h] = struct{}{}
	}
	if len(p.deleted)+len(p.retained) == 0 {
		return
	}
	c.workers.Go(func() {
		for _, r := range p.retained {
			c.logRemoval(c.files.RemoveOutput(r.Ref()))
		}
		for _, r := range p.deleted {
			c.logRemoval(c.files.Remove(r.Ref()))
		}
		c.removeWorktrees(p.worktrees)
		if slices.ContainsFunc(p.retained, func(r status.Record) bool { return r.KeptForWork }) {
			// By the next turn, the runs that ended in this one have let go of their trees.
			c.notify(func() { signal(c.workRetained) })
		}
	})
	for _, r := range p.deleted {
		if r.Unhandled() || r.WaitsForPerson() {
			c.notify(func() { c.reportDropped(h, &r) })
		}
	}
}

// reportDropped tells of an unhandled event, or an unanswered question, that has been deleted.
func (c *Controller) reportDropped(h *harness, r *status.Record) {
	text := fmt.Sprintf("%s (run %d) was never retried, and its event is now deleted: "+
		"a job keeps at most max_queue unhandled events, for 30 days", h.name, r.RunID)
	if r.WaitsForPerson() {
		text = fmt.Sprintf("%s (run %d) needed a person, and is now deleted: a job keeps at most max_queue such runs past keep_runs", h.name, r.RunID)
	}
	c.log.Info("an unhandled event was dropped", "level", "warn", "harness", h.name, "run", r.RunID)
	c.addAlert(status.Alert{Kind: schema.AlertSkipped, Harness: h.name, RunID: r.RunID, Text: text, At: c.clock.wall})
	h.observed.AddSkipped(r.RunID, status.ReasonExpired, c.clock.wall)
	c.markUnsaved(h)
	c.enqueue(h)
}

// checkRetained has this turn's commit look for retained runs to prune.
func (c *Controller) checkRetained(h *harness) {
	h.checkRetained = true
	c.markUnsaved(h)
}

// pruneSpared has this turn's commit look again at the runs that pruning has passed over.
func (c *Controller) pruneSpared() {
	for h := range c.sparing {
		c.markUnsaved(h)
	}
	clear(c.sparing)
}

// Keep spares a run from pruning until a channel is closed. If the controller
// ends first, the next one spares it for long enough to be asked again.
func (c *Controller) Keep(run status.RunRef, until <-chan struct{}) error {
	return c.call(func(*turn) error {
		c.watch(run, until)
		return nil
	})
}

func (c *Controller) watch(run status.RunRef, until <-chan struct{}) {
	h := c.harnesses[run.Harness]
	if h == nil {
		return
	}
	h.watchers[run.ID]++
	c.markUnsaved(h)
	c.notifyAfter(until, func() {
		h.watchers[run.ID]--
		if h.watchers[run.ID] == 0 {
			delete(h.watchers, run.ID)
		}
		c.markUnsaved(h)
	})
}

// notifyAfter runs f on the loop once a channel is closed.
func (c *Controller) notifyAfter(closed <-chan struct{}, f func()) {
	c.workers.Go(func() {
		select {
		case <-c.background.Done():
		case <-closed:
			c.notify(f)
		}
	})
}

func (c *Controller) logRemoval(err error) {
	if err != nil {
		c.log.Error(err, "cannot remove a run's files")
	}
}
