package terminal

import (
	"strings"
	"time"

	uv "github.com/charmbracelet/ultraviolet"

	"harness/runtime/output"
)

const (
	tickInterval = 250 * time.Millisecond
	// A row that changes animatedAfter times, each within stableTicks of the last, is a clock or a
	// spinner: its text is logged only if it then stands for stableTicks.
	animatedAfter = 2
	stableTicks   = 8
	// A line that is back within forgetTicks was only repainted.
	forgetTicks = 3
	maxCarry    = 64 << 10
)

// journal turns a screen into log lines. It logs each line once: when it stops changing, scrolls away or is cleared.
type journal struct {
	screen *screen
	lines  *output.Lines
	tick   int
	known  map[string]*lineState
	rows   map[int]*rowHistory
	// carry is the part of a wrapped line that has scrolled away already.
	carry string
}

// lineState tracks one line of text on the screen.
type lineState struct {
	// logged is how many copies of it on the screen the logs have.
	logged      int
	first, last int
}

type rowHistory struct {
	text    string
	changed int
	changes int
}

type screenLine struct {
	row  int
	text string
}

func newJournal(s *screen, lines *output.Lines) *journal {
	j := &journal{screen: s, lines: lines, known: map[string]*lineState{}, rows: map[int]*rowHistory{}}
	s.scrolled = j.scrolled
	s.clearing = func() {
		j.record(func(_ *lineState, animated bool) bool { return !animated })
		j.carry = ""
	}
	s.restored = func() { j.accept(true) }
	return j
}

// worthLogging leaves out blank rows, frames and vi's tildes.
func worthLogging(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != ' ' && r != '~' && (r < '─' || r > '▟') })
}

func (j *journal) read() []screenLine {
	var lines []screenLine
	line := screenLine{text: j.carry}
	for y := range j.screen.size.Rows {
		row := j.screen.row(y)
		line.text += rowText(row)
		if wraps(row) && y < j.screen.size.Rows-1 {
			continue
		}
		line.text = strings.TrimRight(line.text, " ")
		if worthLogging(line.text) {
			lines = append(lines, line)
		}
		line = screenLine{row: y + 1}
	}
	return lines
}

func (j *journal) see(text string) *lineState {
	s := j.known[text]
	if s == nil {
		s = &lineState{first: j.tick}
		j.known[text] = s
	}
	s.last = j.tick
	return s
}

func (j *journal) log(text string) { j.lines.PutLine(j.lines.Masker().Row(text)) }

// accept takes the lines on the screen as logged, the cursor's only if withCursor is set.
func (j *journal) accept(withCursor bool) {
	lines := j.read()
	if n := len(lines) - 1; n >= 0 && !withCursor && j.reaches(lines[n].row, j.screen.cursor().Y) {
		lines = lines[:n]
	}
	copies := map[string]int{}
	for _, line := range lines {
		copies[line.text]++
		j.see(line.text).logged = copies[line.text]
	}
}

// reaches reports whether the line that starts on row from goes on to row to.
func (j *journal) reaches(from, to int) bool {
	for from < to && wraps(j.screen.row(from)) {
		from++
	}
	return from == to
}

func (j *journal) scrolled(row uv.Line) {
	clear(j.rows) // scrolling changes every row, which must not count as animation
	j.carry += rowText(row)
	if wraps(row) && len(j.carry) < maxCarry {
		return
	}
	text := strings.TrimRight(j.carry, " ")
	j.carry = ""
	if s := j.known[text]; s != nil && s.logged > 0 {
		s.logged--
	} else if worthLogging(text) {
		j.log(text)
	}
}

// record logs the lines that are new and ready, and reports whether any is left to wait for.
func (j *journal) record(ready func(s *lineState, animated bool) bool) (waiting bool) {
	copies := map[string]int{}
	type candidate struct {
		text  string
		ready bool
	}
	var fresh []candidate
	lastReady := -1
	for _, line := range j.read() {
		copies[line.text]++
		animated := j.animated(line)
		if s := j.see(line.text); copies[line.text] > s.logged {
			c := candidate{line.text, ready(s, animated)}
			if c.ready {
				lastReady = len(fresh)
			}
			fresh = append(fresh, c)
		}
	}
	for i, c := range fresh {
		// A row that was written gradually counts as animated, but must be logged before the rows below it.
		if s := j.known[c.text]; c.ready || i < lastReady && j.tick > s.first {
			s.logged++
			j.log(c.text)
		} else {
			waiting = true
		}
	}
	return waiting
}

func (j *journal) animated(line screenLine) bool {
	h := j.rows[line.row]
	if h == nil {
		h = &rowHistory{text: line.text, changed: j.tick}
		j.rows[line.row] = h
	}
	if j.tick-h.changed >= stableTicks {
		h.changes = 0
	}
	if h.text != line.text {
		h.text, h.changed = line.text, j.tick
		h.changes++
	}
	return h.changes >= animatedAfter
}

// onTick logs the lines that have stopped changing. It is called each tick while there is output, and
// for as long as it returns true.
func (j *journal) onTick() bool {
	j.tick++
	waiting := j.record(func(s *lineState, animated bool) bool {
		return j.tick > s.first && !animated
	})
	for text, s := range j.known {
		if s.last < j.tick && s.logged == 0 || j.tick-s.last >= forgetTicks {
			delete(j.known, text)
		}
	}
	// Time is counted in ticks, so they go on until every row has come to rest.
	for _, h := range j.rows {
		waiting = waiting || j.tick-h.changed < stableTicks
	}
	return waiting
}

// flush logs every line that the logs lack.
func (j *journal) flush() { j.record(func(*lineState, bool) bool { return true }) }

func (j *journal) logged() map[string]int {
	logged := map[string]int{}
	for text, s := range j.known {
		logged[text] = s.logged
	}
	return logged
}

func (j *journal) restore(logged map[string]int, carry string) {
	for text, n := range logged {
		j.see(text).logged = n
	}
	j.carry = carry
}
