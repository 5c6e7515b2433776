package keeper

import (
	"errors"
	"syscall"
	"time"
)

const (
	// shutdownMargin is how long controllers get for a stop, beyond the longest grace.
	// It allows for the watchdog to replace one that hangs, so that the next can record the exits.
	shutdownMargin = hangLimit + 10*time.Second
	// firstStartMargin is how long a stop waits for the first controller, before which no process runs.
	firstStartMargin = 5 * time.Second
)

// shutdownState is how far the daemon's stop has come.
type shutdownState struct {
	// signal is the SIGTERM or SIGINT that asked for it, or zero.
	signal syscall.Signal
	// deadline is when the keeper takes the stop over from the controller, by Awake.
	deadline time.Duration
	// exiting is set once no more controllers are to start. The keeper then stops what is left by itself.
	exiting bool
	// gaveUp is set when the keeper waits no longer for what SIGKILL did not end.
	gaveUp bool
	// cleanups counts the calls of endHelpers that are still at work.
	cleanups int
	// err is what Run returns.
	err error
}

// requestShutdown asks the controller to stop the daemon, and sets the time at which the keeper does so without it.
func (k *keeper) requestShutdown(sig syscall.Signal) {
	if k.shutdown.signal == 0 {
		k.shutdown.allow(k.longestGrace())
		k.awaitShutdownDeadline()
		k.after(firstStartMargin, func() {
			if !k.restarts.everReady {
				k.exit(errors.New("the first controller is not ready"))
			}
		})
	}
	k.shutdown.signal = sig
	k.forwardSignals()
}

// allow gives the controller time to stop one more process. Dependents stop first, so graces can add up.
func (s *shutdownState) allow(grace time.Duration) {
	s.deadline = max(s.deadline, Awake()+grace+shutdownMargin)
}

func (k *keeper) awaitShutdownDeadline() {
	if left := k.shutdown.deadline - Awake(); left > 0 {
		k.after(left, k.awaitShutdownDeadline)
	} else {
		k.exit(errors.New("the controller did not finish the stop in time"))
	}
}

// exit ends the controller and every process, each within its grace, after which the loop returns.
func (k *keeper) exit(cause error) {
	s := &k.shutdown
	if s.exiting {
		return
	}
	s.exiting = true
	if cause != nil && s.signal != 0 {
		// A service manager would answer a failure by starting the daemon again.
		k.Log.Error(cause, "stopping without a controller")
	} else {
		s.err = cause
	}

	k.killController("the keeper is exiting")
	var longest time.Duration
	for _, c := range k.children {
		k.terminate(c, c.policy)
		graceLeft := c.grace - (Awake() - c.stoppedAt)
		longest = max(longest, graceLeft)
		k.after(graceLeft, func() { k.kill(c) })
	}
	k.after(longest+killWait, func() {
		k.Log.Info("exiting although some processes have not ended at SIGKILL", "level", "warn")
		s.gaveUp = true
	})
}

func (k *keeper) longestGrace() time.Duration {
	var longest time.Duration
	for _, c := range k.children {
		longest = max(longest, c.grace)
	}
	return longest
}

// finished reports whether the loop may return.
func (k *keeper) finished() bool {
	s := &k.shutdown
	left := len(k.running) + len(k.stops.lingering) + k.spawning + s.cleanups
	return s.gaveUp || s.exiting && k.controller == nil && left == 0
}
