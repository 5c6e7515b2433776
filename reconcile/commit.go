package reconcile

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"harness/reconcile/plan"
	"harness/status"
	"harness/status/store"
)

// commitRetry is how long a failed commit waits before it is tried again.
const commitRetry = time.Second

// unsaved is what holds in memory whether or not it can be stored. Each commit writes it, until one succeeds.
type unsaved struct {
	harnesses map[*harness]struct{}
	settings  map[string]string
	intent    bool
	// sweep asks for old delivery ids to be dropped.
	sweep bool
}

// savedState is what the store holds of a harness, beside its records.
type savedState struct {
	plan.Observed

	// Daemon is the Options.Daemon under which it was written.
	Daemon string `json:"keeper"`
	// Watched lists the runs that clients wait on.
	Watched []int64 `json:"watched,omitempty"`
	// Takeovers lists those of its runs.
	Takeovers []*plan.Takeover `json:"takeovers,omitempty"`
	// Alerts is present in format 1 only, for those that had not reached its outbox.
	Alerts []status.Alert `json:"alerts,omitempty"`
}

// markUnsaved has a harness's state stored, and its runs pruned, by this turn's commit.
func (c *Controller) markUnsaved(h *harness) { c.unsaved.harnesses[h] = struct{}{} }

// commit stores the turn, and then does what was waiting for that.
func (c *Controller) commit(t *turn) error {
	for _, ch := range t.changes {
		h := ch.harness
		h.observed.AddTransition(h.status, c.clock.wall)
		if h.forgettable() {
			delete(c.harnesses, h.name)
			c.requeueAt(h, 0)
			c.markUnsaved(h)
		} else if ch.recorded || !sameState(&ch.before, &h.observed) {
			c.markUnsaved(h)
		}
	}
	takeBackAlerts := c.addAlerts(t.changes)
	pruned, err := c.commitTx(t)
	if err != nil {
		takeBackAlerts()
	}
	for _, p := range pruned {
		c.finishPruning(p)
	}
	for _, ch := range t.changes {
		if err != nil && ch.recorded {
			c.undo(ch, err)
			continue
		}
		for _, effect := range ch.effects {
			effect()
		}
		c.copyEvents(ch.copies)
	}
	for _, ch := range t.changes {
		c.publish(ch.harness)
	}
	if err != nil {
		c.replaceStoreIfLost(err)
	}
	if c.fatal == nil {
		c.reportStorage()
		c.sendAlerts()
	}
	return err
}

// sameState reports whether a plan left nothing new to store. A new day's empty totals are nothing new.
func sameState(a, b *plan.Observed) bool {
	before, after := *a, *b
	before.Queue, after.Queue = nil, nil
	if !hasUsage(after.Today) {
		before.Today = after.Today
	}
	return reflect.DeepEqual(&before, &after)
}

// commitTx commits the turn's records with all that is unsaved. A commit without records is not synced:
// the rest describes processes, which a loss of power ends too, or has another copy.
func (c *Controller) commitTx(t *turn) (pruned []pruning, err error) {
	u := &c.unsaved
	if t.tx == nil {
		pending := len(u.harnesses) > 0 || len(u.settings) > 0 || u.intent || u.sweep || c.outbox.Unsaved()
		failing := c.clock.retryCommitAt != 0
		backingOff := c.clock.awake < c.clock.retryCommitAt
		if backingOff || (!failing && !pending) {
			return nil, nil
		}
		t.tx = c.opts.Store.Begin(false)
	}
	c.writeUnsaved(t.tx)
	for h := range u.harnesses {
		pruned = append(pruned, c.prune(t, h))
	}
	err = t.tx.Commit()
	c.faults.commit.set(err)
	if err != nil {
		c.clock.retryCommitAt = c.clock.awake + commitRetry
		return nil, err
	}
	for h := range u.harnesses {
		h.savedDay = h.observed.Today
		clear(h.unsavedRuns)
	}
	clear(u.harnesses)
	clear(u.settings)
	u.intent = false
	u.sweep = false
	if c.outbox.Unsaved() {
		c.outbox.Saved()
	}
	c.clock.retryCommitAt = 0
	return pruned, nil
}

func (c *Controller) writeUnsaved(tx *store.Tx) {
	for h := range c.unsaved.harnesses {
		c.writeState(tx, h)
	}
	for key, value := range c.unsaved.settings {
		tx.PutSetting(key, value)
	}
	if c.unsaved.intent {
		tx.PutIntent(c.config.intent)
	}
	if c.unsaved.sweep {
		tx.ForgetOldDeliveries(c.clock.wall)
	}
	if c.outbox.Unsaved() {
		c.outbox.Save(tx, false)
	}
}

func (c *Controller) writeState(tx *store.Tx, h *harness) {
	switch c.harnesses[h.name] {
	case h:
	case nil:
		tx.PutState(store.State{Harness: h.name})
		return
	default:
		return // the name has been declared again since
	}
	data, err := json.Marshal(savedState{
		Observed: h.observed, Daemon: c.opts.Daemon, Watched: slices.Sorted(maps.Keys(h.watchers)), Takeovers: c.takeoversOf(h),
	})
	tx.Fail(err)
	tx.PutState(store.State{Harness: h.name, Data: data})
	for _, id := range slices.Sorted(maps.Keys(h.unsavedRuns)) {
		tx.PutRun(h.unsavedRuns[id])
	}
	if today := h.observed.Today; hasUsage(today) && today != h.savedDay {
		tx.PutUsage(today)
	}
}

// undo takes back a change whose records were not stored. The same plan will be made again.
func (c *Controller) undo(ch *change, cause error) {
	h := ch.harness
	// Signals have been sent, and their deadlines stand.
	for i := range ch.before.Processes {
		before := &ch.before.Processes[i]
		if now := h.observed.Process(before.Token); now != nil {
			before.Stop = now.Stop
			before.Killed = now.Killed
		}
	}
	c.setObserved(h, ch.before)
	c.harnesses[h.name] = h
	h.status = plan.Status{State: status.Idle, Reason: status.ReasonStorageFailed, Message: "cannot store its records: " + cause.Error()}
	if slices.ContainsFunc(h.observed.Processes, func(proc plan.Process) bool { return proc.Exit == nil }) {
		h.status.State = status.Running
	}
	c.requeueAt(h, c.clock.retryCommitAt)
}

// errStoreReplaced ends a controller whose store has been written again. The next one opens that.
var errStoreReplaced = errors.New("the run store was replaced, so a new controller takes over")

// replaceStoreIfLost writes a new store from memory, if a commit has found the old one deleted or damaged.
func (c *Controller) replaceStoreIfLost(cause error) {
	if !errors.Is(cause, store.ErrDeleted) && !errors.Is(cause, status.ErrDamaged) {
		return
	}
	closed, err := c.opts.Store.Replace(cause, c.writeEverything, c.log)
	if closed {
		c.fatal = errors.Join(errStoreReplaced, err)
	} else {
		c.faults.commit.set(errors.Join(cause, err))
	}
}

// writeEverything writes all that the controller holds in memory.
func (c *Controller) writeEverything(tx *store.Tx) {
	for _, h := range c.harnesses {
		h.savedDay = status.DayUsage{}
		c.writeState(tx, h)
		for _, proc := range h.observed.Processes {
			if proc.Run != nil {
				tx.PutRun(proc.Run)
			}
		}
		for _, r := range h.observed.Queue {
			tx.PutRun(r)
		}
	}
	tx.PutSetting(store.HashKey, string(c.hashKey))
	tx.PutSetting(incidentSetting, strings.Join(c.alertedIncidents, " "))
	tx.PutIntent(c.config.intent)
	c.outbox.Save(tx, true)
}
