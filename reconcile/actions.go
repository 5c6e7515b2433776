package reconcile

import (
	"harness/reconcile/plan"
	"harness/status"
)

// apply carries out a plan. Signals go at once; whatever else others could see waits for the commit.
func (c *Controller) apply(t *turn, h *harness, result plan.Result) {
	ch := t.changeOf(h)
	c.setObserved(h, result.After)
	def := h.def
	var ended []*status.Record
	for _, a := range result.Actions {
		switch a.Op {
		case plan.Start:
			ch.afterCommit(func() { c.start(h, def, *a.Process, a.Reason) })
		case plan.Terminate:
			c.log.Info("stopping", append(logKeys(a.Process), "reason", a.Reason)...)
			if a.Reason == status.ReasonUnhealthy {
				c.workers.Go(func() { c.runner.Note(h.name, 0, "stopping: it "+result.Status.Message) })
			}
			c.terminate(a.Process)
		case plan.Kill:
			c.log.Info("killing", append(logKeys(a.Process), "reason", a.Reason, "level", "warn")...)
			c.runner.Kill(a.Process.Token)
		case plan.Release:
			ch.afterCommit(func() { c.release(a.Process) })
		case plan.Probe:
			ch.afterCommit(func() { c.probe(def, a.Process.Token) })
		case plan.Write:
			c.writeRun(t, ch, a.Record)
			ch.afterCommit(func() { c.announceRun(a.Record) })
		case plan.WriteRunning:
			h.unsavedRuns[a.Record.RunID] = a.Record
			ch.afterCommit(func() { c.announceRun(a.Record) })
		case plan.Rewrite:
			c.writeRun(t, ch, a.Record)
			// A retry or a reply is announced as a run of its own.
			if a.Record.Dismissed {
				ch.afterCommit(func() { c.announceRecord(a.Record) })
			}
		case plan.PlaceEvent:
			c.expectEvent(t, ch, a.Record)
		case plan.KeepConversation:
			t.durableTx().PutConversation(a.Record)
		case plan.Chain:
			ended = append(ended, a.Record)
		case plan.Notify:
			ch.alerts = append(ch.alerts, c.alertOf(h, a))
		}
	}
	// Last, because a job may follow itself.
	for _, r := range ended {
		c.fireFollowers(t, r)
	}
}

// writeRun puts a record into the turn's transaction. It may be another harness's than the one that changes.
func (c *Controller) writeRun(t *turn, ch *change, r *status.Record) {
	ch.recorded = true
	tx := t.durableTx()
	tx.PutRun(r)
	owner := c.harness(r.Harness)
	delete(owner.unsavedRuns, r.RunID)
	if r.EventID == "" {
		return
	}
	if r.FollowedUp() || r.Unhandled() {
		c.checkRetained(owner)
	}
	// A run that could make nothing of its event has missed it, until it is retried.
	if r.DeliveryKey != nil && (r.Reason == status.ReasonUnresolved || r.Reason == status.ReasonEventLost) {
		tx.SetMissed(r.DeliveryKey, c.clock.wall, r.Harness, !r.Retried)
	}
}

func (c *Controller) announceRecord(r *status.Record) {
	c.opts.Statuses.Announce(status.Change{At: c.clock.wall, Kind: status.RunChanged, Harness: r.Harness, Run: r})
}

// announceRun tells the change feed of a record that is committed, and the metrics and the log of its end.
func (c *Controller) announceRun(r *status.Record) {
	c.announceRecord(r)
	if !r.Finished() {
		return
	}
	signal(c.grown)
	c.opts.Metrics.RunEnded(r)
	if r.Coalesced > 1 && r.Outcome == status.RunSkipped {
		return // one line for each record, however many firings share it
	}
	fields := append([]any{"harness", r.Harness, "run", r.RunID, "outcome", r.Outcome}, exitKeys(r.ExitCode, r.Signal)...)
	if r.Reason != "" {
		fields = append(fields, "reason", r.Reason)
	}
	c.log.Info("run ended", fields...)
}

// logKeys names a process in the log.
func logKeys(proc *plan.Process) []any {
	if proc.Run != nil {
		return []any{"harness", proc.Harness, "run", proc.Run.RunID}
	}
	return []any{"harness", proc.Harness}
}

func exitKeys(code *int, signal string) []any {
	switch {
	case code != nil:
		return []any{"exit_code", *code}
	case signal != "":
		return []any{"signal", signal}
	}
	return nil
}
