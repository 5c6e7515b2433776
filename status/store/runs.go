package store

import (
	"cmp"
	"database/sql"
	"time"

	"harness/status"
)

// PutRun writes a record, new or changed. A finished one keeps its place in the order of finishing.
func (t *Tx) PutRun(r *status.Record) {
	var endedAt, finishOrder sql.NullInt64
	if r.Finished() {
		t.s.lastFinish++
		endedAt = sql.NullInt64{Int64: r.EndedAt.UnixNano(), Valid: true}
		finishOrder = sql.NullInt64{Int64: t.s.lastFinish, Valid: true}
	}
	worktree := sql.NullString{String: r.Worktree, Valid: r.Worktree != ""}
	t.exec(`INSERT INTO runs (harness, run_id, ended_at, finish_order, needs_retry, has_event, has_output,
			waits_for_person, subject_key, worktree, record)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (harness, run_id) DO UPDATE SET
			ended_at = excluded.ended_at, finish_order = coalesce(finish_order, excluded.finish_order),
			needs_retry = excluded.needs_retry, has_output = excluded.has_output, waits_for_person = excluded.waits_for_person,
			worktree = excluded.worktree, record = excluded.record`,
		r.Harness, r.RunID, endedAt, finishOrder, r.NeedsRetry(), r.EventID != "", !r.OutputPruned,
		r.WaitsForPerson(), r.SubjectKey, worktree, t.encode(r))
}

// Run returns one record as the transaction sees it.
func (t *Tx) Run(run status.RunRef) (status.Record, error) {
	found := txQuery(t, scanRecord, "SELECT record FROM runs WHERE harness = ? AND run_id = ?", run.Harness, run.ID)
	if len(found) == 0 {
		return status.Record{}, cmp.Or(t.err, noRun(run))
	}
	return found[0], nil
}

// NeedingRetry returns the runs of a harness that `retry --failed` repeats, oldest first.
func (t *Tx) NeedingRetry(harness string) []status.Record {
	return txQuery(t, scanRecord, "SELECT record FROM runs INDEXED BY runs_to_retry WHERE harness = ? AND needs_retry ORDER BY run_id", harness)
}

// OldestInHistory returns the n runs of a harness that finished first, among those that keep_runs applies to.
func (t *Tx) OldestInHistory(harness string, n int) []status.Record {
	return txQuery(t, scanRecord, `SELECT record FROM runs WHERE harness = ? AND retained = 0 AND finish_order IS NOT NULL
		ORDER BY finish_order LIMIT ?`, harness, n)
}

// Retain takes a run out of the history that keep_runs applies to, without deleting it.
func (t *Tx) Retain(run status.RunRef) {
	t.exec("UPDATE runs SET retained = 1 WHERE harness = ? AND run_id = ?", run.Harness, run.ID)
}

// RetainedNoLonger returns the retained runs of a harness that have been retried, or that ended before a time.
func (t *Tx) RetainedNoLonger(harness string, endedBefore time.Time) []status.Record {
	return txQuery(t, scanRecord, `SELECT record FROM runs WHERE harness = ? AND retained = 1 AND finish_order IS NOT NULL
		AND (NOT needs_retry OR ended_at < ?) AND `+notKeptForWork, harness, endedBefore.UnixNano())
}

// RetainedBeyond returns the oldest retained runs of a harness, as many as it has unhandled events beyond limit.
func (t *Tx) RetainedBeyond(harness string, limit int) []status.Record {
	count := txQuery(t, scanValue[int], `SELECT count(*) FROM runs WHERE harness = ? AND needs_retry AND has_event = 1
		AND `+notKeptForWork, harness)
	if len(count) == 0 || count[0] <= limit {
		return nil
	}
	return txQuery(t, scanRecord, `SELECT record FROM runs WHERE harness = ? AND retained = 1 AND finish_order IS NOT NULL
		AND `+notKeptForWork+" ORDER BY finish_order LIMIT ?", harness, count[0]-limit)
}

// DeleteRun deletes a record.
func (t *Tx) DeleteRun(run status.RunRef) {
	t.exec("DELETE FROM runs WHERE harness = ? AND run_id = ?", run.Harness, run.ID)
}

// DeleteRuns deletes every record of a harness, and returns the worktrees that they named.
func (t *Tx) DeleteRuns(harness string) (worktrees []string) {
	worktrees = txQuery(t, scanValue[string], "SELECT DISTINCT worktree FROM runs WHERE harness = ? AND worktree IS NOT NULL", harness)
	t.exec("DELETE FROM runs WHERE harness = ?", harness)
	return worktrees
}
