package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const largePrompt = 1 << 20

// tokenVariable marks every process with its token, by which the next keeper knows it and its descendants.
const tokenVariable = "HARNESS_PROCESS"

func marked(env []string, token string) []string {
	env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, tokenVariable+"=") })
	return append(env, tokenVariable+"="+token)
}

// Exit is how a process ended.
type Exit struct {
	// Code is -1 when Signal, such as "SIGKILL", is set.
	Code   int           `json:"code"`
	Signal string        `json:"signal,omitempty"`
	At     time.Time     `json:"at"`
	Awake  time.Duration `json:"awake"`
}

func exitOf(status syscall.WaitStatus) *Exit {
	e := &Exit{Code: status.ExitStatus(), At: time.Now(), Awake: Awake()}
	if status.Signaled() {
		e.Signal = cmp.Or(unix.SignalName(status.Signal()), fmt.Sprintf("SIG%d", status.Signal()))
	}
	return e
}

// child is a process that the keeper holds, from its spawn until its exit is released.
type child struct {
	token string
	blob  []byte
	// waiting holds the requests that wait for its fork, and is nil afterwards.
	waiting []uint64
	process
	pipes bool
	grace time.Duration
	// slot is its place in the roster.
	slot int64

	parked bool
	state  []byte

	// stop is the strongest signal asked for, and noted its descendants as last seen.
	stop  syscall.Signal
	noted []entry
	exit  *Exit
	// over is set once the exit may be told: at once, or after a stop when the whole tree has gone.
	over bool
}

// process is what a fork yields.
type process struct {
	identity Identity
	// output is the PTY master, or stdout and stderr. They are bare descriptors,
	// because as files they would wake the keeper's poller at every write.
	output []int
	stdin  *os.File
}

func (p *process) close() {
	for _, fd := range p.output {
		unix.Close(fd)
	}
	if p.stdin != nil {
		p.stdin.Close()
	}
	p.output, p.stdin = nil, nil
}

func (c *child) enrolment() enrolment {
	return enrolment{Token: c.token, Identity: c.identity, Grace: c.grace}
}

func (c *child) describe() *message {
	m := &message{Op: opHeld, Token: c.token, Identity: c.identity, fds: c.output}
	if c.over {
		m.Exit = c.exit
	}
	return m
}

func (k *keeper) list() {
	k.controller.listed = true
	for _, c := range k.children {
		if c.waiting == nil {
			m := c.describe()
			m.Blob, m.Parked, m.body = c.blob, c.parked, c.state
			k.send(m)
		}
	}
}

func (k *keeper) handleChild(c *child, m *message) {
	switch m.Op {
	case opTerminate:
		k.stop(c, syscall.SIGTERM)
	case opKill:
		k.stop(c, syscall.SIGKILL)
	case opBlob:
		c.blob = m.Blob
	case opPark:
		c.parked, c.state = true, m.body
	case opRelease:
		if c.over {
			c.close()
			delete(k.children, c.token)
		}
	}
}

func (k *keeper) spawn(m *message) {
	if c := k.children[m.Token]; c != nil && c.waiting != nil {
		c.waiting = append(c.waiting, m.ID)
		return
	} else if c != nil {
		k.reply(m.ID, c.describe(), nil)
		return
	}
	c := &child{token: m.Token, blob: m.Blob, pipes: m.Exec.Pipes, grace: m.Exec.Grace, slot: k.roster.take(), waiting: []uint64{m.ID}}
	k.roster.enrol(c.slot, c.enrolment())
	k.children[c.token] = c
	k.spawning++
	go func() {
		p, err := k.fork(m)
		k.events <- func() { k.spawned(c, p, err) }
		if p.stdin != nil {
			_, _ = p.stdin.Write(m.body) // a process is free not to read its prompt
			p.stdin.Close()
		}
		// An idle keeper would not collect it for minutes.
		if len(m.body) > largePrompt {
			m.body = nil
			debug.FreeOSMemory()
		}
	}()
}

func (k *keeper) spawned(c *child, p process, err error) {
	c.process = p
	for _, id := range c.waiting {
		k.reply(id, c.describe(), err)
	}
	c.waiting = nil
	if err != nil {
		k.roster.strike(c.slot)
		delete(k.children, c.token)
	} else {
		k.roster.enrol(c.slot, c.enrolment())
		k.running[p.identity.PID] = c
		if status, ok := k.early[p.identity.PID]; ok {
			delete(k.early, p.identity.PID)
			k.exited(c, status)
		}
		if c.stop != 0 {
			k.due = append(k.due, c)
		}
	}
	if k.spawning--; k.spawning == 0 {
		clear(k.early)
	}
}

// fork starts a session leader. It runs outside the loop.
func (k *keeper) fork(m *message) (p process, err error) {
	var theirs []*os.File
	defer func() {
		for _, f := range theirs {
			f.Close()
		}
		if err != nil {
			p.close()
		}
	}()
	// connect keeps our end of a PTY or pipe, and returns the child's.
	connect := func(ours, its *os.File, err error) (uintptr, error) {
		if err != nil {
			return 0, err
		}
		theirs = append(theirs, its)
		fd, err := detach(ours)
		if err == nil {
			p.output = append(p.output, fd)
		}
		return its.Fd(), err
	}

	stdio, sys := []uintptr{k.null.Fd(), 0, 0}, &syscall.SysProcAttr{Setsid: true}
	if m.Exec.Pipes {
		for i := 1; i <= 2; i++ {
			if stdio[i], err = connect(os.Pipe()); err != nil {
				return p, fmt.Errorf("open a pipe: %w", err)
			}
		}
		widenPipe(stdio[1])
	} else {
		tty, err := connect(pty.Open())
		if err == nil {
			err = pty.Setsize(theirs[0], &pty.Winsize{Cols: 80, Rows: 24})
		}
		if errors.Is(err, syscall.ENOSPC) {
			return p, errors.New("the system has no terminal left; raise the sysctl kernel.pty.max")
		} else if err != nil {
			return p, fmt.Errorf("open a terminal: %w", err)
		}
		// Descriptor 1 is the terminal even when 0 is a prompt.
		stdio, sys.Setctty, sys.Ctty = []uintptr{tty, tty, tty}, true, 1
	}
	if m.Exec.Stdin {
		r, w, err := os.Pipe()
		if err != nil {
			return p, fmt.Errorf("open a pipe: %w", err)
		}
		theirs, p.stdin, stdio[0] = append(theirs, r), w, r.Fd()
	}

	pid, err := forkExec(string(m.Exec.Path), convert[string](m.Exec.Argv), &syscall.ProcAttr{
		Dir: string(m.Exec.Dir), Env: marked(convert[string](m.Exec.Env), m.Token), Files: stdio, Sys: sys,
	})
	if err != nil {
		return p, &os.PathError{Op: "exec", Path: string(m.Exec.Path), Err: err}
	}
	p.identity = identify(pid)
	return p, nil
}

func (k *keeper) exited(c *child, status syscall.WaitStatus) {
	delete(k.running, c.identity.PID)
	c.exit = exitOf(status)
	if c.stop != 0 {
		k.lingering[c], k.review, k.interval = struct{}{}, true, 0
		return
	}
	if c.pipes {
		// What a terminal would have done.
		_ = syscall.Kill(-c.identity.PID, syscall.SIGHUP)
		_ = syscall.Kill(-c.identity.PID, syscall.SIGCONT)
	}
	k.finish(c)
}

func (k *keeper) finish(c *child) {
	c.over = true
	k.roster.strike(c.slot)
	if k.controller != nil && k.controller.listed {
		k.send(&message{Op: opExit, Token: c.token, Exit: c.exit})
	}
}
