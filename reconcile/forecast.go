package reconcile

import (
	"maps"
	"math"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/runtime/zone"
	"harness/spec"
	"harness/status"
)

// Forecast is a moment of the controller, from which to work out what a change of config would do.
type Forecast struct {
	config   config
	world    plan.World
	observed map[string]plan.Observed
}

// Consequence is one thing that a change of config does to a harness.
type Consequence struct {
	Harness string
	// Action is start, stop, restart, hold, cancel or arm.
	Action string
	Reason status.Reason
}

// Forecast captures the present.
func (c *Controller) Forecast() (f Forecast, err error) {
	err = c.call(func(*turn) error {
		f = Forecast{config: c.config, world: c.world(), observed: make(map[string]plan.Observed, len(c.harnesses))}
		for name, h := range c.harnesses {
			o := h.observed
			o.Processes = slices.Clone(o.Processes)
			o.Queue = slices.Clone(o.Queue)
			f.observed[name] = o
		}
		return nil
	})
	return f, err
}

// AtRest is the Forecast of a daemon that is not running.
func AtRest(s *spec.Snapshot, intent *status.Intent) Forecast {
	return Forecast{config: newConfig(s, intent), world: plan.World{Wall: time.Now().In(zone.Local()), Awake: time.Second}}
}

// Snapshot returns the configuration that was in force.
func (f Forecast) Snapshot() *spec.Snapshot { return f.config.Snapshot }

// Of plans every harness under next, without acting.
func (f Forecast) Of(next *spec.Snapshot) []Consequence {
	then := newConfig(next, f.config.intent)
	f.world.Slots = math.MaxInt
	f.world.FleetCap = next.Daemon.DailyCostUSD
	f.world.Prices = next.Prices
	names := slices.AppendSeq(slices.Collect(maps.Keys(next.Harnesses)), maps.Keys(f.config.Harnesses))
	slices.Sort(names)
	var all []Consequence
	for _, name := range slices.Compact(names) {
		was := f.config.desired(name, f.config.Harnesses[name])
		will := then.desired(name, next.Harnesses[name])
		if was.Digest == will.Digest && was.Wanted == will.Wanted {
			continue
		}
		before := f.observed[name]
		if action, why := consequence(before, plan.Plan(will, before, f.world)); action != "" {
			all = append(all, Consequence{Harness: name, Action: action, Reason: why})
		}
	}
	return all
}

func consequence(before plan.Observed, result plan.Result) (string, status.Reason) {
	for _, a := range result.Actions {
		switch {
		case a.Op == plan.Start && a.Process.Run == nil:
			return "start", a.Reason
		case a.Op == plan.Terminate && a.Reason == status.ReasonChanged:
			return "restart", a.Reason
		case a.Op == plan.Terminate:
			return "stop", a.Reason
		case a.Op == plan.Write && a.Record.Outcome == status.RunCancelled:
			return "cancel", a.Reason
		}
	}
	after := result.After
	switch {
	case after.Schedule != "" && after.Schedule != before.Schedule:
		return "arm", status.ReasonArmed
	case len(after.Processes) > 0 && after.Processes[0].Run == nil && after.Processes[0].Spec.Generation != after.Generation:
		return "hold", status.ReasonRestartToApply
	}
	return "", ""
}
