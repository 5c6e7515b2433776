package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-logr/logr"

	"harness/status"
)

// format1 makes a store as 0.1.0 wrote it, with these records of the job "a".
func format1(t *testing.T, records ...string) status.Dir {
	dir := status.Dir(t.TempDir())
	db := must(connect(dir.Database(), "rwc"))
	defer db.Close()
	must(db.Exec(migrations[0] + `PRAGMA user_version = 1; INSERT INTO harnesses VALUES ('a', '{}');`))
	for i, fields := range records {
		record := fmt.Sprintf(`{"harness": "a", "run_id": %d, %s}`, i+1, fields)
		must(db.Exec(`INSERT INTO runs (harness, run_id, ended_at, record) VALUES ('a', ?1, iif(?2 ->> 'outcome' = 'queued', NULL, 100 - ?1), ?2)`, i+1, record))
	}
	return dir
}

func TestTheMigrationAgreesWithTheRecordsOnWhatNeedsARetry(t *testing.T) {
	s := must(Open(format1(t,
		`"outcome": "failed", "event_id": "e1"`,
		`"outcome": "timed_out", "event_id": "e1", "retry_of": 1`,
		`"outcome": "interrupted"`,
		`"outcome": "cancelled", "event_id": "e4", "reason": "removed"`,
		`"outcome": "cancelled", "event_id": "e5", "reason": "stopped_by_operator"`,
		`"outcome": "cancelled", "event_id": "e6"`,
		`"outcome": "success", "event_id": "e7", "worktree": "/w/other/3"`,
		`"outcome": "queued", "event_id": "e8"`,
	), true, logr.Discard()))
	defer s.Close()
	byRecord := slices.DeleteFunc(must(s.Runs("a", 0)), func(r status.Record) bool { return !r.NeedsRetry() })
	slices.Reverse(byRecord)
	commit(t, s, func(tx *Tx) {
		want := []int64{2, 3, 4}
		if got := ids(tx.NeedingRetry("a")); !slices.Equal(got, want) || !slices.Equal(ids(byRecord), want) {
			t.Errorf("the columns say %v and the records %v, want %v", got, ids(byRecord), want)
		}
		if got := ids(tx.OldestInHistory("a", 2)); !slices.Equal(got, []int64{7, 6}) {
			t.Errorf("the oldest are %v, want those that ended first", got)
		}
	})
	if got := ids(must(s.Unhandled())); len(got) != 2 {
		t.Errorf("the unhandled events are those of runs %v, want 2 and 4", got)
	}
	if r := must(s.Run("a", 7)); !r.Finished() || !r.SharesWorktree {
		t.Errorf("run 7 is %+v", r)
	}
}

func TestOnlyCommittedEventsLeaveTheJournal(t *testing.T) {
	dir := format1(t, `"outcome": "queued", "event_id": "e1"`, `"outcome": "queued", "event_id": "e2"`, `"outcome": "queued", "event_id": "e3"`)
	incoming := filepath.Join(string(dir), "incoming")
	os.Mkdir(incoming, 0o700)
	os.WriteFile(filepath.Join(incoming, "journal-0"), []byte("v1 a 1 e1 3\nonev1 a 2 refused 3\ntwov1 a 9 e9 4\nnine"), 0o600)
	os.WriteFile(filepath.Join(incoming, "journal-1"), []byte("v1 a 3 e3 5\nthr"), 0o600)
	must(Open(dir, true, logr.Discard())).Close()
	files := must(filepath.Glob(filepath.Join(dir.Job("a"), "*")))
	if len(files) != 1 || string(must(os.ReadFile(dir.RunEvent("a", 1)))) != "one" {
		t.Errorf("the job has the files %q", files)
	}
	if _, err := os.Stat(incoming); err == nil {
		t.Error("the journal is still there")
	}
}

func TestADamagedOutboxFileIsSetAside(t *testing.T) {
	dir := format1(t)
	path := filepath.Join(string(dir), "outbox.json")
	os.WriteFile(path, []byte(`{"version":1,"notif`), 0o600)
	must(Open(dir, true, logr.Discard())).Close()
	if kept := must(filepath.Glob(path + ".damaged-*")); len(kept) != 1 || len(dir.Incidents()) != 1 {
		t.Errorf("it is kept as %q, with the incidents %v", kept, dir.Incidents())
	}
}
