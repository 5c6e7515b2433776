// Package webhook turns signed HTTP deliveries into events.
package webhook

import (
	"errors"
	"maps"
	"net"
	"slices"
	"sync/atomic"

	"github.com/go-logr/logr"

	"harness/reconcile/source"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// pathPrefix is followed by the source's name.
const pathPrefix = "/hooks/"

// Sink takes verified deliveries in.
type Sink = source.Sink

// Handler serves the webhook sources of the latest snapshot.
type Handler struct {
	sink         Sink
	log          logr.Logger
	small, large *budget
	routes       atomic.Pointer[routes]
	port         atomic.Pointer[port]
}

// routes is immutable, so a request takes no lock to find its source.
type routes struct {
	snapshot *spec.Snapshot
	byName   map[string]*route
}

type route struct {
	*spec.Webhook
	protocol
	source string
	served bool  // enabled, and bound to a harness
	broken error // why nothing can be verified
	tally  *source.Tally
}

// port is the result of the last attempt to listen.
type port struct {
	addr net.Addr
	err  error
}

// New returns a handler with no sources.
func New(sink Sink, log logr.Logger) *Handler {
	h := &Handler{sink: sink, log: log, small: newBudget(smallBudget), large: newBudget(largeBudget)}
	h.routes.Store(&routes{snapshot: &spec.Snapshot{}})
	h.port.Store(&port{})
	return h
}

// Apply puts a snapshot's sources in force. Calls must not overlap.
func (h *Handler) Apply(s *spec.Snapshot) {
	old := h.routes.Load()
	next := &routes{snapshot: s, byName: make(map[string]*route, len(s.Webhooks))}
	for name, def := range s.Webhooks {
		r := &route{Webhook: def, source: string(event.KindWebhook) + "." + name, broken: def.Err}
		r.served = def.Enabled && len(s.Bound(r.source)) > 0
		if r.broken == nil {
			r.protocol, r.broken = protocolOf(def.Webhook, def.Key)
		}
		if before, ok := old.byName[name]; ok {
			r.tally = before.tally
		} else {
			r.tally = source.NewTally(r.source, h.log)
		}
		next.byName[name] = r
	}
	h.routes.Store(next)
}

// Listening records the address that is being served, or nil, and any failure to bind webhook_listen.
// Sources reports both.
func (h *Handler) Listening(addr net.Addr, err error) { h.port.Store(&port{addr, err}) }

var errNoPort = errors.New(`no port is open; set webhook_listen = "127.0.0.1:8787" under [server]`)

// Sources returns the status of every webhook source, by name.
func (h *Handler) Sources() []status.Source {
	rs, at := h.routes.Load(), *h.port.Load()
	if at.addr == nil && at.err == nil {
		at.err = errNoPort
	}
	scheme := "http://"
	if rs.snapshot.Server.WebhookTLSCertFile != "" {
		scheme = "https://"
	}
	sources := make([]status.Source, 0, len(rs.byName))
	for _, name := range slices.Sorted(maps.Keys(rs.byName)) {
		r := rs.byName[name]
		src := r.tally.Status(rs.snapshot, r.Enabled)
		src.Description = r.Description
		if at.addr != nil {
			src.URL = scheme + at.addr.String() + pathPrefix + name
		}
		switch {
		case !r.served:
		case r.broken != nil:
			src.State, src.LastError = status.SourceDown, r.broken.Error()
		case at.addr == nil:
			src.State, src.LastError = status.SourceDown, at.err.Error()
		case at.err != nil:
			src.State, src.LastError = status.SourceListening, at.err.Error()
		default:
			src.State = status.SourceListening
		}
		sources = append(sources, src)
	}
	return sources
}
