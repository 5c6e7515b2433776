package spool

import (
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"harness/schema"
	"harness/status"
)

func open(t *testing.T, dir status.Dir, accepted ...string) *Spool {
	t.Helper()
	s, err := Open(dir, func(_ Run, eventID string) bool { return slices.Contains(accepted, eventID) })
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return s
}

func add(t *testing.T, s *Spool, id int64, event string, committed bool) {
	t.Helper()
	s.Append(Run{"job", id}, event, []byte("body of\n"+event))
	if err := s.Sync(); err != nil {
		t.Fatal(err)
	}
	s.Settle(committed)
}

// want checks the event file of each run from 1, where "" is none, once the journal has had time to empty.
func want(t *testing.T, dir status.Dir, events ...string) {
	t.Helper()
	time.Sleep(2 * retryAfter)
	for i, event := range events {
		got, err := os.ReadFile(dir.Run("job", int64(i+1), status.EventFile))
		if (event == "") != os.IsNotExist(err) || (event != "" && string(got) != "body of\n"+event) {
			t.Errorf("run %d has %q, %v; want event %q", i+1, got, err, event)
		}
	}
	for i := range 2 {
		if left, _ := os.ReadFile(halfPath(dir, i)); len(left) > 0 {
			t.Errorf("the journal still holds %q", left)
		}
	}
}

func TestOnlyCommittedEventsThatAreNotPrunedGetFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := status.Dir(t.TempDir())
		s := open(t, dir)
		add(t, s, 1, "a", true)
		add(t, s, 2, "refused", false)
		add(t, s, 2, "b", true)
		add(t, s, 3, "pruned", true)
		add(t, s, 4, "refused", false)
		s.Drop(Run{"job", 3})
		want(t, dir, "a", "b", "", "")
	})
}

func TestACrashLosesNoCommittedEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := status.Dir(t.TempDir())
		crashed := open(t, dir)
		for i, event := range []string{"a", "b", "uncommitted", "torn"} {
			add(t, crashed, int64(i+1), event, true)
		}
		crashed.Place(Run{"job", 1})
		crashed.timer.Stop()
		// What a loss of power does to files that were not synced.
		os.Truncate(dir.Run("job", 1, status.EventFile), 0)
		crashed.active.file.Truncate(crashed.active.size - 1)

		open(t, dir, "a", "b", "torn")
		want(t, dir, "a", "b", "", "")
	})
}

func TestANewerJournalIsRefusedUntouched(t *testing.T) {
	dir := status.Dir(t.TempDir())
	os.Mkdir(dir.Incoming(), 0o700)
	os.WriteFile(halfPath(dir, 0), []byte("v2 whatever\n"), 0o600)
	_, err := Open(dir, nil)
	if left, _ := os.ReadFile(halfPath(dir, 0)); !errors.Is(err, schema.ErrNewer) || len(left) == 0 {
		t.Errorf("Open gives %v and leaves %q", err, left)
	}
}

func TestAnEventWaitsInTheJournalUntilItsFileCanBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := status.Dir(t.TempDir())
		s := open(t, dir)
		obstacle := dir.Jobs()
		os.WriteFile(obstacle, nil, 0o600)
		add(t, s, 1, "a", true)
		time.Sleep(time.Minute)
		add(t, s, 2, "b", true)
		if err := s.Place(Run{"job", 1}); err == nil {
			t.Error("Place reports no error")
		}
		os.Remove(obstacle)
		want(t, dir, "a", "b")
	})
}
