// Package watch says which paths may have changed. It follows a path and not an
// inode: through links, across renames, and while the path does not exist.
package watch

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"

	"harness/spec/disk"
)

// Change says what the events for a path tell of how it was saved.
type Change int

// The kinds of Change.
const (
	Unknown  Change = iota
	Replaced        // the name appeared without having been removed, as in a rename over it
	Removed         // the name went away, and may have been created again
	Written         // the file was written in place
)

// Then returns what c and a later change add up to.
func (c Change) Then(later Change) Change {
	switch {
	case later == Unknown, c == Removed && later == Replaced:
		return c
	case c == Replaced && later == Removed:
		return c // after a link is repointed, its old target is often deleted
	}
	return later
}

func changeOf(event fsnotify.Event) Change {
	switch {
	case event.Has(fsnotify.Remove | fsnotify.Rename):
		return Removed
	case event.Has(fsnotify.Write):
		return Written
	case event.Has(fsnotify.Create):
		return Replaced
	}
	return Unknown
}

// Watcher collects hints. The methods of a nil Watcher do nothing.
type Watcher struct {
	notify *fsnotify.Watcher
	wake   func()
	done   chan struct{}

	mu       sync.Mutex
	targets  map[string]target
	watches  map[string]int // how many targets need each watched directory
	hints    map[string]Change
	overflow bool
}

// target is what a followed path leads to.
type target struct {
	// steps holds the directory entries on the way, and dirs the directories that are watched for them.
	steps, dirs []string
	// listed is the real directory whose entries are reported too, or "".
	listed string
}

func targetOf(path string, listed bool) target {
	t := target{steps: disk.Steps(path)}
	for _, step := range t.steps {
		t.dirs = append(t.dirs, filepath.Dir(step))
	}
	if listed {
		t.listed = t.steps[len(t.steps)-1]
		t.dirs = append(t.dirs, t.listed)
	}
	for _, dir := range t.dirs {
		disk.Stat(dir) // on a dead mount, block here and not in Add, which holds the lock
	}
	return t
}

// New returns a Watcher that calls wake, which must not block, when it has hints.
func New(wake func()) (*Watcher, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &Watcher{
		notify: notify, wake: wake, done: make(chan struct{}),
		targets: map[string]target{}, watches: map[string]int{}, hints: map[string]Change{},
	}
	go w.run()
	return w, nil
}

// Follow watches whatever an absolute path leads to now. Call it before each
// read, because a hint may mean that the path leads somewhere else. With
// listed, the path is a directory and its entries are reported too.
func (w *Watcher) Follow(path string, listed bool) error {
	if w == nil {
		return nil
	}
	// What changes before its watch is in place sends no event, so look again after.
	for {
		t := targetOf(path, listed) // this may block on a dead mount, so the lock is not held
		err := w.set(path, t)
		if slices.Equal(t.steps, disk.Steps(path)) {
			return err
		}
	}
}

// Forget stops watching a path.
func (w *Watcher) Forget(path string) {
	if w != nil {
		_ = w.set(path, target{})
	}
}

func (w *Watcher) set(path string, next target) (failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, dir := range next.dirs {
		w.watches[dir]++
		if err := w.notify.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = &fs.PathError{Op: "watch", Path: dir, Err: err}
		}
	}
	for _, dir := range w.targets[path].dirs {
		w.watches[dir]--
		if w.watches[dir] == 0 {
			delete(w.watches, dir)
			_ = w.notify.Remove(dir) // the watch may have gone with the directory
		}
	}
	w.targets[path] = next
	if len(next.steps) == 0 {
		delete(w.targets, path)
	}
	return failure
}

// Take returns the paths that may have changed since the last call. With all,
// events were lost and any path may have.
func (w *Watcher) Take() (changes map[string]Change, all bool) {
	if w == nil {
		return nil, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	changes, all = w.hints, w.overflow
	w.hints = map[string]Change{}
	w.overflow = false
	return changes, all
}

// Close ends the watch.
func (w *Watcher) Close() {
	if w != nil {
		_ = w.notify.Close()
		<-w.done
	}
}

func (w *Watcher) run() {
	defer close(w.done)
	for {
		select {
		case event, open := <-w.notify.Events:
			if !open {
				return
			}
			if w.note(filepath.Clean(event.Name), changeOf(event)) {
				w.wake()
			}
		case _, open := <-w.notify.Errors:
			if !open {
				return
			}
			w.mu.Lock()
			w.overflow = true
			w.mu.Unlock()
			w.wake()
		}
	}
}

func (w *Watcher) note(name string, change Change) (relevant bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	dir := filepath.Dir(name)
	for path, t := range w.targets {
		if slices.Contains(t.steps, name) || slices.Contains(t.dirs, name) {
			w.hints[path] = w.hints[path].Then(change)
		}
		if t.listed == dir {
			entry := filepath.Join(path, filepath.Base(name))
			w.hints[entry] = w.hints[entry].Then(change)
		}
	}
	return len(w.hints) > 0
}
