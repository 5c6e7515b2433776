package terminal

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"

	"harness/runtime/output"
)

const (
	// Input waits here for a process that does not read; answers get less room than a person's paste.
	maxInput   = 16 << 20
	maxAnswers = 4 << 10

	redrawPause = 100 * time.Millisecond
	// resizeGrace is how long a process may take to learn of a resize.
	resizeGrace = 3 * time.Second
)

type size struct{ Cols, Rows int }

func defaultSize() size { return size{80, 24} }

// bounded keeps a screen's memory within reason. A size that is not known stays zero.
func (s size) bounded() size {
	if s.Cols <= 0 || s.Rows <= 0 {
		return size{}
	}
	return size{min(max(s.Cols, 2), 1000), min(max(s.Rows, 2), 300)}
}

func (h *Hub) control(do func(fd int)) {
	// If the master is closed, the process has gone and there is nothing to do.
	if conn, err := h.master.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// currentSize asks the PTY, which outlives controllers, the first time that it matters.
func (h *Hub) currentSize() size {
	if h.size == (size{}) {
		h.size = defaultSize()
		h.control(func(fd int) {
			if ws, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil && ws.Col > 0 && ws.Row > 0 {
				h.size = size{int(ws.Col), int(ws.Row)}.bounded()
			}
		})
	}
	return h.size
}

func (h *Hub) setWindow(sz size) {
	h.control(func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(sz.Cols), Row: uint16(sz.Rows)}) // bounded
	})
}

// fit gives the PTY the largest size that every viewer who can type has room for.
func (h *Hub) fit() {
	var sz size
	for _, v := range h.viewers {
		switch {
		case v.refusal != "" || v.size == (size{}):
		case sz == (size{}):
			sz = v.size
		default:
			sz = size{min(sz.Cols, v.size.Cols), min(sz.Rows, v.size.Rows)}
		}
	}
	if h.done || sz == (size{}) || sz == h.currentSize() {
		return
	}
	h.oldRows = h.size.Rows
	h.size = sz
	h.resized = time.Now()
	h.setWindow(sz)
	if h.screen == nil {
		return
	}
	h.journal.flush()
	h.screen.resize(sz)
	h.journal.accept(true)
	h.flush()
	for _, v := range h.viewers {
		h.invalidate(v)
	}
}

// fixMargins takes margins around the whole of the old screen to mean the whole of the new one.
// A viewer that attaches as a program starts resizes it between its measuring and its setting
// them, and vim would then draw every row within the old margins.
func (h *Hub) fixMargins(t output.Token) output.Token {
	if h.oldRows == 0 || t.Kind != output.CSI || t.Final() != 'r' {
		return t
	}
	if string(t.Body()) != fmt.Sprintf("1;%d", h.oldRows) || time.Since(h.resized) > resizeGrace {
		h.oldRows = 0
		return t
	}
	return output.Token{Kind: output.CSI, Bytes: []byte("\x1b[r")}
}

// redraw makes the process draw its screen again. Programs ignore a SIGWINCH that changes nothing.
func (h *Hub) redraw() {
	sz := h.currentSize()
	h.setWindow(size{sz.Cols - 1, sz.Rows})
	time.AfterFunc(redrawPause, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.setWindow(h.size)
	})
}

// send queues input for the process, so that one which does not read blocks nobody.
func (h *Hub) send(p []byte, limit int) bool {
	if h.done || len(h.input)+len(p) > limit {
		return false
	}
	h.withdrawEOF()
	if !h.typing {
		p = writeNow(h.master, p)
	}
	h.input = append(h.input, p...)
	if !h.typing && len(p) > 0 {
		h.typing = true
		go h.typeInput()
	}
	return true
}

// writeNow writes what a non-blocking descriptor takes without waiting, and returns the rest.
// Between a key and its echo, waking another goroutine to write would cost more than the write.
func writeNow(to syscall.Conn, p []byte) (rest []byte) {
	// An error is ignored here, since the write of the rest gets it again.
	if conn, err := to.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			if n, _ := unix.Write(int(fd), p); n > 0 {
				p = p[n:]
			}
		})
	}
	return p
}

func (h *Hub) typeInput() {
	for {
		h.mu.Lock()
		p := h.input
		h.input, h.typing = nil, len(p) > 0
		h.mu.Unlock()
		if len(p) == 0 {
			return
		}
		_, _ = h.master.Write(p) // it fails only once the process has gone
	}
}

// answer replies to a query as a plain xterm would. One that it does not know gets
// silence, which programs detect by sending a device attributes query after it.
func (h *Hub) answer(t output.Token) {
	if reply := h.reply(t); reply != "" {
		h.send([]byte(reply), maxAnswers)
	}
}

func (h *Hub) reply(t output.Token) string {
	if t.Kind == output.OSC {
		code, end, _ := strings.Cut(string(t.Bytes), ";?")
		switch code[2:] {
		case "10", "12":
			return code + ";rgb:ffff/ffff/ffff" + end
		case "11":
			return code + ";rgb:0000/0000/0000" + end
		}
		return ""
	}
	switch asked := string(t.Bytes[1:]); asked {
	case "[c", "[0c", "Z":
		return ansi.PrimaryDeviceAttributes(62, 22)
	case "[>c", "[>0c":
		return ansi.SecondaryDeviceAttributes(1, 10, 0)
	case "[>q", "[>0q":
		return "\x1bP>|harness\x1b\\"
	case "[5n":
		return "\x1b[0n"
	case "[6n", "[?6n":
		s := h.screen
		if s == nil {
			s = h.replay(h.currentSize(), "")
		}
		at := s.cursor()
		return fmt.Sprintf("\x1b%s%d;%dR", strings.TrimSuffix(asked, "6n"), at.Y+1, at.X+1)
	case "[18t":
		return fmt.Sprintf("\x1b[8;%d;%dt", h.currentSize().Rows, h.currentSize().Cols)
	}
	if t.Final() != 'p' {
		return ""
	}
	mode, state := t.Param(), ansi.ModeNotRecognized
	if prefix, _ := marks(t); prefix != '?' {
		return ansi.ReportMode(ansi.ANSIMode(mode), state)
	}
	// Modes from 2027 on depend on a terminal that may not be there.
	if isAltMode(mode) || trackedMode(mode) && mode <= syncMode {
		state = ansi.ModeReset
		if h.modes.on(mode) {
			state = ansi.ModeSet
		}
	}
	return ansi.ReportMode(ansi.DECMode(mode), state)
}
