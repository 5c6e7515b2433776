package reconcile

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/status"
)

// fleet is what is derived from all harnesses, for the decisions that cross harnesses.
type fleet struct {
	// runs counts the runs in flight.
	runs int
	// wanting holds the jobs that wait for a slot, with when their next run was queued.
	wanting map[*harness]time.Time
	// blocked holds the residents that wait for a dependency.
	blocked map[*harness]struct{}
	// dependents holds, by name, the residents whose process has that name in "after".
	dependents map[string]map[*harness]struct{}
	// takeovers has an entry for each client that holds one.
	takeovers []*plan.Takeover

	// day, cost and quota are recomputed when stale.
	stale bool
	day   string
	cost  float64
	spent bool
	quota map[string]time.Time
}

func newFleet() fleet {
	return fleet{
		wanting:    map[*harness]time.Time{},
		blocked:    map[*harness]struct{}{},
		dependents: map[string]map[*harness]struct{}{},
	}
}

// worldOf gives the planner what the other harnesses mean for one.
func (c *Controller) worldOf(h *harness) plan.World {
	w := c.world()
	if h.def != nil {
		w.QuotaUntil = c.fleet.quota[h.def.QuotaGroup]
		for _, name := range h.def.After {
			if dep := c.harnesses[name]; dep == nil || !dep.status.Ready {
				w.Blocked = append(w.Blocked, name)
			}
		}
	}
	for dependent := range c.fleet.dependents[h.name] {
		if plan.IsStopping(c.config.desired(dependent.name, dependent.def), dependent.observed, c.world()) {
			w.Dependents = append(w.Dependents, dependent.name)
		}
	}
	slices.Sort(w.Dependents)
	return w
}

func (c *Controller) world() plan.World {
	return plan.World{
		Wall: c.clock.wall, Awake: c.clock.awake, Woke: c.clock.woke, Epoch: c.epoch, Handle: c.handle, WorktreeFor: c.runner.WorktreeFor,
		Draining: c.draining, FleetCost: c.fleet.cost, FleetCap: c.config.Daemon.DailyCostUSD, Prices: c.config.Prices,
		ZoneChanged: c.clock.zoneChanged, Takeovers: c.fleet.takeovers,
	}
}

// setObserved is the one place where a harness's observed state is replaced.
func (c *Controller) setObserved(h *harness, next plan.Observed) {
	old := &h.observed
	c.fleet.runs += runsIn(&next) - runsIn(old)
	if !next.Quota.Until.Equal(old.Quota.Until) || costOf(next.Today) != costOf(old.Today) {
		c.fleet.stale = true
	}
	c.setDependencies(h, dependenciesOf(old), dependenciesOf(&next))
	h.observed = next
}

func dependenciesOf(o *plan.Observed) []string {
	if len(o.Processes) == 0 {
		return nil
	}
	return o.Processes[0].Spec.After
}

// setDependencies keeps fleet.dependents, and has those planned whose stop may be waiting for h.
func (c *Controller) setDependencies(h *harness, old, next []string) {
	dependents := c.fleet.dependents
	for _, name := range old {
		delete(dependents[name], h)
		if len(dependents[name]) == 0 {
			delete(dependents, name)
		}
		if dependency := c.harnesses[name]; dependency != nil && dependency.status.Reason == status.ReasonDependents {
			c.enqueue(dependency)
		}
	}
	for _, name := range next {
		if dependents[name] == nil {
			dependents[name] = map[*harness]struct{}{}
		}
		dependents[name][h] = struct{}{}
	}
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
	day := plan.Day(c.clock.wall, c.clock.zoneChanged)
	if !f.stale && f.day == day {
		return
	}
	cost := 0.0
	quota := map[string]time.Time{}
	for _, h := range c.harnesses {
		if h.observed.Today.Day == day {
			cost += costOf(h.observed.Today)
		}
		if h.def != nil && h.def.QuotaGroup != "" && h.observed.Quota.Until.After(quota[h.def.QuotaGroup]) {
			quota[h.def.QuotaGroup] = h.observed.Quota.Until
		}
	}
	limit := c.config.Daemon.DailyCostUSD
	spent := limit > 0 && cost >= limit
	if spent != f.spent || !maps.EqualFunc(quota, f.quota, time.Time.Equal) {
		c.enqueueAll()
	}
	f.stale = false
	f.day = day
	f.cost = cost
	f.spent = spent
	f.quota = quota
}

// setStatus takes the status that a plan gives, and keeps the lists of who waits for what.
func (c *Controller) setStatus(h *harness, result plan.Result) {
	if result.Status.Ready && !h.status.Ready {
		for waiting := range c.fleet.blocked {
			c.enqueue(waiting)
		}
	}
	h.status = result.Status
	delete(c.fleet.blocked, h)
	if h.status.Reason == status.ReasonDependency {
		c.fleet.blocked[h] = struct{}{}
	}
	delete(c.fleet.wanting, h)
	if !result.WantsSlot.IsZero() {
		c.fleet.wanting[h] = result.WantsSlot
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

func (c *Controller) nextForSlot() *harness {
	if c.fleet.runs >= c.config.Daemon.MaxParallel {
		return nil
	}
	var first *harness
	for h, queued := range c.fleet.wanting {
		if first == nil || cmp.Or(queued.Compare(c.fleet.wanting[first]), cmp.Compare(h.name, first.name)) < 0 {
			first = h
		}
	}
	return first
}
