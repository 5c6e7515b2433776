package text

import (
	"bytes"
	"slices"
	"strings"
)

// Window lays all of t out in width, and returns its header and the rows from
// first up to end. Each is one coloured line: a cell that would wrap is cut.
func (t *Table) Window(width, first, end int) (header string, rows []string) {
	widths := t.widths()
	// The last column claims only a third, and then gets what the others leave.
	last := len(widths) - 1
	wanted, spare := widths[last], width-t.Indent
	widths[last] = min(wanted, width/3)
	t.fit(widths, spare)
	for _, w := range widths[:last] {
		if w > 0 {
			spare -= w + gap
		}
	}
	widths[last] = max(min(wanted, spare), 0)
	cut := &Table{Columns: slices.Clone(t.Columns), Indent: t.Indent}
	titles := make([]Span, len(t.Columns))
	for i, c := range t.Columns {
		cut.Columns[i].Wrap, cut.Columns[i].Below, titles[i] = false, false, Bold.Of(c.Title)
	}
	line := func(cells []Span) string {
		var buf bytes.Buffer
		(&Printer{Color: true}).row(&buf, cut, widths, cells)
		return strings.TrimSuffix(buf.String(), "\n")
	}
	for _, cells := range t.rows[first:end] {
		rows = append(rows, line(cells))
	}
	return line(titles), rows
}

// String returns the span made Safe and coloured, for a screen that adapts colours to the terminal itself.
func (s Span) String() string { return (&Printer{Color: true}).paint(s.Style, Safe(s.Text)) }
