package keeper

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	// A controller that lasts this long resets the back-off.
	steadyAfter = 10 * time.Second
	firstDelay  = 10 * time.Millisecond
	maxDelay    = 5 * time.Second
	// A controller that worked until it was killed is no sign that the next will fail.
	maxDelayAfterKill = 100 * time.Millisecond
	// maxFailures is how many controllers may fail in a row before a start or a stop goes on without them.
	maxFailures = 3
	// helperGrace is the grace of what a controller itself was running, such as a health check.
	helperGrace = time.Second
	// hangUpWait is how long a controller's socket may stay open after its exit.
	hangUpWait = time.Second
)

// restartState is what the keeper remembers from one controller to the next.
type restartState struct {
	// lastGood is the binary that last worked. upgrade, if set, gets the next try.
	lastGood, upgrade *binaryFile
	// upgradeError says why the last upgrade was rolled back.
	upgradeError string
	everReady    bool
	// crashed is set when the last controller did not hand over.
	crashed bool
	delay   time.Duration
	// failures and hangs count the controllers that did so since one last worked.
	failures, hangs int
}

// controller is one controller process.
type controller struct {
	// pid is zero once it has been reaped.
	pid      int
	status   syscall.WaitStatus
	binary   *binaryFile
	started  time.Time
	wire     *wire
	outgoing *sendQueue
	watchdog watchdog
	// helpers has the token that the programs which it runs inherit, and slot is that entry's place in the roster.
	helpers rosterEntry
	slot    int64

	ready      bool // it has called Ready
	working    bool // it is ready, and its loop has made a turn
	listed     bool // it has called List, and so is told of exits
	handedOver bool // it has called HandOver
	last       bool // it has called Shutdown
	hungUp     bool // all of its requests have been read
	// failure is why it ended, where more is known than its exit status.
	failure string
}

func (k *keeper) startController() {
	if k.shutdown.exiting {
		return
	}
	if k.RestoreState != nil {
		if err := k.RestoreState(); err != nil {
			k.exit(err)
			return
		}
	}
	k.roster.restore()

	c := &controller{
		binary:  cmp.Or(k.restarts.upgrade, k.restarts.lastGood),
		started: time.Now(),
		helpers: rosterEntry{Token: rand.Text(), Grace: helperGrace},
		slot:    k.roster.allocate(),
	}
	k.roster.record(c.slot, c.helpers)
	if err := k.forkController(c); err != nil {
		c.failure = fmt.Sprintf("start the controller: %v", err)
		k.afterController(c)
		return
	}
	k.controller = c
	c.outgoing = &sendQueue{wire: c.wire}
	go k.readRequests(c)
	// There is nothing to go back to or to keep running before the first controller is ready.
	if k.restarts.everReady {
		k.armWatchdog(c, watchdogTick)
	}
}

func (k *keeper) forkController(c *controller) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	conn, err := unixConn(ours)
	if err != nil {
		return err
	}
	c.pid, err = forkRequest{
		path:       c.binary.path(),
		argv:       append([]string{c.binary.Name()}, k.Args...),
		env:        withToken(os.Environ(), c.helpers.Token),
		files:      []uintptr{k.devNull.Fd(), 1, 2, controllerFD: theirs.Fd()},
		controller: true,
	}.start()
	if err != nil {
		conn.Close()
		return err
	}
	c.wire = &wire{conn: conn}
	return nil
}

// readRequests runs outside the loop.
func (k *keeper) readRequests(c *controller) {
	for {
		m, err := c.wire.receive()
		if err != nil {
			break
		}
		k.events <- func() { k.handleRequest(m) }
	}
	k.events <- func() {
		c.hungUp = true
		c.wire.conn.Close()
	}
}

func (k *keeper) controllerReady() {
	c := k.controller
	c.ready = true
	k.restarts.everReady = true
	// A controller that sends heartbeats shows with the next one that it works.
	if !c.watchdog.heartbeats {
		c.watchdog.disarm()
		k.markWorking(c)
	}
	k.forwardSignals()
}

// forwardSignals passes a stop on to each controller, until one has carried it out, and a reload to the first.
func (k *keeper) forwardSignals() {
	c := k.controller
	if c == nil || !c.ready || c.pid == 0 {
		return
	}
	if k.shutdown.signal != 0 {
		sendSignal(c.pid, k.shutdown.signal)
	} else if k.reloadPending {
		_ = syscall.Kill(c.pid, syscall.SIGHUP)
	}
	k.reloadPending = false
}

// killController ends the controller, if there is one, and says why.
func (k *keeper) killController(reason string) {
	if c := k.controller; c != nil && c.pid != 0 {
		c.failure = reason
		_ = syscall.Kill(c.pid, syscall.SIGKILL)
	}
}

func (k *keeper) controllerExited(status syscall.WaitStatus) {
	c := k.controller
	c.pid = 0
	c.status = status
	c.watchdog.disarm()
	// A child of the controller may hold its end of the socket open. What was sent is still read after CloseRead.
	time.AfterFunc(hangUpWait, func() { _ = c.wire.conn.CloseRead() })
}

// replaceExitedController waits until all that a controller asked for has been
// done, so that a token which the next one is not shown was never spawned.
func (k *keeper) replaceExitedController() {
	c := k.controller
	if c != nil && c.pid == 0 && c.hungUp && k.spawning == 0 {
		k.controller = nil
		k.afterController(c)
	}
}

// afterController starts the next controller, at once or after a back-off, or has the keeper exit.
func (k *keeper) afterController(c *controller) {
	r := &k.restarts
	r.crashed = !c.handedOver
	k.roster.remove(c.slot)
	if c.last {
		k.exit(nil)
		return
	}
	if c.handedOver && c.working {
		k.startController()
		return
	}
	k.endHelpers(c)

	cause := errors.New(cmp.Or(c.failure, "the controller "+describeStatus(c.status)))
	killed := c.status.Signaled() && c.status.Signal() == syscall.SIGKILL
	if !killed {
		r.failures++
	}
	stopping := k.shutdown.signal != 0
	cannotStart := !r.everReady && (c.failure != "" || r.failures >= maxFailures)
	cannotStop := stopping && r.failures >= maxFailures
	switch {
	case k.shutdown.exiting:
	case cannotStart || cannotStop:
		k.exit(cause)
	case c.binary == r.upgrade:
		k.rollBack(cause)
		k.startController()
	default:
		if time.Since(c.started) >= steadyAfter {
			r.delay = 0
		} else if killed && c.ready {
			r.delay = min(r.delay, maxDelayAfterKill)
		}
		k.Log.Error(cause, "starting another controller; processes keep running", "delay", r.delay.String())
		k.after(r.delay, k.startController)
		r.delay = min(max(2*r.delay, firstDelay), maxDelay)
	}
}

// endHelpers ends what a crashed controller was running, since nobody is left to time it out.
func (k *keeper) endHelpers(c *controller) {
	k.shutdown.cleanups++
	go func() {
		if err := endLeftovers([]rosterEntry{c.helpers}); err != nil {
			k.Log.Error(err, "cannot end the last controller's helpers")
		}
		k.events <- func() { k.shutdown.cleanups-- }
	}()
}

func describeStatus(status syscall.WaitStatus) string {
	if e := exitOf(status); e.Signal != "" {
		return "was ended by " + e.Signal
	}
	return fmt.Sprintf("exited with code %d", status.ExitStatus())
}
