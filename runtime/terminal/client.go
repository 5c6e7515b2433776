package terminal

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/charmbracelet/x/term"
	"github.com/muesli/cancelreader"

	"harness/runtime/output"
)

// Client is the viewer's end of an attach session.
type Client struct {
	// Dial opens a session for a terminal of that size, which is zero without one. It is called again
	// when a session breaks off, and should then wait for the daemon to come back.
	Dial    func(ctx context.Context, cols, rows int) (io.ReadWriteCloser, error)
	In, Out *os.File

	link     atomic.Pointer[link]
	viewOnly atomic.Bool
	// modes are those that the process has put the terminal in.
	modes            modes
	scanner          output.Scanner
	margins, midLine bool
}

// Run shows the process until it ends, which Run reports, the person detaches, or ctx
// is done. However it returns, the terminal is as it was.
func (c *Client) Run(ctx context.Context) (ended bool, err error) {
	ctx, detach := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer detach()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	if err := c.connect(ctx); err != nil {
		return false, err
	}
	release, err := c.readKeys(ctx, detach)
	if err != nil {
		_ = c.link.Load().conn.Close()
		return false, err
	}
	defer func() {
		detach()
		release()
	}()
	go c.followSize(ctx, resized)
	// What was on the terminal moves to its scrollback.
	c.print(strings.Repeat("\n", max(0, c.size().Rows-1)))
	for {
		ended, err = c.session(ctx)
		c.restore()
		if ended || err != nil || ctx.Err() != nil {
			return ended, err
		}
		c.print("[harness] reconnecting\r\n")
		if err := c.connect(ctx); err != nil && ctx.Err() == nil {
			return false, err
		} else if err != nil {
			return false, nil
		}
	}
}

func (c *Client) followSize(ctx context.Context, resized <-chan os.Signal) {
	for {
		select {
		case <-resized:
			c.send(ctx, frameResize, c.size().encode())
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) size() size {
	cols, rows, err := term.GetSize(c.Out.Fd())
	if err != nil {
		return size{}
	}
	return size{cols, rows}
}

func (c *Client) print(s string) { _, _ = c.Out.WriteString(s) } // the next output meets the same error

// readKeys puts a terminal in raw mode and reads it until release, which leaves no key half taken.
func (c *Client) readKeys(ctx context.Context, detach func()) (release func(), err error) {
	if !term.IsTerminal(c.In.Fd()) {
		go c.pump(ctx, c.In, detach)
		return func() {}, nil
	}
	in, err := cancelreader.NewReader(c.In)
	if err != nil {
		return nil, fmt.Errorf("read the terminal: %w", err)
	}
	state, err := term.MakeRaw(c.In.Fd())
	if err != nil {
		_ = in.Close()
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.pump(ctx, in, detach)
		detach()
	}()
	return func() {
		if in.Cancel() {
			<-done
		}
		// Neither can fail unless the terminal has gone.
		_ = in.Close()
		_ = term.Restore(c.In.Fd(), state)
	}, nil
}

func (c *Client) pump(ctx context.Context, in io.Reader, detach func()) {
	buf := make([]byte, 32<<10)
	for {
		n, err := in.Read(buf)
		typed, leaving := cutAtDetach(buf[:n], c.viewOnly.Load())
		if len(typed) > 0 {
			c.send(ctx, frameInput, typed)
		}
		if leaving {
			detach()
		}
		if leaving || err != nil {
			return
		}
	}
}

// cutAtDetach finds Ctrl-], also as the kitty and xterm key protocols send it, and Ctrl-C where that would do nothing else.
func cutAtDetach(p []byte, viewOnly bool) (before []byte, found bool) {
	keys := []string{"\x1d", "\x1b[93;5u", "\x1b[93;5:1u", "\x1b[93;69u", "\x1b[93;133u", "\x1b[27;5;93~"}
	if viewOnly {
		keys = append(keys, "\x03", "\x1b[99;5u", "\x1b[27;5;99~")
	}
	for _, key := range keys {
		if i := bytes.Index(p, []byte(key)); i >= 0 {
			p, found = p[:i], true
		}
	}
	return p, found
}

// session returns an error only if the terminal cannot be written to.
func (c *Client) session(ctx context.Context) (ended bool, err error) {
	conn := c.link.Load().conn
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	r := bufio.NewReaderSize(conn, 32<<10)
	var buf []byte
	for {
		kind, payload, readErr := readFrame(r, buf)
		buf = payload
		switch {
		case readErr != nil:
			return false, nil // the caller connects again
		case kind == frameEnded:
			return true, nil
		case kind == frameViewOnly:
			c.viewOnly.Store(true)
		case kind == frameOutput:
			if err := c.show(payload); err != nil {
				return false, err
			}
		}
	}
}

// link is one connection; replaced is closed once there is a newer one.
type link struct {
	conn     io.ReadWriteCloser
	replaced chan struct{}
}

func (c *Client) connect(ctx context.Context) error {
	sz := c.size()
	conn, err := c.Dial(ctx, sz.Cols, sz.Rows)
	if err != nil {
		return err
	}
	if old := c.link.Swap(&link{conn, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
	return nil
}

// send writes a frame to the session, or to the next if this one has broken off.
func (c *Client) send(ctx context.Context, kind byte, payload []byte) {
	for frame := appendFrames(nil, kind, payload); ; {
		l := c.link.Load()
		if _, err := l.conn.Write(frame); err == nil {
			return
		}
		select {
		case <-l.replaced:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) show(p []byte) error {
	_, err := c.Out.Write(p)
	for len(p) > 0 {
		var t output.Token
		t, p = c.scanner.Next(p)
		c.modes.put(t)
		if role := classify(t); role == addressing && t.Final() == 'r' {
			c.margins = len(t.Body()) > 0
		} else if t.Kind == output.Text || t.Is('\n') {
			c.midLine = t.Kind == output.Text
		}
	}
	return err
}

// restore undoes what the process did to the terminal, and leaves the cursor on a clean line.
func (c *Client) restore() {
	var out []byte
	if len(c.scanner.Partial) > 0 {
		out = append(out, 0x18) // CAN ends a sequence that was cut off
	}
	if c.margins {
		out = append(out, "\x1b7\x1b[r\x1b8"...)
	}
	out = c.modes.appendChange(c.modes.appendSwitch(out, false), &modes{})
	out = append(out, "\x1b[m\x1b(B\r"...)
	if c.midLine {
		out = append(out, '\n')
	}
	c.print(string(out) + "\x1b[J")
	c.modes = modes{}
	c.scanner = output.Scanner{}
	c.margins = false
	c.midLine = false
}
