package pager

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/text"
)

const (
	// partSize is how much is read at a time to make rows.
	partSize = 16 << 10
	tabWidth = 4
	// longestCharacter, in bytes, has room for any emoji.
	longestCharacter = 64
)

// row is one row of the screen, made from the bytes from start up to end.
type row struct {
	start, end int64
	text       string
	style      text.Style
}

// view is a place in a text. Places are byte offsets, so nothing has to count the lines before them.
type view struct {
	content      *io.SectionReader
	format       Format
	cols, height int

	// top is the first row in sight. Only its start and style are used: the row may begin in the middle of a line.
	top  row
	rows []row
	// match is the offset of the current match, and missed says that the last search found none.
	match  int64
	missed bool
}

func (v *view) end() int64 {
	if len(v.rows) == 0 {
		return v.top.start
	}
	return v.rows[len(v.rows)-1].end
}

func (v *view) jump(toEnd bool) {
	v.top = row{}
	if toEnd {
		v.top.start = v.content.Size()
	}
}

func (v *view) scroll(by int) error {
	if by < 0 {
		above, err := v.rowsBefore(v.top.start, -by)
		if len(above) > 0 {
			v.top = above[0]
		}
		return err
	}
	below, err := v.rowsFrom(v.top, by+1)
	if len(below) > 0 {
		v.top = below[len(below)-1]
	}
	return err
}

// fill reads the rows in sight. At the end of the text it moves up until the screen is full.
func (v *view) fill() error {
	below, err := v.rowsFrom(v.top, v.height)
	if err != nil {
		return err
	}
	above, err := v.rowsBefore(v.top.start, v.height-len(below))
	v.rows = slices.Concat(above, below)
	if len(v.rows) > 0 {
		v.top = v.rows[0]
	}
	return err
}

func (v *view) bytesAt(start, end int64) ([]byte, error) {
	data := make([]byte, min(end, v.content.Size())-start)
	n, err := v.content.ReadAt(data, start)
	switch {
	case n == len(data):
		return data, nil
	case errors.Is(err, io.EOF):
		return nil, errors.New("the file has become shorter; open it again")
	}
	return nil, err
}

// rowsFrom returns up to n rows, the first of which starts where first does.
func (v *view) rowsFrom(first row, n int) (rows []row, err error) {
	for len(rows) < n && first.start < v.content.Size() {
		// The byte before the row says whether it starts a line.
		data, err := v.bytesAt(max(first.start-1, 0), first.start+partSize)
		if err != nil {
			return nil, err
		}
		atLine := first.start == 0 || data[0] == '\n'
		data = data[min(first.start, 1):]
		if atLine {
			first.style = v.styleOf(data)
		}
		part := v.cut(data, first, n-len(rows)+1)
		first = part[len(part)-1]
		if len(part) > 1 && first.end < v.content.Size() {
			// The last row may lack bytes that the next part has.
			part = part[:len(part)-1]
		} else {
			first.start = first.end
		}
		rows = append(rows, part...)
	}
	return rows[:min(len(rows), n)], nil
}

// rowsBefore returns up to n rows, the last of which ends at end.
func (v *view) rowsBefore(end int64, n int) (rows []row, err error) {
	for len(rows) < n && end > 0 {
		first := row{start: max(end-partSize, 0)}
		data, err := v.bytesAt(first.start, end)
		if err != nil {
			return nil, err
		}
		skip, atLine := 0, true
		if first.start > 0 {
			skip, atLine = firstBoundary(data)
		}
		data = data[skip:]
		first.start += int64(skip)
		if atLine {
			first.style = v.styleOf(data)
		}
		rows = append(v.cut(data, first, len(data)), rows...)
		end = first.start
	}
	return rows[max(len(rows)-n, 0):], nil
}

// firstBoundary finds the first line that starts in data or, inside a very long line, the first character.
func firstBoundary(data []byte) (offset int, atLine bool) {
	if i := bytes.IndexByte(data[:len(data)-1], '\n'); i >= 0 {
		return i + 1, true
	}
	return max(slices.IndexFunc(data, utf8.RuneStart), 0), false
}

// cut makes up to n rows of data, which starts where first does, in its style.
func (v *view) cut(data []byte, first row, n int) (rows []row) {
	start, style := first.start, first.style
	for len(data) > 0 && len(rows) < n {
		shown, size := v.firstRow(data)
		rows = append(rows, row{start, start + int64(size), shown, style})
		if data[size-1] == '\n' {
			style = v.styleOf(data[size:])
		}
		start += int64(size)
		data = data[size:]
	}
	return rows
}

// firstRow returns the text of the row that data starts with, and how many bytes it takes.
func (v *view) firstRow(data []byte) (shown string, size int) {
	var out strings.Builder
	var width, shownAtBlank, sizeAtBlank int
	for size < len(data) {
		cluster := firstCharacter(data[size:])
		if bytes.HasSuffix(cluster, []byte("\n")) {
			return out.String(), size + len(cluster)
		}
		cell := v.show(string(cluster), width)
		width += ansi.StringWidth(cell)
		switch {
		case width <= v.cols || size == 0:
		case v.format == Prose && cell == " ":
			return out.String(), size + 1
		case v.format == Prose && sizeAtBlank > 0:
			return out.String()[:shownAtBlank], sizeAtBlank
		default:
			return out.String(), size
		}
		out.WriteString(cell)
		size += len(cluster)
		if cell == " " {
			shownAtBlank, sizeAtBlank = out.Len(), size
		}
	}
	return out.String(), size
}

// firstCharacter returns a letter with its accents, an emoji, or CRLF. An invalid byte stands alone.
func firstCharacter(data []byte) []byte {
	cluster, _ := ansi.FirstGraphemeCluster(data[:min(len(data), longestCharacter)], ansi.GraphemeWidth)
	if len(cluster) > 0 && utf8.Valid(cluster) {
		return cluster
	}
	_, size := utf8.DecodeRune(data)
	return data[:size]
}

// show makes one character safe, for a place that many columns into its row.
func (v *view) show(character string, column int) string {
	switch {
	case character == "\t":
		return strings.Repeat(" ", tabWidth-column%tabWidth)
	case v.format == Diff:
		return text.Escaped(character)
	}
	return text.Safe(character)
}

// styleOf colours the line that data starts with.
func (v *view) styleOf(data []byte) text.Style {
	if v.format != Diff {
		return text.Plain
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case starts(fileHeader):
		return text.Bold
	case starts("@@"):
		return text.Accent
	case starts("+"):
		return text.Good
	case starts("-"):
		return text.Bad
	case starts(" "):
		return text.Plain
	}
	return text.Dim
}
