package output

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// longLine is the size past which a line is written out before it ends.
	longLine = 64 << 10
	// lookBack is how much of such a line stays in memory, for the masker to see its context.
	lookBack = 256
	// maxColumn bounds the blanks that one cursor movement adds.
	maxColumn = 512

	promptDelay   = 200 * time.Millisecond
	progressDelay = 5 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// LinesState is what a Lines carries over a handover.
type LinesState struct {
	// Line is the unfinished line, not yet masked, of which Shown bytes are in the logs.
	Line  []byte `json:"line,omitempty"`
	Shown int    `json:"shown,omitempty"`
	// Back is how far the cursor stands before the line's end, in bytes.
	Back  int  `json:"back,omitempty"`
	InKey bool `json:"in_key,omitempty"`
	// Cut is set while the line's beginning is one that a crash lost.
	Cut bool `json:"cut,omitempty"`
}

// Lines writes terminal output to the durable log and the run log as plain,
// masked lines. Of a line that is written over, as by a progress bar, it keeps
// the last state. It is not safe for concurrent use.
type Lines struct {
	masking
	// Echo, if set, is given what goes to the logs.
	Echo func([]byte)

	files []*file
	// state.Line also holds, before start, the finished lines that wait for Flush.
	state   LinesState
	start   int
	pooled  *[]byte
	redrawn bool
	// offered is how much of the unfinished line Show has seen.
	offered int
}

// OpenLines opens a process's logs.
func (l *Logs) OpenLines(c Config, state LinesState) *Lines {
	w := &Lines{masking: l.startMasking(c.Secrets), state: state}
	if c.Log != "" {
		w.files = append(w.files, l.acquire(c.Log, durableLog))
	}
	if c.RunLog != "" {
		w.files = append(w.files, l.acquire(c.RunLog, runLog))
	}
	if state.Shown > 0 {
		for _, f := range w.files {
			f.resume(w)
		}
	}
	return w
}

// Put takes the next token. Nothing is written before Flush.
func (w *Lines) Put(t Token) {
	switch t.Kind {
	case Text:
		w.text(t.Bytes)
	case Control:
		switch t.Bytes[0] {
		case '\n', '\v', '\f':
			w.state.Back = 0
			w.text([]byte{'\n'})
			w.start = len(w.state.Line)
			w.redrawn = false
			w.offered = 0
		case '\r':
			w.state.Back = len(w.state.Line) - w.start
		case '\b':
			w.left(1)
		case '\t':
			w.text(t.Bytes)
		}
	case CSI:
		w.edit(t)
	default:
	}
}

// PutPlain is Put for the text, colours and line ends that p starts with, which is nearly all of
// most output, without the cost of a token for each. It returns how much it took. p must start a token.
func (w *Lines) PutPlain(p []byte) int {
	if w.state.Back > 0 {
		return 0
	}
	w.text(nil)
	at := len(w.state.Line)
	line := slices.Grow(w.state.Line, len(p)+8)[:at+len(p)+8]
	i := 0
	for i < len(p) {
		if i+8 <= len(p) {
			word := binary.LittleEndian.Uint64(p[i:])
			binary.LittleEndian.PutUint64(line[at:], word)
			n := asciiLen(word)
			i, at = i+n, at+n
			if n == 8 {
				continue
			}
		}
		var n int
		switch rest := p[i:]; {
		case rest[0] == esc:
			n = colourLen(rest)
		case rest[0] == '\r' && len(rest) > 1 && rest[1] == '\n':
			n = 1
		case rest[0] == '\n':
			line[at], n = '\n', 1
			at++
			w.start, w.redrawn, w.offered = at, false, 0
		default:
			n = copy(line[at:], rest[:textLen(rest)])
			at += n
		}
		if n == 0 {
			break
		}
		i += n
	}
	w.state.Line = line[:at]
	return i
}

// PutLine takes one finished line of plain text.
func (w *Lines) PutLine(line string) {
	w.text([]byte(line))
	w.Put(Token{Control, []byte{'\n'}})
}

func (w *Lines) edit(t Token) {
	switch t.Final() {
	case 'C':
		w.right(max(1, t.Param()))
	case 'D':
		w.left(max(1, t.Param()))
	case 'G', '`':
		w.state.Back = len(w.state.Line) - w.start
		w.right(t.Param() - 1)
	case 'K', 'J':
		if t.Param() != 0 {
			w.state.Back = len(w.state.Line) - w.start
		}
		w.erase()
	}
}

func (w *Lines) text(p []byte) {
	if w.state.Back > 0 {
		w.erase()
	}
	if w.state.Line == nil {
		w.pooled, _ = buffers.Get().(*[]byte)
		w.state.Line = (*w.pooled)[:0]
	}
	w.state.Line = append(w.state.Line, p...)
}

// erase drops the line from the cursor on. What the logs have of it already stays there, as a line.
func (w *Lines) erase() {
	s := &w.state
	if s.Back == 0 {
		return
	}
	s.Line, s.Back = s.Line[:len(s.Line)-s.Back], 0
	w.redrawn, w.offered = true, 0
	if w.start == 0 && len(s.Line) < s.Shown {
		w.write([]byte{'\n'})
		s.Shown = 0
	}
}

func (w *Lines) left(n int) {
	for s := &w.state; n > 0 && len(s.Line)-s.Back > w.start; n-- {
		_, size := utf8.DecodeLastRune(s.Line[w.start : len(s.Line)-s.Back])
		s.Back += size
	}
}

func (w *Lines) right(n int) {
	for s := &w.state; n > 0 && s.Back > 0; n-- {
		_, size := utf8.DecodeRune(s.Line[len(s.Line)-s.Back:])
		s.Back -= size
	}
	for range min(n, maxColumn) {
		w.text([]byte{' '})
	}
}

// Flush writes the finished lines.
func (w *Lines) Flush() {
	s := &w.state
	if w.start > 0 {
		done := s.Line[:w.start]
		f := w.find(done)
		w.emit(done, f.spans)
		s.Line = s.Line[:copy(s.Line, s.Line[w.start:])]
		w.start = 0
		s.Shown = 0
		s.InKey = f.inKey
		s.Cut = false
	}
	if len(s.Line) > longLine {
		w.show(len(s.Line) - longLine/2)
		drop := s.Shown - lookBack
		s.Line = s.Line[:copy(s.Line, s.Line[drop:])]
		s.Shown = lookBack
		s.Back = min(s.Back, len(s.Line))
		s.Cut = false
		w.offered = 0
	}
	if len(s.Line) == 0 {
		w.recycle()
	}
}

// Unfinished reports whether there is a line for Show, and how long it should wait for its end first.
func (w *Lines) Unfinished() (time.Duration, bool) {
	if w.redrawn {
		return progressDelay, len(w.state.Line) > w.offered
	}
	return promptDelay, len(w.state.Line) > w.offered
}

// Show writes the unfinished line, such as a prompt, up to where a credential might be beginning.
func (w *Lines) Show() {
	w.Flush()
	w.show(0)
	w.offered = len(w.state.Line)
	w.recycle()
}

func (w *Lines) show(atLeast int) {
	s := &w.state
	if len(s.Line) == 0 {
		return
	}
	f := w.find(s.Line)
	if end := max(atLeast, w.Masker().safeLen(s.Line, f)); end > s.Shown {
		w.emit(s.Line[:end], f.spans)
		s.Shown = end
	}
}

// Abandon gives up the unfinished line, because a screen takes it over. It reports whether the logs have all of it.
func (w *Lines) Abandon() bool {
	w.Flush()
	whole := w.state.Shown == len(w.state.Line)
	w.state.Back = len(w.state.Line)
	w.erase()
	return whole
}

func (w *Lines) find(b []byte) found {
	m := w.Masker()
	f := m.find(b, w.state.InKey)
	if w.state.Cut {
		if n := m.cutSecret(b); n > 0 {
			f.spans = append([]span{{0, n}}, f.spans...)
		}
	}
	return f
}

func (w *Lines) emit(b []byte, spans []span) {
	if len(spans) == 0 {
		w.write(b[w.state.Shown:])
		return
	}
	buf, _ := buffers.Get().(*[]byte)
	*buf = redact((*buf)[:0], b, w.state.Shown, spans)
	w.write(*buf)
	buffers.Put(buf)
}

func (w *Lines) write(p []byte) {
	for _, f := range w.files {
		f.write(w, p)
	}
	if w.Echo != nil {
		w.Echo(p)
	}
}

// recycle gives the buffer back, so that a quiet process holds no more than its unfinished line.
func (w *Lines) recycle() {
	line := w.state.Line
	w.state.Line = nil
	if len(line) > 0 {
		w.state.Line = bytes.Clone(line)
	}
	if w.pooled != nil {
		*w.pooled = line
		buffers.Put(w.pooled)
		w.pooled = nil
	}
}

// Note writes a message from the daemon as a line of the logs.
func (w *Lines) Note(text string) {
	line := []byte(notePrefix + w.Masker().String(Printable(text)) + "\n")
	for _, f := range w.files {
		f.write(nil, line)
	}
}

// Park closes the logs and returns the state from which OpenLines goes on.
func (w *Lines) Park() LinesState {
	w.Flush()
	w.recycle()
	for _, f := range w.files {
		w.logs.release(f)
	}
	w.files = nil
	w.stopMasking()
	return w.state
}

// Close ends the last line and closes the logs.
func (w *Lines) Close() {
	if len(w.state.Line) > w.start {
		w.Put(Token{Control, []byte{'\n'}})
	}
	w.Park()
}
