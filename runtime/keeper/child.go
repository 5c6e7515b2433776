package keeper

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Exit is how a process ended.
type Exit struct {
	// Code is -1 when Signal, such as "SIGKILL", is set.
	Code   int           `json:"code"`
	Signal string        `json:"signal,omitempty"`
	At     time.Time     `json:"at"`
	Awake  time.Duration `json:"awake"`
	// Exceeded names the limit for which its tree was killed, or is "".
	Exceeded Limit `json:"exceeded,omitempty"`
	// Leftovers counts the descendants that Command.EndsTree had stopped.
	Leftovers int `json:"leftovers,omitempty"`
}

func exitOf(status syscall.WaitStatus) *Exit {
	e := &Exit{Code: status.ExitStatus(), At: time.Now(), Awake: Awake()}
	if status.Signaled() {
		e.Signal = cmp.Or(unix.SignalName(status.Signal()), fmt.Sprintf("SIG%d", status.Signal()))
	}
	return e
}

// child is a process that the keeper holds, from its spawn until its exit is released.
type child struct {
	token string
	blob  []byte
	// waiting holds the ids of the requests that wait for its spawn, and is nil afterwards.
	waiting []uint64
	process
	pipes    bool
	endsTree bool
	policy   StopPolicy
	grace    time.Duration
	limits   Limits
	exceeded Limit
	// slot is its place in the roster.
	slot int64

	parked bool
	state  []byte

	// stopSignal is the strongest signal asked for, and stoppedAt the time of the first, by Awake.
	stopSignal syscall.Signal
	stoppedAt  time.Duration
	// mainOnly keeps stopSignal from its descendants while it runs.
	mainOnly bool
	// exitHeld is set while it waits at its exit for releaseExit.
	exitHeld bool
	// tree is the process and its descendants, as last seen during a stop.
	tree []processInfo
	exit *Exit
	// finished is set once the exit may be reported: at once, or after a stop when the whole tree has gone.
	finished bool
}

func (c *child) rosterEntry() rosterEntry {
	return rosterEntry{Token: c.token, Identity: c.identity, Grace: c.grace}
}

func (c *child) describe() *message {
	m := &message{Op: opHeld, Token: c.token, Identity: c.identity, fds: c.output}
	if c.finished {
		m.Exit = c.exit
	}
	return m
}

func (k *keeper) list() {
	k.controller.listed = true
	for _, c := range k.children {
		if c.waiting != nil {
			continue
		}
		m := c.describe()
		m.Blob = c.blob
		m.Parked = c.parked
		m.body = c.state
		k.send(m)
	}
}

func (k *keeper) handleChildRequest(c *child, m *message) {
	switch m.Op {
	case opTerminate:
		k.terminate(c, m.Stop)
	case opKill:
		k.kill(c)
	case opBlob:
		c.blob = m.Blob
	case opPark:
		c.parked = true
		c.state = m.body
	case opRelease:
		if c.finished {
			c.close()
			delete(k.children, c.token)
		}
	}
}

func (k *keeper) childExited(c *child, status syscall.WaitStatus) {
	delete(k.running, c.identity.PID)
	c.exit = exitOf(status)
	c.exitHeld = false
	switch {
	case c.stopSignal != 0:
		k.awaitTree(c)
	case c.endsTree:
		k.endTree(c)
	default:
		if c.pipes {
			sendSignal(-c.identity.PID, syscall.SIGHUP) // as a terminal would have done
		}
		k.finish(c)
	}
}

func (k *keeper) finish(c *child) {
	c.finished = true
	c.exit.Exceeded = c.exceeded
	if killedForMemory(c.cgroup) {
		c.exit.Exceeded = MemoryLimit
	}
	k.roster.remove(c.slot)
	if k.controller != nil && k.controller.listed {
		k.send(&message{Op: opExit, Token: c.token, Exit: c.exit})
	}
}
