// Package notify sends alerts to programs and URLs. An alert is on disk before
// it is sent and stays there until it has been, so each arrives at least once.
package notify

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/renameio/v2"

	"harness/reconcile/source"
	"harness/runtime/output"
	"harness/schema"
	"harness/spec"
	"harness/status"
)

// closeGrace is how long Close lets alerts go out. The rest wait for the next start.
const closeGrace = 2 * time.Second

// Message is one alert. Text is the daemon's own words, never a run's output or a payload.
type Message struct {
	Text    string       `json:"text"`
	Alert   schema.Alert `json:"alert"`
	Harness string       `json:"harness,omitempty"`
	RunID   int64        `json:"run_id,omitempty"`
	At      time.Time    `json:"at"`
}

// Sender delivers alerts, one at a time to each notifier.
type Sender struct {
	log     logr.Logger
	wake    chan struct{}
	abort   context.CancelFunc
	running sync.WaitGroup

	saving sync.Mutex // keeps writes of the outbox in order
	path   string     // "" when the file is not ours to write

	mu       sync.Mutex
	snapshot *spec.Snapshot // nil until Apply
	early    []Message      // sent before Apply
	queues   map[string]*queue
	dirty    bool
	closing  bool
}

// New picks up whatever an earlier controller left in the outbox.
func New(outboxPath string, log logr.Logger) *Sender {
	queues, err := readOutbox(outboxPath)
	if err != nil {
		log.Error(err, "cannot read the pending alerts", "file", outboxPath)
	}
	if errors.Is(err, schema.ErrNewer) {
		outboxPath = ""
	}
	ctx, abort := context.WithCancel(context.Background())
	s := &Sender{log: log, path: outboxPath, queues: queues, wake: make(chan struct{}, 1), abort: abort}
	s.running.Go(func() { s.loop(ctx) })
	return s
}

// Apply puts a snapshot's notifiers in force. One that was edited is tried again at once.
func (s *Sender) Apply(snapshot *spec.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.queues {
		switch def := snapshot.Notifiers[name]; {
		case def == nil:
			delete(s.queues, name)
			s.dirty = true
		case s.snapshot != nil && def != s.snapshot.Notifiers[name]:
			q.failures, q.retryAt = 0, time.Time{}
		}
	}
	s.snapshot = snapshot
	for _, m := range s.early {
		s.addLocked(m)
	}
	s.early = nil
	s.poke()
}

// Send queues a message for the notifiers that ask for its alert. It never blocks.
func (s *Sender) Send(m Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot == nil {
		s.early = append(s.early, m)
		return
	}
	s.addLocked(m)
}

func (s *Sender) addLocked(m Message) {
	for name, def := range s.snapshot.Notifiers {
		if !slices.Contains(def.On, m.Alert) {
			continue
		}
		if s.queues[name] == nil {
			s.queues[name] = &queue{}
		}
		m.Text = s.maskLocked(m.Text)
		if s.queues[name].add(m, wallNow()) {
			s.log.Info("the oldest pending alert was dropped", "level", "warn", "notifier", name)
		}
		s.dirty = true
		s.poke()
	}
}

func (s *Sender) maskLocked(text string) string {
	return output.Printable(output.NewMasker(s.snapshot.Secrets).String(text))
}

// wallNow has no monotonic reading, so it compares the same before and after the outbox.
func wallNow() time.Time { return time.Now().Round(0) }

// Notifiers returns the status of every notifier, by name.
func (s *Sender) Notifiers() []status.Notifier {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot == nil {
		return nil
	}
	var all []status.Notifier
	for _, name := range slices.Sorted(maps.Keys(s.snapshot.Notifiers)) {
		n := status.Notifier{Name: name}
		if q := s.queues[name]; q != nil {
			n.Pending, n.LastSent, n.LastError = q.pending(), q.LastSent, q.LastError
		}
		if err := s.snapshot.Notifiers[name].Err; err != nil {
			n.LastError = err.Error()
		}
		all = append(all, n)
	}
	return all
}

// Close gives due alerts a moment to go out, and saves the rest.
func (s *Sender) Close() {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.poke()
	deadline := time.AfterFunc(closeGrace, s.abort)
	s.running.Wait()
	deadline.Stop()
	s.abort()
	s.Flush()
}

func (s *Sender) poke() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Sender) loop(ctx context.Context) {
	for ctx.Err() == nil {
		again, finished := s.dispatch(ctx)
		s.Flush()
		if finished {
			return
		}
		var timer <-chan time.Time
		if !again.IsZero() {
			timer = time.After(time.Until(again))
		}
		select {
		case <-s.wake:
		case <-timer:
		case <-ctx.Done():
		}
	}
}

// dispatch starts the deliveries that are due, and says when to look again.
func (s *Sender) dispatch(ctx context.Context) (again time.Time, finished bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	finished = s.closing
	if s.snapshot == nil {
		return again, finished
	}
	for name, q := range s.queues {
		e, at := q.next(wallNow())
		again = sooner(again, at)
		if e != nil {
			q.sending = true
			to, p := s.snapshot.Notifiers[name], payload{e.Message, e.Count}
			s.running.Go(func() { s.send(ctx, to, q, e, p) })
		}
		finished = finished && !q.sending
	}
	return again, finished
}

func (s *Sender) send(ctx context.Context, to *spec.Notify, q *queue, e *entry, p payload) {
	s.Flush()
	err := deliver(ctx, to, p)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.poke()
	q.sending, s.dirty = false, true
	switch {
	case err == nil:
		q.sent(e, p.Count, wallNow())
	case ctx.Err() == nil:
		q.failures++
		q.LastError, q.retryAt = s.maskLocked(err.Error()), wallNow().Add(source.Backoff(q.failures))
		if q.failures == 1 {
			s.log.Info("cannot send an alert; it will be tried again", "level", "warn", "notifier", to.Name, "reason", q.LastError)
		}
	}
}

// Flush returns once the alerts sent so far are in the outbox. If the disk is
// full they still go out from memory.
func (s *Sender) Flush() {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	if !s.dirty || s.path == "" {
		s.mu.Unlock()
		return
	}
	data, err := json.Marshal(outbox{Version: outboxVersion, Queues: s.queues})
	s.dirty = false
	s.mu.Unlock()
	if err == nil {
		err = renameio.WriteFile(s.path, data, 0o600, renameio.WithTempDir(filepath.Dir(s.path)))
	}
	if err != nil {
		s.log.Error(err, "cannot save the pending alerts")
		s.mu.Lock()
		s.dirty = true
		s.mu.Unlock()
	}
}
