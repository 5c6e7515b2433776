package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// tortureSender delivers as a forge does: it sends each delivery again until it is acknowledged.
type tortureSender struct {
	t        *testing.T
	workers  sync.WaitGroup
	queue    chan string
	closed   atomic.Bool
	listener atomic.Value
	// disruption is odd while a fault may cut a request short, and changes with each such fault.
	disruption, refusals atomic.Int64

	mu   sync.Mutex
	sent int
	// acknowledged holds the run id of each delivery since the last take, or 0 if the reply that gave it was lost.
	acknowledged map[string]int
	pending      int
}

func newTortureSender(t *testing.T) *tortureSender {
	s := &tortureSender{t: t, queue: make(chan string, 1000), acknowledged: map[string]int{}}
	s.aim("")
	for range 3 {
		s.workers.Go(func() {
			for id := range s.queue {
				run := s.deliver(id)
				s.mu.Lock()
				s.acknowledged[id] = run
				s.pending--
				s.mu.Unlock()
			}
		})
	}
	return s
}

// aim sets the listener. Between daemons it is empty, since the port may be anyone's by then.
func (s *tortureSender) aim(listener string) { s.listener.Store(listener) }

// allow lets n more deliveries go out.
func (s *tortureSender) allow(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range n {
		s.sent, s.pending = s.sent+1, s.pending+1
		s.queue <- fmt.Sprint("d", s.sent)
	}
}

func (s *tortureSender) disrupt(fault func()) {
	s.disruption.Add(1)
	fault()
	s.disruption.Add(1)
}

func (s *tortureSender) deliver(id string) (run int) {
	for unanswered := false; !s.closed.Load(); {
		time.Sleep(25 * time.Millisecond)
		before, listener := s.disruption.Load(), s.listener.Load().(string)
		if listener == "" {
			continue
		}
		reply, err := postFaultHook(listener, id)
		switch {
		case err != nil:
			unanswered = true
			calm := before%2 == 0 && s.disruption.Load() == before
			if calm || errors.Is(err, syscall.ECONNREFUSED) && s.listener.Load() == listener {
				s.t.Errorf("delivery %s: %v", id, err)
			}
		case reply.Status == http.StatusServiceUnavailable:
			s.refusals.Add(1)
		case reply.Decision == "fired" && reply.Firings[0].Decision == "queued":
			return reply.Firings[0].RunID
		case reply.Decision == "duplicate" && unanswered:
			return 0
		default:
			s.t.Errorf("delivery %s got %+v", id, reply)
			return 0
		}
	}
	return 0
}

// take returns what has been acknowledged, once nothing is on its way.
func (s *tortureSender) take() (acknowledged map[string]int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending > 0 {
		return nil, false
	}
	acknowledged, s.acknowledged = s.acknowledged, map[string]int{}
	return acknowledged, true
}

func (s *tortureSender) total() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent
}

func (s *tortureSender) close() {
	s.closed.Store(true)
	close(s.queue)
	s.workers.Wait()
}
