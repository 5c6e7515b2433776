package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-logr/logr"

	"harness/status"
	"harness/status/runfiles"
)

// importFormat1 takes in the two stores that format 1 kept beside the database, and removes them.
func (s *Store) importFormat1(log logr.Logger) error {
	incoming := filepath.Join(string(s.dir), "incoming")
	for _, name := range []string{"journal-0", "journal-1"} {
		if err := s.importJournal(filepath.Join(incoming, name)); err != nil {
			return fmt.Errorf("moving events out of %s: %w", incoming, err)
		}
	}
	// Any other file there is a large event that was never acknowledged.
	if err := os.RemoveAll(incoming); err != nil {
		return err
	}
	return s.importOutbox(filepath.Join(string(s.dir), "outbox.json"), log)
}

// importJournal gives each event of a journal its own file. An entry is a header line and
// then the event. One that is not whole ends the journal: it was never synced or acknowledged.
func (s *Store) importJournal(path string) error {
	const maxEvent = 256 << 10
	journal, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer journal.Close()
	for entries := bufio.NewReader(journal); ; {
		var run status.RunRef
		var eventID string
		var size uint
		header, _ := entries.ReadString('\n')
		if _, err := fmt.Sscanf(header, "v1 %s %d %s %d\n", &run.Harness, &run.ID, &eventID, &size); err != nil || size > maxEvent {
			return nil
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(entries, data); err != nil {
			return nil
		}
		if err := s.importEvent(run, eventID, data); err != nil {
			return err
		}
	}
}

func (s *Store) importEvent(run status.RunRef, eventID string, data []byte) error {
	record, err := s.Run(run.Harness, run.ID)
	switch {
	case errors.Is(err, ErrNoRun):
		// A store that knows no harness is a new one, and cannot say what was accepted.
		if states, err := s.States(); err != nil || len(states) > 0 {
			return err
		}
	case err != nil || record.EventID != eventID:
		return err
	}
	return runfiles.New(s.dir).Write(run, status.EventFile, bytes.NewReader(data))
}

func (s *Store) importOutbox(path string, log logr.Logger) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var old struct {
		Notifiers map[string]struct {
			status.Notifier
			Entries []status.OutboxItem `json:"entries"`
		} `json:"notifiers"`
	}
	if err := json.Unmarshal(data, &old); err != nil {
		aside, err := status.SetAside(path)
		if err == nil {
			s.dir.ReportIncident(log, "outbox.json was damaged, so its alerts are not sent; it is kept as "+filepath.Base(aside))
		}
		return err
	}
	// The table is empty until this has succeeded, so importing again after a crash doubles nothing.
	tx := s.Begin(true)
	var lastID int64
	var notifiers []status.Notifier
	for _, name := range slices.Sorted(maps.Keys(old.Notifiers)) {
		queue := old.Notifiers[name]
		queue.Name = name
		notifiers = append(notifiers, queue.Notifier)
		for _, item := range queue.Entries {
			lastID++
			item.ID = lastID
			item.Notifier = name
			tx.PutOutboxItem(item)
		}
	}
	tx.PutNotifiers(notifiers)
	if err := tx.Commit(); err != nil {
		return err
	}
	return os.Remove(path)
}
