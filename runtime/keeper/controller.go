package keeper

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	// A controller that lasts this long resets the back-off.
	steadyAfter = 10 * time.Second
	firstDelay  = 10 * time.Millisecond
	maxDelay    = 5 * time.Second
	// One that worked until it was killed says little against the next.
	maxDelayAfterKill = 100 * time.Millisecond
	// maxFailures is how many controllers may fail in a row before a start or a stop goes on without them.
	maxFailures = 3
	// helperGrace is the grace of what a controller itself was running, such as a health check.
	helperGrace = time.Second
)

// succession is the line of controllers.
type succession struct {
	// controller is nil during a back-off, and at the end.
	controller *controller
	// proven last reached Ready; candidate, if set, gets the next try.
	proven, candidate *binaryFile
	// served is set by the first Ready.
	served, crashed bool
	delay           time.Duration
	failures        int

	// Signals wait here for a controller that is ready. A stop is told to each, until one has carried it out.
	reloadWanted bool
	stopSignal   syscall.Signal

	ending  bool
	failure error
}

type controller struct {
	// pid is zero once it has been reaped.
	pid     int
	status  syscall.WaitStatus
	wire    *wire
	binary  *binaryFile
	started time.Time
	// mark is inherited by its helpers, and slot is its place in the roster.
	mark enrolment
	slot int64

	ready, listed, handedOver, last, hungUp bool
	complaint                               string
}

// binaryFile is an executable that is held open, so that it outlives being replaced on disk.
type binaryFile struct{ *os.File }

func openBinary(path string) (*binaryFile, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the controller's executable: %w", err)
	}
	return &binaryFile{f}, nil
}

func (b *binaryFile) path() string {
	held, _ := b.Stat()
	if named, err := os.Stat(b.Name()); err == nil && os.SameFile(held, named) {
		return b.Name()
	}
	return pathOfOpen(b.File)
}

func (k *keeper) replace(path string) error {
	b, err := openBinary(path)
	if err != nil {
		return err
	}
	if k.candidate != nil && k.candidate != k.controller.binary {
		k.candidate.Close()
	}
	k.candidate = b
	return nil
}

func (k *keeper) startController() {
	c := &controller{binary: cmp.Or(k.candidate, k.proven), started: time.Now()}
	c.mark, c.slot = enrolment{Token: rand.Text(), Grace: helperGrace}, k.roster.take()
	k.roster.enrol(c.slot, c.mark)
	if err := k.launch(c); err != nil {
		c.complaint = fmt.Sprintf("start %s: %v", c.binary.Name(), err)
		k.ended(c)
		return
	}
	k.controller = c
	go func() {
		for {
			m, err := c.wire.receive()
			if err != nil {
				k.events <- func() {
					c.hungUp = true
					c.wire.conn.Close()
				}
				return
			}
			k.events <- func() { k.handle(m) }
		}
	}()
}

func (k *keeper) launch(c *controller) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	conn, err := unixConn(ours)
	if err != nil {
		return err
	}
	c.wire = &wire{conn: conn}
	// In a group of its own, a Ctrl-C reaches it once, through us.
	c.pid, err = forkExec(c.binary.path(), append([]string{c.binary.Name()}, k.Args...), &syscall.ProcAttr{
		Env: marked(os.Environ(), c.mark.Token), Files: []uintptr{k.null.Fd(), 1, 2, controllerFD: theirs.Fd()},
		Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		conn.Close()
	}
	return err
}

// unixConn takes f over.
func unixConn(f *os.File) (*net.UnixConn, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	unix, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, syscall.EAFNOSUPPORT
	}
	return unix, nil
}

func (k *keeper) ready() {
	c := k.controller
	c.ready, k.served, k.failures = true, true, 0
	if c.binary != k.proven {
		k.proven.Close()
		k.proven = c.binary
	}
	if k.candidate == c.binary {
		k.candidate = nil
	}
	k.forwardSignals()
}

func (k *keeper) forwardSignals() {
	c := k.controller
	if c == nil || !c.ready || c.pid == 0 {
		return
	}
	if k.stopSignal != 0 {
		_ = syscall.Kill(c.pid, k.stopSignal)
	} else if k.reloadWanted {
		_ = syscall.Kill(c.pid, syscall.SIGHUP)
	}
	k.reloadWanted = false
}

// succeed moves on from a controller only when all that it asked for has been
// done, so that a token which the next one is not shown was never spawned.
func (k *keeper) succeed() {
	if c := k.controller; c != nil && c.pid == 0 && c.hungUp && k.spawning == 0 {
		k.controller = nil
		k.ended(c)
	}
}

func (k *keeper) ended(c *controller) {
	k.crashed = !c.handedOver
	k.roster.strike(c.slot)
	if c.last {
		k.end(nil)
		return
	}
	if c.handedOver && c.ready {
		k.startController()
		return
	}
	// Nobody is left to time its helpers out.
	go func() {
		if err := endLeftovers([]enrolment{c.mark}); err != nil {
			k.Log.Error(err, "cannot end the last controller's helpers")
		}
	}()
	cause := errors.New(cmp.Or(c.complaint, "the controller "+describe(c.status)))
	killed := c.status.Signaled() && c.status.Signal() == syscall.SIGKILL
	if !killed {
		k.failures++
	}
	if !k.served && c.complaint != "" || k.failures >= maxFailures && (!k.served || k.stopSignal != 0) {
		k.end(cause)
		return
	}
	if c.binary == k.candidate {
		k.Log.Error(cause, "the new binary did not start; going back to the one that worked", "executable", c.binary.Name())
		k.candidate.Close()
		k.candidate = nil
		k.startController()
		return
	}
	if time.Since(c.started) >= steadyAfter {
		k.delay = 0
	} else if killed && c.ready {
		k.delay = min(k.delay, maxDelayAfterKill)
	}
	k.Log.Error(cause, "starting another controller; processes keep running", "delay", k.delay.String())
	k.after(k.delay, k.startController)
	k.delay = min(max(2*k.delay, firstDelay), maxDelay)
}

// end leaves nothing running behind the keeper.
func (k *keeper) end(failure error) {
	k.ending, k.failure = true, failure
	for _, c := range k.children {
		k.stop(c, syscall.SIGTERM)
		k.after(c.grace, func() { k.stop(c, syscall.SIGKILL) })
	}
}

func describe(status syscall.WaitStatus) string {
	if e := exitOf(status); e.Signal != "" {
		return "was ended by " + e.Signal
	}
	return fmt.Sprintf("exited with code %d", status.ExitStatus())
}
