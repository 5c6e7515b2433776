package tui

import (
	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/status"
)

func (m *model) footer() []string {
	switch {
	case m.question != nil:
		answers := draw.Hints(m.width, "y", "yes", "n", "no")
		asked := ansi.Truncate(" "+text.Warn.Of(m.question.text).String(), m.width-ansi.StringWidth(answers)-1, "…")
		return []string{asked + " " + answers}
	case m.input != nil:
		return []string{m.input.line(m.width)}
	case m.notice.Style == text.Bad:
		lines := draw.Wrap(m.notice, m.width-2)
		for i := range lines {
			lines[i] = " " + lines[i]
		}
		return lines[:min(len(lines), 3)]
	}
	always := draw.Hints(m.width, "?", "help", "q", "quit")
	left := " " + m.notice.String()
	if m.notice.Text == "" {
		left = draw.Hints(m.width-ansi.StringWidth(always), m.hints()...)
	}
	return []string{draw.Ends(left, always, m.width)}
}

func (m *model) hints() (pairs []string) {
	h := m.fleet.selected()
	switch {
	case m.pane >= onErrors:
		return []string{"esc", "back", "↑↓", "scroll", "g", "top", "G", "end"}
	case m.pane.ofHarness():
		return m.runHints(h)
	case m.fleet.filter != "":
		pairs = []string{"esc", "show all"}
	case m.daemonChecked && m.client == nil:
		pairs = []string{"d", "start the daemon"}
	}
	if h == nil {
		return append(pairs, "n", "new")
	}
	if h.Job {
		pairs = append(pairs, "enter", "runs")
	} else {
		pairs = append(pairs, "enter", "log")
	}
	for _, a := range actions() {
		if a.key == "p" && h.Paused {
			a.name = "resume"
		}
		if a.useful != nil && a.useful(h) {
			pairs = append(pairs, a.key, a.name)
		}
	}
	return append(pairs, "n", "new", "/", "filter")
}

// runHints lists the keys of a job's runs and of a log, an answer or a diff, the most useful first.
func (m *model) runHints(h *status.Harness) []string {
	pairs := []string{"esc", "back"}
	add := func(when bool, key, name string) {
		if when {
			pairs = append(pairs, key, name)
		}
	}
	add(m.reading.Pager != nil && m.reading.Query() != "", "n N", "match")
	add(m.pane == onDiff, "] [", "file")
	add(m.pane.isOutput(), "/", "search")
	add(m.pane == onRuns, "enter", "log")
	if r := m.shownRun(); r != nil {
		for _, a := range runActions() {
			if a.key == "x" {
				_, a.name, _ = cancellation(r)
			}
			add(a.useful(r), a.key, a.name)
		}
		add(m.pane != onAnswer && r.Finished() && !r.StartedAt.IsZero(), "v", "answer")
		add(m.pane != onDiff && m.digests.of(r).hasDiff, "d", "diff")
		add(m.pane == onAnswer || m.pane == onDiff, "l", "log")
		add(r.InFlight(), "a", "attach")
	}
	add(m.pane == onRuns && h.Job, "t", "trigger")
	add(m.pane.isOutput(), "↑↓", "scroll")
	add(m.pane.isOutput(), "g G", "top, end")
	return pairs
}
