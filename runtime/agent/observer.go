package agent

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"
)

const (
	// debounce gathers a burst of writes into one refresh. It also lets a new controller register all its
	// processes before any session is attributed.
	debounce = 100 * time.Millisecond
	// retry is the interval of polling, where no file event will come.
	retry = time.Second
	// maxJustEnded is how many ended sessions are remembered, so that none is credited to the next run.
	maxJustEnded = 64
)

// Observer follows the transcripts of running agents. It reads them only when a file changes.
type Observer struct {
	log                   logr.Logger
	onChange              func(token string, t Totals)
	ambiguous, unreadable atomic.Int64

	mu         sync.Mutex
	inbox      []func()
	wake       chan struct{}
	stop, done chan struct{}
	closeOnce  sync.Once

	// The rest belongs to the goroutine.
	watches   map[string]*watch
	notifier  *fsnotify.Watcher
	followers map[string]map[*watch]struct{}
	due       map[*watch]time.Time
	timer     *time.Timer
	wakeAt    time.Time
	justEnded []string
	warned    bool
}

// NewObserver starts an observer, which calls onChange from its one goroutine.
func NewObserver(log logr.Logger, onChange func(token string, t Totals)) *Observer {
	o := &Observer{
		log: log, onChange: onChange, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
		watches: map[string]*watch{}, followers: map[string]map[*watch]struct{}{}, due: map[*watch]time.Time{},
		timer: time.NewTimer(retry),
	}
	o.timer.Stop()
	go o.run()
	return o
}

// Watch begins to follow a process, and returns at once. Totals count from
// s.Started, so a new controller arrives at the same figures.
func (o *Observer) Watch(token string, s Subject) {
	o.post(func() {
		if a, ok := For(s.Kind); ok && o.watches[token] == nil {
			w := newWatch(o, token, s, a)
			o.watches[token] = w
			o.schedule(w, debounce)
			for _, v := range s.Claims.Visits {
				o.visit(w, v)
			}
		}
	})
}

// Finish reads an ended process's transcripts to their end, and stops following it.
func (o *Observer) Finish(token string) Totals {
	reply := make(chan Totals, 1)
	o.post(func() {
		w := o.watches[token]
		if w == nil {
			reply <- Totals{}
			return
		}
		o.readToEnd(w)
		delete(o.watches, token)
		// Some CLIs keep whole seconds, in which one run can end and the next begin.
		o.justEnded = slices.AppendSeq(o.justEnded, maps.Keys(w.topSessions()))
		o.justEnded = o.justEnded[max(0, len(o.justEnded)-maxJustEnded):]
		reply <- w.totals()
	})
	select {
	case t := <-reply:
		return t
	case <-o.done:
		return Totals{}
	}
}

// readToEnd is the last refresh of each of a process's watches.
func (o *Observer) readToEnd(w *watch) {
	for _, member := range w.family() {
		member.final = true
	}
	for _, member := range w.family() {
		o.refresh(member)
	}
	if w.adapter.formerRoot == nil || !w.Single || len(w.topSessions()) > 0 || exists(w.Root) {
		return
	}
	if v := o.visit(w, Visit{Root: w.adapter.formerRoot(w.Workdir), Dir: w.Workdir}); v != nil {
		v.Single = true
		o.refresh(v)
	}
}

// Stats returns the counts since the observer started.
func (o *Observer) Stats() Stats {
	return Stats{Ambiguous: o.ambiguous.Load(), Unreadable: o.unreadable.Load()}
}

// Close stops the observer; onChange is not called once it has returned.
func (o *Observer) Close() {
	o.closeOnce.Do(func() { close(o.stop) })
	<-o.done
}

func (o *Observer) post(job func()) {
	o.mu.Lock()
	o.inbox = append(o.inbox, job)
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *Observer) drain() {
	o.mu.Lock()
	jobs := o.inbox
	o.inbox = nil
	o.mu.Unlock()
	for _, job := range jobs {
		job()
	}
}

func (o *Observer) run() {
	defer close(o.done)
	for {
		var events <-chan fsnotify.Event
		var overflow <-chan error
		if o.notifier != nil {
			events, overflow = o.notifier.Events, o.notifier.Errors
		}
		select {
		case <-o.stop:
			o.drain()
			if o.notifier != nil {
				_ = o.notifier.Close()
			}
			return
		case <-o.wake:
			o.drain()
		case e := <-events:
			o.dispatch(e)
		case err := <-overflow:
			o.log.V(1).Info("file events were lost, so every transcript is looked at", "error", err)
			for _, w := range o.allWatches() {
				w.changed = nil
				o.schedule(w, debounce)
			}
		case now := <-o.timer.C:
			o.drain()
			o.wakeAt = time.Time{}
			for _, w := range o.watches {
				switch {
				case w.pid == 0:
				case w.nextInspection().After(now):
					o.wakeBy(w.nextInspection())
				default:
					o.inspect(w)
				}
			}
			for w, at := range o.due {
				if !at.After(now) {
					o.refresh(w)
				}
			}
			for _, at := range o.due {
				o.wakeBy(at)
			}
		}
	}
}

// schedule asks for a refresh of w within d.
func (o *Observer) schedule(w *watch, d time.Duration) {
	at := time.Now().Add(d)
	if planned, ok := o.due[w]; !ok || at.Before(planned) {
		o.due[w] = at
		o.wakeBy(at)
	}
}

func (o *Observer) wakeBy(at time.Time) {
	if o.wakeAt.IsZero() || at.Before(o.wakeAt) {
		o.wakeAt = at
		o.timer.Reset(time.Until(at))
	}
}

func (o *Observer) allWatches() (all []*watch) {
	for _, w := range o.watches {
		all = append(append(all, w), w.visits...)
	}
	return all
}

// peersOf returns the watches that could claim the same sessions as w, itself included.
func (o *Observer) peersOf(w *watch) []*watch {
	peers := slices.DeleteFunc(o.allWatches(), func(peer *watch) bool { return peer.Kind != w.Kind || peer.Root != w.Root })
	if !w.adapter.recordsDirs() {
		return peers
	}
	outermost := w
	for _, peer := range peers {
		if peer.worksAbove(outermost.Workdir) {
			outermost = peer
		}
	}
	return slices.DeleteFunc(peers, func(peer *watch) bool { return peer.Workdir != w.Workdir && !outermost.worksAbove(peer.Workdir) })
}

// refresh brings w up to date, together with its peers.
func (o *Observer) refresh(w *watch) {
	peers := o.peersOf(w)
	for _, peer := range peers {
		delete(o.due, peer)
		peer.retrying = false
		peer.discover()
	}
	o.attribute(peers)
	for _, peer := range peers {
		peer.store.read(peer.final)
		if peer.final {
			continue
		}
		if peer.retrying {
			o.schedule(peer, retry)
		}
		if t := peer.lead.totals(); !reflect.DeepEqual(t, peer.lead.reported) {
			peer.lead.reported = t
			o.onChange(peer.token, t)
		}
	}
}
