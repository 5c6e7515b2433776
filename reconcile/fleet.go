package reconcile

import (
	"maps"
	"math"
	"time"

	"harness/reconcile/plan"
	"harness/status"
)

// fleet is what is derived from all units, for the decisions that cross harnesses.
type fleet struct {
	// runs counts the runs in flight.
	runs int
	// wanting holds the jobs that wait for a slot, with when their next run was queued.
	wanting map[*unit]time.Time
	// blocked holds the residents that wait for a dependency.
	blocked map[*unit]struct{}

	// day, cost and quota are recomputed when stale.
	stale bool
	day   string
	cost  float64
	spent bool
	quota map[string]time.Time
}

// situation gives the planner its view of one unit.
func (c *Controller) situation(u *unit) (plan.Desired, plan.World) {
	w := c.world()
	if u.def != nil {
		w.QuotaUntil = c.fleet.quota[u.def.QuotaGroup]
		for _, name := range u.def.After {
			if dep := c.units[name]; dep == nil || !dep.verdict.Ready {
				w.Blocked = append(w.Blocked, name)
			}
		}
	}
	return c.config.desired(u.name, u.def), w
}

func (c *Controller) world() plan.World {
	return plan.World{
		Wall: c.clock.wall, Awake: c.clock.awake, Woke: c.clock.woke, Epoch: c.epoch, Draining: c.draining,
		FleetCost: c.fleet.cost, FleetCap: c.config.Daemon.DailyCostUSD, Prices: c.config.Prices, Dir: c.opts.Dir,
	}
}

// setObserved is the one place where a unit's observed state is replaced.
func (c *Controller) setObserved(u *unit, next plan.Observed) {
	old := &u.observed
	c.fleet.runs += runsIn(&next) - runsIn(old)
	if !next.Quota.Until.Equal(old.Quota.Until) || costOf(next.Today) != costOf(old.Today) {
		c.fleet.stale = true
	}
	u.observed = next
}

func runsIn(o *plan.Observed) (n int) {
	for i := range o.Processes {
		if o.Processes[i].Run != nil {
			n++
		}
	}
	return n
}

func costOf(day status.DayUsage) float64 {
	if day.CostUSD == nil {
		return 0
	}
	return *day.CostUSD
}

// refreshFleet recomputes what is stale, and has everything planned if that changes a hold.
func (c *Controller) refreshFleet() {
	f := &c.fleet
	day := plan.Day(c.clock.wall)
	if !f.stale && f.day == day {
		return
	}
	cost, quota := 0.0, map[string]time.Time{}
	for _, u := range c.units {
		if u.observed.Today.Day == day {
			cost += costOf(u.observed.Today)
		}
		if u.def != nil && u.def.QuotaGroup != "" && u.observed.Quota.Until.After(quota[u.def.QuotaGroup]) {
			quota[u.def.QuotaGroup] = u.observed.Quota.Until
		}
	}
	limit := c.config.Daemon.DailyCostUSD
	spent := limit > 0 && cost >= limit
	if spent != f.spent || !maps.EqualFunc(quota, f.quota, time.Time.Equal) {
		c.markAll()
	}
	f.stale, f.day, f.cost, f.spent, f.quota = false, day, cost, spent, quota
}

// noteVerdict keeps the lists of who waits for whom.
func (c *Controller) noteVerdict(u *unit, result plan.Result) {
	if result.Verdict.Ready && !u.verdict.Ready {
		for waiting := range c.fleet.blocked {
			c.mark(waiting)
		}
	}
	u.verdict = result.Verdict
	if delete(c.fleet.blocked, u); u.verdict.Reason == status.ReasonDependency {
		c.fleet.blocked[u] = struct{}{}
	}
	if delete(c.fleet.wanting, u); !result.WantsSlot.IsZero() {
		c.fleet.wanting[u] = result.WantsSlot
	}
}

// ungrantedSlots is how many runs a job may start unasked. Under the daemon's
// max_parallel that is none: nextForSlot hands slots out, oldest run first.
func (c *Controller) ungrantedSlots() int {
	if c.config.Daemon.MaxParallel > 0 {
		return 0
	}
	return math.MaxInt
}

func (c *Controller) nextForSlot() *unit {
	if c.fleet.runs >= c.config.Daemon.MaxParallel {
		return nil
	}
	var first *unit
	for u, queued := range c.fleet.wanting {
		if first == nil || queued.Before(c.fleet.wanting[first]) || (queued.Equal(c.fleet.wanting[first]) && u.name < first.name) {
			first = u
		}
	}
	return first
}
