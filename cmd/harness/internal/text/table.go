package text

import (
	"bytes"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	gap = 2
	// narrowest is the width below which a cut cell stops being of use.
	narrowest = 12
)

// Column describes one column of a Table. One that has no text in any row is left out.
type Column struct {
	Title string
	Right bool
	// Optional columns are dropped, the highest number first, from a table that is too wide.
	Optional int
	// Wrap continues a long cell on further lines instead of cutting it. It is for the last column.
	Wrap bool
	// Below, with Wrap, moves a long cell under its row, so that it crowds out no other column.
	Below bool
}

// Table collects rows, to be printed aligned. With no titles it has no header.
type Table struct {
	Columns []Column
	Indent  int
	rows    [][]Span
}

// NewTable returns a table of plain columns.
func NewTable(titles ...string) *Table {
	t := &Table{Columns: make([]Column, len(titles))}
	for i, title := range titles {
		t.Columns[i].Title = title
	}
	return t
}

// Row adds a row, which has a cell for each column.
func (t *Table) Row(cells ...Span) {
	for i := range cells {
		cells[i].Text = Safe(cells[i].Text)
	}
	t.rows = append(t.rows, cells)
}

// Len is the number of rows.
func (t *Table) Len() int { return len(t.rows) }

// Table prints t so that it fits the terminal.
func (p *Printer) Table(t *Table) {
	widths := t.widths()
	if p.Width > 0 {
		t.fit(widths, p.Width-t.Indent)
	}
	var buf bytes.Buffer
	header, titled := make([]Span, len(t.Columns)), false
	for i, c := range t.Columns {
		header[i] = Bold.Of(c.Title)
		titled = titled || c.Title != ""
	}
	if titled && t.Len() > 0 {
		p.row(&buf, t, widths, header)
	}
	for _, row := range t.rows {
		p.row(&buf, t, widths, row)
	}
	_, _ = p.Write(buf.Bytes()) // kept in p.Err
}

// widths gives 0 for a column that is left out.
func (t *Table) widths() []int {
	widths := make([]int, len(t.Columns))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell.Text))
		}
	}
	for i, c := range t.Columns {
		if widths[i] > 0 {
			widths[i] = max(widths[i], len(c.Title))
		}
	}
	return widths
}

// fit gives up, in this order: some of a wrapping column's width, optional
// columns, and the width of whichever column is widest.
func (t *Table) fit(widths []int, room int) {
	excess := func() int {
		total := -gap
		for _, w := range widths {
			if w > 0 {
				total += w + gap
			}
		}
		return total - room
	}
	last := len(widths) - 1
	wanted := widths[last]
	if t.Columns[last].Below {
		widths[last] = min(wanted, narrowest)
	} else if t.Columns[last].Wrap {
		widths[last] = min(wanted, max(room*2/5, narrowest))
	}
	for excess() > 0 {
		drop, widest := -1, 0
		for i, c := range t.Columns {
			if widths[i] > 0 && c.Optional > 0 && (drop < 0 || c.Optional > t.Columns[drop].Optional) {
				drop = i
			}
			if widths[i] >= widths[widest] {
				widest = i
			}
		}
		switch {
		case drop >= 0:
			widths[drop] = 0
		case widths[widest] > narrowest:
			widths[widest] = min(widths[widest]-1, room)
		default:
			return
		}
	}
	if widths[last] > 0 {
		widths[last] = min(wanted, widths[last]-excess())
	}
}

func (p *Printer) row(buf *bytes.Buffer, t *Table, widths []int, cells []Span) {
	// Padding is written only when text follows it, so that no line ends in blanks.
	owed, start := t.Indent, t.Indent
	for i, cell := range cells {
		if widths[i] == 0 {
			continue
		}
		s, rest := cell.Text, ""
		w := width(s)
		if w > widths[i] {
			switch c := t.Columns[i]; {
			case c.Below:
				start = t.Indent + gap
				rest = "└ " + strings.ReplaceAll(Wrap(s, p.Width-start-gap), "\n", "\n  ")
				s = ""
			case c.Wrap:
				s, rest, _ = strings.Cut(Wrap(s, widths[i]), "\n")
			default:
				s = ansi.Truncate(s, widths[i], "…")
			}
			w = width(s)
		}
		pad := max(widths[i]-w, 0)
		if t.Columns[i].Right {
			owed, pad = owed+pad, 0
		}
		if s != "" {
			buf.WriteString(strings.Repeat(" ", owed))
			buf.WriteString(p.paint(cell.Style, s))
			owed = 0
		}
		for line := range strings.Lines(rest) {
			buf.WriteString("\n" + strings.Repeat(" ", start) + p.paint(cell.Style, strings.TrimSuffix(line, "\n")))
		}
		owed += pad + gap
		start += widths[i] + gap
	}
	buf.WriteByte('\n')
}

// Wrap breaks s at blanks, and inside a word only if that has no room on any line.
// ansi.Wrap also breaks at hyphens, which would cut the flags and names that a person copies.
func Wrap(s string, limit int) string {
	lines := []string{""}
	for word := range strings.SplitAfterSeq(s, " ") {
		last := &lines[len(lines)-1]
		if *last == "" || width(*last)+width(strings.TrimSuffix(word, " ")) <= limit {
			*last += word
		} else {
			lines = append(lines, word)
		}
	}
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return ansi.Hardwrap(strings.Join(lines, "\n"), limit, true)
}

// width counts terminal cells.
func width(s string) int {
	for i := range len(s) {
		if s[i] >= 0x80 {
			return ansi.StringWidth(s)
		}
	}
	return len(s)
}
