package tui

import (
	"strings"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/status"
	"harness/status/results"
)

// runBox sums the shown run up, above the start of its answer or else the end of its log.
func (m *model) runBox(h *status.Harness, width, height int) []string {
	r := m.shownRun()
	if r == nil {
		return m.outputBox(h, nil, width, height)
	}
	cols, rows := draw.Inside(width, height)
	summary, files := m.runSummary(r, cols), m.digests.of(r)
	if files.title != "" {
		summary = append(summary, text.Bold.Of(files.title).String())
	}
	if files.answer == "" {
		return m.outputBox(h, summary, width, height)
	}
	b := m.box(onAnswer, h.Name)
	b.Title = draw.Join(b.Title, "run "+runName(r.RunID), "answer")
	b.Lines = ruled(summary, cols, rows)
	for line := range strings.SplitSeq(files.answer, "\n") {
		b.Lines = append(b.Lines, draw.Wrap(text.Plain.Of(line), cols)...)
		if len(b.Lines) > rows {
			b.Aside = draw.Key("v") + " shows all"
			break
		}
	}
	return b.Render(width, height)
}

// runSummary says how a run went, what it was about and what it changed.
func (m *model) runSummary(r *status.Record, width int) []string {
	files := m.digests.of(r)
	lines := []string{draw.Join(outcomeOf(r).String(), subjectIn(files.subject, width/2), files.changes, text.Dim.Of(files.subject.URL).String())}
	for _, more := range []text.Span{text.Warn.Of(results.Why(r)), text.Bad.Of(files.warning)} {
		if more.Text != "" {
			wrapped := draw.Wrap(more, width)
			lines = append(lines, wrapped[:min(len(wrapped), 2)]...)
		}
	}
	return lines
}

// ruled draws a line under a summary, if the box has room for more.
func ruled(summary []string, cols, rows int) []string {
	if len(summary) > 0 && rows > len(summary)+3 {
		return append(summary, text.Dim.Of(strings.Repeat("┄", cols)).String())
	}
	return summary
}
