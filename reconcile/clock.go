package reconcile

import (
	"slices"
	"time"

	"harness/runtime/zone"
)

const (
	// maxSleep bounds how long a suspend or a clock step goes unnoticed while a timer is set.
	maxSleep = 4 * time.Second
	// clockStep is the drift between the two clocks that counts as one or the other.
	clockStep = 500 * time.Millisecond
)

// clock is the time of the current turn. Its durations are readings of Options.Awake.
type clock struct {
	// wall carries no monotonic reading, so that comparisons see suspends and steps.
	wall  time.Time
	awake time.Duration
	// origin is the wall time at which awake read zero; it moves only by a suspend or a step.
	origin time.Time
	woke   time.Duration
	// zoneChanged is as in plan.World.
	zoneChanged time.Time
	// retryCommitAt and sendAlertAt are 0 when there is nothing to wait for.
	retryCommitAt time.Duration
	sendAlertAt   time.Duration
}

func (c *Controller) readClock() {
	now := &c.clock
	before := now.wall
	now.wall = time.Now().Round(0).In(zone.Local())
	if !before.IsZero() && before.Location() != now.wall.Location() {
		now.zoneChanged = now.wall.In(before.Location())
		c.log.Info("the machine's time zone changed", "offset", now.wall.Format("-07:00"))
		c.enqueueAll()
	}
	now.awake = c.opts.Awake()
	origin := now.wall.Add(-now.awake)
	if now.origin.IsZero() {
		now.origin = origin
	}
	jump := origin.Sub(now.origin)
	if jump.Abs() <= clockStep {
		return
	}
	now.origin = origin
	if jump > 0 {
		now.woke = now.awake
	}
	c.log.Info("the machine slept or its clock was set", "by", jump.Round(time.Second))
	c.enqueueAll()
}

// watchZone wakes the loop when the machine's time zone changes. It is a worker.
func (c *Controller) watchZone(w *zone.Watcher) {
	for c.sleep(monitorEvery) {
		if w.Check() {
			c.notify(func() {}) // each turn reads the clock
		}
	}
}

// untilNextTurn says how long the loop may wait for its inbox; ok is false if for ever.
func (c *Controller) untilNextTurn() (wait time.Duration, ok bool) {
	times := []time.Duration{c.clock.retryCommitAt, c.clock.sendAlertAt}
	if len(c.timers) > 0 {
		times = append(times, c.timers[0].requeueAt)
	}
	times = slices.DeleteFunc(times, func(at time.Duration) bool { return at == 0 })
	if len(times) == 0 {
		return 0, false
	}
	return min(slices.Min(times)-c.opts.Awake(), maxSleep), true
}
