package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/go-logr/logr"

	"harness/status"
)

// ErrDeleted marks a store whose files are open, but no longer at their paths.
var ErrDeleted = errors.New("deleted or replaced")

// Check returns an error if the next controller would not find this store, or damage has been seen in it.
// Any goroutine may call it.
func (s *Store) Check() error {
	_, err := s.lastModified()
	return err
}

func (s *Store) lastModified() (modified time.Time, err error) {
	for path, opened := range s.opened {
		found, err := os.Stat(path)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return modified, err
		case !os.SameFile(opened, found):
			return modified, fmt.Errorf("%s was %w", path, ErrDeleted)
		case found.ModTime().After(modified):
			modified = found.ModTime()
		}
	}
	if damage := s.damage.Load(); damage != nil {
		return modified, *damage
	}
	return modified, nil
}

// Verify returns the error with which the next transaction would fail because the store is
// deleted or damaged. One goroutine may call it while another writes.
func (s *Store) Verify() error {
	modified, err := s.lastModified()
	if err != nil || modified.Equal(s.verified) {
		return err
	}
	s.verified = modified
	// A new connection has no cached pages, which would hide what has become of the files.
	db, err := connect(s.path, "ro")
	if err != nil {
		return nil
	}
	defer db.Close()
	var settings int
	_ = s.explain(db.QueryRow("SELECT count(*) FROM settings").Scan(&settings)) // explain notes any damage
	return s.Check()
}

// Replace puts a new store in the place of one that is deleted or damaged, and closes the old one.
// The rows of a deleted store are copied; fill then writes what the caller holds in memory.
// If Replace fails before it has closed the old store, it can be called again.
func (s *Store) Replace(cause error, fill func(*Tx), log logr.Logger) (closed bool, err error) {
	deleted := errors.Is(cause, ErrDeleted)
	next := s.path + ".new"
	if err := s.build(next, deleted, fill); err != nil {
		return false, err
	}
	if deleted {
		// Closing would write to whatever has the log's path now, so that is moved away first.
		_, err = status.SetAside(s.path, "-wal", "-shm")
		_ = s.Close()
		s.dir.ReportIncident(log, "the run store was deleted or replaced while the daemon ran; its records were written again, "+
			"but logs and events that were deleted with it are lost")
	} else {
		err = s.SetAside(cause, log)
	}
	if err == nil {
		err = errors.Join(os.Rename(next, s.path), status.Sync(string(s.dir)))
	}
	return true, err
}

// build makes a complete store at path.
func (s *Store) build(path string, copyRows bool, fill func(*Tx)) error {
	if err := os.MkdirAll(string(s.dir), 0o700); err != nil {
		return err
	}
	for _, stale := range []string{path + "-wal", path + "-shm"} {
		if err := os.RemoveAll(stale); err != nil {
			return err
		}
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	if copyRows {
		_, err := s.conn.ExecContext(context.Background(), "VACUUM INTO ?", path)
		if errors.Is(s.explain(err), status.ErrDamaged) {
			return s.build(path, false, fill)
		} else if err != nil {
			return err
		}
	}
	next, err := open(s.dir, path, false)
	if err != nil {
		return err
	}
	tx := next.Begin(true)
	fill(tx)
	return errors.Join(tx.Commit(), next.Close(), status.Sync(path))
}
