package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// ownership says whether a session belongs to the watched process.
type ownership int

const (
	undecided ownership = iota
	own
	foreign
)

// session is one conversation in a CLI's store, as one watch knows it.
type session struct {
	// name is its file, or its id in a database.
	name string
	id   string
	// parent is the id of the session whose sub-agent this is.
	parent string
	// dir is "" where the CLI does not record it.
	dir               string
	created, modified time.Time
	size              int64
	ownership         ownership
	// contested says that someone else's CLI was at work in dir when the session appeared.
	contested bool
}

// store is where a CLI keeps its transcripts.
type store interface {
	// concerns reports whether a change at path may matter.
	concerns(path string) bool
	// discover brings the watch's sessions up to date with changed paths; nil means any may have.
	discover(changed map[string]struct{}, final bool)
	// read adds what is new in the watch's own sessions to its tally.
	read(final bool)
}

// watch follows one process in one place. Only the observer's goroutine touches it.
type watch struct {
	Subject
	token    string
	observer *Observer
	adapter  *Adapter
	store    store
	// root is Root with its links resolved.
	root     string
	sessions map[string]*session
	// dirs are the directories whose changes are reported.
	dirs map[string]struct{}
	// changed holds the paths to read again; nil means all of them.
	changed map[string]struct{}
	// final is set for the last refresh, once the process has ended.
	final bool

	stream *tail
	// ids are the sessions that the stream has named.
	ids                  map[string]bool
	recorded, streamed   *tally
	transcript           string
	lastActivity         time.Time
	reported             Totals
	complained, retrying bool

	lastRecorded, lastStreamed lastMessage

	// lead is the watch of the place in which the process started, and holds the totals. It may be this one.
	lead *watch
	// visits are a lead's watches of other places, and left is a visit's Until.
	visits []*watch
	left   time.Time
	pid    int
	// launches holds the pid of each CLI that was seen in the process's tree, other than below another.
	launches  map[int]bool
	inspected time.Time
	// lostRecords is set once a part of the process's own transcripts could not be read.
	lostRecords bool
}

func newWatch(o *Observer, token string, s Subject, a *Adapter) *watch {
	w := &watch{Subject: s, token: token, observer: o, adapter: a, sessions: map[string]*session{}, dirs: map[string]struct{}{}}
	w.lead = w
	if s.Resumes != nil {
		w.addResumed(s.Resumes.ID)
	}
	// A time that was written down with less precision must not seem to precede the start.
	if a.database != nil {
		w.store = &database{watch: w, format: a.database, cursors: map[string]int64{}}
		w.Started = s.Started.Truncate(a.database.unit)
	} else {
		w.store = &files{watch: w, format: a.files, logs: map[string]*logFile{}, sought: map[string]string{}}
		w.Started = s.Started.Truncate(time.Millisecond)
	}
	w.recorded = newTally(w.Started)
	w.recorded.earlierCosts = s.EarlierCosts
	w.streamed = newTally(time.Time{})
	if zone, err := time.LoadLocation(strings.TrimPrefix(s.Zone, ":")); err == nil && s.Zone != "" {
		w.recorded.zone, w.streamed.zone = zone, zone
	}
	if s.Stream != "" && a.stream != nil {
		w.stream = &tail{path: resolve(s.Stream), checked: true}
	}
	return w
}

// notice takes a file event, and reports whether it matters.
func (w *watch) notice(path string) bool {
	_, above := within(path, w.root)
	if w.stream != nil && path != w.stream.path && !above {
		_, above = within(path, w.stream.path)
	}
	switch {
	case above && (w.adapter.database == nil || path != w.root):
		w.changed = nil
	case w.store.concerns(path) || w.stream != nil && path == w.stream.path:
		if w.changed != nil {
			w.changed[path] = struct{}{}
		}
	default:
		return false
	}
	return true
}

// discover reads the stream and finds the sessions that may be this process's.
func (w *watch) discover() {
	changed := w.changed
	if w.final {
		changed = nil // events may still be on their way
	}
	w.changed = map[string]struct{}{}
	stale := map[string]struct{}{}
	if changed == nil {
		w.root = resolve(w.Root)
		stale, w.dirs = w.dirs, stale
	}
	if w.stream != nil {
		if changed == nil {
			w.follow(filepath.Dir(w.stream.path))
		}
		w.readStream()
	}
	w.store.discover(changed, w.final)
	for dir := range stale {
		if _, kept := w.dirs[dir]; !kept {
			w.observer.unfollow(w, dir)
		}
	}
}

// follow asks for the changes in dir or, while that is missing, in the nearest directory above it.
func (w *watch) follow(dir string) {
	if w.final {
		return
	}
	if !exists(dir) && dir != filepath.Dir(dir) {
		w.follow(filepath.Dir(dir))
		// It may have appeared before the one above was followed.
		if !exists(dir) {
			return
		}
	}
	w.dirs[dir] = struct{}{}
	w.observer.follow(w, dir)
}

func (w *watch) readStream() {
	w.countUnreadable(w.stream.read(w.final, func(line gjson.Result) bool {
		// Not every CLI dates its lines.
		if id := w.adapter.stream(line, w.streamed, w.stream.info.ModTime()); id != "" && !w.ids[id] {
			put(&w.ids, strings.Clone(id), true)
		}
		if m, ok := w.adapter.streamMessage(line); ok {
			m.at = time.Time{} // the lines are in order, and only some are dated
			w.lastStreamed.take(m)
		}
		return true
	}))
}

// awaitsID reports whether the process has yet to say which session is its own.
func (w *watch) awaitsID() bool { return w.stream != nil && w.stream.offset == 0 && !w.final }

// countUnreadable counts what could not be read.
func (w *watch) countUnreadable(bad int64, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		bad++
		if !w.complained {
			w.observer.log.Info("cannot read an agent's transcript", "level", "warn", "kind", w.Kind, "error", err.Error())
			w.complained = true
		}
	}
	w.observer.unreadable.Add(bad)
}

func (w *watch) totals() Totals {
	t := combine(w.recorded, w.streamed)
	if w.hasUnstreamedSession() {
		// The stream's cost is only a part of the whole.
		t.CostUSD = w.recorded.totals().CostUSD
	}
	for _, member := range w.family() {
		t.Transcript = cmp.Or(t.Transcript, member.transcript)
		t.LastActivity = later(t.LastActivity, member.lastActivity)
	}
	t.Sessions = max(len(w.topSessions()), len(w.ids))
	t.Claims, t.Ambiguous = w.claims(), w.Claims.Ambiguous
	if w.final {
		t.Ending = w.ending(t)
	}
	t.Gap = w.gap(t)
	return t
}

// topSessions returns, by name, the sessions that the process owns in any place. It leaves out those of sub-agents.
func (w *watch) topSessions() map[string]*session {
	top := map[string]*session{}
	for _, member := range w.family() {
		for name, s := range member.sessions {
			if s.ownership == own && s.parent == "" {
				top[name] = s
			}
		}
	}
	return top
}
