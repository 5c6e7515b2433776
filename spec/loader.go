package spec

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/lastgood"
	"harness/spec/watch"
)

const (
	// Some saves send no event: those on network mounts, through a hard link, or
	// by renaming a directory far above. A slow poll of a few paths at a time finds them.
	pollEvery = 10 * time.Second
	pollBatch = 48
	// blindPollEvery is for when the system has no watches to give.
	blindPollEvery = time.Second
	// copyDelay lets the processes of a save start before its copy takes the disk.
	copyDelay = 250 * time.Millisecond
)

// Loader keeps the desired state in step with the files.
type Loader struct {
	publish func(*Snapshot)
	wake    chan struct{}
	stop    chan struct{}
	stopped chan struct{}
	closing sync.Once

	mu       sync.Mutex // guards the rest, and is held while publishing
	c        *config
	watching bool
	nextPoll time.Time
	unpolled []string
	logged   map[string]bool
}

// Open publishes a first snapshot and then watches for saves. Calls of publish
// come in order, never at once, and must not call the Loader.
func Open(o Options, publish func(*Snapshot)) (*Loader, error) {
	copies, damaged, err := lastgood.ReadAll(o.LastGood)
	if err != nil {
		return nil, fmt.Errorf("last-good config: %w", err)
	}
	c := newConfig(o)
	c.copies = lastgood.NewWriter(o.LastGood, o.Log)
	for _, path := range damaged {
		c.copies.SetAside(path)
	}
	l := &Loader{publish: publish, c: c, wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	l.setWatching(true)

	c.starting = true
	c.begin(false)
	c.restore(copies)
	c.pass(hints{all: true})
	if !o.Restarted {
		c.awaitRemovals()
	}
	c.starting = false
	l.finish(true, 4*copyDelay)
	go l.run()
	return l, nil
}

// awaitRemovals sees out the grace of removals that were made just before a
// fresh start, so that nothing is started only to be stopped again.
func (c *config) awaitRemovals() {
	var last time.Time
	for _, f := range c.files {
		if c.holding(f) && f.believedAt.After(last) {
			last = f.believedAt
		}
	}
	if wait := time.Until(last); wait > 0 {
		time.Sleep(wait)
		c.begin(false)
		c.pass(hints{all: true})
	}
}

// Reload reads every file now. Whoever asks vouches that the files are
// complete, so removals apply at once.
func (l *Loader) Reload() *Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.c.begin(true)
	l.c.pass(hints{all: true})
	l.c.changed = true
	l.finish(true, copyDelay)
	return l.c.latest
}

// Preview returns what a reload, and `harness up` in each project whose changes
// wait, would put in force. It applies nothing.
func (l *Loader) Preview(overlay *Overlay) *Snapshot {
	l.mu.Lock()
	o := l.c.Options
	o.Projects, o.Restarted = map[string]string{}, false
	for _, f := range l.c.files {
		if f.project != nil {
			o.Projects[f.project.Name] = f.dir
		}
	}
	l.mu.Unlock()
	return Preview(o, overlay)
}

// Close stops watching, and returns once the last-good copies are on disk.
func (l *Loader) Close() {
	l.closing.Do(func() {
		close(l.stop)
		<-l.stopped
		l.mu.Lock()
		defer l.mu.Unlock()
		l.setWatching(false)
		l.c.copies.Close()
	})
}

// finish publishes what a pass has changed, and then tidies up.
func (l *Loader) finish(asked bool, copyAfter time.Duration) {
	c := l.c
	// What a successor would not know of must not be acted on.
	c.saveCommitted(copyAfter)
	if s, changed := c.snapshot(); changed {
		l.publish(s)
		l.log(s)
	}
	c.tidy()
	c.copies.Commit(copyAfter)
	select {
	case <-l.stop:
	default:
		if want := c.latest.Daemon.WatchConfig; want != l.watching {
			if l.setWatching(want); want {
				c.lookAgain(everything, c.now)
			}
		}
	}
	if asked {
		l.nudge() // it may have left something due
	}
}

// everything stands among the due paths for all of them.
const everything = ""

func (l *Loader) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Loader) setWatching(on bool) {
	c := l.c
	c.watcher.Close()
	c.watcher, l.watching, l.nextPoll = nil, on, time.Now().Add(blindPollEvery)
	clear(c.unwatched)
	if on {
		var err error
		if c.watcher, err = watch.New(l.nudge); err != nil {
			c.Log.Info("cannot watch files, so saves are found by polling", "level", "warn", "error", err.Error())
		}
	}
}

// log tells of each problem once, when it appears.
func (l *Loader) log(s *Snapshot) {
	now := make(map[string]bool, len(s.Errors)+len(s.Warnings))
	for _, p := range s.Errors {
		if now[p.Error()] = true; !l.logged[p.Error()] {
			l.c.Log.Error(p, "config error")
		}
	}
	for _, p := range s.Warnings {
		// A warning that has only moved to another line is not news.
		id := schema.Problem{File: p.File, Message: p.Message}.Error()
		if now[id] = true; !l.logged[id] {
			l.c.Log.Info("config warning", "level", "warn", "warning", p.Error())
		}
	}
	l.logged = now
}

func (l *Loader) run() {
	defer close(l.stopped)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		select {
		case <-l.stop:
			return
		case <-l.wake:
		case <-timer.C:
		}
		if at := l.step(); at.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(at))
		}
	}
}

// step acts on what is hinted or due, and returns when to step again unasked.
func (l *Loader) step() (next time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.c
	c.begin(false)
	paths, lost := c.watcher.Take()
	h := hints{paths: make(map[string]bool, len(paths))}
	for _, path := range paths {
		h.paths[path] = true
	}
	for path, at := range c.due {
		if !at.After(c.now) {
			h.paths[path] = true
			delete(c.due, path)
		}
	}
	h.all = lost || h.paths[everything]
	if l.watching && !l.nextPoll.After(c.now) {
		l.poll(&h)
	}
	if h.all || len(h.paths) > 0 {
		c.pass(h)
		l.finish(false, copyDelay)
	}
	if l.watching {
		next = l.nextPoll
	}
	for _, at := range c.due {
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next
}

// poll compares the stamps of the next few paths with those of their last reads.
func (l *Loader) poll(h *hints) {
	c := l.c
	blind := c.watcher == nil || len(c.unwatched) > 0
	if len(l.unpolled) == 0 || blind {
		l.unpolled = slices.AppendSeq(slices.Collect(maps.Keys(c.files)), maps.Keys(c.named.files))
	}
	batch := min(len(l.unpolled), pollBatch)
	if l.nextPoll = c.now.Add(pollEvery); blind {
		batch, l.nextPoll = len(l.unpolled), c.now.Add(blindPollEvery)
	}
	differs := func(path string, stamp disk.Stamp) {
		// Where one save went unseen others may have, and the watches may be on the wrong directories.
		h.all = h.all || !h.paths[path] && disk.Stat(path) != stamp
	}
	for _, path := range l.unpolled[:batch] {
		if f := c.files[path]; f != nil && f.origin != schema.Scratchpad && c.reachable(f) {
			differs(path, f.reader.Stamp)
		}
		if n := c.named.files[path]; n != nil {
			differs(path, n.reader.Stamp)
		}
	}
	for path, d := range c.dirs {
		differs(path, d.stamp)
	}
	l.unpolled = l.unpolled[batch:]
}
