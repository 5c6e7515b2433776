package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/runtime/runner"
	"harness/schema"
	"harness/schema/template"
	"harness/spec"
	"harness/status"
)

// process is what the controller knows of a process beyond what the planner needs.
type process struct {
	harness *harness
	totals  agent.Totals
	// cancelStart withdraws the start. It is nil once the runner has answered.
	cancelStart context.CancelFunc
	// earlyExit is an exit that was reported before that answer.
	earlyExit *plan.Exit
}

// update changes what is known of a process, unless it has been released, and has its harness planned.
func (c *Controller) update(token string, change func(*process, *plan.Process)) {
	c.notify(func() {
		p := c.processes[token]
		if p == nil {
			return
		}
		if proc := p.harness.observed.Process(token); proc != nil {
			change(p, proc)
			c.enqueue(p.harness)
		}
	})
}

func definitionOf(def *spec.Harness) runner.Definition {
	return runner.Definition{Harness: def.Harness, PackageDir: def.PackageDir, ReadFile: def.ReadFile}
}

// checkpointOf is what the runner keeps for a process, so that the next
// controller can take it on even if the store was full or damaged.
func checkpointOf(proc *plan.Process) []byte {
	data, _ := json.Marshal(proc) // it holds nothing that JSON cannot
	return data
}

// start has the runner start a process, off the loop.
func (c *Controller) start(h *harness, def *spec.Harness, proc plan.Process, why status.Reason) {
	ctx, cancel := context.WithCancel(c.background)
	c.processes[proc.Token] = &process{harness: h, cancelStart: cancel}
	if h.observed.Process(proc.Token).Stop != nil {
		cancel() // a later step of the same turn has stopped it
	}
	_, priced := plan.PriceOf(c.config.Prices, def.Model)
	launched := definitionOf(def)
	launched.Harness = agent.ToLaunch(def.Harness, priced)
	c.workers.Go(func() {
		defer cancel()
		started, err := c.callRunner(ctx, launched, &proc)
		switch {
		case err == nil:
			c.log.Info("started", append(logKeys(&proc), "pid", started.PID, "reason", why)...)
			c.warnFenced(&proc, started.Fenced)
			c.update(proc.Token, func(p *process, proc *plan.Process) { c.started(p, proc, started) })
		case c.background.Err() != nil || errors.Is(err, runner.ErrUnknown):
			// The next controller learns from the runner whether it began.
		case ctx.Err() != nil:
			c.notStarted(proc.Token, plan.Exit{NotStarted: plan.Withdrawn})
		default:
			c.notStarted(proc.Token, c.failedStart(&proc, err))
		}
	})
}

func (c *Controller) callRunner(ctx context.Context, def runner.Definition, proc *plan.Process) (runner.Started, error) {
	request := runner.Request{Token: proc.Token, Definition: def, Checkpoint: checkpointOf(proc)}
	if r := proc.Run; r != nil {
		if err := c.awaitEvent(ctx, r.Ref()); err != nil {
			return runner.Started{}, fmt.Errorf("its event file cannot be written: %w", err)
		}
		request.Run = &runner.Run{
			ID: r.RunID, Trigger: string(r.Trigger), Source: r.Source, StartedAt: r.StartedAt,
			Window: r.Window, HasEvent: r.EventID != "", Worktree: r.Worktree, SharesWorktree: r.SharesWorktree,
			Resume: r.Resumes, IsReply: r.ReplyTo != 0,
		}
		if r.SharesWorktree {
			users, err := c.opts.Store.WorktreeUsers(r.Worktree)
			if err != nil {
				return runner.Started{}, err
			}
			request.Run.EarlierInWorktree = newestFirst(users)
		}
		if proc.Spec.Continues && r.Resumes == "" {
			var err error
			if request.Run.Resume, err = c.opts.Store.Conversation(r); err != nil {
				return runner.Started{}, err
			}
		}
	}
	return c.runner.Start(ctx, request)
}

func (c *Controller) started(p *process, proc *plan.Process, started runner.Started) {
	p.cancelStart = nil
	proc.Started = &started
	proc.Exit = p.earlyExit
	if proc.Stop != nil {
		c.terminate(proc)
	}
	if proc.Killed {
		c.runner.Kill(proc.Token)
	}
}

func (c *Controller) notStarted(token string, exit plan.Exit) {
	exit.At = time.Now().Round(0)
	exit.Awake = c.opts.Awake()
	c.update(token, func(_ *process, proc *plan.Process) { proc.Exit = &exit })
}

// failedStart logs a start that failed, and classifies its cause.
func (c *Controller) failedStart(proc *plan.Process, err error) plan.Exit {
	exit := plan.Exit{NotStarted: plan.SetupFault, Reason: status.ReasonSpawnFailed}
	exit.Error = c.Masker().String(err.Error())
	c.log.Error(errors.New(exit.Error), "cannot start", logKeys(proc)...)
	// A run that goes back to the queue gets no log, which would pass for a sign that it has run.
	var runID int64
	if proc.Run != nil && proc.Run.StartFailures == 0 {
		runID = proc.Run.RunID
	}
	c.runner.Note(proc.Harness, runID, "cannot start: "+exit.Error)

	if errors.Is(err, runner.ErrEvent) {
		exit.NotStarted = plan.EventFault
	}
	unresolved, isUnresolved := errors.AsType[*template.UnresolvedError](err)
	switch {
	case isUnresolved:
		c.opts.Metrics.RenderFailed(proc.Harness, "unresolved")
		exit.NotStarted = plan.EventFault
		exit.Reason = status.ReasonUnresolved
		exit.MissingPath = unresolved.Path
		if proc.Run != nil {
			exit.Error = ""
		}
	case errors.Is(err, runner.ErrEventLost):
		exit.NotStarted = plan.EventFault
		exit.Reason = status.ReasonEventLost
	case errors.Is(err, schema.ErrGrammar):
		c.opts.Metrics.RenderFailed(proc.Harness, "grammar")
	case errors.Is(err, runner.ErrWorktree):
		exit.Reason = status.ReasonWorktree
	}
	return exit
}

func (c *Controller) warnFenced(proc *plan.Process, fenced []template.Fenced) {
	if len(fenced) == 0 {
		return
	}
	fields := append(logKeys(proc), "level", "warn")
	for _, f := range fenced {
		fields = append(fields, f.Path, fmt.Sprintf("%d bytes", f.Bytes))
	}
	c.log.Info("untrusted text is inlined in a prompt", fields...)
	c.opts.Metrics.UntrustedRender(proc.Harness)
}

// terminate saves the reason in the checkpoint before it stops a process, so that the next controller knows too.
func (c *Controller) terminate(proc *plan.Process) {
	switch p := c.processes[proc.Token]; {
	case p == nil:
	case p.cancelStart != nil:
		p.cancelStart() // if that comes too late, started calls terminate again
	default:
		c.runner.Checkpoint(proc.Token, checkpointOf(proc))
		c.runner.Stop(proc.Token, proc.Spec.StopPolicy)
	}
}

func (c *Controller) release(proc *plan.Process) {
	c.runner.Release(proc.Token)
	delete(c.processes, proc.Token)
	if proc.Run == nil && proc.Started != nil {
		fields := append(logKeys(proc), exitKeys(proc.Exit.Code, proc.Exit.Signal)...)
		if proc.Exit.Reason != "" {
			fields = append(fields, "reason", proc.Exit.Reason)
		}
		c.log.Info("exited", fields...)
	}
}

// probe runs a health check off the loop.
func (c *Controller) probe(def *spec.Harness, token string) {
	c.workers.Go(func() {
		var report plan.Report
		if err := c.runner.Probe(c.background, definitionOf(def)); err != nil {
			report.Error = c.Masker().String(err.Error())
		}
		if c.background.Err() == nil {
			c.update(token, func(_ *process, proc *plan.Process) { proc.Health.Report = &report })
		}
	})
}

// observer is the controller as a runner.Observer.
type observer struct{ *Controller }

func (o observer) TimeoutStarted(token string) {
	o.update(token, func(_ *process, proc *plan.Process) { proc.TimedFrom = o.clock.awake })
}

func (o observer) Used(token string, totals agent.Totals) {
	o.update(token, func(p *process, proc *plan.Process) { o.meter(p, proc, totals) })
}

func (o observer) Exited(token string, e runner.Exit) {
	exit := plan.ExitOf(e)
	o.update(token, func(p *process, proc *plan.Process) {
		if p.cancelStart != nil {
			p.earlyExit = exit
		} else {
			proc.Exit = exit
		}
	})
}
