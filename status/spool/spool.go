// Package spool is a write-ahead journal for event files. Creating and syncing a
// file for each of a burst of events is slow, so they are appended here under one
// fsync, and moved to their own files when needed or as soon as the burst lets up.
package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"harness/status"
)

const (
	// MaxEvent is the size of the largest event that is worth copying twice.
	MaxEvent = 256 << 10
	// An entry is this header, and then the bytes of an event file.
	headerFormat = "v%d %s %d %s %d\n"
	version      = 1

	// The journal is emptied after a lull, a longer one in a burst, and at the latest at maxAge.
	lull      = 5 * time.Millisecond
	burstLull = 100 * time.Millisecond
	maxAge    = 2 * time.Second
	// retryAfter follows a failure to empty it.
	retryAfter = time.Second
	// trickle is the number of entries from which they count as a burst.
	trickle = 32
)

// Run names the run that an event belongs to.
type Run struct {
	Harness string
	ID      int64
}

type entry struct {
	run          Run
	offset, size int64
	half         *half

	// mu is held while its file is written, which must not hold up a batch.
	mu sync.Mutex
	// placed is true once its file is written, or no longer wanted.
	placed bool
}

// half is one of the journal's two files: one is appended to while the other is emptied.
type half struct {
	file    *os.File
	size    int64
	entries []*entry
	since   time.Time
}

// Spool is the journal. Append, Sync and Settle belong to one goroutine; the rest is safe for any.
type Spool struct {
	dir status.Dir

	batch   []byte
	batched []*entry

	mu      sync.Mutex
	active  *half
	other   *half
	byRun   map[Run]*entry
	writing bool // from Sync until Settle, when active must not be swapped
	timer   *time.Timer

	emptying sync.Mutex
}

func halfPath(dir status.Dir, i int) string {
	return filepath.Join(dir.Incoming(), "journal-"+strconv.Itoa(i))
}

// Append adds an event to the batch that the next Sync writes.
func (s *Spool) Append(run Run, eventID string, data []byte) {
	s.batch = fmt.Appendf(s.batch, headerFormat, version, run.Harness, run.ID, eventID, len(data))
	s.batched = append(s.batched, &entry{run: run, offset: int64(len(s.batch)), size: int64(len(data))})
	s.batch = append(s.batch, data...)
}

// Sync makes the batch durable. Settle must follow.
func (s *Spool) Sync() error {
	if len(s.batched) == 0 {
		return nil
	}
	s.mu.Lock()
	s.writing = true
	h := s.active
	s.mu.Unlock()
	if _, err := h.file.WriteAt(s.batch, h.size); err != nil {
		return err
	}
	return h.file.Sync()
}

// Settle ends a batch. It counts only if the records of its runs were committed;
// otherwise their ids will be given out again, and the next batch overwrites it.
func (s *Spool) Settle(committed bool) {
	if len(s.batched) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.active
	if len(h.entries) == 0 {
		h.since = time.Now()
	}
	if committed {
		for _, e := range s.batched {
			e.offset, e.half = e.offset+h.size, h
			h.entries, s.byRun[e.run] = append(h.entries, e), e
		}
		h.size += int64(len(s.batch))
	} else {
		_ = h.file.Truncate(h.size) // only so that refused events do not linger
	}
	s.batch, s.batched, s.writing = nil, nil, false
	s.armLocked()
}

func (s *Spool) armLocked() {
	wait := lull
	if len(s.byRun) >= trickle {
		wait = burstLull
	}
	s.timer.Reset(min(wait, maxAge-time.Since(s.active.since)))
}

// Place makes sure that a run's event file exists, if the journal has its event.
func (s *Spool) Place(run Run) error {
	s.mu.Lock()
	e := s.byRun[run]
	s.mu.Unlock()
	if e == nil {
		return nil
	}
	return s.place(e)
}

func (s *Spool) place(e *entry) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.placed {
		return nil
	}
	data := make([]byte, e.size)
	if _, err := e.half.file.ReadAt(data, e.offset); err != nil {
		return err
	}
	err := write(s.path(e.run), data)
	e.placed = err == nil
	return err
}

// Trickling reports whether so few events are arriving that each may as well be placed at once.
func (s *Spool) Trickling() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byRun) < trickle
}

// Drop keeps the event of a pruned run from being placed.
func (s *Spool) Drop(run Run) {
	s.mu.Lock()
	e := s.byRun[run]
	s.mu.Unlock()
	if e != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.placed = true
	}
}

func (s *Spool) path(run Run) string { return s.dir.Run(run.Harness, run.ID, status.EventFile) }

func write(path string, data []byte) error {
	return status.InDir(filepath.Dir(path), func() error { return os.WriteFile(path, data, 0o600) })
}

// empty gives the entries of one half their own durable files, and comes back for the rest.
func (s *Spool) empty() {
	s.emptying.Lock()
	defer s.emptying.Unlock()
	s.mu.Lock()
	if len(s.other.entries) == 0 && !s.writing {
		s.active, s.other = s.other, s.active
	}
	h := s.other
	s.mu.Unlock()
	if len(h.entries) == 0 {
		return
	}
	err := s.persist(h.entries)
	if err == nil {
		err = h.file.Truncate(0)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		// Nothing is lost meanwhile, and a run that needs its event reports the cause.
		s.timer.Reset(retryAfter)
		return
	}
	for _, e := range h.entries {
		if s.byRun[e.run] == e {
			delete(s.byRun, e.run)
		}
	}
	if h.size, h.entries = 0, nil; len(s.active.entries) > 0 {
		s.armLocked()
	}
}

func (s *Spool) persist(entries []*entry) error {
	paths := make([]string, len(entries))
	for i, e := range entries {
		if err := s.place(e); err != nil {
			return err
		}
		paths[i] = s.path(e.run)
	}
	if len(paths) >= trickle {
		if err := syncFileSystem(s.dir.Jobs()); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	for _, path := range paths {
		// One that is missing has been pruned.
		if err := status.Sync(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return status.SyncDirsOf(paths)
}

// Flush empties the journal as far as it can. A process may also end without: the next Open does the rest.
func (s *Spool) Flush() {
	s.empty()
	s.empty()
}
