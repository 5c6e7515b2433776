package process

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/runtime/keeper"
	"harness/runtime/terminal"
)

const (
	bufferSize      = 128 << 10
	concurrentReads = 6
	// A terminal holds about 12 KiB, so its writer stalls while more than this is being logged.
	terminalBatch = 8000
	// Less than this is probably an echo, for which someone is waiting.
	keystroke = 16

	// After an exit, a descendant that holds the output open delays the report until it is quiet, and no longer than the limit.
	drainQuiet = time.Second
	drainLimit = time.Minute
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

type process struct {
	token string
	// started is closed once the fields below it are set.
	started  chan struct{}
	identity keeper.Identity
	err      error
	blob     blob
	hub      *terminal.Hub

	lastOutput atomic.Int64

	// mu orders the deadlines that wake a reader with those that it sets itself.
	mu      sync.Mutex
	files   []*os.File
	exit    *keeper.Exit
	leaving bool
	// acknowledged is set by Release, and outputEnded once nothing more will be read.
	acknowledged, outputEnded bool
	// woken is closed at the exit or the handover, whichever comes first.
	woken chan struct{}
}

func (p *process) exited(e keeper.Exit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exit == nil {
		p.wakeLocked()
		p.exit = &e
	}
}

func (p *process) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaving = true
	p.wakeLocked()
}

func (p *process) wakeLocked() {
	if !p.isWoken() {
		close(p.woken)
	}
	for _, f := range p.files {
		_ = f.SetReadDeadline(time.Unix(1, 0)) // one that is closed has no reader
	}
}

func (p *process) isWoken() bool {
	select {
	case <-p.woken:
		return true
	default:
		return false
	}
}

func (p *process) ended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exit != nil
}

// arm sets the deadline of a read. It reports false at a handover.
func (p *process) arm(f *os.File, deadline time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = f.SetReadDeadline(deadline)
	return !p.leaving
}

func (p *process) isLeaving() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leaving
}

// read follows a process to its end and reports that, unless a handover comes first.
func (m *Manager) read(p *process) {
	var stderr sync.WaitGroup
	if len(p.files) > 1 {
		stderr.Go(func() { m.copy(p, p.files[1], p.hub.WriteStderr) })
	}
	ended := len(p.files) == 0 || m.copy(p, p.files[0], p.hub.Write)
	stderr.Wait()
	<-p.woken
	if p.isLeaving() {
		return
	}
	report := sync.OnceFunc(func() { m.onExit(Exit{Token: p.token, Exit: *p.exit}) })
	if !ended && !p.blob.Pipes {
		// What it has put in the background still holds the terminal, and would get an error if that closed.
		p.hub.EndSessions()
		report()
		m.copyToEnd(p, p.files[0])
		if p.isLeaving() {
			return
		}
	}
	p.hub.Close()
	for _, f := range p.files {
		f.Close()
	}
	m.releaseAfter(p, &p.outputEnded)
	report()
}

// copy reads until the process has exited and its output has ended or gone quiet, and reports whether it has ended.
func (m *Manager) copy(p *process, f *os.File, write func([]byte)) (end bool) {
	conn, _ := f.SyscallConn() // fails only for a nil file
	var got bool
	pump := func(fd uintptr) { got, end = m.pump(p, int(fd), write) }

	// An end of output means nothing while the process runs: it can open its terminal again.
	_ = conn.Read(func(fd uintptr) bool {
		for !p.isWoken() {
			pump(fd)
			if !got {
				return false
			}
		}
		return true
	})
	<-p.woken

	for limit := keeper.Awake() + drainLimit; p.arm(f, time.Now().Add(drainQuiet)) && keeper.Awake() < limit; {
		if conn.Read(func(fd uintptr) bool { pump(fd); return got || end }) != nil {
			// On a busy machine the deadline can pass before the first look.
			_ = conn.Control(pump)
		}
		if end || !got {
			break
		}
	}
	return end
}

// copyToEnd reads a terminal until no process has it open, or a handover comes.
func (m *Manager) copyToEnd(p *process, f *os.File) {
	conn, _ := f.SyscallConn() // fails only for a nil file
	for end := false; !end && p.arm(f, time.Time{}); {
		_ = conn.Read(func(fd uintptr) (got bool) {
			got, end = m.pump(p, int(fd), p.hub.Write)
			return got || end
		})
	}
}

// pump moves up to a buffer of what is there now. A process holds no buffer between calls.
func (m *Manager) pump(p *process, fd int, write func([]byte)) (got, end bool) {
	m.reads <- struct{}{}
	defer func() { <-m.reads }()
	buf, _ := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	// A terminal gives 4 KiB at a time, and gathering those saves writes.
	size, enough := 0, bufferSize
	if len(p.files) == 1 {
		enough = terminalBatch
	}
	for size < enough {
		n, err := syscall.Read(fd, buf[size:])
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if n <= 0 {
			end = !errors.Is(err, syscall.EAGAIN) // a terminal ends with EIO
			break
		}
		size += n
		if size < keystroke {
			break
		}
	}
	if size > 0 {
		p.lastOutput.Store(int64(keeper.Awake()))
		write(buf[:size])
	}
	return size > 0, end
}
