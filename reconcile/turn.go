package reconcile

import (
	"slices"

	"harness/reconcile/plan"
	"harness/status"
	"harness/status/store"
)

// turn is one round of the loop: at most one transaction, and what follows it.
type turn struct {
	store *store.Store
	tx    *store.Tx
	// uses counts the calls of durableTx.
	uses int
	// changes holds each harness that the turn has planned, in order.
	changes   []*change
	byHarness map[*harness]*change
	// needed holds the runs whose files a new record of this turn will read or write.
	needed map[status.RunRef]bool
}

// change is what one turn does to one harness.
type change struct {
	harness *harness
	before  plan.Observed
	// recorded is true if it writes records, and so stands only if they are committed.
	// A resident's change stands regardless: a full disk must not keep it down.
	recorded bool
	alerts   []status.Alert
	effects  []func()
	// copies lists the new runs whose event is made from an earlier run's files.
	copies []status.RunRef
}

func (c *Controller) newTurn() *turn {
	return &turn{store: c.opts.Store, byHarness: map[*harness]*change{}, needed: map[status.RunRef]bool{}}
}

// durableTx begins or returns the turn's transaction, whose commit then survives a loss of power.
func (t *turn) durableTx() *store.Tx {
	t.uses++
	if t.tx == nil {
		t.tx = t.store.Begin(true)
	}
	return t.tx
}

func (t *turn) changeOf(h *harness) *change {
	ch := t.byHarness[h]
	if ch == nil {
		ch = &change{harness: h, before: h.observed}
		t.byHarness[h] = ch
		t.changes = append(t.changes, ch)
	}
	return ch
}

// afterCommit runs f once the change is known to stand.
func (ch *change) afterCommit(f func()) { ch.effects = append(ch.effects, f) }

// turn handles what is in the inbox, plans what is due, commits, and answers.
func (c *Controller) turn() {
	notifications, requests := c.inbox.take()
	c.readClock()
	for _, f := range notifications {
		f()
	}
	c.enqueueExpired()
	t := c.newTurn()
	for _, r := range requests {
		before := t.uses
		r.err = r.run(t)
		r.usedTx = t.uses > before
	}
	c.planDue(t)
	err := c.commit(t)
	for _, r := range requests {
		if err != nil && r.usedTx {
			r.err = Refuse(ErrUnavailable, "nothing was queued or changed, because it could not be stored: %v", err)
		}
		r.done <- r.err
	}
	c.waiters = slices.DeleteFunc(c.waiters, (*waiter).tryAnswer)
	if len(t.changes) > 0 {
		c.opts.Metrics.Reconciled(c.opts.Awake() - c.clock.awake)
	}
}

// planDue plans until nothing is due: one plan may make other harnesses due.
func (c *Controller) planDue(t *turn) {
	for {
		c.refreshFleet()
		if len(c.due) == 0 {
			h := c.nextForSlot()
			if h == nil {
				return
			}
			c.plan(t, h, 1)
			continue
		}
		batch := c.due
		c.due = nil
		for _, h := range batch {
			c.refreshFleet() // the plan before may have spent the day's money
			h.isDue = false
			c.plan(t, h, c.ungrantedSlots())
		}
	}
}

// plan plans one harness, which may start as many runs as it has slots.
func (c *Controller) plan(t *turn, h *harness, slots int) {
	for i := range h.observed.Processes {
		if proc := &h.observed.Processes[i]; proc.Spec.StallTimeout > 0 {
			proc.LastOutput = max(proc.LastOutput, c.runner.LastOutput(proc.Token))
		}
	}
	world := c.worldOf(h)
	world.Slots = slots
	result := plan.Plan(c.config.desired(h.name, h.def), h.observed, world)
	c.setStatus(h, result)
	c.requeueAt(h, result.RequeueAt)
	c.apply(t, h, result)
}

// step changes a harness from outside the planner, and has it planned in this turn.
func (c *Controller) step(t *turn, h *harness, s plan.Step) {
	c.apply(t, h, s(c.config.desired(h.name, h.def), h.observed, c.worldOf(h)))
	c.enqueue(h)
}
