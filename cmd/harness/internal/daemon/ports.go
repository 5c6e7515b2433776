package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"

	"harness/cmd/harness/internal/api"
	"harness/runtime/keeper"
)

// rebindEvery is how often a port that could not be bound is tried again.
const rebindEvery = 2 * time.Second

// port is a TCP listener that follows a key of [server].
type port struct {
	name      string
	keeper    *keeper.Client
	newServer func() *http.Server
	log       logr.Logger
	// report, if set, is told where the port is open, or nil, and what went wrong.
	report func(net.Addr, error)
	// resumes has the port serve the socket of an earlier controller while its own address cannot be bound.
	resumes bool
	// certificate is nil for plain HTTP. Each connection gets the one that is current.
	certificate atomic.Pointer[tls.Certificate]

	mu sync.Mutex
	// server serves socket, which was bound to address. Both are nil while the port is closed.
	server  *httpServer
	socket  *net.TCPListener
	address string
	err     error
	retry   *time.Timer
	closed  bool
	// retiring counts the servers that an edit has replaced, until their requests end.
	retiring sync.WaitGroup
}

// apply listens on address, or nowhere if that is "". If problem is not nil, or
// the address cannot be bound, what was being served goes on.
func (p *port) apply(address string, problem error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.applyLocked(address, problem)
}

// retryLocked tries an address again later, unless an edit comes first.
func (p *port) retryLocked(address string) {
	var timer *time.Timer
	timer = time.AfterFunc(rebindEvery, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.retry == timer {
			p.applyLocked(address, nil)
		}
	})
	p.retry = timer
}

func (p *port) applyLocked(address string, problem error) {
	p.retry = nil
	if p.closed {
		return
	}
	if problem == nil {
		problem = p.bind(address)
		if problem != nil {
			p.retryLocked(address)
		}
	}
	if problem != nil && (p.err == nil || p.err.Error() != problem.Error()) {
		p.log.Error(problem, "cannot listen", "listener", p.name)
	}
	p.err = problem
	if p.report != nil && p.server != nil {
		p.report(p.socket.Addr(), problem)
	} else if p.report != nil {
		p.report(nil, problem)
	}
}

func (p *port) bind(address string) error {
	if address == "" {
		return p.unlisten()
	}
	if p.server != nil && address == p.address {
		return nil
	}
	err := p.listen(address)
	if err == nil {
		return nil
	}
	if p.server == nil {
		p.resumeOrRelease()
	}
	if p.server == nil || !errors.Is(err, syscall.EADDRINUSE) || !isOnlyConflict(p.socket, address) {
		return err
	}
	// Our own socket is in the way, as when 127.0.0.1:80 becomes 0.0.0.0:80.
	previous := p.socket.Addr().String()
	if err := p.unlisten(); err != nil {
		return err
	}
	if err := p.listen(address); err != nil {
		return errors.Join(err, p.listen(previous))
	}
	return nil
}

// resumeOrRelease deals with a socket that the keeper holds from an earlier controller,
// on which connections would otherwise wait for good.
func (p *port) resumeOrRelease() {
	held := p.keeper.Listening(p.name)
	if held == "" || !p.resumes || p.listen(held) != nil {
		_ = p.unlisten() // it fails only when the keeper has gone
	}
}

func (p *port) listen(address string) error {
	listener, err := p.keeper.Listen(p.name, "tcp", address)
	if err != nil {
		return err
	}
	p.retire()
	p.server = serve(p.newServer(), maybeTLS{Listener: listener, port: p})
	p.socket = listener.(*net.TCPListener)
	p.address = address
	p.log.Info("listening", "listener", p.name, "address", listener.Addr().String())
	return nil
}

func (p *port) unlisten() error {
	if err := p.keeper.Unlisten(p.name); err != nil {
		return err
	}
	p.retire()
	return nil
}

// retire closes the socket, and lets the requests in progress finish.
func (p *port) retire() {
	if p.server == nil {
		return
	}
	p.server.stopAccepting()
	p.retiring.Go(p.server.close)
	p.server = nil
	p.socket = nil
}

// isOnlyConflict reports whether address could be bound if ours were closed. It finds out without closing
// it, by binding a second socket while both have SO_REUSEPORT, which another program's socket still refuses.
func isOnlyConflict(ours *net.TCPListener, address string) bool {
	wanted, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || wanted.Port != ours.Addr().(*net.TCPAddr).Port {
		return false
	}
	raw, err := ours.SyscallConn()
	if err != nil {
		return false
	}
	setReusePort(raw, 1)
	defer setReusePort(raw, 0)
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		setReusePort(raw, 1)
		return nil
	}}
	second, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return false
	}
	second.Close()
	return true
}

// setReusePort ignores a failure, which makes the bind that follows fail.
func setReusePort(socket syscall.RawConn, value int) {
	_ = socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, value) })
}

// status is nil for a port that is not named.
func (p *port) status() *api.Listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server == nil && p.err == nil {
		return nil
	}
	l := &api.Listener{Name: p.name}
	if p.err != nil {
		l.Error = p.err.Error()
	}
	if p.server != nil {
		l.URL = "http://"
		if p.certificate.Load() != nil {
			l.URL = "https://"
		}
		l.URL += p.socket.Addr().String()
	}
	return l
}

func (p *port) close() {
	p.mu.Lock()
	p.closed = true
	server := p.server
	p.mu.Unlock()
	if server != nil {
		server.close()
	}
	p.retiring.Wait()
}
