package spool

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"harness/schema"
	"harness/status"
)

// Open opens the journal, and takes up each entry that a crash left in it, if
// accepted says that its run was committed with that event.
func Open(dir status.Dir, accepted func(run Run, eventID string) bool) (*Spool, error) {
	s := &Spool{dir: dir, byRun: map[Run]*entry{}, active: &half{}, other: &half{}}
	for i, h := range []*half{s.active, s.other} {
		err := status.InDir(dir.Incoming(), func() (err error) {
			h.file, err = os.OpenFile(halfPath(dir, i), os.O_CREATE|os.O_RDWR, 0o600)
			return err
		})
		if err == nil {
			err = s.read(h, accepted)
		}
		if err != nil {
			return nil, errors.Join(err, s.active.file.Close(), s.other.file.Close())
		}
	}
	// Any other file here is a large event that was never acknowledged.
	names, _ := os.ReadDir(dir.Incoming())
	for _, name := range names {
		if path := filepath.Join(dir.Incoming(), name.Name()); path != halfPath(dir, 0) && path != halfPath(dir, 1) {
			_ = os.Remove(path)
		}
	}
	s.timer = time.AfterFunc(time.Hour, s.empty)
	s.timer.Reset(0)
	return s, status.Sync(dir.Incoming())
}

// read stops at the first entry that is not whole: that batch was never synced, so none of it was committed.
func (s *Spool) read(h *half, accepted func(Run, string) bool) error {
	r := bufio.NewReader(h.file)
	for offset := int64(0); ; {
		e, eventID, written := &entry{half: h}, "", 0
		header, err := r.ReadSlice('\n')
		if err == nil {
			_, err = fmt.Sscanf(string(header), headerFormat, &written, &e.run.Harness, &e.run.ID, &eventID, &e.size)
		}
		if offset == 0 && written > version {
			return fmt.Errorf("%s was %w", h.file.Name(), schema.ErrNewer)
		}
		if err != nil || e.size < 0 || e.size > MaxEvent {
			break
		}
		e.offset = offset + int64(len(header))
		data := make([]byte, e.size)
		if _, err := io.ReadFull(r, data); err != nil {
			break
		}
		if offset = e.offset + e.size; accepted(e.run, eventID) {
			// A process may be reading a file that is already right.
			onDisk, _ := os.ReadFile(s.path(e.run))
			e.placed = bytes.Equal(onDisk, data)
			h.entries, h.size, s.byRun[e.run] = append(h.entries, e), offset, e
		}
	}
	return h.file.Truncate(h.size)
}
