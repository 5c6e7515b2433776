package reconcile

import (
	"encoding/json"
	"reflect"

	"harness/reconcile/notify"
	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/status"
	"harness/status/store"
)

// memo is what the store holds of a unit, beside its records.
type memo struct {
	plan.Observed

	// Keeper is the Options.Keeper under which it was written.
	Keeper string            `json:"keeper"`
	Pruned []int64           `json:"pruned,omitempty"`
	Alerts []*notify.Message `json:"alerts,omitempty"`
}

// note is what the keeper holds for each process, so that the next controller
// can take it on even if the store was full or damaged.
type note struct {
	Process plan.Process   `json:"process"`
	Subject *agent.Subject `json:"subject,omitempty"`

	pid int
}

func (n note) encode() []byte {
	data, _ := json.Marshal(n) // it holds nothing that JSON cannot
	return data
}

func (c *Controller) renote(l *live, proc *plan.Process) {
	c.procs.SetNote(proc.Token, note{Process: *proc, Subject: l.subject}.encode())
}

// sameMemo reports whether a plan left nothing new to store. A new day's empty totals are not news.
func sameMemo(a, b *plan.Observed) bool {
	before, after := *a, *b
	before.Queue, after.Queue = nil, nil
	if !used(after.Today) {
		before.Today = after.Today
	}
	return reflect.DeepEqual(&before, &after)
}

func used(day status.DayUsage) bool { return day.Runs > 0 || day.Tokens != nil || day.CostUSD != nil }

// tidy forgets a unit of which nothing is left to remember, and reports whether it did.
func (c *Controller) tidy(u *unit) bool {
	if u.def != nil || len(u.observed.Processes) > 0 || u.observed.LastRunID > 0 || used(u.observed.Today) {
		return false
	}
	delete(c.units, u.name)
	c.alarms.set(u, 0)
	return true
}

func (c *Controller) saveMemo(tx *store.Tx, u *unit) {
	switch c.units[u.name] {
	case u:
	case nil:
		tx.PutMemo(store.Memo{Harness: u.name})
		return
	default:
		return // the name has been declared again since
	}
	m := memo{Observed: u.observed, Keeper: c.opts.Keeper, Pruned: u.pruned, Alerts: u.alerts}
	data, err := json.Marshal(m)
	tx.Fail(err)
	tx.PutMemo(store.Memo{Harness: u.name, Data: data})
	if used(u.observed.Today) && u.observed.Today != u.storedDay {
		tx.PutUsage(u.observed.Today)
	}
}
