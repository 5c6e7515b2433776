// Package text turns status into words, colours and tables for the CLI and the
// dashboard. Whatever passes through a Printer is made safe for a terminal.
package text

import "harness/status"

// Style is a role. Each maps to one of the terminal's own sixteen colours, so
// that it reads on light and dark themes alike.
type Style uint8

// The styles.
const (
	Plain Style = iota
	Dim
	Bold
	Good
	Warn
	Bad
	Accent
)

var sgr = [...]string{Dim: "\x1b[2m", Bold: "\x1b[1m", Good: "\x1b[32m", Warn: "\x1b[33m", Bad: "\x1b[31m", Accent: "\x1b[36m"}

// Span is a piece of text in one style: an argument of Printf, or a table cell.
type Span struct {
	Style Style
	Text  string
}

// Of returns text in the style s.
func (s Style) Of(text string) Span { return Span{s, text} }

// State returns a state in its colour.
func State(s status.State) Span {
	style := Dim
	switch s {
	case status.Running, status.Completed:
		style = Good
	case status.Starting, status.Stopping:
		style = Warn
	case status.Flapping, status.Failed:
		style = Bad
	case status.Idle:
		style = Accent
	}
	return style.Of(string(s))
}

// RunWord returns a run's outcome in its colour, or its phase if it has not finished.
func RunWord(r *status.Record) Span {
	if r.Phase == status.PhaseAwaitingApproval {
		return Warn.Of(r.Word())
	}
	if !r.Finished() {
		return Accent.Of(r.Word())
	}
	style := Dim
	switch r.Outcome {
	case status.RunSuccess:
		style = Good
	case status.RunMissed, status.RunInterrupted, status.RunNeedsHuman:
		style = Warn
	case status.RunFailed, status.RunTimedOut, status.RunBudgetExceeded:
		style = Bad
	}
	return style.Of(r.Word())
}
