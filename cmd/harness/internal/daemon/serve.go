package daemon

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"harness/runtime/keeper"
)

const (
	// When a server closes, a connection that is new or was just used gets this
	// long to send a request, and a request in progress gets requestGrace.
	newGrace     = time.Second
	idleGrace    = 50 * time.Millisecond
	requestGrace = 10 * time.Second
)

// httpServer is an HTTP server on one listener. Unlike http.Server.Shutdown, its close
// answers a request that arrives on a connection which it has already accepted.
type httpServer struct {
	server   *http.Server
	listener net.Listener
	served   chan struct{}
	closing  atomic.Bool

	mu sync.Mutex
	// busyUntil says how long each connection may hold up a close; zero is while its request lasts.
	busyUntil map[net.Conn]time.Time
}

func serve(server *http.Server, listener net.Listener) *httpServer {
	s := &httpServer{
		server:    server,
		listener:  listener,
		served:    make(chan struct{}),
		busyUntil: map[net.Conn]time.Time{},
	}
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.closing.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	// Its own messages quote what strangers send, and any of them could fill the log.
	server.ErrorLog = log.New(io.Discard, "", 0)
	connState := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		s.track(conn, state)
		if connState != nil {
			connState(conn, state)
		}
	}
	go func() {
		defer close(s.served)
		_ = server.Serve(listener) // it ends when the listener is closed
	}()
	return s
}

func (s *httpServer) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state {
	case http.StateNew:
		s.busyUntil[conn] = time.Now().Add(newGrace)
	case http.StateActive:
		s.busyUntil[conn] = time.Time{}
	case http.StateIdle:
		s.busyUntil[conn] = time.Now().Add(idleGrace)
	case http.StateHijacked, http.StateClosed:
		delete(s.busyUntil, conn)
	}
}

func (s *httpServer) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, until := range s.busyUntil {
		if until.IsZero() || time.Now().Before(until) {
			return true
		}
	}
	return false
}

// stopAccepting leaves new connections waiting on the keeper's copy of the socket.
func (s *httpServer) stopAccepting() {
	s.closing.Store(true)
	_ = s.listener.Close()
	<-s.served
}

func (s *httpServer) close() {
	s.stopAccepting()
	deadline := time.Now().Add(requestGrace)
	for s.busy() && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	_ = s.server.Close()
}

// ownerOnly accepts connections from this user and from root, whom no mode would keep out.
type ownerOnly struct{ net.Listener }

func (l ownerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if uid, err := keeper.PeerUID(conn.(*net.UnixConn)); err == nil && (uid == os.Getuid() || uid == 0) {
			return conn, nil
		}
		_ = conn.Close()
	}
}
