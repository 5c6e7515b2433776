package tui

import (
	"cmp"
	"math"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/status"
)

// action is a key that acts on the selected harness. The footer and the help both list these.
type action struct {
	key, name, help string
	// useful says whether the footer offers the key. If it is pressed anyway, the daemon decides.
	useful func(h *status.Harness) bool
	run    func(m *model, h *status.Harness) tea.Cmd
}

func live(h *status.Harness) bool { return h.PID != 0 || len(h.InFlight) > 0 }

func actions() []action {
	job := func(h *status.Harness) bool { return h.Job }
	return []action{
		{"a", "attach", "attach; Ctrl-] comes back", live,
			func(m *model, h *status.Harness) tea.Cmd { return m.attach(h, false) }},
		{"A", "", "attach read-only", nil,
			func(m *model, h *status.Harness) tea.Cmd { return m.attach(h, true) }},
		{"s", "start", "start", func(h *status.Harness) bool { return !h.Job && !live(h) },
			func(m *model, h *status.Harness) tea.Cmd { return m.order(h, api.Start) }},
		{"t", "trigger", "trigger a job", job, (*model).trigger},
		{"x", "stop", "stop, or cancel all its runs",
			func(h *status.Harness) bool { return live(h) || h.Queued > 0 || h.State == status.Flapping },
			func(m *model, h *status.Harness) tea.Cmd { return m.confirm(h, api.Stop) }},
		{"r", "restart", "restart", func(h *status.Harness) bool { return !h.Job && live(h) },
			func(m *model, h *status.Harness) tea.Cmd { return m.confirm(h, api.Restart) }},
		{"p", "pause", "pause or resume a job", job, func(m *model, h *status.Harness) tea.Cmd {
			if h.Paused {
				return m.order(h, api.Resume)
			}
			return m.order(h, api.Pause)
		}},
		{"e", "edit", "edit in the form", func(h *status.Harness) bool { return !h.Scratchpad }, (*model).edit},
	}
}

// question is a yes-or-no prompt in the footer.
type question struct {
	text string
	yes  func() tea.Cmd
}

func (m *model) press(msg tea.KeyPressMsg) tea.Cmd {
	key, q := msg.String(), m.question
	m.notice, m.question = text.Span{}, nil
	switch {
	case key == "ctrl+c":
		return tea.Quit
	case key == "ctrl+z":
		return tea.Suspend
	case q != nil && (key == "y" || key == "Y"):
		return q.yes()
	case q != nil:
		return nil
	case m.input != nil:
		return m.updateInput(msg)
	case m.reading.Pager != nil && m.pressInPager(key):
		return nil
	}
	if by := m.distance(key); by != 0 {
		m.move(by)
		return nil
	}
	h := m.fleet.selected()
	switch key {
	case "q":
		return tea.Quit
	case "esc", "left", "h":
		m.leave()
	case "enter", "right":
		m.descend(h)
	case "l":
		m.openOutput(h, onLog)
	case "v":
		m.openOutput(h, onAnswer)
	case "/":
		if m.pane.ofHarness() {
			m.startSearch()
		} else {
			m.startFilter()
		}
	case "?":
		m.toggle(onHelp)
	case "c":
		m.toggle(onErrors)
	case "n":
		m.openForm("")
	case "d":
		if m.client == nil {
			return m.do("starting the daemon…", "the daemon is running", func() error { return m.StartDaemon(m.ctx) })
		}
		m.openOutput(h, onDiff)
	default:
		if h != nil && m.pane < onErrors {
			return m.act(h, key)
		}
	}
	return nil
}

// onOneRun reports whether keys act on one run, and not on its job.
func (m *model) onOneRun(h *status.Harness) bool { return h.Job && m.pane.ofHarness() }

func (m *model) act(h *status.Harness, key string) tea.Cmd {
	for _, a := range runActions() {
		if a.key == key && m.onOneRun(h) {
			if r := m.shownRun(); r != nil {
				a.run(m, r)
			}
			return nil
		}
	}
	for _, a := range actions() {
		if a.key == key {
			return a.run(m, h)
		}
	}
	return nil
}

// pressInPager reports whether the key is one of the pager's own.
func (m *model) pressInPager(key string) bool {
	switch key {
	case "n", "N":
		m.reading.NextMatch(key == "N")
	case "]", "[":
		if m.pane == onDiff {
			m.reading.NextFile(key == "[")
		}
	default:
		return false
	}
	return true
}

// toEnd is the distance to the end of anything.
const toEnd = math.MaxInt32

// distance is how many rows down a key moves.
func (m *model) distance(key string) int {
	switch page := max(m.height/2, 1); key {
	case "down", "j":
		return 1
	case "up", "k":
		return -1
	case "pgdown", "ctrl+d":
		return page
	case "pgup", "ctrl+u":
		return -page
	case "end", "G":
		return toEnd
	case "home", "g":
		return -toEnd
	}
	return 0
}

// move moves the cursor or scrolls. The view, which knows the number of lines, applies the upper bound.
func (m *model) move(by int) {
	switch m.pane {
	case onList:
		m.fleet.move(by)
	case onRuns:
		m.detail.move(by)
	case onLog:
		m.back = max(m.back-by, 0)
		if m.back == 0 {
			signal(m.previews.changed)
		}
	case onSearch, onAnswer, onDiff:
		if m.reading.Pager == nil {
			return
		}
		if by == toEnd || by == -toEnd {
			m.reading.ScrollToEnd(by > 0)
		} else {
			m.reading.Scroll(by)
		}
	default:
		m.page = max(m.page+by, 0)
	}
}

func (m *model) descend(h *status.Harness) {
	switch {
	case h == nil || m.pane > onRuns:
	case h.Job && m.pane == onList:
		m.detail.choose(h)
		m.enter(onRuns)
	default:
		m.enter(onLog)
	}
}

// openOutput opens a log, an answer or a diff. These take each other's place, so that Esc leaves them all.
func (m *model) openOutput(h *status.Harness, p pane) {
	if h == nil || m.pane >= onErrors {
		return
	}
	if p != onLog && !h.Job {
		m.notice = text.Warn.Of("only a job's runs have an answer and a diff")
		return
	}
	shown := m.target().run
	for m.pane.isOutput() {
		m.leave()
	}
	if p != onLog && m.pane == onList {
		// Unlike a log, these stay with their run when the next one starts.
		m.detail.run = cmp.Or(shown, newestRun)
		m.enter(onRuns)
	}
	m.enter(p)
}

func (m *model) enter(p pane) {
	if m.pane != p {
		m.paneStack = append(m.paneStack, m.pane)
		m.pane = p
		m.back, m.page = 0, 0
	}
}

func (m *model) leave() {
	if n := len(m.paneStack); n > 0 {
		m.pane, m.paneStack = m.paneStack[n-1], m.paneStack[:n-1]
	} else {
		m.fleet.setFilter("")
	}
}

func (m *model) toggle(p pane) {
	if m.pane == p {
		m.leave()
	} else {
		m.enter(p)
	}
}

// confirm asks first where work would be lost, as an agent's conversation is.
func (m *model) confirm(h *status.Harness, verb api.Verb) tea.Cmd {
	if !live(h) && h.Queued == 0 {
		return m.order(h, verb)
	}
	m.question = &question{string(verb) + " " + h.Name + "?", func() tea.Cmd { return m.order(h, verb) }}
	if h.Job && verb == api.Stop {
		m.question.text = "cancel " + text.Count(len(h.InFlight)+h.Queued, "run") + " of " + h.Name + "?"
	}
	return nil
}

func (m *model) order(h *status.Harness, verb api.Verb) tea.Cmd {
	client := m.client
	if client == nil {
		return nil
	}
	m.notice = text.Dim.Of(string(verb) + " " + h.Name + "…")
	return func() tea.Msg {
		after, err := client.Order(m.ctx, h.Name, verb, api.Order{})
		if err != nil {
			return outcome("", err)
		}
		now := state(&after)
		now.Text = h.Name + ": " + now.Text
		if after.Note != "" {
			now.Text += " (" + after.Note + ")"
		}
		return notice(now)
	}
}

func (m *model) trigger(h *status.Harness) tea.Cmd {
	client := m.client
	return func() tea.Msg {
		r, err := client.Trigger(m.ctx, h.Name, nil)
		if err != nil {
			return outcome("", err)
		}
		return admitted("triggered "+h.Name, &r)
	}
}

func (m *model) attach(h *status.Harness, readOnly bool) tea.Cmd {
	if !live(h) {
		m.notice = text.Warn.Of(h.Name + " has no process to attach to")
		return nil
	}
	client := m.client
	o := api.AttachOptions{Run: m.target().run, ReadOnly: readOnly}
	return tea.Exec(takeover(func() error { return m.Attach(m.ctx, client, h.Name, o) }),
		func(err error) tea.Msg { return outcome("", err) })
}

func (m *model) edit(h *status.Harness) tea.Cmd {
	if h.Scratchpad {
		m.notice = text.Warn.Of(h.Name + " is a scratchpad, which no file declares")
	} else {
		m.openForm(h.Name)
	}
	return nil
}
