package webhook

import (
	"container/list"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxConnections keeps unauthenticated clients from using up the controller's descriptors.
const maxConnections = 1024

// Tune sets the limits of a server that is open to unauthenticated clients.
func (h *Handler) Tune(s *http.Server) {
	s.ReadHeaderTimeout = 10 * time.Second
	// No forge waits longer than this for its answer.
	s.ReadTimeout = 30 * time.Second
	s.WriteTimeout = time.Minute
	s.IdleTimeout = time.Minute
	s.MaxHeaderBytes = 16 << 10
	// HTTP/2 buffers bodies ahead of the handler, where no budget sees them.
	s.Protocols = new(http.Protocols)
	s.Protocols.SetHTTP1(true)
	// Every port scan would otherwise log a failed handshake.
	s.ErrorLog = log.New(io.Discard, "", 0)

	open := &connections{places: map[net.Conn]*list.Element{}}
	next := s.ConnState
	s.ConnState = func(c net.Conn, state http.ConnState) {
		if stale := open.track(c, state); stale != nil {
			// Closing TLS writes to the peer, which must not hold up the accept loop.
			go func() { _ = stale.Close() }()
		}
		if next != nil {
			next(c, state)
		}
	}
}

// connections orders the open connections by when each last made progress.
type connections struct {
	mu     sync.Mutex
	order  list.List
	places map[net.Conn]*list.Element
}

// track records a change of state, and returns a connection to close if there are too many.
func (cs *connections) track(c net.Conn, state http.ConnState) (stale net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	place, known := cs.places[c]
	switch {
	case state == http.StateNew:
		cs.places[c] = cs.order.PushBack(c)
		if cs.order.Len() > maxConnections {
			stale, _ = cs.order.Remove(cs.order.Front()).(net.Conn)
			delete(cs.places, stale)
		}
	case !known:
	case state == http.StateActive || state == http.StateIdle:
		cs.order.MoveToBack(place)
	default:
		cs.order.Remove(place)
		delete(cs.places, c)
	}
	return stale
}
