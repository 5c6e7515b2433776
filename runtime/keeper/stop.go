package keeper

import (
	"slices"
	"syscall"
	"time"
)

// Descendants that are not our children end without a signal to us, so they are looked for at a falling rate.
const (
	firstReview = 2 * time.Millisecond
	slowReview  = 200 * time.Millisecond
)

// stops is the work of ending trees, which sweep does for a whole turn at once.
type stops struct {
	// due are to be signalled.
	due []*child
	// lingering have been stopped and reaped, and may have descendants left.
	lingering map[*child]struct{}
	review    bool
	interval  time.Duration
	timer     *time.Timer
}

// stop sends each signal once, however many controllers ask for it.
func (k *keeper) stop(c *child, sig syscall.Signal) {
	if c.stop == sig || c.stop == syscall.SIGKILL {
		return
	}
	if c.stop = sig; c.waiting == nil {
		k.due = append(k.due, c)
	}
}

func (k *keeper) sweep() {
	review := k.review && len(k.lingering) > 0
	if k.review = false; len(k.due) == 0 && !review {
		return
	}
	t := glance(func(pid int) bool { return k.running[pid] != nil })
	for _, c := range k.due {
		c.signal(t)
	}
	k.due = nil
	if !review {
		return
	}
	for c := range k.lingering {
		if c.stop == syscall.SIGKILL {
			c.signal(t) // for what was forked as the signal came
		} else if c.note(t); syscall.Kill(-c.identity.PID, 0) == nil {
			continue // the group may have a member that was orphaned since the glance
		}
		if len(c.noted) == 0 {
			delete(k.lingering, c)
			k.finish(c)
		}
	}
	if k.timer != nil {
		k.timer.Stop()
	}
	if len(k.lingering) > 0 {
		k.interval = min(max(2*k.interval, firstReview), slowReview)
		k.timer = k.after(k.interval, func() { k.review = true })
	}
}

// note brings the list of a child's descendants up to date.
func (c *child) note(t *table) {
	pid := c.identity.PID
	roots := c.noted
	leader, taken := t.entry(pid)
	if taken && c.exit == nil {
		roots = append(roots, leader)
	}
	// A pid is not given out again while its session has members, so if it has been, they are not ours.
	if !taken || c.exit == nil {
		roots = append(roots, t.sessions[pid]...)
	}
	c.noted = t.family(roots)
}

func (c *child) signal(t *table) {
	c.note(t)
	// As a group it also reaches those forked this instant. The id is ours while the group has a member.
	group := c.identity.PID
	if c.exit == nil || slices.ContainsFunc(c.noted, func(e entry) bool { return e.group == group }) {
		deliver(-group, c.stop)
	}
	c.noted = slices.DeleteFunc(c.noted, func(e entry) bool {
		if e.group == group && c.stop != syscall.SIGKILL {
			return false // to many programs a second SIGTERM means to give up on cleaning up
		}
		return !deliver(e.pid, c.stop)
	})
}

// deliver reports false for a process that has gone or is beyond our rights, which it is no use waiting for.
func deliver(pid int, sig syscall.Signal) bool {
	if syscall.Kill(pid, sig) != nil {
		return false
	}
	if sig != syscall.SIGKILL {
		_ = syscall.Kill(pid, syscall.SIGCONT) // one that is suspended could not act on it
	}
	return true
}
