package reconcile

import (
	"container/heap"
	"time"

	"harness/runtime/keeper"
)

const (
	// tick bounds how long a suspend or a clock step goes unnoticed while an alarm is set.
	tick = 4 * time.Second
	// clockStep is the drift between the two clocks that counts as one or the other.
	clockStep = 500 * time.Millisecond
)

// clock is the time of the current turn.
type clock struct {
	began time.Time
	// wall carries no monotonic reading, so that comparisons see suspends and steps.
	wall  time.Time
	awake time.Duration
	// origin is the wall time at which awake read zero; it moves only by a suspend or a step.
	origin         time.Time
	woke           time.Duration
	retryStorageAt time.Duration
}

func (c *Controller) readClock() {
	k := &c.clock
	k.began, k.awake = time.Now(), keeper.Awake()
	k.wall = k.began.Round(0)
	origin := k.wall.Add(-k.awake)
	if k.origin.IsZero() {
		k.origin = origin
	}
	if jump := origin.Sub(k.origin); jump.Abs() > clockStep {
		if k.origin = origin; jump > 0 {
			k.woke = k.awake
		}
		c.log.Info("the machine slept or its clock was set", "by", jump.Round(time.Second))
		c.markAll()
	}
}

// sleep says how long the loop may wait for its mailbox; ok is false if for ever.
func (c *Controller) sleep() (wait time.Duration, ok bool) {
	next := c.clock.retryStorageAt
	if len(c.alarms) > 0 && (next == 0 || c.alarms[0].alarm.at < next) {
		next = c.alarms[0].alarm.at
	}
	return min(next-keeper.Awake(), tick), next != 0
}

func (c *Controller) ringAlarms() {
	for len(c.alarms) > 0 && c.alarms[0].alarm.at <= c.clock.awake {
		u := c.alarms[0]
		c.alarms.set(u, 0)
		c.mark(u)
	}
}

// alarm is a unit's place in alarms; at is zero when it has none.
type alarm struct {
	at    time.Duration
	index int
}

// alarms is a heap of the units that asked to be planned again at some time.
type alarms []*unit

func (a *alarms) set(u *unit, at time.Duration) {
	if u.alarm.at != 0 {
		heap.Remove(a, u.alarm.index)
	}
	if u.alarm.at = at; at != 0 {
		heap.Push(a, u)
	}
}

func (a *alarms) Len() int           { return len(*a) }
func (a *alarms) Less(i, j int) bool { return (*a)[i].alarm.at < (*a)[j].alarm.at }

func (a *alarms) Swap(i, j int) {
	h := *a
	h[i], h[j] = h[j], h[i]
	h[i].alarm.index, h[j].alarm.index = i, j
}

func (a *alarms) Push(x any) {
	u := x.(*unit)
	u.alarm.index = len(*a)
	*a = append(*a, u)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	u := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return u
}
