package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"

	"harness/schema"
	"harness/status"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newStore has a directory whose name would confuse a URL.
func newStore(t *testing.T) (*Store, status.Dir) {
	t.Helper()
	dir := status.Dir(filepath.Join(t.TempDir(), "a b?c#d%20"))
	if err := os.Mkdir(string(dir), 0o700); err != nil {
		t.Fatal(err)
	}
	s := must(Open(dir, true, logr.Discard()))
	t.Cleanup(func() { s.Close() })
	return s, dir
}

func commit(t *testing.T, s *Store, change func(*Tx)) {
	t.Helper()
	tx := s.Begin(true)
	change(tx)
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
}

func ended(harness string, id, at int64) *status.Record {
	return &status.Record{Harness: harness, RunID: id, Phase: status.PhaseFinished, Outcome: status.RunSuccess, EndedAt: time.Unix(at, 0)}
}

func ids(records []status.Record) (list []int64) {
	for _, r := range records {
		list = append(list, r.RunID)
	}
	return list
}

func TestRunsAreOrderedByWhenTheyFinishedWhateverTheClockSaid(t *testing.T) {
	s, dir := newStore(t)
	commit(t, s, func(tx *Tx) {
		tx.PutRun(&status.Record{Harness: "a", RunID: 1, Phase: status.PhasePreparing})
		tx.PutRun(ended("a", 3, 30))
		tx.PutRun(ended("b", 1, 10))
	})
	s.Close()
	s = must(Open(dir, true, logr.Discard()))
	defer s.Close()
	commit(t, s, func(tx *Tx) {
		tx.PutRun(ended("a", 2, 20))
		tx.PutRun(ended("a", 3, 30))
		if got := ids(tx.OldestInHistory("a", 5)); !slices.Equal(got, []int64{3, 2}) {
			t.Errorf("the order is %v, want 3 and 2", got)
		}
	})
	if got := must(s.Unfinished()); len(got) != 1 || got[0].Phase != status.PhasePreparing || got[0].Outcome != "" {
		t.Errorf("unfinished: %+v", got)
	}
}

func TestAFailedTransactionLeavesNothingAndTheNextWorks(t *testing.T) {
	s, _ := newStore(t)
	tx, full := s.Begin(false), errors.New("full")
	tx.PutRun(ended("a", 1, 1))
	tx.Fail(full)
	tx.PutRun(ended("a", 2, 1))
	if err := tx.Commit(); !errors.Is(err, full) {
		t.Fatalf("Commit gives %v", err)
	}
	commit(t, s, func(tx *Tx) { tx.PutRun(ended("a", 3, 1)) })
	if got := ids(must(s.Runs("", 0))); !slices.Equal(got, []int64{3}) {
		t.Fatalf("the store has runs %v, want only 3", got)
	}
}

func TestADeliveryIsADuplicateForADayAtItsOwnSource(t *testing.T) {
	s, _ := newStore(t)
	now := time.Now()
	commit(t, s, func(tx *Tx) {
		tx.PutDelivery(DeliveryKey("webhook.a", "id"), now, nil)
		delivered := func(source string, after time.Duration) bool {
			accepted, _ := tx.Delivered(DeliveryKey(source, "id"), now.Add(after))
			return accepted
		}
		got := []bool{delivered("webhook.a", 23*time.Hour), delivered("webhook.a", 25*time.Hour), delivered("webhook.b", 0)}
		if !slices.Equal(got, []bool{true, false, false}) {
			t.Errorf("after 23 h, after 25 h and at another source: %v", got)
		}
	})
}

func TestAMissingStoreReadsAsEmptyAndIsNotCreated(t *testing.T) {
	dir := status.Dir(t.TempDir())
	if runs := must(must(OpenReader(dir)).Runs("", 0)); runs == nil || len(runs) != 0 {
		t.Errorf("runs: %#v", runs)
	}
	if entries := must(os.ReadDir(string(dir))); len(entries) != 0 {
		t.Errorf("reading made %v", entries)
	}
}

func TestANewerStoreIsRefusedUntouched(t *testing.T) {
	s, dir := newStore(t)
	commit(t, s, func(tx *Tx) { tx.exec("PRAGMA user_version = 99") })
	s.Close()
	before := must(os.ReadFile(dir.Database()))
	_, writerErr := Open(dir, true, logr.Discard())
	_, readerErr := OpenReader(dir)
	if !errors.Is(writerErr, schema.ErrNewer) || !errors.Is(readerErr, schema.ErrNewer) {
		t.Errorf("opening gives %v and %v", writerErr, readerErr)
	}
	if !bytes.Equal(before, must(os.ReadFile(dir.Database()))) {
		t.Error("the store was changed")
	}
}

func TestADamagedStoreIsSetAsideWhole(t *testing.T) {
	for name, from := range map[string]int{"its header": 0, "a page of records": 4096} {
		s, dir := newStore(t)
		commit(t, s, func(tx *Tx) { tx.PutRun(ended("a", 1, 1)) })
		s.Close()
		damaged := must(os.ReadFile(dir.Database()))
		copy(damaged[from:], bytes.Repeat([]byte("junk"), 1024))
		os.WriteFile(dir.Database(), damaged, 0o600)

		s = must(Open(dir, true, logr.Discard()))
		if runs := must(s.Runs("", 0)); len(runs) != 0 {
			t.Errorf("with %s damaged, the new store has %v", name, runs)
		}
		s.Close()
		kept := slices.ContainsFunc(must(os.ReadDir(string(dir))), func(e os.DirEntry) bool {
			return bytes.Equal(must(os.ReadFile(filepath.Join(string(dir), e.Name()))), damaged)
		})
		if !kept {
			t.Errorf("with %s damaged, the old store was not kept", name)
		}
	}
}

func TestCommitsAskForAFullSync(t *testing.T) {
	s, _ := newStore(t)
	var on bool
	if err := s.conn.QueryRowContext(t.Context(), "PRAGMA fullfsync").Scan(&on); err != nil || !on {
		t.Errorf("fullfsync is %v, %v", on, err)
	}
}
