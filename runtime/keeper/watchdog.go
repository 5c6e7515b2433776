package keeper

import (
	"fmt"
	"time"
)

const (
	// HeartbeatInterval is how often a controller calls Client.Heartbeat.
	HeartbeatInterval = 10 * time.Second
	// hangLimit is how long a controller may take to become ready, or go without a heartbeat.
	hangLimit = 30 * time.Second
	// watchdogTick is the step in which silence is counted, once a heartbeat is overdue.
	watchdogTick = 2 * time.Second
)

// watchdog measures how long a controller has been silent. It counts only the ticks that
// the keeper itself handled on time. So the count stands still while the machine is
// suspended or overloaded, and while the whole daemon is stopped.
type watchdog struct {
	// heartbeats is set by the first one. The controller of 0.1.0 sends none, and is watched only until it is ready.
	heartbeats bool
	silence    time.Duration
	// timer is nil when the watchdog is not armed.
	timer *time.Timer
}

func (w *watchdog) disarm() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (k *keeper) heartbeat() {
	c := k.controller
	c.watchdog.heartbeats = true
	c.watchdog.silence = 0
	if c.ready {
		k.markWorking(c)
	}
	// The next heartbeat comes before this tick, so a healthy daemon is never woken by it.
	k.armWatchdog(c, HeartbeatInterval+watchdogTick)
}

func (k *keeper) armWatchdog(c *controller, wait time.Duration) {
	w := &c.watchdog
	w.disarm()
	if c.pid == 0 {
		return
	}
	due := Awake() + wait
	var timer *time.Timer
	timer = k.after(wait, func() {
		if w.timer != timer {
			return // it fired just as it was disarmed
		}
		if late := Awake() - due; late < watchdogTick/2 {
			w.silence += wait
		}
		k.checkSilence(c)
	})
	w.timer = timer
}

func (k *keeper) checkSilence(c *controller) {
	// Each controller in a row that hangs before it works gets twice as long, in case its start is only slow.
	limit := hangLimit << k.restarts.hangs
	if c.watchdog.silence < limit {
		k.armWatchdog(c, watchdogTick)
		return
	}
	if !c.working {
		k.restarts.hangs++
	}
	k.killController(fmt.Sprintf("the controller did not respond for %s and was killed", limit))
}
