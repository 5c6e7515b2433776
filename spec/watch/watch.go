// Package watch says which paths may have changed. It follows a path and not an
// inode: through links, across renames, and while the path does not exist.
package watch

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"

	"harness/spec/disk"
)

// Watcher collects hints. The methods of a nil Watcher do nothing.
type Watcher struct {
	notify *fsnotify.Watcher
	wake   func()
	done   chan struct{}

	mu       sync.Mutex
	targets  map[string]*target
	byStep   index // a directory entry, to the paths that lead through it
	byParent index // a watched directory, to the paths that need the watch
	byListed index // a real directory, to the paths under which its entries are reported
	hints    map[string]bool
	overflow bool
}

type target struct {
	steps  []string
	listed bool
}

func (t *target) end() string { return t.steps[len(t.steps)-1] }

func (t *target) directories() []string {
	dirs := make([]string, 0, len(t.steps)+1)
	for _, step := range t.steps {
		dirs = append(dirs, filepath.Dir(step))
	}
	if t.listed {
		dirs = append(dirs, t.end())
	}
	return dirs
}

type index map[string]map[string]bool

func (x index) add(key, path string) {
	if x[key] == nil {
		x[key] = map[string]bool{}
	}
	x[key][path] = true
}

// remove reports whether path was the key's last.
func (x index) remove(key, path string) bool {
	delete(x[key], path)
	if len(x[key]) > 0 {
		return false
	}
	delete(x, key)
	return true
}

// New returns a Watcher that calls wake, which must not block, when it has hints.
func New(wake func()) (*Watcher, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &Watcher{
		notify: notify, wake: wake, done: make(chan struct{}),
		targets: map[string]*target{}, byStep: index{}, byParent: index{}, byListed: index{}, hints: map[string]bool{},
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
	w.mu.Lock()
	defer w.mu.Unlock()
	// What changes before its watch is in place sends no event, so look again after.
	for steps := disk.Steps(path); ; {
		err := w.set(path, &target{steps: steps, listed: listed})
		again := disk.Steps(path)
		if slices.Equal(steps, again) {
			return err
		}
		steps = again
	}
}

// Forget stops watching a path.
func (w *Watcher) Forget(path string) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.set(path, nil)
}

func (w *Watcher) set(path string, next *target) (failure error) {
	var dirs []string
	if next != nil {
		dirs = next.directories()
	}
	if old := w.targets[path]; old != nil {
		for _, step := range old.steps {
			w.byStep.remove(step, path)
		}
		w.byListed.remove(old.end(), path)
		for _, dir := range old.directories() {
			if !slices.Contains(dirs, dir) && w.byParent.remove(dir, path) {
				_ = w.notify.Remove(dir) // the watch may have gone with the directory
			}
		}
		delete(w.targets, path)
	}
	if next == nil {
		return nil
	}
	w.targets[path] = next
	for _, step := range next.steps {
		w.byStep.add(step, path)
	}
	if next.listed {
		w.byListed.add(next.end(), path)
	}
	for _, dir := range dirs {
		w.byParent.add(dir, path)
		if err := w.notify.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = &fs.PathError{Op: "watch", Path: dir, Err: err}
		}
	}
	return failure
}

// Take returns the paths that may have changed since the last call. With all,
// events were lost and any path may have.
func (w *Watcher) Take() (paths []string, all bool) {
	if w == nil {
		return nil, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	paths, all = slices.Collect(maps.Keys(w.hints)), w.overflow
	w.hints, w.overflow = map[string]bool{}, false
	return paths, all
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
			if w.note(filepath.Clean(event.Name)) {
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

func (w *Watcher) note(name string) (relevant bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.hints, w.byStep[name])
	maps.Copy(w.hints, w.byParent[name])
	for dir := range w.byListed[filepath.Dir(name)] {
		w.hints[filepath.Join(dir, filepath.Base(name))] = true
	}
	return len(w.hints) > 0
}
