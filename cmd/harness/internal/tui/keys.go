package tui

import (
	"math"
	"slices"
	"unicode/utf8"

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
		{"x", "stop", "stop, or cancel a job's runs",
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
	case m.filtering && m.typeFilter(msg):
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
		if h != nil {
			m.enter(onLog)
		}
	case "/":
		m.pane, m.paneStack, m.filtering = onList, nil, true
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
	default:
		all := actions()
		if i := slices.IndexFunc(all, func(a action) bool { return a.key == key }); i >= 0 && h != nil && m.pane < onErrors {
			return all[i].run(m, h)
		}
	}
	return nil
}

// typeFilter edits the filter, and reports whether it used the key.
func (m *model) typeFilter(msg tea.KeyPressMsg) bool {
	filter := m.fleet.filter
	switch msg.String() {
	case "enter":
		m.filtering = false
	case "esc":
		m.filtering, filter = false, ""
	case "ctrl+u":
		filter = ""
	case "backspace", "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(filter)
		filter = filter[:len(filter)-size]
	default:
		filter += msg.Text
		if msg.Text == "" {
			return false
		}
	}
	m.fleet.setFilter(filter)
	return true
}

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
		return math.MaxInt32
	case "home", "g":
		return -math.MaxInt32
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
	default:
		m.page = max(m.page+by, 0)
	}
}

func (m *model) descend(h *status.Harness) {
	switch {
	case h == nil || m.pane > onRuns:
	case h.Job && m.pane == onList:
		m.detail.run = math.MaxInt64
		if id := m.detail.latest(h); id != 0 {
			m.detail.run = id
		}
		m.enter(onRuns)
	default:
		m.enter(onLog)
	}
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
		if err == nil && r.Outcome == status.RunSkipped {
			return notice(text.Warn.Of(h.Name + " was skipped: " + text.RunNote(&r)))
		}
		return outcome("triggered "+h.Name+" as run "+runName(r.RunID), err)
	}
}

func (m *model) attach(h *status.Harness, readOnly bool) tea.Cmd {
	if !live(h) {
		m.notice = text.Warn.Of(h.Name + " has no process to attach to")
		return nil
	}
	client := m.client
	o := api.AttachOptions{Run: m.subject().run, ReadOnly: readOnly}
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
