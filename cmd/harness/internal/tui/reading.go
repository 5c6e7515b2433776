package tui

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/cmd/harness/internal/tui/pager"
	"harness/runtime/output"
	"harness/status"
	"harness/status/results"
	"harness/status/runfiles"
)

// searchedLines is how far back a search of a log goes.
const searchedLines = 100_000

// reading is the text that is open in a pager: a run's answer or diff, or a log that is being searched.
type reading struct {
	*pager.Pager
	of readingKey
}

// readingKey changes when the text must be opened again.
type readingKey struct {
	pane    pane
	version runVersion
}

// followReading opens and closes the pager with its pane, and returns the read that is due.
func (m *model) followReading() tea.Cmd {
	var wanted readingKey
	r := m.shownRun()
	switch {
	case m.pane == onSearch:
		wanted.pane = onSearch
	case m.pane.inPager() && r != nil:
		wanted = readingKey{m.pane, versionOf(r)}
	}
	if wanted != m.reading.of {
		m.openReading(wanted, r)
	}
	if m.reading.Pager == nil {
		return nil
	}
	cols, rows := draw.Inside(m.width, m.bodyHeight())
	return m.reading.Refresh(cols, max(rows-len(m.readingSummary(cols, rows)), 1))
}

func (m *model) openReading(key readingKey, r *status.Record) {
	if m.reading.Pager != nil {
		m.reading.Close()
	}
	m.reading = reading{of: key}
	switch dir := m.Places.State; key.pane {
	case onSearch:
		m.reading.Pager = pager.New(m.ctx, logSource(dir, m.target()))
	case onAnswer:
		m.reading.Pager = pager.New(m.ctx, answerSource(dir, *r))
	case onDiff:
		m.reading.Pager = pager.New(m.ctx, diffSource(dir, *r))
	}
}

func inMemory(s string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(s), 0, int64(len(s)))
}

// logSource is the log as it stands when the search begins.
func logSource(dir status.Dir, t target) pager.Source {
	t.pid, t.lines = 0, searchedLines
	return pager.Source{Format: pager.Log, Empty: "No output.", Open: func(ctx context.Context) (*io.SectionReader, error) {
		log := t.read(ctx, t.paths(dir))
		return inMemory(strings.Join(log.text, "\n")), log.err
	}}
}

func answerSource(dir status.Dir, r status.Record) pager.Source {
	source := pager.Source{Format: pager.Prose, Empty: "It gave no answer."}
	switch {
	case !r.Finished():
		source.Empty = "It has an answer once it has ended."
	case r.OutputPruned:
		source.Empty = "Its output has been pruned."
	}
	source.Open = func(context.Context) (*io.SectionReader, error) {
		var run results.Run
		err := readResults(dir, func(reader *results.Reader) error {
			run = reader.Load(&r)
			return nil
		})
		return inMemory(answerText(&run)), err
	}
	return source
}

// answerText is a run's title, answer and comments, with no control codes.
func answerText(run *results.Run) string {
	parts := []string{run.Result.Title, run.Result.Answer}
	for _, c := range run.Result.Comments {
		place := c.Path
		if c.Line > 0 {
			place += ":" + strconv.Itoa(c.Line)
		}
		parts = append(parts, place+"\n"+c.Body)
	}
	var out []byte
	for _, part := range parts {
		if part = strings.Trim(part, "\r\n"); part != "" {
			out = append(output.Strip(out, []byte(part)), "\n\n"...)
		}
	}
	return strings.TrimRight(string(out), "\n")
}

func diffSource(dir status.Dir, r status.Record) pager.Source {
	source := pager.Source{Format: pager.Diff, Empty: "It has no diff."}
	switch {
	case r.Worktree == "" && !r.StartedAt.IsZero():
		source.Empty = "Only a run in a worktree has a diff."
	case !r.Finished():
		source.Empty = "It has a diff once it has ended."
	}
	source.Open = func(ctx context.Context) (*io.SectionReader, error) {
		file, size, err := runfiles.New(dir).Open(r.Ref(), status.DiffFile)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return inMemory(""), nil
		case err != nil:
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = file.Close() })
		return io.NewSectionReader(file, 0, size), nil
	}
	return source
}

// startSearch searches the text that is open, or else the selected run's log.
func (m *model) startSearch() {
	if m.pane == onRuns {
		m.enter(onLog)
	}
	m.input = newInput(draw.Key("/"), "", "search", "cancel")
	m.input.done = func(query string) tea.Cmd {
		if query != "" && m.pane == onLog {
			if run := m.target().run; run != 0 && !m.browsingRuns() {
				// The log of a job follows its latest run, and a search must stay with the one that it read.
				m.detail.run = run
				m.paneStack = append(m.paneStack, onRuns)
			}
			m.enter(onSearch)
			m.openReading(readingKey{pane: onSearch}, nil)
		}
		if query != "" && m.reading.Pager != nil {
			m.reading.Search(query)
		}
		return nil
	}
}

// readingSummary stands above a run's answer or diff.
func (m *model) readingSummary(cols, rows int) []string {
	r := m.shownRun()
	if r == nil || m.pane == onSearch {
		return nil
	}
	return ruled(m.runSummary(r, cols), cols, rows)
}

func (m *model) readingBox(h *status.Harness, width, height int) []string {
	cols, rows := draw.Inside(width, height)
	what := map[pane]string{onSearch: "log", onAnswer: "answer", onDiff: "diff"}[m.pane]
	if run := m.target().run; run != 0 {
		what = draw.Join("run "+runName(run), what)
	}
	b := m.box(m.pane, h.Name)
	b.Title = draw.Join(b.Title, what)
	b.Lines = m.readingSummary(cols, rows)
	if p := m.reading.Pager; p != nil {
		if p.Query() != "" {
			b.Title += " " + text.Warn.Of("/"+p.Query()).String()
		}
		b.Aside = p.Position().String()
		b.Lines = append(b.Lines, p.Lines()...)
	} else if m.detail.about.Name != "" {
		b.Lines = []string{text.Dim.Of("It has not run yet.").String()}
	}
	return b.Render(width, height)
}
