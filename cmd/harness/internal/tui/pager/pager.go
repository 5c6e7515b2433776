// Package pager scrolls and searches a text of any size. It holds only the rows in sight,
// and reads them in the background.
package pager

import (
	"context"
	"io"
	"slices"
	"strconv"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
)

// Format says how a text is wrapped and coloured.
type Format int

// The formats.
const (
	// Log is opened at its end, and searched from there back.
	Log Format = iota
	// Prose is wrapped at blanks.
	Prose
	// Diff is coloured, and shows each control code as an escape.
	Diff
)

// Source is what a Pager shows.
type Source struct {
	Format Format
	// Open is called once, in the background. What it returns must stay readable until ctx ends.
	Open func(ctx context.Context) (*io.SectionReader, error)
	// Empty stands in for a text of no bytes.
	Empty string
}

// Pager is the state of one text on the screen.
type Pager struct {
	source Source
	ctx    context.Context
	close  context.CancelFunc

	view       view
	err        error
	cols, rows int
	query      string
	// pending holds the steps that wait for the next read. Only one read runs at a time.
	pending   []step
	reading   bool
	searching bool
	// stopSearch ends the search of the read that is running.
	stopSearch context.CancelFunc
}

// step moves a view. It runs in the background.
type step func(ctx context.Context, v *view) error

// Page is the result of a read, to be given to Apply.
type Page struct {
	pager *Pager
	view  view
	err   error
}

// New returns a Pager that has read nothing yet.
func New(ctx context.Context, source Source) *Pager {
	p := &Pager{source: source, view: view{format: source.Format, match: noMatch}, stopSearch: func() {}}
	p.ctx, p.close = context.WithCancel(ctx)
	return p
}

// Close ends any search, and releases the text.
func (p *Pager) Close() { p.close() }

// Scroll moves down by a number of rows, or up. It ends a search that is still running.
func (p *Pager) Scroll(by int) {
	p.stopSearch()
	p.pending = append(p.pending, func(_ context.Context, v *view) error { return v.scroll(by) })
}

// ScrollToEnd moves to the end, or else to the start.
func (p *Pager) ScrollToEnd(end bool) {
	p.stopSearch()
	p.pending = append(p.pending, func(_ context.Context, v *view) error {
		v.jump(end)
		return nil
	})
}

// Search moves to the first match of query, whatever its case.
func (p *Pager) Search(query string) {
	p.stopSearch()
	p.query = query
	p.pending = append(p.pending, func(_ context.Context, v *view) error {
		v.match = noMatch
		return nil
	})
	p.NextMatch(false)
}

// Query is what was last searched for.
func (p *Pager) Query() string { return p.query }

// NextMatch moves to the next match, or with reverse to the one before.
func (p *Pager) NextMatch(reverse bool) {
	query, backward := p.query, reverse != (p.source.Format == Log)
	if query != "" {
		p.searching = true
		p.pending = append(p.pending, func(ctx context.Context, v *view) error { return v.search(ctx, query, backward) })
	}
}

// NextFile moves to the next file of a diff, or with reverse to the one before.
func (p *Pager) NextFile(reverse bool) {
	p.searching = true
	p.pending = append(p.pending, func(ctx context.Context, v *view) error { return v.nextFile(ctx, reverse) })
}

// Refresh returns the read that brings the rows up to date for a screen of that size, or nil if none is due.
func (p *Pager) Refresh(cols, rows int) tea.Cmd {
	if p.reading || len(p.pending) == 0 && cols == p.cols && rows == p.rows {
		return nil
	}
	v, steps := p.view, p.pending
	v.cols, v.height = cols, rows
	p.cols, p.rows = cols, rows
	p.pending, p.reading = nil, true
	ctx, cancel := context.WithCancel(p.ctx)
	p.stopSearch = cancel
	return func() tea.Msg {
		defer cancel()
		err := p.read(ctx, &v, steps)
		return Page{p, v, err}
	}
}

func (p *Pager) read(ctx context.Context, v *view, steps []step) (err error) {
	if v.content == nil {
		if v.content, err = p.source.Open(p.ctx); err != nil {
			return err
		}
		v.jump(v.format == Log)
	}
	if err := v.fill(); err != nil {
		return err
	}
	for _, move := range steps {
		v.missed = false
		if err := move(ctx, v); err != nil {
			return err
		}
		if err := v.fill(); err != nil {
			return err
		}
	}
	return nil
}

// Apply hands the page to the Pager that asked for it.
func (page Page) Apply() {
	p := page.pager
	p.view, p.err = page.view, page.err
	p.reading = false
	p.searching = p.searching && len(p.pending) > 0
}

// Lines returns the rows in sight, safe to show.
func (p *Pager) Lines() (lines []string) {
	v := &p.view
	switch {
	case p.err != nil:
		return draw.Wrap(text.Bad.Of(p.err.Error()), p.cols)
	case v.content != nil && v.content.Size() == 0:
		return draw.Wrap(text.Dim.Of(p.source.Empty), p.cols)
	}
	for _, r := range v.rows {
		lines = append(lines, highlight(r, p.query, r.start <= v.match && v.match < r.end))
	}
	return lines
}

// highlight reverses each match in a row. Those in the row of the current match are bold and coloured too.
func highlight(r row, query string, current bool) (line string) {
	style := lipgloss.NewStyle().Reverse(true)
	if current {
		style = style.Bold(true).Foreground(lipgloss.Yellow)
	}
	rest := r.text
	for _, at := range slices.Backward(matchesIn(rest, query)) {
		line = style.Render(rest[at:at+len(query)]) + r.style.Of(rest[at+len(query):]).String() + line
		rest = rest[:at]
	}
	return r.style.Of(rest).String() + line
}

// Position says how far the text is scrolled, or how a search is going.
func (p *Pager) Position() text.Span {
	v := &p.view
	switch {
	case p.searching:
		return text.Dim.Of("searching…")
	case v.missed:
		return text.Warn.Of("no match")
	case len(v.rows) == 0 || v.rows[0].start == 0 && v.end() == v.content.Size():
		return text.Span{}
	case v.end() == v.content.Size():
		return text.Dim.Of("end")
	}
	return text.Dim.Of(strconv.FormatInt(100*v.end()/v.content.Size(), 10) + "%")
}
