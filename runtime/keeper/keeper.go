// Package keeper is the daemon's small parent, and the controller's client of it.
//
// The keeper starts, signals and reaps processes, and holds their output and
// the listening sockets open. It decides nothing: the controller does, and can
// crash or be replaced without any process noticing. protocol.go is the
// contract between the two, which may be of different releases.
package keeper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"harness/runtime/memory"
)

// backlog is how many requests can be taken in one turn, and so share one look at the process table.
const backlog = 1024

// Options says how to start a controller.
type Options struct {
	Executable string
	Args       []string
	Version    string
	// Roster is the file in which processes are noted, so that the next keeper can end them if this one is killed.
	Roster string
	Log    logr.Logger
}

// keeper's fields belong to the goroutine that runs loop. Others post to events.
type keeper struct {
	Options
	startedAt time.Time
	events    chan func()
	null      *os.File
	roster    *roster

	succession
	listeners map[string]*listener

	children map[string]*child
	// running holds the children that have not been reaped, by pid.
	running map[int]*child
	// spawning counts forks in flight, and early holds the exits that may have overtaken them.
	spawning int
	early    map[int]syscall.WaitStatus
	stops
}

// Run is the keeper. It first ends what an earlier one left running. It returns once a controller has called Shutdown and
// exited, or with an error if the first controller cannot start. It takes over
// the process's signals and reaps all of its children.
func Run(o Options) error {
	exits, signals := make(chan os.Signal, 1), make(chan os.Signal, 8)
	signal.Notify(exits, syscall.SIGCHLD)
	// Exec resets a signal that is caught, whereas one that we were started ignoring would stay ignored in every child.
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(50)
	if err := sealDescriptors(); err != nil {
		return err
	}
	go reserveDescriptors()
	go memory.TrimAtRest()
	adoptOrphans()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	k := &keeper{
		Options: o, startedAt: time.Now(), events: make(chan func(), backlog), null: null,
		listeners: map[string]*listener{}, children: map[string]*child{}, running: map[int]*child{},
		early: map[int]syscall.WaitStatus{}, stops: stops{lingering: map[*child]struct{}{}},
	}
	if k.proven, err = openBinary(o.Executable); err != nil {
		return err
	}
	if k.roster, err = openRoster(o.Roster, o.Log); err != nil {
		return fmt.Errorf("the roster of processes: %w", err)
	}
	defer k.roster.file.Close()
	k.loop(exits, signals)
	for name := range k.listeners {
		k.unlisten(name)
	}
	return k.failure
}

func (k *keeper) loop(exits, signals <-chan os.Signal) {
	k.startController()
	for !k.ending || len(k.running)+len(k.lingering) > 0 {
		select {
		case event := <-k.events:
			event()
			for range len(k.events) {
				(<-k.events)()
			}
		case <-exits:
			k.reap()
		case sig := <-signals:
			k.signalled(sig)
		}
		k.succeed()
		k.sweep()
	}
}

// after runs f in the loop once a delay has passed.
func (k *keeper) after(delay time.Duration, f func()) *time.Timer {
	return time.AfterFunc(delay, func() { k.events <- f })
}

func (k *keeper) signalled(sig os.Signal) {
	switch sig {
	case syscall.SIGHUP:
		k.reloadWanted = true
	case syscall.SIGINT, syscall.SIGTERM:
		k.stopSignal, _ = sig.(syscall.Signal)
	case syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU:
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // what they do when not caught
		return
	default:
		return
	}
	k.forwardSignals()
}

func (k *keeper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return
		case k.running[pid] != nil:
			k.exited(k.running[pid], status)
		case k.controller != nil && pid == k.controller.pid:
			k.controller.pid, k.controller.status = 0, status
		case k.spawning > 0:
			k.early[pid] = status
		default:
			k.review = true // an orphan, which a stop may be waiting for
		}
	}
}

func (k *keeper) handle(m *message) {
	reply := &message{}
	var err error
	switch m.Op {
	case opHello:
		reply.Protocol = protocol
		reply.Info = Info{PID: os.Getpid(), Version: k.Version, StartedAt: k.startedAt, Fresh: !k.served, Crashed: k.crashed}
	case opListen:
		reply.fds, err = k.listen(m.Socket)
	case opUnlisten:
		k.unlisten(m.Socket.Name)
	case opReady:
		k.ready()
	case opFail:
		k.controller.complaint = m.Error
	case opReplace:
		err = k.replace(string(m.Path))
	case opHandOver:
		k.controller.handedOver = true
	case opShutdown:
		k.controller.last = true
	case opList:
		k.list()
	case opResume:
		for _, c := range k.children {
			c.parked, c.state = false, nil
		}
	case opSpawn:
		k.spawn(m)
		return
	case opTerminate, opKill, opBlob, opPark, opRelease:
		if c := k.children[m.Token]; c != nil {
			k.handleChild(c, m)
		}
	default:
		err = fmt.Errorf("the keeper (%s) does not know %q; stop the daemon and start it again", k.Version, m.Op)
	}
	k.reply(m.ID, reply, err)
}

func (k *keeper) reply(id uint64, m *message, err error) {
	if id == 0 {
		return
	}
	m.Op, m.ID = opReply, id
	if err != nil {
		m.Error = err.Error()
		m.Errno, _ = errors.AsType[syscall.Errno](err)
	}
	k.send(m)
}

// send can wait, because a controller's reader never does. What a dead one misses, the next gets from list.
func (k *keeper) send(m *message) {
	if k.controller != nil {
		_ = k.controller.wire.send(m)
	}
}
