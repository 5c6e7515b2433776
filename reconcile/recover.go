package reconcile

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"harness/reconcile/plan"
	"harness/runtime/process"
	"harness/status"
	"harness/status/spool"
	"harness/status/store"
)

const groupKeySetting = "group_key"

// Recover joins what the store remembers with the processes that the keeper holds.
// The first snapshot must have been applied.
func (c *Controller) Recover(procs Processes, held []process.Held) error {
	c.procs = procs
	c.readClock()
	memos, err := c.load()
	if err != nil {
		return err
	}
	c.reboot(memos)
	// A harness's notes must come in the order of its spawns.
	notes := make([]note, len(held))
	for i, h := range held {
		if err := json.Unmarshal(h.Note, &notes[i]); err != nil {
			return fmt.Errorf("the keeper's note on process %d: %w", h.Identity.PID, err)
		}
		notes[i].pid = h.Identity.PID
	}
	slices.SortFunc(notes, func(a, b note) int { return cmp.Compare(a.Process.Seq, b.Process.Seq) })
	for _, n := range notes {
		c.adopt(n)
	}
	for _, u := range c.units {
		c.mark(u)
		for i := range u.observed.Processes {
			if proc := &u.observed.Processes[i]; proc.Exit == nil && c.lives[proc.Token] == nil {
				proc.Exit = &plan.Exit{Exit: status.Exit{At: c.clock.wall}, Awake: c.clock.awake, NeverSpawned: true}
			}
		}
	}
	c.workers.Go(c.sweepWorktrees)
	return nil
}

// load reads the memos and the queues.
func (c *Controller) load() (map[*unit]*memo, error) {
	db := c.opts.Store
	if err := c.loadGroupKey(); err != nil {
		return nil, err
	}
	rows, err := db.Memos()
	if err != nil {
		return nil, err
	}
	memos := make(map[*unit]*memo, len(rows))
	for _, stored := range rows {
		var m memo
		if err := json.Unmarshal(stored.Data, &m); err != nil {
			return nil, fmt.Errorf("the memo of harness %q is %w: %w", stored.Harness, status.ErrDamaged, err)
		}
		u := c.unit(stored.Harness)
		c.setObserved(u, m.Observed)
		memos[u], u.alerts = &m, m.Alerts
		for _, alert := range m.Alerts {
			c.sendAlert(u, alert)
		}
	}
	unfinished, err := db.Unfinished()
	if err != nil {
		return nil, err
	}
	for _, r := range unfinished {
		if r.Outcome == status.RunQueued {
			u := c.unit(r.Harness)
			u.observed.Queue = append(u.observed.Queue, &r)
		}
	}
	for _, u := range c.units {
		slices.SortFunc(u.observed.Queue, plan.QueueOrder)
	}
	// Without a memo the store is a new one, and cannot say what was accepted.
	c.spool, err = spool.Open(c.opts.Dir, func(run spool.Run, eventID string) bool {
		r, err := db.Run(run.Harness, run.ID)
		return r.EventID == eventID || (err != nil && (memos[c.units[run.Harness]] == nil || !errors.Is(err, store.ErrNoRun)))
	})
	if err != nil {
		return nil, err
	}
	if len(memos) == 0 {
		c.spool.Flush() // so that run ids go on above these too
	}
	for u, m := range memos {
		c.removeRunFiles(u.name, m.Pruned)
	}
	return memos, nil
}

func (c *Controller) loadGroupKey() error {
	key, err := c.opts.Store.Setting(groupKeySetting)
	if err == nil && key == "" {
		key = rand.Text()
		tx := c.opts.Store.Begin(false)
		tx.PutSetting(groupKeySetting, key)
		c.noteStorage(tx.Commit())
	}
	c.groupKey = []byte(key)
	return err
}

// reboot deals with each memo that was written under another keeper.
func (c *Controller) reboot(memos map[*unit]*memo) {
	for u, m := range memos {
		if m.Keeper == c.opts.Keeper {
			continue
		}
		c.setObserved(u, plan.Reboot(c.config.desired(u.name, c.Snapshot().Harnesses[u.name]), u.observed, c.world()))
		c.unsaved[u] = struct{}{}
	}
}

// adopt takes on a process that an earlier controller started.
func (c *Controller) adopt(n note) {
	u, token := c.unit(n.Process.Harness), n.Process.Token
	if u.observed.Process(token) == nil {
		if n.Process.Seq <= u.observed.Spawns {
			c.procs.Release(token) // its exit is on record, and only the acknowledgement was lost
			return
		}
		c.setObserved(u, u.observed.With(n.Process))
		u.observed.LastRunID = max(u.observed.LastRunID, c.opts.Dir.HighestRun(u.name))
	}
	proc := u.observed.Process(token)
	proc.PID, proc.LastOutput = n.pid, c.clock.awake
	c.lives[token] = &live{unit: u, subject: n.Subject}
	c.unsaved[u] = struct{}{}
	if n.Process.Stop != nil {
		proc.Stop = n.Process.Stop
	} else if proc.Stop != nil {
		c.terminate(proc) // it was stopped while being spawned, and never signalled
	}
	if n.Subject != nil {
		c.observer.Watch(token, *n.Subject)
	}
}
