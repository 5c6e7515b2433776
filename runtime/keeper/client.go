package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrGone says that this controller can no longer reach the keeper's processes. The request may have been carried out.
var ErrGone = errors.New("the keeper has gone")

// Info describes the keeper to a controller that has just started.
type Info struct {
	PID       int       `json:"pid"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	// Fresh is set until a controller has called Ready.
	Fresh bool `json:"fresh,omitempty"`
	// Crashed is set when the controller before this one did not hand over.
	Crashed bool `json:"crashed,omitempty"`
	// UpgradeError says why the keeper went back from the binary last given to Replace.
	UpgradeError string `json:"upgrade_error,omitempty"`
	// Features lists what the keeper can do.
	Features []Feature `json:"features,omitempty"`
}

// ID tells this keeper from any other that has used the state directory.
func (i Info) ID() string { return fmt.Sprint(i.PID, " ", i.StartedAt.UnixNano()) }

// Command is a process to start, as the leader of a new session.
type Command struct {
	// Token names it, and is never used for another.
	Token     string
	Path, Dir string
	Argv, Env []string
	// Stdin, unless nil, is written to a pipe on descriptor 0, which is then closed.
	Stdin []byte
	// Pipes gives it pipes for stdout and stderr, and no terminal.
	Pipes bool
	// Stop and Grace say how the keeper stops it when no controller asks.
	Stop  StopPolicy
	Grace time.Duration
	// EndsTree has its descendants stopped when it exits.
	EndsTree bool
	// IgnoresHangUp starts it with SIGHUP ignored, so that its descendants outlive it.
	IgnoresHangUp bool
	Limits        Limits
	// Blob is kept for later controllers.
	Blob []byte
}

// Process is one that the keeper holds.
type Process struct {
	Token    string
	Identity Identity
	// Output is the caller's pollable copy of the PTY master, or of stdout and stderr.
	// It falls short when the caller has run out of descriptors.
	Output []*os.File
	Blob   []byte
	// Parked is set when the last controller to read its output left State with Park.
	Parked bool
	State  []byte
	Exit   *Exit
}

// Client is a controller's connection to its keeper. It is safe for concurrent
// use. Methods with no result do not wait, and do nothing for an unknown token.
type Client struct {
	wire wire
	info Info
	gone chan struct{}

	mu      sync.Mutex
	lastID  uint64
	replies map[uint64]chan *message
	held    []Process
	onExit  func(token string, e Exit)
}

// Connect takes up the socket that a controller inherits.
func Connect() (*Client, error) {
	var stat unix.Stat_t
	if unix.Fstat(controllerFD, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, errors.New("only the daemon starts a controller; run `harness daemon`")
	}
	conn, err := unixConn(os.NewFile(controllerFD, "keeper"))
	if err != nil {
		return nil, fmt.Errorf("connect to the keeper: %w", err)
	}
	go growDescriptorTable()
	go reserveThreads()
	c := &Client{wire: wire{conn: conn}, gone: make(chan struct{}), replies: map[uint64]chan *message{}}
	go c.receive()
	hello, err := c.call(&message{Op: opHello})
	if err != nil {
		return nil, err
	}
	if hello.Protocol != protocol {
		return nil, fmt.Errorf("the running keeper (%s) speaks protocol %d and this binary %d; %s",
			hello.Info.Version, hello.Protocol, protocol, renewKeeper)
	}
	c.info = hello.Info
	return c, nil
}

// receive must never wait for anything but the socket, because the keeper of 0.1.0 blocks until it is read.
func (c *Client) receive() {
	defer close(c.gone)
	for {
		m, err := c.wire.receive()
		if err != nil {
			return
		}
		c.mu.Lock()
		reply := c.replies[m.ID]
		onExit := c.onExit
		delete(c.replies, m.ID)
		if m.Op == opHeld {
			c.held = append(c.held, processOf(m))
		}
		c.mu.Unlock()
		if reply != nil {
			reply <- m
		} else if m.Op == opExit {
			onExit(m.Token, *m.Exit)
		}
	}
}

func (c *Client) call(m *message) (*message, error) {
	replies := make(chan *message, 1)
	c.mu.Lock()
	c.lastID++
	m.ID = c.lastID
	c.replies[m.ID] = replies
	c.mu.Unlock()
	if err := c.wire.send(m); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrGone, err)
	}
	select {
	case reply := <-replies:
		if reply.Error != "" {
			return nil, remoteError{reply.Error, reply.Errno}
		}
		return reply, nil
	case <-c.gone:
		return nil, ErrGone
	}
}

func (c *Client) do(m *message) error {
	_, err := c.call(m)
	return err
}

// send does not wait for a reply. It fails only when the keeper has gone, which Gone reports.
func (c *Client) send(m *message) { _ = c.wire.send(m) }

// Info describes the keeper as it was at Connect.
func (c *Client) Info() Info { return c.info }

// Gone is closed when the keeper has ended. The controller should then exit.
func (c *Client) Gone() <-chan struct{} { return c.gone }

// Listen returns a copy of the socket that the keeper holds under a name. Another
// address replaces the socket, unless it cannot be bound. A unix socket has mode
// 0600, takes the place of a stale one, and is removed when the keeper ends.
func (c *Client) Listen(name, network, address string) (net.Listener, error) {
	reply, err := c.call(&message{Op: opListen, Socket: socket{Name: name, Network: network, Address: text(address)}})
	if err != nil {
		return nil, err
	}
	if len(reply.fds) == 0 {
		return nil, fmt.Errorf("listen on %s: %w", address, syscall.EMFILE)
	}
	f := os.NewFile(uintptr(reply.fds[0]), address)
	defer f.Close()
	return net.FileListener(f)
}

// Listening returns the address that was given to Listen for the socket that the keeper holds under
// a name. It returns "" if there is none, or if the keeper is too old to say.
func (c *Client) Listening(name string) string {
	reply, err := c.call(&message{Op: opListening, Socket: socket{Name: name}})
	if err != nil {
		return ""
	}
	return string(reply.Socket.Address)
}

// Unlisten closes the keeper's copy of a socket.
func (c *Client) Unlisten(name string) error {
	return c.do(&message{Op: opUnlisten, Socket: socket{Name: name}})
}

// Ready says that this controller works. From then on it gets the keeper's SIGHUP,
// SIGINT and SIGTERM, also those that came earlier, so it must be handling them.
func (c *Client) Ready() error { return c.do(&message{Op: opReady}) }

// Heartbeat says that this controller is not stuck. A controller that calls it once must go on doing
// so every HeartbeatInterval, or the keeper kills it and starts another. If the first call comes
// before Ready, an upgrade counts as working only at the first call after Ready.
func (c *Client) Heartbeat() { c.send(&message{Op: opHeartbeat}) }

// Fail gives the reason why this controller is about to exit. At a fresh start Run
// returns it; later the keeper logs it and tries again.
func (c *Client) Fail(reason string) { c.send(&message{Op: opFail, Error: reason}) }

// Shutdown has the keeper exit once this controller has.
func (c *Client) Shutdown() error { return c.do(&message{Op: opShutdown}) }

// Replace names the next controller's executable. If that one ends or hangs before it
// works, the keeper goes back to the binary that worked, and says so in Info.
func (c *Client) Replace(executable string) error {
	return c.do(&message{Op: opReplace, Path: text(executable)})
}

// HandOver says that this controller's exit is meant. It returns when the keeper has all that was parked.
func (c *Client) HandOver() error { return c.do(&message{Op: opHandOver}) }

// List returns the processes that the keeper holds. Every exit that it does not
// show goes to onExit, which must not wait and may be called before List returns.
func (c *Client) List(onExit func(token string, e Exit)) ([]Process, error) {
	c.mu.Lock()
	c.onExit = onExit
	c.mu.Unlock()
	err := c.do(&message{Op: opList})
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held
	c.held = nil
	return held, err
}

// Resume has the keeper forget what was parked. Call it before reading any output.
func (c *Client) Resume() error { return c.do(&message{Op: opResume}) }

// Spawn starts a process, or returns the one that has this token already. Besides the errors of
// exec, it fails with ErrOldKeeper, and with EMFILE or EAGAIN when the daemon is near its limit on open
// files or on processes. The caller must have seen that the command's file systems answer: see helper.AwaitMounts.
func (c *Client) Spawn(cmd Command) (Process, error) {
	if err := c.info.require(cmd.requires()); err != nil {
		return Process{}, err
	}
	if err := checkDescriptorReserve(); err != nil {
		return Process{}, err
	}
	exec := execution{
		Path:  text(cmd.Path),
		Dir:   text(cmd.Dir),
		Argv:  convert[text](cmd.Argv),
		Env:   convert[text](cmd.Env),
		Pipes: cmd.Pipes,
		Stdin: cmd.Stdin != nil,
		Grace: cmd.Grace,

		Stop:          cmd.Stop,
		EndsTree:      cmd.EndsTree,
		IgnoresHangUp: cmd.IgnoresHangUp,
		Limits:        cmd.Limits,
	}
	reply, err := c.call(&message{Op: opSpawn, Token: cmd.Token, Blob: cmd.Blob, Exec: exec, body: cmd.Stdin})
	if err != nil {
		return Process{}, err
	}
	return processOf(reply), nil
}

func processOf(m *message) Process {
	p := Process{Token: m.Token, Identity: m.Identity, Blob: m.Blob, Parked: m.Parked, State: m.body, Exit: m.Exit}
	for _, fd := range m.fds {
		p.Output = append(p.Output, os.NewFile(uintptr(fd), "output"))
	}
	return p
}

// Terminate asks a tree to end. Its exit is reported once all of the tree has gone.
func (c *Client) Terminate(token string, how StopPolicy) {
	c.send(&message{Op: opTerminate, Token: token, Stop: how})
}

// Kill is Terminate with SIGKILL for the whole tree.
func (c *Client) Kill(token string) { c.send(&message{Op: opKill, Token: token}) }

// SetBlob replaces a process's blob.
func (c *Client) SetBlob(token string, blob []byte) {
	c.send(&message{Op: opBlob, Token: token, Blob: blob})
}

// Park leaves the state of a process's output for the next controller.
func (c *Client) Park(token string, state []byte) {
	c.send(&message{Op: opPark, Token: token, body: state})
}

// Release acknowledges an exit, after which the keeper forgets the process.
func (c *Client) Release(token string) { c.send(&message{Op: opRelease, Token: token}) }
