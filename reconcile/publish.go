package reconcile

import (
	"fmt"
	"slices"
	"strings"

	"harness/reconcile/plan"
	"harness/status"
)

// publish is the one place where a harness's status is written.
func (c *Controller) publish(h *harness) {
	if !h.listed() {
		c.opts.Statuses.Remove(h.name)
		return
	}
	o := &h.observed
	old := c.opts.Statuses.Get(h.name)
	s := &status.Harness{
		Name: h.name, State: h.status.State, Generation: o.Generation, ObservedGeneration: o.Generation,
		Restarts: o.Restarts, ConsecutiveFailures: o.Failures, LastExit: o.LastExit, WaitingUntil: h.status.Until,
		Paused: c.config.intent.Paused[h.name], LastRun: o.LastRun, Queued: len(o.Queue), AwaitingApproval: plan.CountAwaiting(o.Queue),
		Skipped: o.Skipped, Usage: o.LastUsage,
	}
	for _, t := range slices.Backward(o.History) {
		if t.State != s.State {
			break
		}
		s.Since = t.At
	}
	if next := h.status.NextRun; !next.IsZero() {
		s.NextRun = &next
	}
	if o.Today.Day == c.fleet.day {
		s.CostTodayUSD = o.Today.CostUSD
	}
	describeProcesses(s, o.Processes)
	if def := h.def; def != nil {
		s.Kind = def.Kind
		s.Description = c.Masker().String(def.Description)
		s.File = def.File
		s.Project = def.Project
		s.Scratchpad = def.Scratchpad
		s.Job = def.IsJob()
		s.Observed = def.Observed() != ""
	} else if old != nil {
		s.File = old.File
	}
	s.Conditions = c.conditions(h, s, old)
	s.Note = noteOf(s)
	c.opts.Statuses.Put(s)
}

func describeProcesses(s *status.Harness, processes []plan.Process) {
	for _, proc := range processes {
		s.Kind = proc.Spec.Kind
		if proc.Exit == nil && proc.Started != nil {
			s.PID = proc.Started.PID
			s.Usage = proc.Meter.Usage
		}
		if proc.Run != nil {
			s.InFlight = append(s.InFlight, proc.Run.RunID)
		} else {
			s.ObservedGeneration = proc.Spec.Generation
		}
	}
}

// conditions returns the conditions of the status s, which follows old. That may be nil.
func (c *Controller) conditions(h *harness, s, old *status.Harness) []status.Condition {
	ready := status.Condition{Type: status.Ready, Status: h.status.Ready, Reason: h.status.Reason, Message: h.status.Message}
	conditions := []status.Condition{ready, c.upToDate(h, s)}
	if model := h.observed.Model(); model != nil {
		conditions = append(conditions, modelAnswering(model))
	}
	for i := range conditions {
		switch cond, history := &conditions[i], h.observed.History; {
		case cond.Type == status.Ready && len(history) > 0:
			cond.Since = history[len(history)-1].At
		case old != nil && i < len(old.Conditions) && old.Conditions[i].Reason == cond.Reason:
			cond.Since = old.Conditions[i].Since
		default:
			cond.Since = c.clock.wall
		}
	}
	return conditions
}

func (c *Controller) upToDate(h *harness, s *status.Harness) status.Condition {
	outdated := func(why status.Reason, message string) status.Condition {
		return status.Condition{Type: status.UpToDate, Reason: why, Message: message}
	}
	switch {
	case h.def != nil && h.def.Waiting && h.def.FileGone:
		return outdated(status.ReasonWaitingForUp,
			fmt.Sprintf("its file has gone, and is waiting to come back; `harness down %s` forgets the project", h.def.Project))
	case h.def != nil && h.def.Waiting:
		return outdated(status.ReasonWaitingForUp, "a change that git brought is waiting for `harness up`")
	case s.ObservedGeneration != s.Generation && s.State != status.Stopping:
		return outdated(status.ReasonRestartToApply, "restart to apply")
	case c.config.Rejected[s.File]:
		return outdated(status.ReasonRejected, "its file has an error, so the last good version is in force")
	}
	return status.Condition{Type: status.UpToDate, Status: true, Reason: status.ReasonApplied}
}

func modelAnswering(m *plan.Model) status.Condition {
	if m.ErrorClass == "" {
		return status.Condition{Type: status.ModelAnswering, Status: true, Reason: status.ReasonAnswering}
	}
	message := "model calls are failing: " + m.ErrorClass
	return status.Condition{Type: status.ModelAnswering, Reason: status.Reason(m.ErrorClass), Message: message}
}

// noteOf sums up what a person should know of a status.
func noteOf(s *status.Harness) string {
	var notes []string
	for _, cond := range s.Conditions {
		// A rejected file is shown once, under the list, and not on each of its harnesses.
		if cond.Message != "" && cond.Reason != status.ReasonRejected {
			notes = append(notes, cond.Message)
		}
	}
	if s.Usage != nil && s.Usage.DeniedTools > 0 {
		notes = append(notes, fmt.Sprintf("tool calls denied: %d", s.Usage.DeniedTools))
	}
	return strings.Join(notes, "; ")
}
