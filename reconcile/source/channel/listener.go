// Package channel turns the notifications of MCP servers into events.
package channel

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-logr/logr"

	"harness/reconcile/source"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// Sink accepts a channel's events, and stores its cursor.
type Sink interface {
	source.Sink
	// CatchUp fires the source's catch_up harnesses, because events may have been missed.
	CatchUp(source string)
	// Cursor returns what SaveCursor was last given, also by an earlier controller.
	Cursor(source string) string
	SaveCursor(source, cursor string)
}

// Listener keeps one connection to each channel that a harness binds.
type Listener struct {
	sink    Sink
	log     logr.Logger
	running sync.WaitGroup

	mu       sync.Mutex
	snapshot *spec.Snapshot
	entries  map[string]*entry
	closed   bool
}

// entry is a declared channel.
type entry struct {
	tally *source.Tally
	link  *link // nil while the channel is not in use
	// retired is closed once the previous link has let go of the cursor.
	retired <-chan struct{}
}

// errRetired ends the link of a channel that was changed or removed. Its session is not resumed.
var errRetired = errors.New("the channel was changed or removed")

// New returns a listener with no channels.
func New(sink Sink, log logr.Logger) *Listener {
	return &Listener{sink: sink, log: log, snapshot: &spec.Snapshot{}, entries: map[string]*entry{}}
}

// Apply connects and disconnects to match a snapshot, without waiting for
// either. A channel whose URL and headers are the same keeps its connection.
func (l *Listener) Apply(s *spec.Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	l.snapshot = s
	for name, e := range l.entries {
		if s.Channels[name] == nil {
			e.retire()
			delete(l.entries, name)
		}
	}
	for name, def := range s.Channels {
		full := string(event.KindChannel) + "." + name
		e := l.entries[name]
		if e == nil {
			e = &entry{tally: source.NewTally(full, l.log)}
			l.entries[name] = e
		}
		wanted := def.Enabled && def.Err == nil && len(s.Bound(full)) > 0
		if e.link != nil && (!wanted || e.link.client.url != def.URL || !maps.Equal(e.link.client.header, def.Header)) {
			e.retire()
		}
		if wanted && e.link == nil {
			l.connect(e, full, def)
		}
	}
}

func (e *entry) retire() {
	if e.link != nil {
		e.link.stop(errRetired)
		e.link, e.retired = nil, e.link.done
	}
}

func (l *Listener) connect(e *entry, name string, def *spec.Channel) {
	ctx, stop := context.WithCancelCause(context.Background())
	k := &link{
		source: name, sink: l.sink, log: l.log, tally: e.tally, stop: stop, done: make(chan struct{}),
		client: client{url: def.URL, header: def.Header}, state: status.SourceConnecting,
	}
	e.link = k
	previous := e.retired
	l.running.Go(func() {
		defer close(k.done)
		if previous != nil {
			<-previous
		}
		k.run(ctx)
	})
}

// Sources returns the status of every channel, by name.
func (l *Listener) Sources() []status.Source {
	l.mu.Lock()
	defer l.mu.Unlock()
	sources := make([]status.Source, 0, len(l.entries))
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e, def := l.entries[name], l.snapshot.Channels[name]
		src := e.tally.Status(l.snapshot, def.Enabled)
		src.Description, src.URL = def.Description, def.URL
		switch {
		case e.link != nil:
			e.link.describe(&src)
		case src.State == "":
			src.State, src.LastError = status.SourceDown, def.Err.Error()
		}
		sources = append(sources, src)
	}
	return sources
}

// Close disconnects and waits. Sessions are left open for the next controller to resume.
func (l *Listener) Close() {
	l.mu.Lock()
	l.closed = true
	for _, e := range l.entries {
		if e.link != nil {
			e.link.stop(nil)
		}
	}
	l.mu.Unlock()
	l.running.Wait()
}
