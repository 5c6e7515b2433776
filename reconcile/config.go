package reconcile

import (
	"fmt"
	"maps"
	"slices"

	"harness/reconcile/notify"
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
		if c.counts(profile) {
			for _, name := range profile.Harnesses {
				c.members[name] = true
			}
		}
	}
	return c
}

// counts reports whether a profile enables its members. A chosen profile that
// is no longer declared is no choice.
func (c config) counts(p *schema.Profile) bool {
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
		d.CostAtEnd, d.NoTokens = adapter.Cost == agent.CostAtEnd && def.IsOneShot(), adapter.NoTokens
		// With no model named, any price may be the one that is needed.
		d.NeverPriced = adapter.Cost != agent.CostLive && !d.CostAtEnd && !priced && (def.Model != "" || len(c.Prices) == 0)
	}
	override, ordered := c.intent.Overrides[name]
	switch {
	case ordered && override.Enabled == def.Enabled && !override.Run:
		d.Why = status.ReasonStopped
	case ordered && override.Enabled == def.Enabled:
		d.Wanted, d.Why, d.AnyHourUntil = true, status.ReasonStarted, override.Until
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
	c.opts.Logs.SetSecrets(s.Secrets)
	c.opts.Metrics.SetMaxHarnesses(s.Server.MetricsMaxHarnesses)
	// In this order, whoever sees the snapshot has its request handled after it.
	c.post(func() { c.applySnapshot(s) })
	c.latest.Store(s)
}

func (c *Controller) applySnapshot(s *spec.Snapshot) {
	old := c.config
	c.setConfig(newConfig(s, old.intent))
	if s.Daemon != old.Daemon || !maps.Equal(s.Prices, old.Prices) {
		c.markAll()
	}
	edited := 0
	for _, name := range s.ChangedSince(old.Snapshot) {
		u := c.unit(name)
		// A definition whose lines have only moved is new too.
		if def := s.Harnesses[u.name]; def == nil || def.Digest != u.observed.SeenDigest {
			edited++
		}
		c.define(u, s.Harnesses[u.name])
	}
	if !maps.Equal(s.Rejected, old.Rejected) {
		for _, u := range c.units {
			if u.def != nil && s.Rejected[u.def.File] != old.Rejected[u.def.File] {
				c.mark(u)
			}
		}
	}
	c.dropLapsedOrders()
	c.announceConfig(old.Snapshot, s, edited)
}

// setConfig has every unit planned whose profile membership changes.
func (c *Controller) setConfig(next config) {
	if !maps.Equal(next.members, c.config.members) {
		c.markAll()
	}
	c.config = next
}

// unit returns the unit of that name, new if need be.
func (c *Controller) unit(name string) *unit {
	u := c.units[name]
	if u == nil {
		u = &unit{name: name}
		c.units[name] = u
	}
	return u
}

func (c *Controller) define(u *unit, def *spec.Harness) {
	if def != nil && def.IsJob() && u.observed.LastRunID == 0 {
		// The store may be a new one, beside the files of a damaged one's runs.
		u.observed.LastRunID = c.opts.Dir.HighestRun(u.name)
	}
	if def != nil && def.Scratchpad && def.IsOneShot() && u.observed.SeenDigest == "" {
		u.observed.Requested = true
	}
	if (def != nil && def.QuotaGroup != "") || (u.def != nil && u.def.QuotaGroup != "") {
		c.fleet.stale = true
	}
	u.def = def
	c.mark(u)
}

// dropLapsedOrders forgets each start, stop and pause that an edit has overtaken.
func (c *Controller) dropLapsedOrders() {
	c.fleet.stale = c.fleet.stale || c.config.Daemon.DailyCostUSD > 0 || c.fleet.spent
	old := c.config.intent
	next := old.Clone()
	maps.DeleteFunc(next.Overrides, func(name string, o status.Override) bool {
		def := c.config.Harnesses[name]
		return def == nil || def.IsOneShot() || def.Enabled != o.Enabled
	})
	maps.DeleteFunc(next.Paused, func(name string, _ bool) bool {
		def := c.config.Harnesses[name]
		return def == nil || !def.IsJob()
	})
	if len(next.Overrides) != len(old.Overrides) || len(next.Paused) != len(old.Paused) {
		c.config.intent, c.unsavedIntent = next, true
	}
}

// amend changes the operator's intent. It takes effect even if it cannot be stored yet.
func (c *Controller) amend(change func(*status.Intent)) error {
	next := c.config.intent.Clone()
	change(next)
	c.setConfig(newConfig(c.config.Snapshot, next))
	c.unsavedIntent = true
	if err := c.saveIntent(); err != nil {
		return Refuse(ErrUnavailable, "that is in force, but will not outlast a daemon restart until it can be stored: %v", err)
	}
	return nil
}

func (c *Controller) saveIntent() error {
	if !c.unsavedIntent {
		return nil
	}
	err := c.config.intent.Write(c.opts.Dir)
	c.unsavedIntent = err != nil
	return err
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
			c.opts.Alerts.Send(notify.Message{
				Alert: schema.AlertConfigError, At: c.clock.wall,
				Text: fmt.Sprintf("%s was rejected at line %d; `harness check` says why", problem.File, problem.Line),
			})
			break
		}
	}
}
