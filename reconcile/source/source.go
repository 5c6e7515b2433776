// Package source holds what webhooks and channels have in common: where their
// events go, and how they account for them.
package source

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// Sink takes events in. Deliver applies match and exclude, the duplicate check
// (on deliveryID, unless it is "") and admission, and returns once the firings
// are on disk. After an error the event can be offered again.
type Sink interface {
	Deliver(ctx context.Context, e *event.Envelope, deliveryID string) (status.Delivery, error)
}

// Outcome says why an event was refused before any filter saw it.
type Outcome string

// The outcomes that are counted beside the decisions.
const (
	Unauthorized Outcome = "unauthorized"
	TooLarge     Outcome = "too_large"
	TooSlow      Outcome = "too_slow"
	Unavailable  Outcome = "unavailable"
	Dropped      Outcome = "dropped"
)

// EventOutcomes lists all that a Tally counts.
var EventOutcomes = []string{
	string(status.Fired), string(status.Ignored), string(status.Duplicate),
	string(Unauthorized), string(TooLarge), string(TooSlow), string(Unavailable), string(Dropped),
}

// warnInterval is how long a warning is not repeated, so that strangers cannot fill the log.
const warnInterval = time.Minute

// Tally counts one source's events. It is safe for concurrent use.
type Tally struct {
	name string
	log  logr.Logger

	mu        sync.Mutex
	events    map[string]int64
	lastEvent time.Time
	lastError string
	warned    map[Outcome]time.Time
}

// NewTally returns the tally of a source such as "webhook.ci".
func NewTally(name string, log logr.Logger) *Tally {
	return &Tally{name: name, log: log, events: map[string]int64{}, warned: map[Outcome]time.Time{}}
}

// Decided counts an accepted event, and clears the last error.
func (t *Tally) Decided(d status.Decision, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events[string(d)]++
	t.lastEvent, t.lastError = at, ""
}

// Refused counts a refused event. The reason is shown and logged, so it must hold nothing that the sender wrote.
func (t *Tally) Refused(o Outcome, why string) {
	t.mu.Lock()
	t.events[string(o)]++
	t.lastError = why
	warn := time.Since(t.warned[o]) > warnInterval
	if warn {
		t.warned[o] = time.Now()
	}
	t.mu.Unlock()
	if warn {
		t.log.Info("event refused", "level", "warn", "source", t.name, "outcome", string(o), "reason", why)
	}
}

// Status returns all that the tally and the snapshot know. Its State is empty
// when the source is in use, for the caller to fill in.
func (t *Tally) Status(s *spec.Snapshot, enabled bool) status.Source {
	t.mu.Lock()
	src := status.Source{
		Name:      t.name,
		Harnesses: []string{},
		LastEvent: t.lastEvent,
		LastError: t.lastError,
		Events:    maps.Clone(t.events),
	}
	t.mu.Unlock()
	for _, h := range s.Bound(t.name) {
		src.Harnesses = append(src.Harnesses, h.Name)
	}
	switch {
	case !enabled:
		src.State = status.SourceDisabled
	case len(src.Harnesses) == 0:
		src.State = status.SourceUnbound
	}
	return src
}
