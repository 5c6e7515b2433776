package terminal

import (
	"fmt"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// neutral undoes what would change how text is drawn: colours, line drawing and margins. It homes the cursor.
const neutral = "\x1b[m\x1b(B\x1b[r"

// paint appends output that makes a terminal of size view, whose modes are have, show the screen
// and behave as it does. A smaller terminal gets the part around the cursor.
func (s *screen) paint(dst []byte, view size, have modes) []byte {
	have, want := have.clone(), s.modes.clone()
	drawing := have.clone()
	drawing.Insert = false
	drawing.set(originMode, false)
	drawing.set(wrapMode, true)
	drawing.set(cursorMode, false)
	dst = append(have.appendChange(dst, &drawing), neutral...)
	have = drawing

	if s.main != nil && !have.Alt {
		dst = paintRows(dst, s.main.rows, s.main.cursor, view)
		dst = have.appendKeyFlags(dst, want.KeyFlags[0])
	}
	dst = have.appendSwitch(dst, s.main != nil)
	at := s.cursor()
	dst = paintRows(dst, s.rows(), at, view)
	at.Y = min(at.Y, view.Rows-1)
	if view == s.size {
		dst = append(moveTo(dst, s.saved), ansi.SaveCursor...)
		if s.top > 0 || s.bottom < s.size.Rows {
			dst = fmt.Appendf(dst, "\x1b[%d;%dr", s.top+1, s.bottom)
		}
		if want.on(originMode) {
			at.Y -= s.top
		}
	}
	want.Alt = have.Alt
	dst = moveTo(have.appendChange(dst, &want), at)
	if s.atEdge && view == s.size && !want.Insert {
		// Only writing the last column again leaves a terminal about to wrap.
		cell := s.cellBefore(s.size.Cols, s.cursor().Y)
		dst = append(moveTo(dst, uv.Pos(s.size.Cols-cell.Width, at.Y)), cell.Style.Styled(cell.Content)...)
	}
	if !s.pen.IsZero() {
		dst = append(dst, s.pen.String()...)
	}
	if s.drawing {
		dst = append(dst, "\x1b(0"...)
	}
	return dst
}

func moveTo(dst []byte, at uv.Position) []byte {
	return fmt.Appendf(dst, "\x1b[%d;%dH", at.Y+1, at.X+1)
}

// paintRows writes over each row, because clearing the screen first would flicker.
func paintRows(dst []byte, rows []uv.Line, cursor uv.Position, view size) []byte {
	skip := max(0, cursor.Y-view.Rows+1)
	flowing := false
	for y := range view.Rows {
		var row uv.Line
		if y+skip < len(rows) {
			row = rows[y+skip]
		}
		text := styled(row, view.Cols)
		// A line that wrapped is left to wrap again, so that it is still one line to copy and to mask.
		if flowing {
			dst = append(dst, " \r"...)
		} else {
			dst = moveTo(dst, uv.Pos(0, y))
		}
		dst = append(append(dst, ansi.EraseLineRight...), text...)
		flowing = wraps(row) && len(row) == view.Cols && ansi.StringWidth(text) == view.Cols && y < view.Rows-1
	}
	return moveTo(dst, uv.Pos(cursor.X, cursor.Y-skip))
}

// styled returns up to cols columns of a row, with its colours and without the blanks at its end.
func styled(row uv.Line, cols int) string {
	end := min(len(row), cols)
	for end > 0 && row[end-1].Equal(&uv.EmptyCell) {
		end--
	}
	var b strings.Builder
	var pen uv.Style
	for x := range row[:end] {
		cell := &row[x]
		if cell.Width == 0 || x+cell.Width > cols {
			continue
		}
		if !cell.Style.Equal(&pen) {
			b.WriteString(cell.Style.Diff(&pen))
			pen = cell.Style
		}
		b.WriteString(cell.Content)
	}
	if !pen.IsZero() {
		b.WriteString(ansi.ResetStyle)
	}
	return b.String()
}

// rowText returns a row's characters. The blanks at its end stay only if they are within a wrapped line.
func rowText(row uv.Line) string {
	if wraps(row) {
		for row[len(row)-1].Equal(&uv.EmptyCell) {
			row = row[:len(row)-1]
		}
	}
	var b strings.Builder
	for x := range row {
		b.WriteString(row[x].Content)
	}
	if wraps(row) {
		return b.String()
	}
	return strings.TrimRight(b.String(), " ")
}

func wraps(row uv.Line) bool {
	for x := len(row) - 1; x >= 0; x-- {
		if cell := &row[x]; cell.Width > 0 && !cell.Equal(&uv.EmptyCell) {
			return cell.Link.Params == wrapMark
		}
	}
	return false
}
