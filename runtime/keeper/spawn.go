package keeper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const largePrompt = 1 << 20

// tokenVariable marks every process with its token, by which the next keeper knows it and its descendants.
const tokenVariable = "HARNESS_PROCESS"

func withToken(env []string, token string) []string {
	env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, tokenVariable+"=") })
	return append(env, tokenVariable+"="+token)
}

// forkRequest is a process to start.
type forkRequest struct {
	path, dir string
	argv, env []string
	// files become its descriptors 0, 1, 2 and so on.
	files []uintptr
	// terminal makes descriptor 1 its controlling terminal. Descriptor 0 may be a prompt.
	terminal bool
	// controller gives it a process group, so that a Ctrl-C reaches it only through the keeper.
	// Any other process leads a session.
	controller    bool
	ignoresHangUp bool
	mark          mark
	// cgroup is the directory of the cgroup to start it in, or "".
	cgroup string
}

// forking is held while the keeper has the limits and the signal dispositions that a child is to inherit.
var forking sync.Mutex

func (r forkRequest) attributes() *syscall.ProcAttr {
	sys := &syscall.SysProcAttr{Setpgid: r.controller, Setsid: !r.controller, Setctty: r.terminal, Ctty: 1}
	return &syscall.ProcAttr{Dir: r.dir, Env: r.env, Files: r.files, Sys: sys}
}

// start returns the pid of the new process.
func (r forkRequest) start() (int, error) {
	forking.Lock()
	defer forking.Unlock()
	if r.ignoresHangUp {
		signal.Ignore(syscall.SIGHUP)
		defer signal.Notify(signals, syscall.SIGHUP)
	}
	pid, err := forkExec(r)
	if err == nil {
		return pid, nil
	}
	if errors.Is(err, syscall.EAGAIN) {
		err = fmt.Errorf("%w: the limit on processes is reached; end some, or raise `ulimit -u` or TasksMax", err)
	}
	return 0, &os.PathError{Op: "exec", Path: r.path, Err: err}
}

// process is the keeper's side of a process that has started.
type process struct {
	identity Identity
	// output is the PTY master, or stdout and stderr. They are bare descriptors,
	// because as files they would wake the keeper's poller at every write.
	output []int
	stdin  *os.File
	// cgroup is the directory of its own cgroup, or "".
	cgroup string
}

func (p *process) close() {
	for _, fd := range p.output {
		unix.Close(fd)
	}
	if p.stdin != nil {
		p.stdin.Close()
	}
	removeCgroup(p.cgroup)
	p.output = nil
	p.stdin = nil
}

func (k *keeper) spawn(m *message) {
	if c := k.children[m.Token]; c != nil {
		if c.waiting != nil {
			c.waiting = append(c.waiting, m.ID)
		} else {
			k.reply(m.ID, c.describe(), nil)
		}
		return
	}
	if k.shutdown.exiting {
		return // the controller that asked has been killed
	}
	c := &child{
		token:    m.Token,
		blob:     m.Blob,
		pipes:    m.Exec.Pipes,
		endsTree: m.Exec.EndsTree,
		policy:   m.Exec.Stop,
		grace:    m.Exec.Grace,
		limits:   m.Exec.Limits,
		slot:     k.roster.allocate(),
		waiting:  []uint64{m.ID},
	}
	k.roster.record(c.slot, c.rosterEntry())
	k.children[c.token] = c
	k.spawning++
	go func() {
		p, err := k.startProcess(m)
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
		k.roster.remove(c.slot)
		delete(k.children, c.token)
	} else {
		k.roster.record(c.slot, c.rosterEntry())
		k.running[p.identity.PID] = c
		// If the process is still there, the exit was that of an earlier one with its pid.
		status, ok := k.earlyExits[p.identity.PID]
		if ok && errors.Is(syscall.Kill(p.identity.PID, 0), syscall.ESRCH) {
			delete(k.earlyExits, p.identity.PID)
			k.childExited(c, status)
		}
		if c.stopSignal != 0 {
			k.stops.toSignal = append(k.stops.toSignal, c)
		}
		if c.needsWatching() && !k.watchingLimits {
			k.watchingLimits = true
			k.after(watchEvery, k.watchLimits)
		}
	}
	k.spawning--
	if k.spawning == 0 {
		clear(k.earlyExits)
	}
}

// startProcess runs outside the loop.
func (k *keeper) startProcess(m *message) (process, error) {
	s := stdio{child: []uintptr{k.devNull.Fd(), 0, 0}}
	defer s.closeChildEnds()
	var pid int
	err := s.open(m.Exec)
	if err == nil {
		s.cgroup, err = newCgroup(markOf(m.Token), m.Exec.Limits)
	}
	if err == nil {
		pid, err = forkRequest{
			path:          string(m.Exec.Path),
			dir:           string(m.Exec.Dir),
			argv:          convert[string](m.Exec.Argv),
			env:           withToken(convert[string](m.Exec.Env), m.Token),
			files:         s.child,
			terminal:      !m.Exec.Pipes,
			ignoresHangUp: m.Exec.IgnoresHangUp,
			mark:          markOf(m.Token),
			cgroup:        s.cgroup,
		}.start()
	}
	if err != nil {
		s.close()
		return process{}, err
	}
	s.identity = identify(pid)
	return s.process, nil
}

// stdio is both ends of a new process's standard streams.
type stdio struct {
	process
	// child holds the process's descriptors 0, 1 and 2, and childEnds the files behind them.
	child     []uintptr
	childEnds []*os.File
}

// openingStdio has a burst of spawns open their streams in turn, so that they do not each need a thread.
var openingStdio sync.Mutex

func (s *stdio) open(e execution) error {
	openingStdio.Lock()
	defer openingStdio.Unlock()
	if err := checkDescriptorReserve(); err != nil {
		return err
	}
	openOutput := s.openTerminal
	if e.Pipes {
		openOutput = s.openPipes
	}
	if err := openOutput(); err != nil {
		return err
	}
	if !e.Stdin {
		return nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("open a pipe: %w", err)
	}
	s.stdin = w
	s.childEnds = append(s.childEnds, r)
	s.child[0] = r.Fd()
	return nil
}

func (s *stdio) openPipes() error {
	for fd := 1; fd <= 2; fd++ {
		r, w, err := os.Pipe()
		if err == nil {
			err = s.addOutput(r, w)
		}
		if err != nil {
			return fmt.Errorf("open a pipe: %w", err)
		}
		s.child[fd] = w.Fd()
	}
	widenPipe(s.child[1])
	return nil
}

func (s *stdio) openTerminal() error {
	master, tty, err := pty.Open()
	if errors.Is(err, syscall.ENOSPC) {
		return errors.New("the system has no terminal left; raise the sysctl kernel.pty.max")
	}
	if err == nil {
		err = s.addOutput(master, tty)
	}
	if err == nil {
		err = pty.Setsize(tty, &pty.Winsize{Cols: 80, Rows: 24})
	}
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	s.child = slices.Repeat([]uintptr{tty.Fd()}, 3)
	return nil
}

// addOutput takes over both ends of a PTY or pipe.
func (s *stdio) addOutput(ours, childEnd *os.File) error {
	s.childEnds = append(s.childEnds, childEnd)
	fd, err := detach(ours)
	if err != nil {
		return err
	}
	s.output = append(s.output, fd)
	return nil
}

func (s *stdio) closeChildEnds() {
	for _, f := range s.childEnds {
		f.Close()
	}
}
