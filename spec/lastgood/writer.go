package lastgood

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/renameio/v2"
)

const retryAfter = 5 * time.Second

// Writer saves copies in the background, so that no save waits for the disk.
// The methods of a nil Writer do nothing.
type Writer struct {
	dir string
	log logr.Logger

	mu      sync.Mutex
	pending map[string]*Copy // nil removes the copy
	timer   *time.Timer
	closed  bool

	writing sync.Mutex // held for a whole batch, which keeps batches in order
	failing bool
}

// NewWriter returns a Writer for dir, which it creates when it first needs to.
func NewWriter(dir string, log logr.Logger) *Writer {
	return &Writer{dir: dir, log: log, pending: map[string]*Copy{}}
}

// Put queues the copy for path, or its removal if c is nil. Nothing is written
// before the next Start or Flush.
func (w *Writer) Put(path string, c *Copy) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending[path] = c
}

// Start has what is queued written after a delay, and again until that succeeds.
func (w *Writer) Start(delay time.Duration) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.pending) == 0 || w.closed:
	case w.timer == nil:
		w.timer = time.AfterFunc(delay, func() { _ = w.Flush() })
	default:
		w.timer.Reset(delay)
	}
}

// Flush returns once everything queued is on disk.
func (w *Writer) Flush() (failure error) {
	if w == nil {
		return nil
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	w.mu.Lock()
	batch := w.pending
	w.pending = map[string]*Copy{}
	w.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}

	for path, c := range batch {
		if err := w.write(path, c); err != nil {
			failure = err
			w.requeue(path, c)
		}
	}
	if dir, err := os.Open(w.dir); err == nil {
		failure = errors.Join(failure, dir.Sync(), dir.Close())
	}
	if failure != nil {
		if !w.failing {
			w.log.Error(failure, "cannot save the last good config; trying again")
		}
		w.Start(retryAfter)
	}
	w.failing = failure != nil
	return failure
}

func (w *Writer) requeue(path string, c *Copy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, superseded := w.pending[path]; !superseded {
		w.pending[path] = c
	}
}

func (w *Writer) write(path string, c *Copy) error {
	target := filepath.Join(w.dir, fileName(path))
	if c == nil {
		if err := os.Remove(target); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data, err := c.encode()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(target, data, 0o600, renameio.WithTempDir(w.dir))
}

// SetAside moves a damaged copy up into the state directory, where doctor looks.
func (w *Writer) SetAside(path string) {
	if w == nil {
		return
	}
	aside := w.dir + "-" + filepath.Base(path) + ".damaged-" + time.Now().UTC().Format("20060102T150405Z")
	if err := os.Rename(path, aside); err != nil {
		w.log.Error(err, "cannot set a damaged last-good copy aside")
		return
	}
	w.log.Info("set a damaged last-good copy aside", "level", "warn", "path", aside)
}

// Close writes what is queued and stops trying again.
func (w *Writer) Close() {
	if w == nil {
		return
	}
	w.mu.Lock()
	w.closed = true
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	_ = w.Flush() // a failure is logged
}
