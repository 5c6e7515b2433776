// Package keeper is the daemon's small parent, and the controller's client of it.
//
// The keeper starts, signals and reaps processes, and holds their output and
// the listening sockets open. It decides nothing: the controller does, and can
// crash, hang or be replaced without any process noticing. protocol.go is the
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
)

// backlog is how many requests can be taken in one turn, and so share one look at the process table.
const backlog = 1024

// signals gets those that the keeper acts on or discards, but for SIGCHLD.
var signals = make(chan os.Signal, 8)

// Options says how to start a controller.
type Options struct {
	Executable string
	Args       []string
	Version    string
	// Roster is the file that lists the running processes, so that the next keeper can end them if this one is killed.
	Roster string
	// RestoreState, if set, runs before each controller starts, and makes again what was deleted of the
	// roster's directory. An error means that another daemon owns the directory now, and stops this one.
	RestoreState func() error
	// Log must not block.
	Log logr.Logger
}

// keeper's fields belong to the goroutine that runs loop. Other goroutines send functions to events.
type keeper struct {
	Options
	startedAt time.Time
	events    chan func()
	devNull   *os.File
	roster    *roster
	listeners map[string]*listener

	// controller is nil during a back-off, and once the keeper is exiting.
	controller *controller
	restarts   restartState
	shutdown   shutdownState
	// reloadPending holds a SIGHUP until a controller is ready for it.
	reloadPending bool

	// children holds every child by token, and running those that have not been reaped, by pid.
	children map[string]*child
	running  map[int]*child
	// spawning counts the spawns in progress, and earlyExits holds the exits that may have overtaken them.
	spawning   int
	earlyExits map[int]syscall.WaitStatus
	stops      stopState
	// watchingLimits is set while watchLimits has a look under way or planned.
	watchingLimits bool
}

// Run runs the keeper. It first ends what an earlier one left running. It returns once the
// daemon has stopped, or with an error if the first controller cannot start. It takes over
// the process's signals and reaps all of its children.
func Run(o Options) error {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	// Exec resets a signal that is caught, whereas one that we were started ignoring would stay ignored in every child.
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT)

	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(50)
	if err := closeInheritedOnExec(); err != nil {
		return err
	}
	go growDescriptorTable()
	reserveThreads()
	becomeSubreaper()

	k := &keeper{
		Options:    o,
		startedAt:  time.Now(),
		events:     make(chan func(), backlog),
		listeners:  map[string]*listener{},
		children:   map[string]*child{},
		running:    map[int]*child{},
		earlyExits: map[int]syscall.WaitStatus{},
		stops:      stopState{lingering: map[*child]struct{}{}},
	}
	var err error
	k.devNull, err = os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer k.devNull.Close()
	k.restarts.lastGood, err = openBinary(o.Executable)
	if err != nil {
		return err
	}
	k.roster, err = openRoster(o.Roster, o.Log)
	if err != nil {
		return fmt.Errorf("the roster of processes: %w", err)
	}
	defer k.roster.close()

	k.loop(exits)
	for name := range k.listeners {
		k.unlisten(name)
	}
	return k.shutdown.err
}

func (k *keeper) loop(exits <-chan os.Signal) {
	k.startController()
	for !k.finished() {
		select {
		case event := <-k.events:
			event()
			for range len(k.events) {
				next := <-k.events
				next()
			}
		case <-exits:
			k.reap()
		case sig := <-signals:
			k.handleSignal(sig)
		}
		k.replaceExitedController()
		k.advanceStops()
	}
}

// after runs f in the loop once a delay has passed.
func (k *keeper) after(delay time.Duration, f func()) *time.Timer {
	return time.AfterFunc(delay, func() { k.events <- f })
}

func (k *keeper) handleSignal(sig os.Signal) {
	switch sig {
	case syscall.SIGHUP:
		k.reloadPending = true
		k.forwardSignals()
	case syscall.SIGINT, syscall.SIGTERM:
		k.requestShutdown(sig.(syscall.Signal))
	case syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU:
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // what they do when not caught
	}
}

func (k *keeper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return
		case k.running[pid] != nil && status.Stopped():
			k.traceStopped(k.running[pid], status)
		case k.running[pid] != nil:
			k.childExited(k.running[pid], status)
		case k.controller != nil && pid == k.controller.pid:
			k.controllerExited(status)
		default:
			if k.spawning > 0 {
				k.earlyExits[pid] = status
			}
			k.stops.pollDue = true // it may be an orphan that a stop is waiting for
		}
	}
}

func (k *keeper) handleRequest(m *message) {
	reply := &message{}
	var err error
	switch m.Op {
	case opHello:
		reply.Protocol = protocol
		reply.Info = k.info()
	case opListen:
		reply.fds, err = k.listen(m.Socket)
	case opListening:
		if l := k.listeners[m.Socket.Name]; l != nil {
			reply.Socket = l.socket
		}
	case opUnlisten:
		k.unlisten(m.Socket.Name)
	case opReady:
		k.controllerReady()
	case opHeartbeat:
		k.heartbeat()
	case opFail:
		k.controller.failure = m.Error
	case opReplace:
		err = k.setUpgrade(string(m.Path))
	case opHandOver:
		k.controller.handedOver = true
	case opShutdown:
		k.controller.last = true
	case opList:
		k.list()
	case opResume:
		for _, c := range k.children {
			c.parked = false
			c.state = nil
		}
	case opSpawn:
		k.spawn(m)
		return
	case opTerminate, opKill, opBlob, opPark, opRelease:
		if c := k.children[m.Token]; c != nil {
			k.handleChildRequest(c, m)
		}
	default:
		err = fmt.Errorf("the keeper (%s) does not know %q; %s", k.Version, m.Op, renewKeeper)
	}
	k.reply(m.ID, reply, err)
}

func (k *keeper) info() Info {
	return Info{
		PID:          os.Getpid(),
		Version:      k.Version,
		StartedAt:    k.startedAt,
		Fresh:        !k.restarts.everReady,
		Crashed:      k.restarts.crashed,
		UpgradeError: k.restarts.upgradeError,
		Features:     allFeatures(),
	}
}

func (k *keeper) reply(id uint64, m *message, err error) {
	if id == 0 {
		return
	}
	m.Op = opReply
	m.ID = id
	if err != nil {
		m.Error = err.Error()
		m.Errno, _ = errors.AsType[syscall.Errno](err)
	}
	k.send(m)
}

// send never blocks. What a dead controller misses, the next gets from list.
func (k *keeper) send(m *message) {
	if k.controller != nil {
		k.controller.outgoing.add(m)
	}
}
