package tui

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/status"
)

const (
	minWidth, minHeight = 40, 12
	// From this width on the output stands beside the list, with room for a screen of 80 columns.
	wide, besideWidth = 164, 84
	cursorWidth       = 2
)

func (m *model) View() tea.View {
	v := tea.NewView(strings.Join(m.screen(), "\n"))
	v.AltScreen = true
	return v
}

func (m *model) screen() []string {
	switch {
	case m.width < minWidth || m.height < minHeight:
		return draw.Wrap(text.Plain.Of(fmt.Sprintf("The dashboard needs %dx%d.", minWidth, minHeight)), m.width)
	case m.form != nil:
		return m.form.View(m.width, m.height)
	}
	top, bottom := m.top(), m.footer()
	return slices.Concat(top, m.body(m.height-len(top)-len(bottom)), bottom)
}

func (m *model) top() []string {
	top := []string{m.header()}
	if m.pane < onErrors {
		top = append(top, m.errorBanner()...)
	}
	return top
}

func (m *model) bodyHeight() int { return m.height - len(m.top()) - len(m.footer()) }

func (m *model) body(height int) []string {
	h := m.fleet.selected()
	switch {
	case m.pane == onHelp:
		return m.pageBox("Keys", m.help(), height)
	case m.pane == onErrors:
		return m.pageBox("Config", m.problems(), height)
	case len(m.fleet.all) == 0:
		cols, rows := draw.Inside(m.width, height)
		return draw.Box{Frame: text.Dim, Lines: draw.Centre(m.welcome(cols), cols, rows)}.Render(m.width, height)
	case h == nil:
		return m.listBox(m.width, height)
	case m.pane == onLog:
		return m.outputBox(h, nil, m.width, height)
	case m.pane.inPager():
		return m.readingBox(h, m.width, height)
	case m.width >= wide && height >= 20:
		right := max(besideWidth, m.width*2/5)
		left := m.width - right
		upper := max(min(len(m.fleet.all)+3, height*3/5), height/3)
		cols, _ := draw.Inside(right, height)
		about := draw.Box{
			Title: text.Bold.Of(h.Name).String(),
			Frame: text.Dim,
			Lines: append(m.summary(h, "", cols), m.definition(h, cols)...),
		}
		aboutHeight := min(height/4, 10)
		return draw.Beside(
			slices.Concat(m.listBox(left, upper), m.historyBox(h, left, height-upper)),
			slices.Concat(about.Render(right, aboutHeight), m.runBox(h, right, height-aboutHeight)))
	case m.pane == onRuns:
		upper := max(min(len(m.detail.runs)+3, height/2), 4)
		return slices.Concat(m.historyBox(h, m.width, upper), m.runBox(h, m.width, height-upper))
	}
	upper := max(min(len(m.fleet.all)+3, height*3/5), 4)
	cols, _ := draw.Inside(m.width, height)
	return slices.Concat(m.listBox(m.width, upper), m.outputBox(h, m.summary(h, h.Description, cols), m.width, height-upper))
}

// box is framed in colour while the arrow keys move in it.
func (m *model) box(p pane, title string) draw.Box {
	b := draw.Box{Title: text.Bold.Of(title).String(), Frame: text.Dim}
	if m.pane == p {
		b.Frame = text.Accent
	}
	return b
}

func (m *model) listBox(width, height int) []string {
	f, b := &m.fleet, m.box(onList, "Harnesses")
	if f.filter != "" {
		b.Title += " " + text.Warn.Of("/"+f.filter).String()
	}
	if len(f.shown) == 0 {
		b.Lines = []string{text.Dim.Of("Nothing has those words in its name, kind, state or description.").String()}
	} else {
		b.Aside = text.Dim.Of(fmt.Sprintf("%d of %d", f.cursor+1, len(f.shown))).String()
		b.Lines = tableLines(f.window(m.now), &f.top, f.cursor, m.pane == onList, width, height)
	}
	return b.Render(width, height)
}

// historyBox shows a job's runs, or a resident's changes of state.
func (m *model) historyBox(h *status.Harness, width, height int) []string {
	d, cursor := &m.detail, -1
	b := m.box(onRuns, "History of "+h.Name)
	t := d.historyRows(m.now)
	if h.Job {
		b, t = m.box(onRuns, "Runs of "+h.Name), d.runRows(&m.digests, width, m.now)
		b.Aside = d.recentOutcomes(min(width-len(h.Name)-20, 40))
	}
	if m.pane == onRuns {
		cursor = d.cursor()
	}
	if len(t.Rows) > 0 {
		b.Lines = tableLines(t, &d.top, cursor, true, width, height)
	} else if d.about.Name != "" {
		b.Lines = []string{text.Dim.Of("Nothing yet.").String()}
	}
	return b.Render(width, height)
}

// tableLines writes only the rows in sight, and scrolls top to keep the cursor among them.
func tableLines(t *text.Window, top *int, cursor int, focused bool, width, height int) []string {
	cols, rows := draw.Inside(width, height)
	rows = max(rows-1, 1)
	*top = draw.Scroll(*top, cursor, cursor+1, rows, len(t.Rows))
	header, lines := t.Lines(cols, *top, min(*top+rows, len(t.Rows)))
	if cursor >= 0 {
		line := "▸" + lines[cursor-*top][1:]
		if focused {
			line = draw.Bar(line, cols)
		}
		lines[cursor-*top] = line
	}
	return append([]string{header}, lines...)
}

// outputBox shows the end of the output, below the summary if one is given.
func (m *model) outputBox(h *status.Harness, summary []string, width, height int) []string {
	cols, rows := draw.Inside(width, height)
	s, p := m.target(), m.preview
	if p.name != s.name || p.run != s.run {
		p = preview{}
	}
	what := "log"
	if s.run != 0 {
		what = "run " + runName(s.run)
	} else if p.screen {
		what = "screen"
	}
	b := m.box(onLog, h.Name)
	b.Title = draw.Join(b.Title, what)
	if r := m.shownRun(); r != nil && (m.pane == onLog || m.pane == onList && m.width < wide) {
		b.Title = draw.Join(b.Title, subjectIn(m.digests.of(r).subject, width/3))
	}
	if m.pane == onList && m.width < wide {
		b.Aside = m.detail.recentOutcomes(min(width-ansi.StringWidth(b.Title)-16, 30))
	}
	b.Lines = ruled(summary, cols, rows)
	rows = max(rows-len(b.Lines), 0)

	lines, back := p.text, 0
	if m.pane == onLog {
		back = m.back
	}
	if !p.screen {
		lines = wrapEnd(lines, cols, rows+back)
	}
	back = min(back, max(len(lines)-rows, 0))
	if m.pane == onLog {
		m.back, b.Aside = back, text.Dim.Of("following").String()
		if back > 0 {
			b.Aside = text.Warn.Of("held, " + text.Count(back, "line") + " back").String()
		}
	}
	switch end := len(lines) - back; {
	case p.err != nil:
		b.Lines = append(b.Lines, draw.Wrap(text.Bad.Of(p.err.Error()), cols)...)
	case len(lines) == 0 && p.name != "":
		b.Lines = append(b.Lines, text.Dim.Of("No output.").String())
	default:
		b.Lines = append(b.Lines, lines[max(end-rows, 0):end]...)
	}
	return b.Render(width, height)
}

// wrapEnd wraps lines from the last one back, until it has enough.
func wrapEnd(lines []string, width, enough int) (wrapped []string) {
	for i := len(lines) - 1; i >= 0 && len(wrapped) < enough; i-- {
		parts := strings.Split(ansi.Hardwrap(lines[i], width, true), "\n")
		slices.Reverse(parts)
		wrapped = append(wrapped, parts...)
	}
	slices.Reverse(wrapped)
	return wrapped
}

// welcome says what to do when there is nothing to show.
func (m *model) welcome(width int) []string {
	config := m.Places.Short(m.Places.Config)
	say := func(style text.Style, s string) []string { return append(draw.Wrap(style.Of(s), width), "") }
	switch {
	case !m.daemonChecked:
		return nil
	case m.client != nil:
		return slices.Concat(say(text.Bold, "No harnesses yet."),
			[]string{"Press " + draw.Key("n") + " to make one, or save one in"}, say(text.Accent, config),
			[]string{"  [harness.hello]", `  harness = "command"`, `  argv = ["echo", "hello"]`, `  schedule = "@every 10s"`})
	case !errors.Is(m.daemonErr, api.ErrNoDaemon):
		return slices.Concat(
			say(text.Bold, "The daemon cannot be reached."),
			say(text.Bad, m.daemonErr.Error()),
			say(text.Plain, "See `harness doctor`."),
		)
	}
	command := func(c, what string) string { return text.Accent.Of(fmt.Sprintf("  %-26s", c)).String() + what }
	return append(say(text.Bold, "The daemon is not running."),
		"Press "+draw.Key("d")+" to start it, or run one of:", "",
		command("harness daemon --detach", "start it now"),
		command("harness service install", "start it at every login"),
		command("harness demo", "take a tour first"))
}
