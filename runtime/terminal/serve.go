package terminal

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"

	"harness/runtime/output"
)

const (
	// A viewer that is maxQueue behind skips to the current screen.
	maxQueue = 1 << 20
	// A viewer that takes under maxWrite bytes in stallTimeout is disconnected.
	maxWrite     = 32 << 10
	stallTimeout = 30 * time.Second
	// Output up to maxEcho goes to an idle viewer at once.
	maxEcho = 4 << 10
	// framePause is the time between screens, for a viewer that gets screens in the place of output.
	framePause  = 30 * time.Millisecond
	noticePause = 2 * time.Second

	detachHint = "Ctrl-] detaches"
)

// Options describe one viewer.
type Options struct {
	ReadOnly bool
	// Cols and Rows are zero when its output is no terminal.
	Cols, Rows int
}

// viewer is one attach session. The Hub's mutex guards it.
type viewer struct {
	conn io.Closer
	wake chan struct{}
	size size
	// refusal says why it cannot type, if it cannot.
	refusal string

	// unsent is the rest of a frame that was partly written, and goes before queue. writing is set while Serve writes.
	unsent, queue []byte
	writing       bool
	// stale is set when it needs the whole screen after its queue. modes then holds its terminal's modes.
	stale bool
	modes modes
	// painted is set while it gets screens in the place of output.
	painted bool
	// shifted is set when it shows lines that the process did not print.
	shifted bool
	greeted bool
	notice  string
	noticed time.Time
	gone    bool
}

func (v *viewer) signal() {
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

// drop ends the session from our side.
func (v *viewer) drop() {
	v.gone = true
	_ = v.conn.Close() // the session is over either way
	v.signal()
}

// Serve runs one attach session until either side ends it, and closes conn.
func (h *Hub) Serve(conn io.ReadWriteCloser, o Options) error {
	v := h.join(conn, o)
	defer h.leave(v)
	inputDone := make(chan struct{})
	go func() {
		defer close(inputDone)
		h.listen(v, conn)
	}()

	for range v.wake {
		b, ok := h.take(v)
		if !ok {
			break
		}
		if h.stream != nil {
			b.output = bytes.ReplaceAll(output.Strip(nil, b.output), []byte("\n"), []byte("\r\n"))
		}
		if len(b.output) > 0 {
			b.frames = appendFrames(b.frames, frameOutput, b.output)
		}
		if b.ended {
			b.frames = appendFrames(b.frames, frameEnded, nil)
		}
		err := writeOrClose(conn, b.frames)
		if b.ended || errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			<-inputDone // the keys that it sent before leaving still count
			return err
		}
		h.mu.Lock()
		v.writing = false
		h.mu.Unlock()
		if b.painted {
			time.Sleep(framePause)
		}
	}
	return nil
}

// writeOrClose closes conn if the viewer stops reading, which frees the output that is queued for it.
func writeOrClose(conn io.WriteCloser, p []byte) error {
	stalled := time.AfterFunc(stallTimeout, func() { _ = conn.Close() })
	defer stalled.Stop()
	for part := range slices.Chunk(p, maxWrite) {
		if _, err := conn.Write(part); err != nil {
			return err
		}
		stalled.Reset(stallTimeout)
	}
	return nil
}

func (h *Hub) join(conn io.Closer, o Options) *viewer {
	v := &viewer{conn: conn, wake: make(chan struct{}, 1), size: size{o.Cols, o.Rows}.bounded(), stale: true}
	switch {
	case h.stream != nil:
		v.refusal = "view only: this run is on pipes and takes no input"
	case h.stdinIsPrompt:
		v.refusal = "view only: this run's stdin is the prompt, so keys do not reach it"
	case o.ReadOnly:
		v.refusal = "view only: attached read-only"
	}
	if v.refusal != "" {
		v.unsent = appendFrames(nil, frameViewOnly, nil)
	}
	if !o.ReadOnly {
		v.notice = v.refusal
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.viewers = append(h.viewers, v)
	if h.master != nil {
		h.fit()
		if h.lost && !h.done {
			h.lost = false
			h.redraw()
		}
	}
	v.signal()
	if h.parked {
		v.drop()
	}
	return v
}

func (h *Hub) leave(v *viewer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	v.drop()
	h.viewers = slices.DeleteFunc(h.viewers, func(other *viewer) bool { return other == v })
	h.fit()
}

func (h *Hub) listen(v *viewer, conn io.Reader) {
	r := bufio.NewReader(conn)
	var buf []byte
	for {
		kind, payload, err := readFrame(r, buf)
		h.mu.Lock()
		switch {
		case err != nil:
			v.drop()
		case kind == frameResize:
			v.size = decodeSize(payload).bounded()
			h.fit()
			if h.screen != nil {
				h.invalidate(v)
			}
		case kind != frameInput:
		case v.refusal != "":
			h.notify(v, v.refusal)
		case !h.send(payload, maxInput):
			h.notify(v, "input was dropped: the process is not reading it")
		}
		h.mu.Unlock()
		buf = payload
		if err != nil {
			return
		}
	}
}

func (h *Hub) notify(v *viewer, notice string) {
	if time.Since(v.noticed) > noticePause {
		v.notice, v.noticed = notice, time.Now()
		v.signal()
	}
}

// forward passes output to a viewer without blocking. Full-screen output is right only on a terminal
// of the PTY's size, so a viewer of another size gets painted screens instead.
func (h *Hub) forward(v *viewer, p []byte) {
	if v.stale {
		return
	}
	if v.painted {
		v.stale = true
		v.signal()
		return
	}
	idle := !v.writing && len(v.unsent)+len(v.queue) == 0
	if socket, ok := v.conn.(syscall.Conn); ok && h.master != nil && len(p) <= maxEcho && idle {
		v.unsent = writeNow(socket, appendFrames(nil, frameOutput, p))
	} else {
		v.queue = append(v.queue, p...)
	}
	if len(v.unsent)+len(v.queue) > 0 {
		v.signal()
	}
	if len(v.queue) > maxQueue || h.screen != nil && h.view(v) != h.size {
		h.invalidate(v)
	}
}

func (h *Hub) invalidate(v *viewer) {
	if !v.stale && !v.painted {
		v.modes = h.modes.clone()
	}
	v.stale = true
	v.signal()
}

func (h *Hub) view(v *viewer) size { return cmp.Or(v.size, h.currentSize()) }

// batch is what a viewer has yet to be sent.
type batch struct {
	frames, output []byte
	// painted says that more screens will follow this one.
	painted, ended bool
}

// take returns what the viewer is to be sent next, or false once it has gone.
func (h *Hub) take(v *viewer) (batch, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v.gone {
		return batch{}, false
	}
	if v.notice != "" && h.screen != nil {
		h.invalidate(v)
	}
	out := v.queue
	if v.stale {
		out = h.catchUp(v, out)
	}
	if v.notice != "" {
		out = h.appendNotice(out, v)
		v.notice, v.shifted = "", true
	}
	b := batch{frames: v.unsent, output: out, painted: v.painted, ended: h.done || h.exited}
	v.unsent = nil
	v.queue = nil
	v.stale = false
	v.greeted = true
	v.writing = true
	return b, true
}

func (h *Hub) catchUp(v *viewer, out []byte) []byte {
	if h.stream != nil {
		if v.greeted {
			out = append(out, "\n[harness] lines were skipped here to catch up\n"...)
		} else {
			out = append(out, "[harness] "+detachHint+"\n"...)
		}
		return append(out, bytes.TrimLeft(h.tail, "\n")...)
	}
	s, view := h.screen, h.view(v)
	v.shifted = s == nil && !v.greeted
	if v.shifted {
		s = h.replay(view, "\x1b[2m[harness] "+detachHint+"\x1b[m\r\n")
	} else if s == nil {
		s = h.replay(view, "")
	}
	out = s.paint(out, view, v.modes)
	v.modes, v.painted = h.modes.clone(), view != s.size
	return out
}

func (h *Hub) appendNotice(out []byte, v *viewer) []byte {
	text := "[harness] " + v.notice
	switch {
	case h.stream != nil:
		return append(out, text+"\n"...)
	case h.screen == nil:
		return append(out, "\r\n"+text+"\r\n"...)
	}
	view := h.view(v)
	out = append(moveTo(out, uv.Pos(0, view.Rows-1)), "\x1b[;7m"+ansi.Truncate(text, view.Cols-1, "")+"\x1b[m\x1b[K"...)
	return append(moveTo(out, h.screen.cursor()), h.screen.pen.String()...)
}
