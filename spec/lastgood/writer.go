package lastgood

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/renameio/v2"
)

const retryAfter = 5 * time.Second

// Writer notes copies in the journal at once and syncs them in the background,
// so that no save waits for the disk. The methods of a nil Writer do nothing.
type Writer struct {
	dir string
	log logr.Logger

	mu         sync.Mutex
	unnoted    []*Copy
	unsynced   batch
	journalEnd int64
	timer      *time.Timer // set while a flush is due
	closed     bool

	writing sync.Mutex // held for a whole batch, which keeps batches in order
	failing bool
}

// NewWriter returns a Writer for dir, which takes over what an earlier one left unsynced.
func NewWriter(dir string, log logr.Logger) *Writer {
	w := &Writer{dir: dir, log: log}
	w.unsynced, w.journalEnd = readJournal(dir)
	return w
}

// Put queues the copy for path, or its removal if c is nil, for the next Commit.
func (w *Writer) Put(path string, c *Copy) {
	if w == nil {
		return
	}
	if c == nil {
		c = &Copy{Path: path, Removed: true}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unnoted, w.unsynced[path] = append(w.unnoted, c), c
}

// Commit returns once what is queued would outlive the process. It is synced
// after a delay, and again until that succeeds.
func (w *Writer) Commit(delay time.Duration) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unnoted) > 0 {
		// If the disk is full, the flush says so.
		w.journalEnd, _ = writeJournal(w.dir, w.journalEnd, w.unnoted)
		w.unnoted = nil
	}
	if len(w.unsynced) > 0 && w.timer == nil && !w.closed {
		w.timer = time.AfterFunc(delay, func() { _ = w.Flush() })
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
	copies := maps.Clone(w.unsynced)
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	w.mu.Unlock()
	if len(copies) == 0 {
		return nil
	}

	for path, c := range copies {
		if err := w.write(c); err != nil {
			failure = err
			delete(copies, path)
		}
	}
	if dir, err := os.Open(w.dir); err == nil {
		failure = errors.Join(failure, dir.Sync(), dir.Close())
	}
	w.synced(copies)
	if failure != nil {
		if !w.failing {
			w.log.Error(failure, "cannot save the last good config; trying again")
		}
		w.Commit(retryAfter)
	}
	w.failing = failure != nil
	return failure
}

func (w *Writer) synced(copies batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.unsynced, func(path string, c *Copy) bool { return copies[path] == c })
	if len(w.unsynced) == 0 && os.RemoveAll(filepath.Join(w.dir, journalName)) == nil {
		w.unnoted, w.journalEnd = nil, 0
	}
}

func (w *Writer) write(c *Copy) error {
	target := filepath.Join(w.dir, fileName(c.Path))
	if c.Removed {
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
	w.mu.Unlock()
	_ = w.Flush() // a failure is logged
}
