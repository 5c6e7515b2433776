package reconcile

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/schema"
	"harness/spec"
	"harness/status"
)

// Detail is what `describe` shows beyond a harness's status.
type Detail struct {
	Status *status.Harness
	// Def is nil for a harness that is no longer declared.
	Def        *spec.Harness
	History    []status.Transition
	LastOutput time.Time
}

// Describe returns the detail of a harness.
func (c *Controller) Describe(name string) (d Detail, err error) {
	err = c.ask(func(*turn) error {
		u := c.units[name]
		if u == nil || !listed(u) {
			return notFound(c.config.Snapshot, name)
		}
		d = Detail{Def: u.def, History: u.observed.History}
		for _, proc := range u.observed.Processes {
			if at, ok := c.procs.LastOutput(proc.Token); ok && at != 0 {
				d.LastOutput = c.clock.wall.Add(at - c.clock.awake)
			}
		}
		return nil
	})
	if d.Status = c.opts.Statuses.Get(name); err == nil && d.Status == nil {
		err = notFound(c.Snapshot(), name)
	}
	return d, err
}

// Token returns the token of a harness's live process: that of the run, or the newest if run is 0.
func (c *Controller) Token(name string, run int64) (token string, err error) {
	err = c.ask(func(*turn) error {
		u := c.units[name]
		if u == nil || !listed(u) {
			return notFound(c.config.Snapshot, name)
		}
		for _, proc := range u.observed.Processes {
			if run == 0 || (proc.Run != nil && proc.Run.RunID == run) {
				token = proc.Token
			}
		}
		switch {
		case token != "":
			return nil
		case run != 0:
			return Refuse(ErrConflict, "run %d of %q is not running; `harness logs %s --run %d` shows its output", run, name, name, run)
		}
		return Refuse(ErrConflict, "%q is not running (%s); `harness logs %s` shows its output", name, cmp.Or(u.verdict.Message, string(u.verdict.State)), name)
	})
	return token, err
}

// Profile is a profile, and whether its members count as enabled.
type Profile struct {
	*schema.Profile

	Active bool
}

// Profiles lists the profiles by name.
func (c *Controller) Profiles() (list []Profile, err error) {
	err = c.ask(func(*turn) error {
		for _, name := range slices.Sorted(maps.Keys(c.config.Profiles)) {
			p := c.config.Profiles[name]
			list = append(list, Profile{Profile: p, Active: c.config.counts(p)})
		}
		return nil
	})
	return list, err
}

// runsInWorktree covers a run in flight whose record was lost with a damaged store.
func (c *Controller) runsInWorktree(path string) bool {
	found := false
	err := c.ask(func(*turn) error {
		for token, l := range c.lives {
			proc := l.unit.observed.Process(token)
			found = found || (proc != nil && proc.Run != nil && proc.Run.Worktree == path)
		}
		return nil
	})
	return found || err != nil
}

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
	err = c.ask(func(*turn) error {
		f = Forecast{config: c.config, world: c.world(), observed: make(map[string]plan.Observed, len(c.units))}
		for name, u := range c.units {
			o := u.observed
			o.Processes, o.Queue = slices.Clone(o.Processes), slices.Clone(o.Queue)
			f.observed[name] = o
		}
		return nil
	})
	return f, err
}

// AtRest is the Forecast of a daemon that is not running.
func AtRest(s *spec.Snapshot, intent *status.Intent) Forecast {
	return Forecast{config: newConfig(s, intent), world: plan.World{Wall: time.Now(), Awake: time.Second}}
}

// Snapshot returns the configuration that was in force.
func (f Forecast) Snapshot() *spec.Snapshot { return f.config.Snapshot }

// Of plans every harness under next, without acting.
func (f Forecast) Of(next *spec.Snapshot) []Consequence {
	then := newConfig(next, f.config.intent)
	f.world.Slots, f.world.FleetCap, f.world.Prices = math.MaxInt, next.Daemon.DailyCostUSD, next.Prices
	names := slices.AppendSeq(slices.Collect(maps.Keys(next.Harnesses)), maps.Keys(f.config.Harnesses))
	slices.Sort(names)
	var all []Consequence
	for _, name := range slices.Compact(names) {
		was, will := f.config.desired(name, f.config.Harnesses[name]), then.desired(name, next.Harnesses[name])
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
	case len(after.Processes) > 0 && after.Processes[0].Run == nil && after.Processes[0].Terms.Generation != after.Generation:
		return "hold", status.ReasonRestartToApply
	}
	return "", ""
}
