package reconcile

import (
	"harness/reconcile/plan"
	"harness/status"
)

// apply carries out a plan. Signals go at once; whatever else others could see waits for the commit.
func (c *Controller) apply(t *turn, u *unit, result plan.Result) {
	ch := t.of(u)
	c.setObserved(u, result.After)
	var ended []*status.Record
	for _, a := range result.Actions {
		switch a.Op {
		case plan.Start:
			def := u.def
			ch.then(func() { c.start(u, def, *a.Process, a.Reason) })
		case plan.Terminate:
			c.log.Info("stopping", append(keys(a.Process), "reason", a.Reason)...)
			if c.terminate(a.Process); a.Reason == status.ReasonUnhealthy {
				c.opts.Logs.Note(c.outputOf(a.Process), "stopping: it "+result.Verdict.Message)
			}
		case plan.Kill:
			c.log.Info("killing", append(keys(a.Process), "reason", a.Reason, "level", "warn")...)
			c.procs.Kill(a.Process.Token)
		case plan.Release:
			ch.then(func() { c.release(a.Process) })
		case plan.Probe:
			def := u.def
			ch.then(func() { c.probe(def, a.Process.Token) })
		case plan.Write:
			ch.recorded = true
			t.durable().Put(a.Record)
			ch.then(func() { c.announceRun(a.Record) })
		case plan.Repeat:
			c.copyEvent(t, a.Record)
		case plan.Chain:
			ended = append(ended, a.Record)
		case plan.Prune:
			ch.prune += a.Count
		case plan.Notify:
			c.alert(ch, a)
		}
	}
	// Last, because a job may follow itself.
	for _, r := range ended {
		c.chain(t, r)
	}
}

// keys names a process in the log.
func keys(proc *plan.Process) []any {
	if proc.Run != nil {
		return []any{"harness", proc.Harness, "run", proc.Run.RunID}
	}
	return []any{"harness", proc.Harness}
}

// terminate tells the keeper why before it signals, so that the next controller knows too.
func (c *Controller) terminate(proc *plan.Process) {
	l := c.lives[proc.Token]
	switch {
	case l == nil:
	case l.abort != nil:
		l.abort() // and if that is too late, spawned comes back here
	default:
		c.renote(l, proc)
		c.procs.Terminate(proc.Token)
	}
}

func (c *Controller) release(proc *plan.Process) {
	c.procs.Release(proc.Token)
	delete(c.lives, proc.Token)
	if proc.Run == nil && proc.Exit.Error == "" {
		c.log.Info("exited", append(keys(proc), exitKeys(proc.Exit.Code, proc.Exit.Signal)...)...)
	}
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

func (c *Controller) announceRun(r *status.Record) {
	c.opts.Statuses.Announce(status.Change{At: c.clock.wall, Kind: status.RunChanged, Harness: r.Harness, Run: r})
	if !r.Outcome.Finished() {
		return
	}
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
