package terminal

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"harness/runtime/output"
)

// wrapMark is put on the last cell of a row whose line goes on in the next. It
// rides in the link, which is otherwise unused here, and so moves with the cell.
const wrapMark = "wrap"

// emulators counts those ever built.
var emulators atomic.Int64

// screen is an emulator, with the parts that it lacks. It is given only what it handles well:
// it has no way to show the screen behind the alternate one or to bound that one's scrollback,
// cannot say where a line wrapped, and trusts the numbers in a sequence.
type screen struct {
	emu   *vt.Emulator
	size  size
	modes *modes
	// scrolled is told of each row that leaves at the top, and clearing is called before all of them go.
	scrolled func(uv.Line)
	clearing func()
	restored func()

	// main is what waits behind the alternate screen.
	main *hidden
	// atEdge is set when the last column has been written and the next character wraps.
	atEdge      bool
	last        []byte
	pen         uv.Style
	saved       uv.Position
	top, bottom int
	drawing     bool
}

type hidden struct {
	rows   []uv.Line
	cursor uv.Position
}

func newScreen(sz size, m *modes) *screen {
	emulators.Add(1)
	s := &screen{emu: vt.NewEmulator(sz.Cols, sz.Rows), size: sz, modes: m, bottom: sz.Rows}
	s.scrolled = func(uv.Line) {}
	s.clearing = func() {}
	s.restored = func() {}
	// The Hub answers queries; nothing must ever wait on the emulator's own pipe.
	if pipe, ok := s.emu.InputPipe().(io.Closer); ok {
		_ = pipe.Close()
	}
	s.emu.RegisterCsiHandler('m', func(params ansi.Params) bool {
		uv.ReadStyle(params, &s.pen)
		return false
	})
	s.feed(ansi.ResetModeAutoWrap)
	return s
}

func (s *screen) feed(format string, args ...any) { _, _ = fmt.Fprintf(s.emu, format, args...) }

func (s *screen) pass(p []byte) { _, _ = s.emu.Write(p) } // it fails only when closed

func (s *screen) cursor() uv.Position { return s.emu.CursorPosition() }

func (s *screen) moveTo(at uv.Position) { s.feed("\x1b[%d;%df", at.Y+1, at.X+1) }

// ordinary reports whether lines simply scroll, as on a fresh terminal.
func (s *screen) ordinary() bool { return s.main == nil && s.top == 0 && s.bottom == s.size.Rows }

func (s *screen) row(y int) uv.Line {
	row := make(uv.Line, s.size.Cols)
	for x := range row {
		row[x] = *s.emu.CellAt(x, y)
	}
	return row
}

func (s *screen) rows() []uv.Line {
	rows := make([]uv.Line, s.size.Rows)
	for y := range rows {
		rows[y] = s.row(y)
	}
	return rows
}

func (s *screen) write(p []byte) {
	var scanner output.Scanner
	for len(p) > 0 {
		var t output.Token
		t, p = scanner.Next(p)
		s.put(t)
	}
}

func (s *screen) put(t output.Token) {
	switch t.Kind {
	case output.Text:
		s.print(t.Bytes)
	case output.Control:
		if c := t.Bytes[0]; c >= '\b' && c <= '\r' {
			s.pass(t.Bytes)
			s.atEdge = false
		}
	case output.CSI:
		s.control(t)
	case output.Escape:
		s.escape(t)
	default:
	}
	s.drain()
}

func (s *screen) drain() {
	if n := s.emu.ScrollbackLen(); n > 0 {
		for _, row := range s.emu.Scrollback().Lines() {
			s.scrolled(row)
		}
		s.emu.ClearScrollback()
	}
}

func (s *screen) print(p []byte) {
	for len(p) > 0 {
		piece, width := ansi.FirstGraphemeCluster(p, ansi.GraphemeWidth)
		p = p[len(piece):]
		at := s.cursor()
		if width == 0 {
			s.combine(piece, at)
			continue
		}
		if (s.atEdge || at.X+width > s.size.Cols) && s.modes.on(wrapMode) {
			s.cellBefore(s.size.Cols, at.Y).Link.Params = wrapMark
			s.pass([]byte("\r\n"))
			s.drain()
			at.X = 0
		}
		if s.modes.Insert {
			s.shift(width)
		}
		s.pass(piece)
		s.atEdge, s.last = at.X+width >= s.size.Cols, append(s.last[:0], piece...)
	}
}

// combine adds a mark that came apart from its character.
func (s *screen) combine(mark []byte, at uv.Position) {
	if s.atEdge {
		at.X++
	}
	if cell := s.cellBefore(at.X, at.Y); len(cell.Content) < 32 {
		cell.Content += string(mark)
	}
}

// cellBefore returns the character that ends at column x, which may be a wide one.
func (s *screen) cellBefore(x, y int) *uv.Cell {
	for x--; x > 0 && s.emu.CellAt(x, y).Width == 0; {
		x--
	}
	return s.emu.CellAt(max(0, x), y)
}

func (s *screen) control(t output.Token) {
	prefix, intermediate := marks(t)
	final := t.Final()
	if prefix == '?' && (final == 'h' || final == 'l') {
		for _, mode := range t.Params(nil) {
			if isAltMode(mode) {
				s.switchScreen(final == 'h')
			} else if mode == originMode {
				s.feed("\x1b[?6%c\x1b[H", final)
			}
		}
	}
	if prefix != 0 || intermediate != 0 {
		return
	}
	switch final {
	case 'm':
		// The emulator's parser has room for 32 parameters.
		if bytes.Count(t.Bytes, []byte(";"))+bytes.Count(t.Bytes, []byte(":")) < 31 {
			s.pass(t.Bytes)
		}
		return
	case 'b':
		s.print(bytes.Repeat(s.last, min(max(1, t.Param()), s.size.Cols)))
		return
	case 'H', 'f':
		at := append(t.Params(nil), 0)
		s.feed("\x1b[%d;%dH", max(1, at[0]), max(1, at[1]))
	case 'A', 'B', 'C', 'D', 'E', 'F', 'G', 'I', 'L', 'M', 'S', 'T', 'X', 'Z', '`', 'a', 'd', 'e':
		s.feed("\x1b[%d%c", min(max(1, t.Param()), max(s.size.Cols, s.size.Rows)), final)
	case '@':
		s.shift(max(1, t.Param()))
	case 'P':
		s.shift(-max(1, t.Param()))
	case 'K', 'g':
		s.feed("\x1b[%d%c", t.Param(), final)
	case 'J':
		s.erase(t.Param())
	case 'r':
		s.setMargins(append(t.Params(nil), 0))
	case 's':
		s.escape(output.Token{Kind: output.Escape, Bytes: []byte("\x1b7")})
	case 'u':
		s.escape(output.Token{Kind: output.Escape, Bytes: []byte("\x1b8")})
	default:
		return
	}
	s.atEdge = false
}

// shift moves the cells from the cursor on by n columns, and blanks the halves of wide characters that it parts.
func (s *screen) shift(n int) {
	at := s.cursor()
	old, blank := s.row(at.Y), uv.EmptyCell
	blank.Style.Bg = s.pen.Bg
	row := slices.Clone(old)
	for x := at.X; x < len(row); x++ {
		row[x] = blank
		if x-n >= at.X && x-n < len(row) {
			row[x] = old[x-n]
		}
	}
	for x, cell := range row {
		if cell.Width == 0 && (x == 0 || row[x-1].Width < 2) || cell.Width > 1 && (x+1 == len(row) || row[x+1].Width > 0) {
			cell = blank
		}
		*s.emu.CellAt(x, at.Y) = cell
	}
}

func (s *screen) setMargins(rows []int) {
	top, bottom := max(1, rows[0]), min(rows[1], s.size.Rows)
	if bottom == 0 {
		bottom = s.size.Rows
	}
	if top < bottom {
		s.top, s.bottom = top-1, bottom
		s.feed("\x1b[%d;%dr", top, bottom)
	}
}

func (s *screen) erase(how int) {
	switch at := s.cursor(); {
	case how == 2, how == 0 && at == uv.Position{}:
		s.clearing()
		s.feed("\x1b[2J")
		s.emu.ClearScrollback()
	case how == 0:
		s.feed("\x1b[J")
	case how == 1:
		for y := range at.Y {
			s.feed("\x1b[%df\x1b[2K", y+1)
		}
		s.moveTo(at)
		s.feed("\x1b[1K")
	}
}

func (s *screen) escape(t output.Token) {
	switch name := string(t.Bytes[1:]); name {
	case "7":
		s.saved = s.cursor()
		s.pass(t.Bytes)
	case "8":
		s.pass(t.Bytes)
		s.moveTo(s.cursor()) // the screen may have shrunk
		s.atEdge = false
	case "D", "M", "H":
		s.pass(t.Bytes)
		s.atEdge = false
	case "E":
		s.pass([]byte("\r\n"))
		s.atEdge = false
	case "(0", "(B":
		s.drawing = name == "(0"
		s.pass(t.Bytes)
	case "c":
		s.clearing()
		s.pass(t.Bytes)
		s.feed(ansi.ResetModeAutoWrap)
		s.main = nil
		s.atEdge = false
		s.pen = uv.Style{}
		s.saved = uv.Position{}
		s.drawing = false
		s.top, s.bottom = 0, s.size.Rows
	}
}

func (s *screen) switchScreen(alt bool) {
	if alt == (s.main != nil) {
		return
	}
	main := s.main
	s.main = nil
	if alt {
		s.main = &hidden{s.rows(), s.cursor()}
	}
	s.erase(2)
	s.atEdge = false
	if alt {
		return
	}
	for y, row := range main.rows {
		for x, cell := range row {
			if cell.Width > 0 {
				s.emu.SetCell(x, y, &cell)
			}
		}
	}
	s.moveTo(main.cursor)
	s.restored()
}

// resize keeps the cursor's line in view, as terminals do.
func (s *screen) resize(sz size) {
	s.feed("\x1b7\x1b[r\x1b8")
	if at := s.cursor(); at.Y >= sz.Rows {
		s.feed("\x1b[%dS", at.Y-sz.Rows+1)
		s.drain()
	}
	if m := s.main; m != nil && m.cursor.Y >= sz.Rows {
		m.rows, m.cursor.Y = m.rows[m.cursor.Y-sz.Rows+1:], sz.Rows-1
	}
	s.emu.Resize(sz.Cols, sz.Rows)
	s.size = sz
	s.top = 0
	s.bottom = sz.Rows
	s.atEdge = false
	s.saved = s.cursor()
}
