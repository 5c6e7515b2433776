package text

import (
	"bytes"
	"strings"
)

// Row is a row that is measured once, to be drawn many times.
type Row struct {
	cells  []Span
	widths []int
}

// NewRow makes its cells Safe.
func NewRow(cells ...Span) Row {
	r := Row{cells, make([]int, len(cells))}
	for i := range cells {
		cells[i].Text = Safe(cells[i].Text)
		r.widths[i] = width(cells[i].Text)
	}
	return r
}

// Window is a table of which a screen shows only some rows. Its last column is cut to fit.
type Window struct {
	Columns []Column
	Indent  int
	Rows    []Row
}

// Add adds a row, which has a cell for each column.
func (w *Window) Add(cells ...Span) { w.Rows = append(w.Rows, NewRow(cells...)) }

// Lines lays every row out in room, so that columns hold still as they scroll,
// and returns the header and the rows from first up to end, each as one coloured line.
func (w *Window) Lines(room, first, end int) (header string, rows []string) {
	t := &Table{Columns: w.Columns, Indent: w.Indent}
	widths := make([]int, len(t.Columns))
	titles := make([]Span, len(t.Columns))
	for i, c := range t.Columns {
		titles[i] = Bold.Of(c.Title)
		for _, row := range w.Rows {
			if row.widths[i] > 0 {
				widths[i] = max(widths[i], row.widths[i], len(c.Title))
			}
		}
	}
	// The last column claims only a third, and then gets what the others leave.
	last := len(widths) - 1
	wanted, spare := widths[last], room-t.Indent
	widths[last] = min(wanted, room/3)
	t.fit(widths, spare)
	for _, taken := range widths[:last] {
		if taken > 0 {
			spare -= taken + gap
		}
	}
	widths[last] = max(min(wanted, spare), 0)

	line := func(cells []Span) string {
		var buf bytes.Buffer
		(&Printer{Color: true}).row(&buf, t, widths, cells)
		return strings.TrimSuffix(buf.String(), "\n")
	}
	for _, row := range w.Rows[first:end] {
		rows = append(rows, line(row.cells))
	}
	return line(titles), rows
}

// String returns the span made Safe and coloured, for a screen that adapts colours to the terminal itself.
func (s Span) String() string { return (&Printer{Color: true}).paint(s.Style, Safe(s.Text)) }
