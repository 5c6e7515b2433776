package reconcile

import (
	"fmt"
	"maps"
	"slices"

	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/schema"
	"harness/spec"
	"harness/status"
)

// config is the desired state: the files, and the operator's orders on top of them.
// Neither is modified once it is here.
type config struct {
	*spec.Snapshot

	intent *status.Intent
	// members holds the harnesses that a profile enables.
	members map[string]bool
}

func newConfig(s *spec.Snapshot, intent *status.Intent) config {
	c := config{Snapshot: s, intent: intent, members: map[string]bool{}}
	for _, profile := range s.Profiles {
		if c.isActive(profile) {
			for _, name := range profile.Harnesses {
				c.members[name] = true
			}
		}
	}
	return c
}

// isActive reports whether a profile enables its members. A chosen profile that
// is no longer declared is no choice.
func (c config) isActive(p *schema.Profile) bool {
	if _, chosen := c.Profiles[c.intent.Profile]; chosen {
		return p.Name == c.intent.Profile
	}
	return p.Autostart
}

func (c config) desired(name string, def *spec.Harness) plan.Desired {
	if def == nil {
		return plan.Desired{Name: name}
	}
	d := plan.Desired{
		Name: name, Def: def.Harness, Digest: def.Digest, ExecDigest: def.ExecDigest,
		Why: status.ReasonDisabled, Paused: c.intent.Paused[name],
	}
	if adapter, ok := agent.For(def.Observed()); ok {
		_, priced := plan.PriceOf(c.Prices, def.Model)
		// A resident's end may never come.
		d.CostAtEnd = adapter.Cost == agent.CostAtEnd && def.IsOneShot()
		d.NoTokens = adapter.NoTokens
		// With no model named, any price may be the one that is needed.
		d.NeverPriced = adapter.Cost != agent.CostLive && !d.CostAtEnd && !priced && (def.Model != "" || len(c.Prices) == 0)
	}
	override, ordered := c.intent.Overrides[name]
	switch {
	case ordered && override.Enabled == def.Enabled && !override.Run:
		d.Why = status.ReasonStopped
	case ordered && override.Enabled == def.Enabled:
		d.Wanted, d.Why = true, status.ReasonStarted
		d.AnyHourUntil = override.Until
	case def.Scratchpad || def.IsOneShot():
		d.Wanted, d.Why = true, status.ReasonStarted
	case def.Enabled || c.members[name]:
		d.Wanted, d.Why = true, status.ReasonEnabled
	}
	return d
}

// Apply puts a snapshot in force.
func (c *Controller) Apply(s *spec.Snapshot) {
	c.opts.Logs.SetLimits(s.Daemon.LogMaxSize, s.Daemon.RunLogMaxSize)
	c.opts.Logs.SetSecrets(secretsOf(s))
	c.opts.Metrics.SetMaxHarnesses(s.Server.MetricsMaxHarnesses)
	// In this order, whoever sees the snapshot has its request handled after it.
	c.notify(func() { c.applySnapshot(s) })
	c.latest.Store(s)
}

func (c *Controller) applySnapshot(s *spec.Snapshot) {
	old := c.config
	c.setConfig(newConfig(s, old.intent))
	c.outbox.SetNotifiers(s.Notifiers)
	if s.Daemon.MaxStateSize != old.Daemon.MaxStateSize {
		signal(c.grown)
	}
	if s.Daemon != old.Daemon || !maps.Equal(s.Prices, old.Prices) {
		c.enqueueAll()
	}
	edited := 0
	for _, name := range s.ChangedSince(old.Snapshot) {
		h := c.harness(name)
		// A definition whose lines have only moved is new too.
		if def := s.Harnesses[h.name]; def == nil || def.Digest != h.observed.SeenDigest {
			edited++
		}
		c.define(h, s.Harnesses[h.name])
	}
	if !maps.Equal(s.Rejected, old.Rejected) {
		for _, h := range c.harnesses {
			if h.def != nil && s.Rejected[h.def.File] != old.Rejected[h.def.File] {
				c.enqueue(h)
			}
		}
	}
	c.fleet.stale = c.fleet.stale || s.Daemon.DailyCostUSD > 0 || c.fleet.spent
	c.dropLapsedOrders()
	c.announceConfig(old.Snapshot, s, edited)
}

// setConfig has every harness planned whose profile membership changes.
func (c *Controller) setConfig(next config) {
	if !maps.Equal(next.members, c.config.members) {
		c.enqueueAll()
	}
	c.config = next
}

func (c *Controller) define(h *harness, def *spec.Harness) {
	if h.observed.LastRunID > 0 {
		c.checkRetained(h) // keep_runs or max_queue may be lower now
	}
	if def != nil && def.Scratchpad && def.IsOneShot() && h.observed.SeenDigest == "" {
		h.observed.Requested = true
	}
	if (def != nil && def.QuotaGroup != "") || (h.def != nil && h.def.QuotaGroup != "") {
		c.fleet.stale = true
	}
	h.def = def
	c.enqueue(h)
}

func (c *Controller) announceConfig(old, next *spec.Snapshot, changed int) {
	message := fmt.Sprintf("applied; %d of %d harnesses changed", changed, len(next.Harnesses))
	if len(next.Errors) > 0 {
		message = "rejected: " + next.Errors[0].Error()
	}
	c.opts.Statuses.Announce(status.Change{At: c.clock.wall, Kind: status.ConfigChanged, Message: message})
	// An error's text may quote the file, so an alert gives only the place.
	for _, problem := range next.Errors {
		if !slices.ContainsFunc(old.Errors, func(p schema.Problem) bool { return p.File == problem.File }) {
			c.raise(schema.AlertConfigError, fmt.Sprintf("%s was rejected at line %d; `harness check` says why", problem.File, problem.Line))
			break
		}
	}
}
