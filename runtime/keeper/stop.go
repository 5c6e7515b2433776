package keeper

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Descendants that are not the keeper's children end without a SIGCHLD, so they are polled for at a falling rate.
const (
	firstPoll   = 2 * time.Millisecond
	slowestPoll = 200 * time.Millisecond
)

// StopPolicy says how to ask a tree to end. The zero policy is SIGTERM to all of it.
type StopPolicy struct {
	// Signal is a name such as "SIGINT".
	Signal string `json:"signal,omitempty"`
	// MainOnly sends Signal to the first process alone. What outlives that gets SIGTERM.
	MainOnly bool `json:"main_only,omitempty"`
}

func (p StopPolicy) signal() syscall.Signal { return cmp.Or(unix.SignalNum(p.Signal), syscall.SIGTERM) }

func (p StopPolicy) isDefault() bool { return p.signal() == syscall.SIGTERM && !p.MainOnly }

// stopState is the work of ending process trees, which advanceStops does for a whole turn at once.
type stopState struct {
	toSignal []*child
	// lingering are being stopped, have exited or are about to, and may have descendants left.
	lingering    map[*child]struct{}
	pollDue      bool
	pollInterval time.Duration
	pollTimer    *time.Timer
}

// terminate signals a tree once, however many controllers ask for it.
func (k *keeper) terminate(c *child, how StopPolicy) {
	if c.stopSignal != 0 {
		return
	}
	c.mainOnly = how.MainOnly && how.signal() != syscall.SIGKILL
	k.shutdown.allow(c.grace)
	k.requestSignal(c, how.signal())
}

func (k *keeper) kill(c *child) {
	if c.stopSignal != syscall.SIGKILL {
		c.mainOnly = false
		k.requestSignal(c, syscall.SIGKILL)
	}
}

func (k *keeper) requestSignal(c *child, sig syscall.Signal) {
	if c.stopSignal == 0 {
		c.stoppedAt = Awake()
	}
	c.stopSignal = sig
	if c.waiting == nil {
		k.stops.toSignal = append(k.stops.toSignal, c)
	}
}

// endTree stops what a process that exited by itself has left. No controller knows of that stop, so the keeper times it.
func (k *keeper) endTree(c *child) {
	c.updateTree(k.descendants())
	c.exit.Leftovers = len(c.tree)
	if len(c.tree) == 0 {
		k.finish(c)
		return
	}
	k.terminate(c, c.policy)
	k.awaitTree(c)
	k.after(c.grace, func() {
		if !c.finished {
			k.kill(c)
		}
	})
}

// awaitTree follows the end of the first process of a tree that is being stopped.
func (k *keeper) awaitTree(c *child) {
	if c.mainOnly {
		c.mainOnly = false
		k.requestSignal(c, syscall.SIGTERM)
	}
	k.stops.lingering[c] = struct{}{}
	k.stops.pollDue = true
	k.stops.pollInterval = 0
}

func (k *keeper) descendants() *processTable {
	return descendants(func(pid int) bool { return k.running[pid] != nil })
}

func (k *keeper) advanceStops() {
	s := &k.stops
	poll := s.pollDue && len(s.lingering) > 0
	s.pollDue = false
	if len(s.toSignal) == 0 && !poll {
		return
	}
	t := k.descendants()
	signalled := map[*child]bool{}
	for _, c := range s.toSignal {
		if !signalled[c] {
			c.signalTree(t)
		}
		signalled[c] = true
	}
	s.toSignal = nil
	if poll {
		k.pollLingering(t)
	}
}

// pollLingering reports the exit of each stopped child whose whole tree has gone.
func (k *keeper) pollLingering(t *processTable) {
	s := &k.stops
	for c := range s.lingering {
		killed := c.stopSignal == syscall.SIGKILL
		if killed {
			c.signalTree(t) // for what was forked as the signal came
		} else {
			c.updateTree(t)
		}
		switch {
		case c.exit == nil:
			c.releaseExit()
		case !killed && syscall.Kill(-c.identity.PID, 0) == nil:
			// The group may have a member that was orphaned after t was made.
		case len(c.tree) == 0:
			delete(s.lingering, c)
			k.finish(c)
		}
	}
	if s.pollTimer != nil {
		s.pollTimer.Stop()
	}
	if len(s.lingering) > 0 {
		s.pollInterval = nextPoll(s.pollInterval)
		s.pollTimer = k.after(s.pollInterval, func() { s.pollDue = true })
	}
}

func nextPoll(last time.Duration) time.Duration { return min(max(2*last, firstPoll), slowestPoll) }

func (c *child) updateTree(t *processTable) {
	pid := c.identity.PID
	roots := c.tree
	leader, pidInUse := t.get(pid)
	if pidInUse && c.exit == nil {
		roots = append(roots, leader)
	}
	// A pid is not given out again while its session has members, so if it has been, they are not ours.
	if !pidInUse || c.exit == nil {
		roots = append(roots, t.sessions[pid]...)
	}
	c.tree = t.tree(append(roots, t.orphansMarked(markOf(c.token))...))
}

func (c *child) signalTree(t *processTable) {
	c.updateTree(t)
	c.holdExit()
	if c.mainOnly {
		sendSignal(c.identity.PID, c.stopSignal)
		return
	}
	// A signal to the group also reaches those forked this instant. The id is ours while the group has a member.
	group := c.identity.PID
	if c.exit == nil || slices.ContainsFunc(c.tree, func(p processInfo) bool { return p.group == group }) {
		sendSignal(-group, c.stopSignal)
	}
	c.tree = slices.DeleteFunc(c.tree, func(p processInfo) bool {
		if p.group == group && c.stopSignal != syscall.SIGKILL {
			return false // to many programs a second SIGTERM means to give up on cleaning up
		}
		return !sendSignal(p.pid, c.stopSignal)
	})
}

// sendSignal reports false for a process that has gone or is beyond our rights, which it is no use waiting for.
func sendSignal(pid int, sig syscall.Signal) bool {
	if syscall.Kill(pid, sig) != nil {
		return false
	}
	if sig != syscall.SIGKILL {
		_ = syscall.Kill(pid, syscall.SIGCONT) // one that is suspended could not act on it
	}
	return true
}
