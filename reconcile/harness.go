package reconcile

import (
	"container/heap"
	"time"

	"harness/reconcile/plan"
	"harness/spec"
	"harness/status"
)

// harness is the loop's knowledge of one harness.
type harness struct {
	name string
	// def is nil once the harness is no longer declared.
	def      *spec.Harness
	observed plan.Observed
	status   plan.Status
	isDue    bool
	// requeueAt is when to plan it again, or 0, and timerIndex its place in the timers.
	requeueAt  time.Duration
	timerIndex int

	// unsavedRuns holds, by id, records that are saved with the harness's state, and tried again with it.
	unsavedRuns map[int64]*status.Record
	savedDay    status.DayUsage
	// watchers counts, by id, the clients that wait on a run. Pruning spares those runs.
	watchers map[int64]int
	// checkRetained is true when a retained run may have to be pruned.
	checkRetained bool
}

// harness returns the harness of that name, new if need be.
func (c *Controller) harness(name string) *harness {
	h := c.harnesses[name]
	if h == nil {
		h = &harness{name: name, unsavedRuns: map[int64]*status.Record{}, watchers: map[int64]int{}}
		c.harnesses[name] = h
	}
	return h
}

// listed reports whether a harness has a status: it is declared, or still has a process.
func (h *harness) listed() bool { return h.def != nil || len(h.observed.Processes) > 0 }

// forgettable reports whether nothing is left to remember of a harness.
func (h *harness) forgettable() bool {
	return !h.listed() && h.observed.LastRunID == 0 && !hasUsage(h.observed.Today)
}

func hasUsage(day status.DayUsage) bool {
	return day.Runs > 0 || day.Tokens != nil || day.CostUSD != nil
}

// enqueue has a harness planned in this turn.
func (c *Controller) enqueue(h *harness) {
	if !h.isDue {
		h.isDue = true
		c.due = append(c.due, h)
	}
}

func (c *Controller) enqueueAll() {
	for _, h := range c.harnesses {
		c.enqueue(h)
	}
}

// enqueueExpired enqueues each harness whose requeueAt has come.
func (c *Controller) enqueueExpired() {
	for len(c.timers) > 0 && c.timers[0].requeueAt <= c.clock.awake {
		h := c.timers[0]
		c.requeueAt(h, 0)
		c.enqueue(h)
	}
}

// requeueAt has a harness planned again at a time on the Awake clock, or never if that is 0.
func (c *Controller) requeueAt(h *harness, at time.Duration) {
	if h.requeueAt != 0 {
		heap.Remove(&c.timers, h.timerIndex)
	}
	h.requeueAt = at
	if at != 0 {
		heap.Push(&c.timers, h)
	}
}

// timers is a heap of harnesses, by requeueAt.
type timers []*harness

func (t *timers) Len() int           { return len(*t) }
func (t *timers) Less(i, j int) bool { return (*t)[i].requeueAt < (*t)[j].requeueAt }

func (t *timers) Swap(i, j int) {
	all := *t
	all[i], all[j] = all[j], all[i]
	all[i].timerIndex = i
	all[j].timerIndex = j
}

func (t *timers) Push(x any) {
	h := x.(*harness)
	h.timerIndex = len(*t)
	*t = append(*t, h)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	h := (*t)[last]
	(*t)[last] = nil
	*t = (*t)[:last]
	return h
}
