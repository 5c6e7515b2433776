package tui

import (
	"slices"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/schema"
)

// pageBox fills the screen with lines that may need scrolling.
func (m *model) pageBox(title string, lines []string, height int) []string {
	_, rows := draw.Inside(m.width, height)
	m.page = min(m.page, max(len(lines)-rows, 0))
	b := m.box(m.pane, title)
	b.Lines = lines[m.page:]
	if len(b.Lines) > rows {
		b.Aside = text.Dim.Of("↓ " + text.Count(len(b.Lines)-rows, "more line")).String()
	}
	return b.Render(m.width, height)
}

func (m *model) help() []string {
	const column = 38
	section := func(title string, keyWidth int, pairs ...string) []string {
		lines := []string{text.Bold.Of(title).String()}
		for i := 0; i < len(pairs); i += 2 {
			lines = append(lines, draw.Fit(draw.Key(pairs[i]), keyWidth)+pairs[i+1])
		}
		return append(lines, "")
	}
	var steer []string
	for _, a := range actions() {
		steer = append(steer, a.key, a.help)
	}
	var onRun []string
	for _, a := range runActions() {
		onRun = append(onRun, a.key, a.help)
	}
	left := slices.Concat(section("The selected harness", 3, steer...), section("The selected run", 3, onRun...), section("Anywhere", 3,
		"n", "make a new harness", "c", "config errors and warnings", "d", "start the daemon"))
	right := section("Move", 11,
		"↑ ↓  k j", "a row", "pgup pgdn", "half a screen", "g G", "to the top, the end", "enter", "a job's runs, then a log",
		"l v d", "the log, answer, diff", "esc", "back", "/", "filter; search a text", "n N", "next match, previous", "] [", "next file, previous",
		"q", "quit; all goes on running")
	right = append(right, section("Runs", 3, "✓", "succeeded", "✗", "failed, timed out, over budget", "!", "needs a human, missed, interrupted",
		"–", "skipped, replaced, cancelled", "●", "running", "○", "queued", "?", "awaits approval")...)
	if cols, _ := draw.Inside(m.width, 0); cols < 2*column {
		return append(left, right...)
	}
	left = left[:len(left)-1]
	for i := range left {
		left[i] = draw.Fit(left[i], column)
	}
	return draw.Beside(left, right)
}

func (m *model) problem(p schema.Problem) string { return m.Places.Short(p.Error()) }

// errorBanner keeps what is wrong with the config in sight above everything else.
func (m *model) errorBanner() []string {
	errs := m.daemon.ConfigErrors
	if len(errs) == 0 {
		return nil
	}
	cols, _ := draw.Inside(m.width, 0)
	room := max(m.height/10, 1)
	b := draw.Box{
		Title: text.Bad.Of(text.Count(len(errs), "config error")).String(),
		Aside: draw.Key("c") + " shows all", Frame: text.Bad,
	}
	for _, p := range errs[:min(len(errs), room)] {
		b.Lines = append(b.Lines, draw.Wrap(text.Plain.Of(m.problem(p)), cols)...)
	}
	if len(b.Lines) > room {
		b.Lines[room-1] += "…"
	}
	return b.Render(m.width, min(len(b.Lines), room)+2)
}

func (m *model) problems() (lines []string) {
	cols, _ := draw.Inside(m.width, 0)
	list := func(heading text.Span, problems []schema.Problem) {
		if len(problems) > 0 {
			lines = append(append(lines, draw.Wrap(heading, cols)...), "")
		}
		for _, p := range problems {
			lines = append(append(lines, draw.Wrap(text.Plain.Of(m.problem(p)), cols)...), "")
		}
	}
	errs, warnings := m.daemon.ConfigErrors, m.daemon.ConfigWarnings
	list(text.Bad.Of(text.Count(len(errs), "error")+"; a rejected file's last good version stays in force"), errs)
	list(text.Warn.Of(text.Count(len(warnings), "warning")), warnings)
	switch {
	case m.client == nil:
		return []string{"With no daemon, run `harness check`."}
	case len(lines) == 0:
		return []string{text.Good.Of("No errors and no warnings.").String()}
	}
	return lines
}
