// Package terminal is the terminal of a supervised process: it feeds the logs,
// answers queries, and serves both ends of the attach protocol.
//
// Line-oriented output never meets the emulator. A process gets one while it
// addresses the screen, and loses it when it is back to printing plain lines.
package terminal

import (
	"bytes"
	"os"
	"sync"
	"time"

	"harness/runtime/output"
)

// The tail is cut back to half when it passes maxTail, which is enough to fill a screen.
const maxTail = 24 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Process describes the process whose output a Hub takes.
type Process struct {
	Output output.Config
	// Master is the pollable master of its PTY, or nil for a run on pipes. The Hub never reads or closes it.
	Master *os.File
	// StdinIsPrompt makes every viewer read-only.
	StdinIsPrompt bool
	// Unattended gives it end-of-file whenever it reads its terminal and nobody is attached who can type.
	Unattended bool
	// Parked is what Park returned under the previous controller.
	Parked []byte
	// Crashed says that the previous controller ended without parking.
	Crashed bool
}

// Hub takes one process's output to its logs and viewers. It is safe for
// concurrent use, and has no goroutine or timer while the process is quiet, unless that is unattended.
type Hub struct {
	master        *os.File
	stdinIsPrompt bool

	mu           sync.Mutex
	done, parked bool
	scanner      output.Scanner
	lines        *output.Lines
	// stream is nil for a process on a PTY.
	stream *output.Stream
	// tail is the latest output since the screen was last addressed, without queries.
	tail  []byte
	modes modes
	size  size
	// oldRows is the height before the last resize, until the process has adapted to that.
	oldRows int
	resized time.Time

	// screen and journal are set while the process addresses the screen; plain counts the lines since it last did.
	screen  *screen
	journal *journal
	plain   int
	// lost is set when a crash lost the screen's contents, until the process has been asked to draw them again.
	lost bool

	viewers []*viewer
	input   []byte
	typing  bool
	timer   *time.Timer
	due     time.Time
	// exited is set once the first process has gone, while others still write. No viewer stays then.
	exited bool
	eof    eofState
}

// Open returns the Hub of a process that has just started, or that this controller adopts.
func Open(logs *output.Logs, p Process) *Hub {
	h := &Hub{master: p.Master, stdinIsPrompt: p.StdinIsPrompt}
	state, ok := unpark(p.Parked)
	crashed := p.Crashed || !ok
	if crashed {
		state.Lines.Cut, state.Stream.Cut = true, true
	}
	// Create the stream file first, so that a reader who finds a run log alone knows that the run has no stream.
	if p.Master == nil {
		h.stream = logs.OpenStream(p.Output, state.Stream)
	}
	h.lines = logs.OpenLines(p.Output, state.Lines)
	if h.stream != nil {
		h.stream.Echo, h.lines.Echo = h.publish, h.publish
	}
	if crashed {
		h.lines.Note("the controller restarted after a crash; output that it had read but not written is missing here")
		h.lost = true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.restore(state)
	if p.Unattended && p.Master != nil {
		h.eof = eofState{timer: time.AfterFunc(firstEOFPause, h.tickEOF), pause: firstEOFPause}
	}
	return h
}

// Write takes what the process wrote to its PTY, or on pipes to its stdout. It does not keep p.
func (h *Hub) Write(p []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.done:
	case h.stream != nil:
		h.stream.Write(p)
	default:
		h.interpret(p)
		h.flush()
		h.expectQuestion()
	}
}

// WriteStderr takes what a process on pipes wrote to its stderr. It does not keep p.
func (h *Hub) WriteStderr(p []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.done {
		return
	}
	for len(p) > 0 {
		var t output.Token
		t, p = h.scanner.Next(p)
		h.lines.Put(t)
	}
	h.flush()
}

func (h *Hub) interpret(p []byte) {
	buf, _ := buffers.Get().(*[]byte)
	// Viewers get whole tokens and no query, which their own terminals would answer a second time.
	shown := (*buf)[:0]
	for len(p) > 0 {
		if h.screen == nil && len(h.scanner.Partial) == 0 {
			n := h.lines.PutPlain(p)
			shown, p = append(shown, p[:n]...), p[n:]
			if len(p) == 0 {
				break
			}
		}
		var t output.Token
		t, p = h.scanner.Next(p)
		switch classify(t) {
		case ignored:
			continue
		case query:
			h.publish(shown)
			shown = shown[:0]
			h.answer(t)
			continue
		case addressing:
			h.publish(shown)
			shown = shown[:0]
			h.ensureScreen()
			t = h.fixMargins(t)
			h.modes.put(t)
		case setting:
			h.modes.put(t)
		case content:
		}
		shown = append(shown, t.Bytes...)
		if h.screen == nil {
			h.lines.Put(t)
		} else {
			h.draw(t)
		}
	}
	h.publish(shown)
	*buf = shown
	buffers.Put(buf)
}

// ensureScreen starts an emulator if there is none. From then on its journal writes the log.
func (h *Hub) ensureScreen() {
	if h.screen == nil {
		h.screen = h.replay(h.currentSize(), "")
		h.journal = newJournal(h.screen, h.lines)
		h.journal.accept(h.lines.Abandon())
		for _, v := range h.viewers {
			if v.shifted {
				h.invalidate(v)
			}
		}
	}
	h.tail, h.plain = h.tail[:0], 0
}

func (h *Hub) draw(t output.Token) {
	h.screen.put(t)
	if !t.Is('\n') {
		return
	}
	// By now the screen holds nothing but these lines, and the tail can rebuild it.
	h.plain++
	if h.plain > 2*h.screen.size.Rows && h.screen.ordinary() {
		h.journal.flush()
		h.screen, h.journal = nil, nil
	}
}

// replay builds a screen from the tail, below an optional heading.
func (h *Hub) replay(sz size, heading string) *screen {
	from := len(h.tail)
	for range sz.Rows {
		from = max(0, bytes.LastIndexByte(h.tail[:from], '\n'))
	}
	if from > 0 {
		from++
	}
	s := newScreen(sz, &h.modes)
	s.write([]byte(heading))
	s.write(h.tail[from:])
	return s
}

// publish adds output to the tail and to each viewer's queue.
func (h *Hub) publish(p []byte) {
	if len(p) == 0 {
		return
	}
	for _, v := range h.viewers {
		h.forward(v, p)
	}
	if len(h.tail)+len(p) <= maxTail {
		h.tail = append(h.tail, p...)
		return
	}
	keep := h.tail[len(h.tail)-max(0, maxTail/2-len(p)):]
	h.tail = append(h.tail[:copy(h.tail, keep)], p[max(0, len(p)-maxTail/2):]...)
	if i := bytes.IndexAny(h.tail[:maxTail/4], "\n\x1b"); i > 0 {
		h.tail = h.tail[:copy(h.tail, h.tail[i:])]
	}
}

// flush writes what is finished, and arranges to look at the rest again.
func (h *Hub) flush() {
	h.lines.Flush()
	if h.screen != nil {
		h.wakeIn(tickInterval)
	} else if wait, ok := h.lines.Unfinished(); ok {
		h.wakeIn(wait)
	}
}

func (h *Hub) wakeIn(wait time.Duration) {
	due := time.Now().Add(wait)
	switch {
	case h.timer == nil:
		h.timer, h.due = time.AfterFunc(wait, h.wake), due
	case due.Before(h.due):
		h.timer.Reset(wait)
		h.due = due
	}
}

func (h *Hub) wake() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = nil
	switch {
	case h.done:
	case h.screen == nil:
		h.lines.Show()
	case h.journal.onTick():
		h.flush()
	default:
		h.lines.Flush()
	}
}

// Screen returns the rows of a process that addresses the screen, masked and with no escape but colour.
func (h *Hub) Screen() (lines []string, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.screen == nil {
		return nil, false
	}
	masker := h.lines.Masker()
	for y := range h.screen.size.Rows {
		row := h.screen.row(y)
		plain := rowText(row)
		if masked := masker.Row(plain); masked != plain {
			lines = append(lines, masked)
		} else {
			lines = append(lines, styled(row, len(row)))
		}
	}
	return lines, true
}

// EndSessions is for when the process has exited and its descendants may go on writing. It
// logs what has been read so far, and tells the viewers.
func (h *Hub) EndSessions() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.exited = true
	if h.screen != nil {
		h.journal.flush()
	}
	h.lines.Show()
	for _, v := range h.viewers {
		v.signal()
	}
}

// Close is for when the output has been read to its end. It closes the files and tells the viewers.
func (h *Hub) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.finish() {
		return
	}
	if h.screen != nil {
		h.journal.flush()
	}
	if h.stream != nil {
		h.stream.Close()
	}
	h.lines.Close()
	for _, v := range h.viewers {
		v.signal()
	}
}

// finish reports whether this call is the one that ends the Hub.
func (h *Hub) finish() bool {
	if h.timer != nil {
		h.timer.Stop()
	}
	if h.eof.timer != nil {
		h.eof.timer.Stop()
		h.withdrawEOF()
	}
	first := !h.done
	h.done, h.input = true, nil
	return first
}
