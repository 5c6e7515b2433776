package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/runtime/helper"
	"harness/runtime/keeper"
	"harness/runtime/launch"
	"harness/runtime/process"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
)

// observe changes what is known of a process, if it is still on the books, and has its unit planned.
func (c *Controller) observe(token string, change func(*live, *plan.Process)) {
	l := c.lives[token]
	if l == nil {
		return
	}
	if proc := l.unit.observed.Process(token); proc != nil {
		change(l, proc)
		c.mark(l.unit)
	}
}

func (c *Controller) spawned(token string, identity keeper.Identity, subject *agent.Subject) {
	c.observe(token, func(l *live, proc *plan.Process) {
		l.subject, l.abort, proc.PID = subject, nil, identity.PID
		if proc.Stop != nil {
			c.terminate(proc)
		}
		if proc.Killed {
			c.procs.Kill(token)
		}
	})
}

// Exited takes the exit of a process whose output has been read to its end.
func (c *Controller) Exited(e process.Exit) {
	exit := plan.Exit{Exit: status.Exit{At: e.At.Round(0), Signal: e.Signal}, Awake: e.Awake}
	if e.Signal == "" {
		exit.Code = &e.Code
	}
	c.post(func() {
		c.observe(e.Token, func(_ *live, proc *plan.Process) {
			if !proc.Terms.Observed {
				proc.Exit = &exit
				return
			}
			// The record must hold all that the agent did.
			c.workers.Go(func() {
				totals := c.observer.Finish(e.Token)
				c.post(func() { c.meter(e.Token, totals) })
				c.postExit(e.Token, exit)
			})
		})
	})
}

func (c *Controller) postExit(token string, exit plan.Exit) {
	c.post(func() {
		c.observe(token, func(_ *live, proc *plan.Process) { proc.Exit = &exit })
	})
}

// meter takes the observer's totals for a process.
func (c *Controller) meter(token string, totals agent.Totals) {
	c.observe(token, func(l *live, proc *plan.Process) {
		if proc.Exit != nil {
			return
		}
		m := plan.Meter{Model: proc.Meter.Model, LastActivity: proc.Meter.LastActivity, Ambiguous: totals.Ambiguous}
		if totals.LastActivity.After(l.totals.LastActivity) {
			m.LastActivity = c.clock.awake
		}
		switch {
		case totals.Failing != nil:
			m.Model = &plan.Model{ErrorClass: string(totals.Failing.Class), ResetAt: totals.Failing.ResetAt}
		case totals.Calls > 0:
			m.Model = &plan.Model{}
		}
		m.Usage = usageOf(totals)
		if m.Usage != nil && m.Usage.CostUSD == nil {
			m.Usage.CostUSD, m.Unpriced = c.price(totals.Tokens)
		}
		c.opts.Metrics.AgentWorked(proc.Harness, metrics.Work{
			Before: proc.Meter.Usage, After: m.Usage, Sessions: totals.Sessions - l.totals.Sessions, LastSuccess: totals.LastSuccess,
		})
		l.totals, proc.Meter = totals, m
		if l.subject != nil && !totals.Claims.Equal(l.subject.Claims) {
			l.subject.Claims = totals.Claims
			c.renote(l, proc)
		}
	})
}

func usageOf(t agent.Totals) *status.Usage {
	if t.Transcript == "" && t.Calls+t.ToolCalls+t.Denied+len(t.Errors)+len(t.Tokens) == 0 && t.CostUSD == nil {
		return nil
	}
	u := &status.Usage{ModelCalls: t.Calls, ToolCalls: t.ToolCalls, DeniedTools: t.Denied, CostUSD: t.CostUSD, Transcript: t.Transcript}
	if len(t.Errors) > 0 {
		u.ModelErrors = map[string]int{}
	}
	for class, n := range t.Errors {
		u.ModelErrors[string(class)] = n
	}
	if len(t.Tokens) > 0 {
		u.Tokens = &status.Tokens{}
	}
	for _, used := range t.Tokens {
		u.Tokens.Input += used.Input
		u.Tokens.Output += used.Output
		u.Tokens.CacheRead += used.CacheRead
		u.Tokens.CacheWrite += used.CacheWrite
	}
	return u
}

// price works a cost out from [price]. It is nil unless every model has one.
func (c *Controller) price(byModel map[string]agent.Tokens) (cost *float64, unpriced []string) {
	total := 0.0
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		used := byModel[model]
		p, ok := plan.PriceOf(c.config.Prices, model)
		if !ok && used != (agent.Tokens{}) {
			unpriced = append(unpriced, model)
		}
		total += (float64(used.Input)*p.Input + float64(used.Output)*p.Output +
			float64(used.CacheRead)*p.CacheRead + float64(used.CacheWrite)*p.CacheWrite) / 1e6
	}
	if len(byModel) == 0 || len(unpriced) > 0 {
		return nil, unpriced
	}
	return &total, nil
}

// probe runs a health check off the loop, and posts its report.
func (c *Controller) probe(def *spec.Harness, token string) {
	c.workers.Go(func() {
		var report plan.Report
		if err := c.check(def); err != nil {
			report.Error = err.Error()
		}
		if c.background.Err() == nil {
			c.post(func() {
				c.observe(token, func(_ *live, proc *plan.Process) { proc.Health.Report = &report })
			})
		}
	})
}

func (c *Controller) check(def *spec.Harness) error {
	env, err := launch.Environment(launch.Request{Harness: def.Harness, Environ: c.opts.Environ, Now: time.Now(), ReadFile: def.ReadFile})
	if err != nil {
		return err
	}
	path, err := launch.LookPath(def.Health.Argv[0], def.Workdir, env)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.background, def.Health.Timeout)
	defer cancel()
	cmd := helper.Command(ctx, path, def.Health.Argv[1:]...)
	cmd.Dir, cmd.Env = def.Workdir, env
	if err = cmd.Run(); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %s", def.Health.Timeout)
	}
	return err
}
