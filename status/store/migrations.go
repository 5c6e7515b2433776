package store

// UnclaimedFiles is a setting that is not empty in a store that is new or newly migrated.
// A run's files that no record names may then be all that is left of it, and must not be removed.
const UnclaimedFiles = "unclaimed_files"

// migrations[n] takes the format from version n to n+1. Released entries never change.
var migrations = []string{`
CREATE TABLE runs (
	seq      INTEGER PRIMARY KEY,
	harness  TEXT NOT NULL,
	run_id   INTEGER NOT NULL,
	ended_at INTEGER,
	worktree TEXT,
	record   TEXT NOT NULL,
	UNIQUE (harness, run_id)
);
CREATE INDEX runs_open ON runs (seq) WHERE ended_at IS NULL;
CREATE INDEX runs_ended ON runs (harness, ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_worktree ON runs (worktree) WHERE worktree IS NOT NULL;
CREATE TABLE harnesses (name TEXT PRIMARY KEY, memo TEXT NOT NULL);
CREATE TABLE deliveries (id BLOB PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE usage (
	day TEXT, harness TEXT, runs INTEGER NOT NULL, tokens INTEGER, cost_usd REAL,
	PRIMARY KEY (day, harness)
) WITHOUT ROWID;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
`, `
-- finish_order rises with each run that finishes, whatever the clock says.
ALTER TABLE runs ADD COLUMN finish_order INTEGER;
ALTER TABLE runs ADD COLUMN needs_retry INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN has_event INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN has_output INTEGER NOT NULL DEFAULT 1;
-- A retained run is past keep_runs, and is kept for its unhandled event.
ALTER TABLE runs ADD COLUMN retained INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN waits_for_person INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN subject_key TEXT NOT NULL DEFAULT '';
UPDATE runs SET record = json_set(record, '$.retried', json('true'))
	WHERE (harness, run_id) IN (SELECT harness, record ->> 'retry_of' FROM runs WHERE record ->> 'retry_of');
UPDATE runs SET
	finish_order = ended_at,
	has_event = record ->> 'event_id' IS NOT NULL,
	needs_retry = record ->> 'retried' IS NULL AND (
		record ->> 'outcome' IN ('failed', 'timed_out', 'interrupted') OR
		record ->> 'outcome' = 'cancelled' AND record ->> 'reason' IS 'removed');
DROP INDEX runs_ended;
CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX runs_waiting ON runs (seq) WHERE waits_for_person;
CREATE INDEX runs_subject ON runs (subject_key) WHERE has_event;
CREATE INDEX runs_finished ON runs (harness, retained, finish_order) WHERE finish_order IS NOT NULL;
CREATE INDEX runs_to_retry ON runs (harness, has_event) WHERE needs_retry;
-- missed lists the jobs that a redelivery fires, separated by spaces.
ALTER TABLE deliveries ADD COLUMN missed TEXT NOT NULL DEFAULT '';
CREATE TABLE outbox (id INTEGER PRIMARY KEY, item TEXT NOT NULL);
INSERT INTO settings VALUES ('unclaimed_files', 'keep');
`}
