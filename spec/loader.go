package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"harness/schema"
	"harness/spec/lastgood"
	"harness/spec/watch"
)

const (
	// Some saves send no event: those on network mounts, through a hard link, or
	// by renaming a directory far above. A slow poll of a few paths at a time finds them.
	pollEvery = 10 * time.Second
	// blindPollEvery is for when the system has no watches to give.
	blindPollEvery = time.Second
)

// Loader keeps the desired state in step with the files.
type Loader struct {
	publish func(*Snapshot)
	copies  *lastgood.Writer
	wake    chan struct{}
	stop    chan struct{}

	mu       sync.Mutex // guards the rest, and is held while publishing
	config   *config
	closed   bool
	watching bool
	// rescan says that any file may have changed without an event.
	rescan   bool
	nextPoll time.Time
	logged   map[string]bool
}

// Open publishes a first snapshot and then watches for saves. Calls of publish
// come in order, never at once, and must not call the Loader.
func Open(o Options, publish func(*Snapshot)) (*Loader, error) {
	copies, allIntact, err := openCopies(o)
	if err != nil {
		return nil, fmt.Errorf("last-good config: %w", err)
	}
	c := newConfig(o)
	l := &Loader{
		publish: publish,
		copies:  lastgood.NewWriter(o.LastGood, copies, o.Log),
		wake:    make(chan struct{}, 1),
		stop:    make(chan struct{}),
		config:  c,
	}
	l.setWatching(true)
	c.files.begin(onStart, time.Now())
	c.restore(copies)
	// With watch_config off, an edit waits for a reload or a start, and a new controller is neither.
	if !o.Restarted || !allIntact || c.watchConfig() {
		c.sync()
	}
	if wait := time.Until(c.lastHeldUntil()); !o.Restarted && wait > 0 {
		// Wait out a removal made just before the start, or a harness would be started only to be stopped.
		time.Sleep(wait)
		c.files.begin(onStart, time.Now())
		c.files.invalidateAll()
		c.sync()
	}
	l.finish()
	go l.run()
	return l, nil
}

// openCopies returns the copies that this configuration answers for, and sets damaged ones aside.
func openCopies(o Options) (copies []*lastgood.Copy, allIntact bool, err error) {
	if err := lastgood.Migrate(o.LastGood); err != nil {
		o.Log.Error(err, "cannot take over the last good config of an earlier release")
	}
	copies, damaged, err := lastgood.ReadAll(o.LastGood)
	for _, path := range damaged {
		// Doctor looks in the state directory itself.
		aside := o.LastGood + "-" + filepath.Base(path)
		err := os.Rename(path, aside)
		if err == nil {
			aside, err = o.SetAside(aside)
		}
		if err != nil {
			o.Log.Error(err, "cannot set a damaged last-good copy aside")
			continue
		}
		o.Log.Info("set a damaged last-good copy aside", "level", "warn", "path", aside)
	}
	ofAnotherConfig := func(c *lastgood.Copy) bool { return c.Global != "" && c.Global != o.Global }
	return slices.DeleteFunc(copies, ofAnotherConfig), len(damaged) == 0, err
}

// Reload reads every file now. Whoever asks vouches that the files are whole, so removals apply at once.
func (l *Loader) Reload() *Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.config
	c.files.begin(onDemand, time.Now())
	c.files.invalidateAll()
	c.sync()
	c.changed = true
	l.finish()
	l.wakeUp()
	return c.last
}

// request makes a change that a client asked for, lets in what that made room for, and publishes the result.
func (l *Loader) request(change func(*config) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.config
	c.files.begin(onDemand, time.Now())
	err := change(c)
	c.explain(c.admit())
	l.finish()
	l.wakeUp()
	return err
}

// Preview returns what a reload, and `harness up` in each project whose changes
// wait, would put in force. It applies nothing.
func (l *Loader) Preview(overlay *Overlay) *Snapshot {
	l.mu.Lock()
	o := l.config.Options
	o.Restarted = false
	o.Projects = map[string]string{}
	for _, s := range l.config.sources {
		if s.guard != nil {
			o.Projects[s.project] = s.dir
		}
	}
	l.mu.Unlock()
	return Preview(o, overlay)
}

// Close stops watching, and returns once the last-good copies are on disk. It writes them again if they were deleted.
func (l *Loader) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	l.closed = true
	close(l.stop)
	l.setWatching(false)
	l.copies.Close()
}

// finish publishes what has changed.
func (l *Loader) finish() {
	c := l.config
	// Save last-good before publishing, or a restarted controller would undo this.
	if copies, changed := c.copies(); changed || c.changed {
		l.copies.Save(copies)
	}
	if c.updateSnapshot() {
		l.publish(c.last)
		l.logProblems(c.last)
	}
	c.prune()
	if want := c.watchConfig() && !l.closed; want != l.watching {
		l.setWatching(want)
		l.rescan = want
	}
}

func (l *Loader) wakeUp() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Loader) setWatching(on bool) {
	files := l.config.files
	files.watcher.Close()
	files.watcher = nil
	l.watching = on
	l.nextPoll = time.Now().Add(blindPollEvery)
	if !on {
		return
	}
	var err error
	if files.watcher, err = watch.New(l.wakeUp); err != nil {
		files.log.Info("cannot watch files, so saves are found by polling", "level", "warn", "error", err.Error())
	}
}

// logProblems logs each problem once, when it appears.
func (l *Loader) logProblems(s *Snapshot) {
	present := map[string]bool{}
	for _, p := range s.Errors {
		present[p.Error()] = true
		if !l.logged[p.Error()] {
			l.config.Log.Error(p, "config error")
		}
	}
	for _, p := range s.Warnings {
		// A warning that has only moved to another line is not logged again.
		id := schema.Problem{File: p.File, Message: p.Message}.Error()
		present[id] = true
		if !l.logged[id] {
			l.config.Log.Info("config warning", "level", "warn", "warning", p.Error())
		}
	}
	l.logged = present
}

func (l *Loader) run() {
	for {
		var due <-chan time.Time
		if at := l.step(); !at.IsZero() {
			due = time.After(time.Until(at))
		}
		select {
		case <-l.stop:
			return
		case <-l.wake:
		case <-due:
		}
	}
}

// step acts on events, the poll and retries, and returns when to step again without an event.
func (l *Loader) step() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return time.Time{}
	}
	c := l.config
	now := time.Now()
	c.files.begin(onSave, now)
	changes, lost := c.files.watcher.Take()
	for path, change := range changes {
		c.files.invalidate(path, change)
	}
	rescan := l.rescan || lost
	l.rescan = false
	if l.watching && !now.Before(l.nextPoll) {
		// Where one save went unseen others may have, and the watches may be on the wrong directories.
		rescan = c.files.poll() || rescan
		l.nextPoll = now.Add(pollEvery)
		if c.files.blind() {
			l.nextPoll = now.Add(blindPollEvery)
		}
	}
	if rescan {
		c.files.invalidateAll()
	}
	retryAt := c.retryAt()
	if rescan || len(changes) > 0 || !retryAt.IsZero() && !now.Before(retryAt) {
		// With watch_config off, only what the last reload left unfinished is looked at.
		c.syncOnly(func(s *source) bool { return l.watching || !s.retryAt.IsZero() })
		l.finish()
	}
	if !l.watching {
		return c.retryAt()
	}
	return earliest(c.retryAt(), l.nextPoll)
}
