package reconcile

import (
	"maps"
	"slices"

	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/schema/result"
	"harness/status"
	"harness/status/metrics"
)

// meter takes an agent's totals for a process.
func (c *Controller) meter(p *process, proc *plan.Process, totals agent.Totals) {
	if proc.Exit != nil {
		return
	}
	if totals.Gap == result.GapTimeout {
		proc.Meter.Gap = totals.Gap // the last figures are the best there are
		return
	}
	m := plan.Meter{
		Model: proc.Meter.Model, LastActivity: proc.Meter.LastActivity,
		Ambiguous: totals.Ambiguous, Gap: totals.Gap, PartialUSD: totals.PartialUSD,
	}
	if totals.LastActivity.After(p.totals.LastActivity) {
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
		Before: proc.Meter.Usage, After: m.Usage, Sessions: totals.Sessions - p.totals.Sessions, LastSuccess: totals.LastSuccess,
	})
	p.totals = totals
	proc.Meter = m
}

func usageOf(t agent.Totals) *status.Usage {
	if t.Transcript == "" && t.Calls+t.ToolCalls+t.Denied+len(t.Errors)+len(t.Tokens) == 0 && t.CostUSD == nil {
		return nil
	}
	u := &status.Usage{
		ModelCalls: t.Calls, ToolCalls: t.ToolCalls, DeniedTools: t.Denied, CostUSD: t.CostUSD, Transcript: t.Transcript,
	}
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
