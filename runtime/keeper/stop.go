package keeper

import (
	"slices"
	"syscall"
	"time"
)

// Descendants that are not the keeper's children end without a SIGCHLD, so they are polled for at a falling rate.
const (
	firstPoll   = 2 * time.Millisecond
	slowestPoll = 200 * time.Millisecond
)

// stopState is the work of ending process trees, which advanceStops does for a whole turn at once.
type stopState struct {
	toSignal []*child
	// lingering have been stopped and reaped, and may have descendants left.
	lingering    map[*child]struct{}
	pollDue      bool
	pollInterval time.Duration
	pollTimer    *time.Timer
}

// stop sends each signal once, however many controllers ask for it.
func (k *keeper) stop(c *child, sig syscall.Signal) {
	if c.stopSignal == sig || c.stopSignal == syscall.SIGKILL {
		return
	}
	if c.stopSignal == 0 {
		c.stoppedAt = Awake()
	}
	c.stopSignal = sig
	if c.waiting == nil {
		k.stops.toSignal = append(k.stops.toSignal, c)
	}
}

func (k *keeper) advanceStops() {
	s := &k.stops
	poll := s.pollDue && len(s.lingering) > 0
	s.pollDue = false
	if len(s.toSignal) == 0 && !poll {
		return
	}
	t := descendants(func(pid int) bool { return k.running[pid] != nil })
	for _, c := range s.toSignal {
		c.signalTree(t)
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
		if c.stopSignal == syscall.SIGKILL {
			c.signalTree(t) // for what was forked as the signal came
		} else {
			c.updateTree(t)
			if syscall.Kill(-c.identity.PID, 0) == nil {
				continue // the group may have a member that was orphaned after t was made
			}
		}
		if len(c.tree) == 0 {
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
	c.tree = t.tree(roots)
}

func (c *child) signalTree(t *processTable) {
	c.updateTree(t)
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
