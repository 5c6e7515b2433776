package agent

import (
	"path/filepath"

	"github.com/fsnotify/fsnotify"
)

// follow reports the changes in dir to w.
func (o *Observer) follow(w *watch, dir string) {
	var err error
	if o.notifier == nil {
		o.notifier, err = fsnotify.NewWatcher()
	}
	// Add it even if another watch follows it: the directory may have been deleted and made again.
	if err == nil {
		err = o.notifier.Add(dir)
	}
	if err != nil {
		// The directory cannot be watched, so poll: the spending caps still need the totals.
		w.changed, w.retrying = nil, true
		if !o.warned {
			o.log.Info("cannot watch transcripts, and will poll them", "level", "warn", "dir", dir, "error", err.Error())
			o.warned = true
		}
		return
	}
	if o.followers[dir] == nil {
		o.followers[dir] = map[*watch]struct{}{}
	}
	o.followers[dir][w] = struct{}{}
}

func (o *Observer) unfollow(w *watch, dir string) {
	followers := o.followers[dir]
	delete(followers, w)
	if followers != nil && len(followers) == 0 {
		delete(o.followers, dir)
		_ = o.notifier.Remove(dir) // it fails only if the directory has gone
	}
}

func (o *Observer) dispatch(e fsnotify.Event) {
	// Merely opening a SQLite database can cause one.
	if e.Op == fsnotify.Chmod {
		return
	}
	path := filepath.Clean(e.Name)
	for _, dir := range []string{filepath.Dir(path), path} {
		for w := range o.followers[dir] {
			if w.notice(path) {
				o.schedule(w, debounce)
			}
		}
	}
}
