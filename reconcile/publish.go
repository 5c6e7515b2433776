package reconcile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"harness/reconcile/plan"
	"harness/status"
)

// listed reports whether a unit has a status: it is declared, or still has a process.
func listed(u *unit) bool { return u.def != nil || len(u.observed.Processes) > 0 }

// publish is the one place where a harness's status is written.
func (c *Controller) publish(u *unit) {
	if !listed(u) {
		c.opts.Statuses.Remove(u.name)
		return
	}
	o, v, old := &u.observed, u.verdict, c.opts.Statuses.Get(u.name)
	h := &status.Harness{
		Name: u.name, State: v.State, Generation: o.Generation, ObservedGeneration: o.Generation,
		Restarts: o.Restarts, ConsecutiveFailures: o.Failures, LastExit: o.LastExit, WaitingUntil: v.Until,
		Paused: c.config.intent.Paused[u.name], LastRun: o.LastRun, Queued: len(o.Queue), Usage: o.LastUsage,
	}
	if old != nil {
		h.File = old.File
	}
	for _, t := range slices.Backward(o.History) {
		if t.State != v.State {
			break
		}
		h.Since = t.At
	}
	if !v.NextRun.IsZero() {
		h.NextRun = &v.NextRun
	}
	if o.Today.Day == c.fleet.day {
		h.CostTodayUSD = o.Today.CostUSD
	}
	for _, proc := range o.Processes {
		h.Kind = proc.Terms.Kind
		if proc.Exit == nil && proc.PID != 0 {
			h.PID, h.Usage = proc.PID, proc.Meter.Usage
		}
		if proc.Run != nil {
			h.InFlight = append(h.InFlight, proc.Run.RunID)
		} else {
			h.ObservedGeneration = proc.Terms.Generation
		}
	}
	if def := u.def; def != nil {
		h.Kind, h.Description, h.File, h.Project, h.Scratchpad, h.Job = def.Kind, def.Description, def.File, def.Project, def.Scratchpad, def.IsJob()
		h.Observed = def.Observed() != ""
	}
	h.Conditions = c.conditions(u, h)
	var notes []string
	for i := range h.Conditions {
		cond := &h.Conditions[i]
		if cond.Since = c.clock.wall; i == 0 && len(o.History) > 0 {
			cond.Since = o.History[len(o.History)-1].At
		} else if old != nil && i < len(old.Conditions) && old.Conditions[i].Reason == cond.Reason {
			cond.Since = old.Conditions[i].Since
		}
		// A rejected file is shown once, under the list, and not on each of its harnesses.
		if cond.Message != "" && cond.Reason != status.ReasonRejected {
			notes = append(notes, cond.Message)
		}
	}
	if h.Usage != nil && h.Usage.DeniedTools > 0 {
		notes = append(notes, fmt.Sprintf("tool calls denied: %d", h.Usage.DeniedTools))
	}
	h.Note = strings.Join(notes, "; ")
	c.opts.Statuses.Put(h)
}

func (c *Controller) conditions(u *unit, h *status.Harness) []status.Condition {
	current := status.Condition{Type: status.UpToDate}
	switch {
	case u.def != nil && u.def.Waiting && missing(u.def.File):
		current.Reason = status.ReasonWaitingForUp
		current.Message = fmt.Sprintf("its file has gone, and is waiting to come back; `harness down %s` forgets the project", u.def.Project)
	case u.def != nil && u.def.Waiting:
		current.Reason, current.Message = status.ReasonWaitingForUp, "a change that git brought is waiting for `harness up`"
	case h.ObservedGeneration != h.Generation && h.State != status.Stopping:
		current.Reason, current.Message = status.ReasonRestartToApply, "restart to apply"
	case c.config.Rejected[h.File]:
		current.Reason, current.Message = status.ReasonRejected, "its file has an error, so the last good version is in force"
	default:
		current.Status, current.Reason = true, status.ReasonApplied
	}
	conditions := []status.Condition{{Type: status.Ready, Status: u.verdict.Ready, Reason: u.verdict.Reason, Message: u.verdict.Message}, current}
	if model := u.observed.Model(); model != nil {
		conditions = append(conditions, modelCondition(model))
	}
	return conditions
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func modelCondition(m *plan.Model) status.Condition {
	if m.ErrorClass == "" {
		return status.Condition{Type: status.ModelAnswering, Status: true, Reason: status.ReasonAnswering}
	}
	return status.Condition{Type: status.ModelAnswering, Reason: status.Reason(m.ErrorClass), Message: "model calls are failing: " + m.ErrorClass}
}
