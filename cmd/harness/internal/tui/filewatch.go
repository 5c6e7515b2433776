package tui

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
)

// fileWatch wakes when one of a few files is written, replaced or created.
type fileWatch struct {
	watcher *fsnotify.Watcher
	wake    chan struct{}
	paths   atomic.Pointer[[]string]
}

func newFileWatch() *fileWatch {
	w := &fileWatch{wake: make(chan struct{}, 1)}
	w.paths.Store(new([]string))
	// Without a watcher, watch says so and the preview polls.
	w.watcher, _ = fsnotify.NewWatcher()
	if w.watcher != nil {
		go w.relay()
	}
	return w
}

func (w *fileWatch) relay() {
	for open := true; open; {
		var e fsnotify.Event
		select {
		case e, open = <-w.watcher.Events:
		case _, open = <-w.watcher.Errors:
		}
		// A watch error has an empty name, which matches every path.
		if slices.ContainsFunc(*w.paths.Load(), func(path string) bool { return strings.HasPrefix(path, e.Name) }) {
			signal(w.wake)
		}
	}
}

// watch follows each file itself, since its directory may hold a thousand busy
// logs, or else the nearest directory above it that exists.
func (w *fileWatch) watch(paths []string) (ok bool) {
	if w.watcher == nil {
		return len(paths) == 0
	}
	w.paths.Store(&paths)
	var wanted []string
	ok = true
	for _, path := range paths {
		for _, err := os.Stat(path); err != nil && path != filepath.Dir(path); _, err = os.Stat(path) {
			path = filepath.Dir(path)
		}
		wanted = append(wanted, path)
		ok = w.watcher.Add(path) == nil && ok
	}
	for _, path := range w.watcher.WatchList() {
		if !slices.Contains(wanted, path) {
			_ = w.watcher.Remove(path) // it may have gone with its file
		}
	}
	return ok
}

func (w *fileWatch) close() {
	if w.watcher != nil {
		_ = w.watcher.Close()
	}
}
