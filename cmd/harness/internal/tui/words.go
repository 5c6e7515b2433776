package tui

import (
	"strconv"
	"time"

	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/text"
	"harness/schema/event"
	"harness/schema/result"
	"harness/status"
	"harness/status/results"
)

// The words that follow a count of runs that need a human, and of runs that await approval.
const forYou, toApprove = "for you", "to approve"

func readyReason(h *status.Harness) status.Reason {
	for _, c := range h.Conditions {
		if c.Type == status.Ready {
			return c.Reason
		}
	}
	return ""
}

func held(h *status.Harness) bool { return results.IsHeld(h.State, readyReason(h)) }

// state shows a symbol as well as a colour, for terminals and people that cannot tell colours apart.
func state(h *status.Harness) text.Span {
	if h.Paused && h.State == status.Idle {
		return text.Warn.Of("‖ paused")
	}
	if held(h) && !live(h) {
		return text.Warn.Of("‖ held")
	}
	s, sign := text.State(h.State), "○"
	switch h.State {
	case status.Running:
		sign = "●"
	case status.Starting, status.Stopping:
		sign = "◐"
	case status.Flapping, status.Failed:
		sign = "✗"
	case status.Completed:
		sign = "✓"
	case status.Idle:
		sign = "◇"
	}
	return s.Style.Of(sign + " " + s.Text)
}

// mark is a run's outcome or phase in one cell.
func mark(r *status.Record) text.Span {
	style, sign := text.RunWord(r).Style, "–"
	switch {
	case awaitsApproval(r):
		sign = "?"
	case r.Phase == status.PhaseQueued:
		sign = "○"
	case !r.Finished():
		sign = "●"
	case style == text.Good:
		sign = "✓"
	case style == text.Bad:
		sign = "✗"
	case style == text.Warn:
		sign = "!"
	}
	return style.Of(sign)
}

// outcomeOf is a run's mark and its word.
func outcomeOf(r *status.Record) text.Span {
	s := text.Conclusion(&results.Run{Record: *r, Result: result.Result{Verdict: r.Verdict}})
	s.Text = mark(r).Text + " " + s.Text
	return s
}

// subjectIn cuts a long subject at its start, since its end tells runs apart.
func subjectIn(s event.Subject, cells int) string {
	name := text.Safe(s.String())
	if over := ansi.StringWidth(name) - cells; over > 0 {
		return ansi.TruncateLeft(name, over+1, "…")
	}
	return name
}

// age has no seconds, since nothing redraws that often.
func age(d time.Duration) string {
	switch {
	case d < time.Minute:
		return "<1m"
	case d < time.Hour:
		return strconv.Itoa(int(d.Minutes())) + "m"
	case d < 48*time.Hour:
		return strconv.Itoa(int(d.Hours())) + "h"
	}
	return strconv.Itoa(int(d.Hours()/24)) + "d"
}

// clock formats a future time as briefly as is unambiguous.
func clock(t, now time.Time) string {
	layout := "Jan 2"
	t = t.In(now.Location())
	switch {
	case t.Sub(now) < time.Minute && t.Second() != 0:
		layout = time.TimeOnly
	case t.Sub(now) < 24*time.Hour:
		layout = "15:04"
	case t.Sub(now) < 6*24*time.Hour:
		layout = "Mon 15:04"
	}
	return t.Format(layout)
}

func runName(id int64) string { return "#" + strconv.FormatInt(id, 10) }
