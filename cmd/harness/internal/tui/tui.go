// Package tui is the dashboard. It redraws when the change feed, a log or a key
// says so, and once a minute for the ages that it shows.
package tui

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/form"
	"harness/cmd/harness/internal/tui/pager"
	"harness/spec/edit"
	"harness/status"
)

// Options is what the dashboard borrows from the command line.
type Options struct {
	Places places.Places
	// Attach takes the terminal over until the person detaches.
	Attach func(ctx context.Context, client *api.Client, name string, o api.AttachOptions) error
	// StartDaemon returns once a daemon answers.
	StartDaemon func(context.Context) error
	// Apply has a running daemon take up a file that the form wrote.
	Apply func(context.Context, *api.Client, edit.Saved) error
}

// Run shows the dashboard on the process's terminal until the person quits.
func Run(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := newModel(ctx, o)
	go m.feed.run(ctx, o.Places)
	go m.previews.run(ctx, o.Places.State)
	env := os.Environ()
	if os.Getenv("NO_COLOR") != "" {
		// Any value counts, but Bubble Tea heeds only one that reads as true.
		env = append(env, "NO_COLOR=1")
	}
	_, err := tea.NewProgram(m, tea.WithFPS(120), tea.WithEnvironment(env)).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

// pane is the part of the screen that the arrow keys move in.
type pane int

const (
	onList pane = iota
	onRuns
	onLog
	// onSearch is a log that stands still while it is searched.
	onSearch
	onAnswer
	onDiff
	onErrors
	onHelp
)

// inPager reports whether the pane is a text that a pager shows.
func (p pane) inPager() bool { return p == onSearch || p == onAnswer || p == onDiff }

// isOutput reports whether the pane fills the screen with a log, an answer or a diff.
func (p pane) isOutput() bool { return p == onLog || p.inPager() }

// ofHarness reports whether the pane was opened for the selected harness, and means nothing without it.
func (p pane) ofHarness() bool { return p == onRuns || p.isOutput() }

type model struct {
	ctx context.Context
	Options
	feed     *feed
	previews *previews

	width, height int
	now           time.Time

	// client is nil while there is no daemon. daemonChecked is false until the first attempt to reach one has ended.
	client        *api.Client
	daemonChecked bool
	daemonErr     error
	daemon        api.Daemon
	fleet         fleet
	detail        detail
	preview       preview
	digests       digests
	needs         needs
	reading       reading

	pane pane
	// paneStack holds the panes that Esc goes back through.
	paneStack []pane
	// back is how many lines the log is scrolled back, and page how far help or errors are scrolled down.
	back, page int
	input      *input
	draft      draft
	question   *question
	notice     text.Span
	form       *form.Form
}

func newModel(ctx context.Context, o Options) *model {
	return &model{ctx: ctx, Options: o, feed: newFeed(), previews: newPreviews(), now: time.Now()}
}

type (
	minute struct{}
	// notice is the outcome of something that the person asked for.
	notice text.Span
	// noticeExpired clears a notice from the footer.
	noticeExpired notice
)

const noticeTime = 4 * time.Second

func nextMinute() tea.Cmd { return tea.Every(time.Minute, func(time.Time) tea.Msg { return minute{} }) }

func (m *model) Init() tea.Cmd { return tea.Batch(m.feed.next, m.previews.next, nextMinute()) }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	m.now = time.Now()
	cmd := m.update(msg)
	return m, tea.Batch(cmd, m.followSelection(), m.followReading(), m.needs.refresh(m.Places.State))
}

func (m *model) update(msg tea.Msg) tea.Cmd {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case minute:
		m.fleet.rows = nil
		// The feed does not say when a run is pruned.
		m.needs.stale = m.needs.stale || len(m.fleet.needHuman) > 0
		return nextMinute()
	case feedUpdate:
		m.applyFeed(msg)
		return m.feed.next
	case preview:
		m.setPreview(msg)
		return m.previews.next
	case detailReply:
		m.detail.apply(msg)
	case digestsRead:
		m.digests.apply(msg)
	case needsRead:
		m.needs.reading = false
		m.fleet.setNeedHuman(msg.needHuman)
		if msg.err != nil {
			m.notice = text.Bad.Of(msg.err.Error())
		}
	case pager.Page:
		msg.Apply()
	case replyRefused:
		m.draft, m.notice = msg.draft, text.Bad.Of(msg.err.Error())
	case notice:
		// An error stays until a key is pressed.
		m.notice = text.Span(msg)
		if msg.Style != text.Bad {
			return tea.Tick(noticeTime, func(time.Time) tea.Msg { return noticeExpired(msg) })
		}
	case noticeExpired:
		if m.notice == text.Span(msg) {
			m.notice = text.Span{}
		}
	default:
		if m.form != nil {
			return m.updateForm(msg)
		}
		switch msg := msg.(type) {
		case tea.KeyPressMsg:
			return m.press(msg)
		case tea.PasteMsg:
			if m.input != nil {
				return m.updateInput(msg)
			}
		}
	}
	return nil
}

func (m *model) applyFeed(n feedUpdate) {
	if n.reset {
		m.client = n.client
		m.daemonChecked = true
		m.daemonErr = n.err
		m.daemon = api.Daemon{}
		m.fleet.reset(n.harnesses)
		m.detail.stale = true
	}
	if n.daemon != nil {
		m.daemon = *n.daemon
		m.detail.stale = true
	}
	for name, h := range n.changed {
		m.fleet.put(name, h)
	}
	m.fleet.refilter()
	m.detail.stale = m.detail.stale || n.touched[m.detail.name]
	m.needs.stale = m.needs.stale || n.needsChanged || n.reset && n.client != nil
}

// followSelection keeps the details and the preview on what is selected.
func (m *model) followSelection() tea.Cmd {
	h := m.fleet.selected()
	if h == nil {
		h = &status.Harness{}
	}
	if h.Name != m.detail.name {
		m.detail = detail{name: h.Name, stale: true, fetching: m.detail.fetching}
		if m.pane.ofHarness() || slices.ContainsFunc(m.paneStack, pane.ofHarness) {
			m.pane, m.paneStack = onList, nil
		}
	}
	m.previews.show(m.target())
	return tea.Batch(m.detail.refresh(m.ctx, m.client), m.digests.refresh(m.Places.State, m.runsInSight()))
}

func (m *model) openForm(name string) {
	f, err := form.Open(m.Places, name)
	if err != nil {
		m.notice = text.Bad.Of(err.Error())
	}
	m.form = f
}

func (m *model) updateForm(msg tea.Msg) tea.Cmd {
	cmd, c := m.form.Update(msg)
	if c == nil {
		return cmd
	}
	m.form = nil
	if !c.Saved.Changed {
		return nil
	}
	m.fleet.setFilter("")
	m.fleet.want(c.Name)
	client, file := m.client, m.Places.Short(c.Saved.File)
	return m.do("", "saved "+c.Name+" in "+file, func() error {
		if client == nil {
			return nil
		}
		return m.Apply(m.ctx, client, c.Saved)
	})
}

// do runs work in the background, and says in the footer how it went.
func (m *model) do(doing, done string, work func() error) tea.Cmd {
	m.notice = text.Dim.Of(doing)
	return func() tea.Msg { return outcome(done, work()) }
}

func outcome(done string, err error) notice {
	if err != nil {
		return notice(text.Bad.Of(err.Error()))
	}
	return notice(text.Good.Of(done))
}

// takeover is a function that uses the terminal while the dashboard is suspended.
type takeover func() error

func (t takeover) Run() error        { return t() }
func (takeover) SetStdin(io.Reader)  {}
func (takeover) SetStdout(io.Writer) {}
func (takeover) SetStderr(io.Writer) {}
