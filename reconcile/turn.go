package reconcile

import (
	"errors"
	"slices"
	"time"

	"harness/reconcile/notify"
	"harness/reconcile/plan"
	"harness/status"
	"harness/status/store"
)

const (
	// storageRetry is how long a failed write waits before it is tried again.
	storageRetry = time.Second
	sweepEvery   = time.Hour
	// gatherFor is the most that a burst of deliveries delays a turn.
	gatherFor = time.Millisecond
)

// turn is one round of the loop: at most one transaction, and what follows it.
type turn struct {
	store  *store.Store
	tx     *store.Tx
	writes int
	// changes holds each unit that the turn has planned, in order.
	changes []*change
	byUnit  map[*unit]*change
	// placed lists the files that belong to records not yet committed.
	placed []string
}

// change is what one turn does to one unit.
type change struct {
	unit         *unit
	before       plan.Observed
	alertsBefore []*notify.Message
	// recorded is true if it touches records, and so stands only if they are committed.
	// A resident's change stands regardless: a full disk must not keep it down.
	recorded bool
	prune    int
	effects  []func()
}

func (c *Controller) newTurn() *turn {
	return &turn{store: c.opts.Store, byUnit: map[*unit]*change{}}
}

// durable returns the turn's transaction.
func (t *turn) durable() *store.Tx {
	if t.writes++; t.tx == nil {
		t.tx = t.store.Begin(true)
	}
	return t.tx
}

func (t *turn) of(u *unit) *change {
	ch := t.byUnit[u]
	if ch == nil {
		ch = &change{unit: u, before: u.observed, alertsBefore: u.alerts}
		t.byUnit[u] = ch
		t.changes = append(t.changes, ch)
	}
	return ch
}

// then runs f once the change is known to stand.
func (ch *change) then(f func()) { ch.effects = append(ch.effects, f) }

// turn returns the number of requests that it stored.
func (c *Controller) turn() (stored int) {
	notes, requests := c.mailbox.take()
	c.readClock()
	for _, note := range notes {
		note()
	}
	c.ringAlarms()
	t := c.newTurn()
	for _, r := range requests {
		before := t.writes
		r.err = r.run(t)
		if r.stores = t.writes > before; r.stores {
			stored++
		}
	}
	c.planDue(t)
	err := c.commit(t)
	for _, r := range requests {
		if err != nil && r.stores {
			r.err = Refuse(ErrUnavailable, "nothing was queued or changed, because it could not be stored: %v", err)
		}
		r.done <- r.err
	}
	c.waiters = slices.DeleteFunc(c.waiters, (*waiter).over)
	if len(t.changes) > 0 {
		c.opts.Metrics.Reconciled(time.Since(c.clock.began))
	}
	return stored
}

// mark makes a unit due in this turn.
func (c *Controller) mark(u *unit) {
	if !u.isDue {
		u.isDue = true
		c.due = append(c.due, u)
	}
}

func (c *Controller) markAll() {
	for _, u := range c.units {
		c.mark(u)
	}
}

// planDue plans until nothing is due: one plan may make other units due.
func (c *Controller) planDue(t *turn) {
	for {
		c.refreshFleet()
		if len(c.due) == 0 {
			if u := c.nextForSlot(); u != nil {
				c.replan(t, u, 1)
				continue
			}
			return
		}
		batch := c.due
		c.due = nil
		for _, u := range batch {
			c.refreshFleet() // the plan before may have spent the day's money
			u.isDue = false
			c.replan(t, u, c.ungrantedSlots())
		}
	}
}

func (c *Controller) replan(t *turn, u *unit, slots int) {
	for i := range u.observed.Processes {
		if proc := &u.observed.Processes[i]; proc.Terms.StallTimeout > 0 {
			if at, ok := c.procs.LastOutput(proc.Token); ok {
				proc.LastOutput = max(proc.LastOutput, at)
			}
		}
	}
	desired, world := c.situation(u)
	world.Slots = slots
	result := plan.Plan(desired, u.observed, world)
	c.noteVerdict(u, result)
	c.alarms.set(u, result.Wake)
	c.apply(t, u, result)
}

// step changes a unit from outside the planner, and has it planned in this turn.
func (c *Controller) step(t *turn, u *unit, s plan.Step) {
	desired, world := c.situation(u)
	c.apply(t, u, s(desired, u.observed, world))
	c.mark(u)
}

// commit stores the turn, and then does what was waiting for that.
func (c *Controller) commit(t *turn) error {
	for _, ch := range t.changes {
		ch.unit.observed.Remember(ch.unit.verdict, c.clock.wall)
		c.pruneRecords(t, ch)
		if c.tidy(ch.unit) || ch.recorded || !sameMemo(&ch.before, &ch.unit.observed) {
			c.unsaved[ch.unit] = struct{}{}
		}
	}
	err := c.store(t)
	if err != nil {
		removeFiles(c.log, t.placed...)
	}
	for _, ch := range t.changes {
		if err != nil && ch.recorded {
			c.undo(ch)
			continue
		}
		for _, effect := range ch.effects {
			effect()
		}
	}
	for _, ch := range t.changes {
		c.publish(ch.unit)
	}
	return err
}

// store commits the turn's records with every memo that has changed. Memos alone
// need no fsync: they describe processes, which a loss of power ends too.
func (c *Controller) store(t *turn) error {
	owed := len(c.unsaved) > 0 || c.unsavedIntent || c.clock.retryStorageAt != 0
	if t.tx == nil && (!owed || c.clock.awake < c.clock.retryStorageAt) {
		return nil
	}
	intentErr := c.saveIntent()
	if t.tx == nil {
		t.tx = c.opts.Store.Begin(false)
	}
	for u := range c.unsaved {
		c.saveMemo(t.tx, u)
	}
	if c.clock.wall.After(c.nextSweep) {
		c.nextSweep = c.clock.wall.Add(sweepEvery)
		t.tx.ForgetOldDeliveries(c.clock.wall)
	}
	t.tx.Fail(errors.Join(status.SyncDirsOf(t.placed), c.spool.Sync()))
	err := t.tx.Commit()
	c.spool.Settle(err == nil)
	if err == nil {
		for u := range c.unsaved {
			u.storedDay = u.observed.Today
		}
		clear(c.unsaved)
	}
	c.noteStorage(errors.Join(err, intentErr))
	return err
}

func (c *Controller) noteStorage(err error) {
	failing := c.StorageError() != nil
	if err == nil {
		if c.clock.retryStorageAt = 0; failing {
			c.storageError.Store(nil)
			c.log.Info("storage works again")
		}
		return
	}
	if !failing {
		c.log.Error(err, "cannot store; processes go on, and firings are refused")
	}
	c.storageError.Store(&err)
	c.clock.retryStorageAt = c.clock.awake + storageRetry
	if errors.Is(err, status.ErrDamaged) {
		c.fatal = err // the next controller sets the store aside
	}
}

// undo takes back a change whose records were not stored. The same plan will be made again.
func (c *Controller) undo(ch *change) {
	u := ch.unit
	// Signals have been sent, and their deadlines stand.
	for i := range ch.before.Processes {
		if now := u.observed.Process(ch.before.Processes[i].Token); now != nil {
			ch.before.Processes[i].Stop, ch.before.Processes[i].Killed = now.Stop, now.Killed
		}
	}
	c.setObserved(u, ch.before)
	c.units[u.name], u.alerts, u.pruned = u, ch.alertsBefore, nil
	u.verdict = plan.Verdict{State: status.Idle, Reason: status.ReasonStorageFailed, Message: "cannot store its records: " + c.StorageError().Error()}
	if slices.ContainsFunc(u.observed.Processes, func(proc plan.Process) bool { return proc.Exit == nil }) {
		u.verdict.State = status.Running
	}
	c.alarms.set(u, c.clock.retryStorageAt)
}
