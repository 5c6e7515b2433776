package lastgood

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"harness/spec/disk"
)

const (
	// syncAfter lets the processes of a save start before its copy takes the disk.
	syncAfter  = 250 * time.Millisecond
	retryAfter = 5 * time.Second
)

// Writer keeps a directory of copies equal to the set that it was last given.
// It writes at once, which is enough to outlive the process, and syncs in the background.
type Writer struct {
	dir    string
	log    logr.Logger
	timer  *time.Timer
	wanted atomic.Pointer[map[string]*Copy]

	// saved says that Save was called since the last write.
	saved, failing, closed atomic.Bool

	mu       sync.Mutex // guards the rest, and is held while writing
	written  map[string]*Copy
	unsynced map[string]bool
}

// NewWriter returns a Writer that answers for the existing copies, and leaves any others in dir alone.
func NewWriter(dir string, existing []*Copy, log logr.Logger) *Writer {
	w := &Writer{dir: dir, log: log, written: map[string]*Copy{}, unsynced: map[string]bool{}}
	for _, c := range existing {
		w.written[c.Path] = c
	}
	w.timer = time.AfterFunc(time.Hour, w.flush)
	w.timer.Stop()
	return w
}

// Save writes the copies that have changed and removes those that are no longer
// among them. They are keyed by Path. A failure is logged and tried again.
func (w *Writer) Save(copies map[string]*Copy) {
	w.wanted.Store(&copies)
	w.saved.Store(true)
	w.schedule(syncAfter)
	w.writeOrRetry()
}

// Close returns once the copies are on disk, or the disk has failed to take them in time.
func (w *Writer) Close() {
	w.closed.Store(true)
	w.timer.Stop()
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		w.flush()
	}()
	select {
	case <-flushed:
	case <-time.After(disk.Timeout):
	}
}

func (w *Writer) schedule(after time.Duration) {
	if !w.closed.Load() {
		w.timer.Reset(after)
	}
}

func (w *Writer) writeOrRetry() {
	_, err := disk.Within(w.dir, disk.Timeout, func() (any, error) { return nil, w.writeChanged() })
	wasFailing := w.failing.Swap(err != nil)
	if err == nil {
		return
	}
	if !wasFailing {
		w.log.Error(err, "cannot save the last good config; trying again")
	}
	w.schedule(retryAfter)
}

func (w *Writer) writeChanged() (failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The state directory may have been deleted. A background flush does not look, so as not to race the deletion.
	if w.saved.Swap(false) && isMissing(w.dir) {
		clear(w.written)
	}
	if w.closed.Load() {
		maps.DeleteFunc(w.written, func(path string, _ *Copy) bool { return isMissing(filepath.Join(w.dir, fileName(path))) })
	}
	wanted := *w.wanted.Load()
	for path, c := range wanted {
		if old := w.written[path]; old != c && !reflect.DeepEqual(old, c) {
			if err := write(w.dir, c); err != nil {
				failure = err
				continue
			}
			w.unsynced[fileName(path)] = true
		}
		w.written[path] = c
	}
	for path := range w.written {
		if wanted[path] != nil {
			continue
		}
		if err := remove(w.dir, path); err != nil {
			failure = err
			continue
		}
		delete(w.written, path)
		w.unsynced[fileName(path)] = true
	}
	return failure
}

// flush syncs without the lock, so that no save waits for the disk.
func (w *Writer) flush() {
	w.writeOrRetry()
	if w.failing.Load() {
		return
	}
	w.mu.Lock()
	names := slices.Collect(maps.Keys(w.unsynced))
	clear(w.unsynced)
	w.mu.Unlock()
	if len(names) == 0 {
		return
	}
	for _, name := range append(names, ".") {
		if err := syncPath(filepath.Join(w.dir, name)); err != nil {
			w.log.Error(err, "cannot sync the last good config")
			return
		}
	}
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func write(dir string, c *Copy) error {
	data, err := c.encode()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft := filepath.Join(dir, ".draft")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		_ = os.Remove(draft) // it may hold secrets
		return err
	}
	return os.Rename(draft, filepath.Join(dir, fileName(c.Path)))
}

func remove(dir, path string) error { return os.RemoveAll(filepath.Join(dir, fileName(path))) }
