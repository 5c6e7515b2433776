package agent

import (
	"reflect"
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

// Observer follows the transcripts of running agents. It works only when a file changes.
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
			o.watches[token] = newWatch(o, token, s, a)
			o.schedule(o.watches[token], debounce)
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
		w.final = true
		o.refresh(w)
		delete(o.watches, token)
		delete(o.due, w)
		// Some CLIs keep whole seconds, in which one run can end and the next begin.
		for name, s := range w.sessions {
			if s.ownership == own {
				o.justEnded = append(o.justEnded, name)
			}
		}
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
			for _, w := range o.watches {
				w.changed = nil
				o.schedule(w, debounce)
			}
		case now := <-o.timer.C:
			o.drain()
			o.wakeAt = time.Time{}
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

// refresh brings w up to date, together with the watches that could claim the same sessions.
func (o *Observer) refresh(w *watch) {
	var peers []*watch
	for _, peer := range o.watches {
		dirsUnknown := w.adapter.database != nil && !w.adapter.database.hasDirs
		if peer.Kind == w.Kind && peer.Root == w.Root && (peer.Workdir == w.Workdir || dirsUnknown) {
			peers = append(peers, peer)
		}
	}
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
		if t := peer.totals(); !reflect.DeepEqual(t, peer.reported) {
			peer.reported = t
			o.onChange(peer.token, t)
		}
	}
}
