package rig

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

// Terminal is a person's terminal with a command in it: a real PTY, and an emulator that answers queries.
type Terminal struct {
	Cmd *exec.Cmd
	// TTY is the command's side, for reading its settings.
	TTY *os.File

	t      testing.TB
	master *os.File
	ended  chan struct{}

	mu     sync.Mutex
	screen *vt.Emulator
	raw    []byte
}

// NewTerminal starts cmd, as from Rig.Command, on a terminal. Clean-up kills it.
func NewTerminal(t testing.TB, cmd *exec.Cmd, cols, rows int) *Terminal {
	t.Helper()
	master, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	term := &Terminal{Cmd: cmd, TTY: tty, t: t, master: master, ended: make(chan struct{}), screen: vt.NewEmulator(cols, rows)}
	term.Resize(cols, rows)
	cmd.Env = append(cmd.Environ(), "TERM=xterm-256color")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	// Each of these ends with the PTY or the command; the exit code is in ProcessState.
	go func() { _, _ = io.Copy(master, term.screen) }()
	go func() {
		_, _ = io.Copy(screenWriter{term}, master)
		_ = term.screen.InputPipe().(io.Closer).Close()
	}()
	go func() {
		defer close(term.ended)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-term.ended
		_, _ = tty.Close(), master.Close()
	})
	return term
}

type screenWriter struct{ term *Terminal }

func (w screenWriter) Write(p []byte) (int, error) {
	w.term.mu.Lock()
	defer w.term.mu.Unlock()
	w.term.raw = append(w.term.raw, p...)
	return w.term.screen.Write(p)
}

// Type sends keys, as the bytes that a terminal would.
func (term *Terminal) Type(keys string) {
	term.t.Helper()
	if _, err := term.master.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
}

// Resize changes the window's size.
func (term *Terminal) Resize(cols, rows int) {
	term.t.Helper()
	term.mu.Lock()
	defer term.mu.Unlock()
	term.screen.Resize(cols, rows)
	if err := pty.Setsize(term.master, &pty.Winsize{Cols: uint16(cols), Rows: uint16(rows)}); err != nil {
		term.t.Fatal(err)
	}
}

// Screen returns the text that shows, without blanks at the ends of lines.
func (term *Terminal) Screen() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String()
}

// Raw returns every byte that the command has written.
func (term *Terminal) Raw() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.raw)
}

// Until waits until done is true of the screen, and returns the screen.
func (term *Terminal) Until(what string, done func(screen string) bool) string {
	term.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		screen := term.Screen()
		if done(screen) {
			return screen
		}
		if time.Now().After(deadline) {
			term.t.Fatalf("waited in vain for %s; the screen is:\n%s", what, screen)
		}
	}
}

// Shows waits until the screen holds text, and returns the screen.
func (term *Terminal) Shows(text string) string {
	term.t.Helper()
	return term.Until("the text "+text, func(screen string) bool { return strings.Contains(screen, text) })
}

// Wait waits for the command to end, and returns its exit code.
func (term *Terminal) Wait() int {
	term.t.Helper()
	select {
	case <-term.ended:
	case <-time.After(Patience):
		term.t.Fatalf("the command did not end; the screen is:\n%s", term.Screen())
	}
	return term.Cmd.ProcessState.ExitCode()
}
