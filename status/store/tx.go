package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"time"

	"harness/status"
)

// deliveryMemory is how long the id of an accepted delivery marks a duplicate.
const deliveryMemory = 24 * time.Hour

// Tx is a transaction. Its first failure is kept, turns later calls into
// no-ops, and is what Commit returns.
type Tx struct {
	s   *Store
	err error
}

// Begin starts a transaction. Any commit survives a crash of the program; a
// durable one survives a loss of power too, and costs an fsync.
func (s *Store) Begin(durable bool) *Tx {
	t := &Tx{s: s}
	if durable != s.durable {
		// Not prepared: SQLite applies this pragma while compiling it.
		pragma := "PRAGMA synchronous = NORMAL"
		if durable {
			pragma = "PRAGMA synchronous = FULL"
		}
		if _, t.err = s.conn.ExecContext(context.Background(), pragma); t.err == nil {
			s.durable = durable
		}
	}
	t.exec("BEGIN IMMEDIATE")
	return t
}

// Fail makes Commit roll back and return err, unless err is nil.
func (t *Tx) Fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// Commit commits, or rolls back and says why.
func (t *Tx) Commit() error {
	t.exec("COMMIT")
	if t.err != nil {
		// SQLite has often rolled back by itself, and then refuses this.
		_, _ = t.s.conn.ExecContext(context.Background(), "ROLLBACK")
	}
	return t.err
}

func (t *Tx) stmt(text string) *sql.Stmt {
	if t.err != nil {
		return nil
	}
	stmt := t.s.stmts[text]
	if stmt == nil {
		var err error
		if stmt, err = t.s.conn.PrepareContext(context.Background(), text); err != nil {
			t.Fail(t.s.explain(err))
			return nil
		}
		t.s.stmts[text] = stmt
	}
	return stmt
}

func (t *Tx) exec(text string, args ...any) {
	if stmt := t.stmt(text); stmt != nil {
		_, err := stmt.Exec(args...)
		t.Fail(t.s.explain(err))
	}
}

func (t *Tx) records(text string, args ...any) []status.Record {
	stmt := t.stmt(text)
	if stmt == nil {
		return nil
	}
	rows, err := stmt.Query(args...)
	var found []status.Record
	if err == nil {
		found, err = collect(rows, scanRecord)
	}
	t.Fail(t.s.explain(err))
	return found
}

// Put writes a record, new or changed.
func (t *Tx) Put(r *status.Record) {
	data, err := json.Marshal(r)
	t.Fail(err)
	t.exec(`INSERT INTO runs (harness, run_id, ended_at, worktree, record) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (harness, run_id) DO UPDATE SET ended_at = excluded.ended_at, worktree = excluded.worktree, record = excluded.record`,
		r.Harness, r.RunID, sql.NullInt64{Int64: r.EndedAt.UnixNano(), Valid: r.Outcome.Finished()},
		sql.NullString{String: r.Worktree, Valid: r.Worktree != ""}, string(data))
}

// Prune deletes and returns the n records of a harness that ended longest ago.
func (t *Tx) Prune(harness string, n int) []status.Record {
	return t.records(`DELETE FROM runs WHERE seq IN (
		SELECT seq FROM runs WHERE harness = ? AND ended_at IS NOT NULL ORDER BY ended_at, seq LIMIT ?) RETURNING record`, harness, n)
}

// PutMemo stores a memo; one with no data is deleted.
func (t *Tx) PutMemo(m Memo) {
	if m.Data == nil {
		t.exec("DELETE FROM harnesses WHERE name = ?", m.Harness)
		return
	}
	t.exec("INSERT INTO harnesses VALUES (?, ?) ON CONFLICT DO UPDATE SET memo = excluded.memo", m.Harness, string(m.Data))
}

// PutUsage stores a day's totals.
func (t *Tx) PutUsage(u status.DayUsage) {
	t.exec("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?)", u.Day, u.Harness, u.Runs, u.Tokens, u.CostUSD)
}

// PutSetting stores a value under key.
func (t *Tx) PutSetting(key, value string) {
	t.exec("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)
}

// A sender chooses the id, so only a hash of it is stored.
func deliveryKey(source, id string) []byte {
	sum := sha256.Sum256([]byte(source + "\x00" + id))
	return sum[:16]
}

// Delivered reports whether a delivery with this id was accepted in the last day.
func (t *Tx) Delivered(source, id string, now time.Time) bool {
	var seen bool
	if stmt := t.stmt("SELECT EXISTS (SELECT 1 FROM deliveries WHERE id = ? AND at > ?)"); stmt != nil {
		t.Fail(t.s.explain(stmt.QueryRow(deliveryKey(source, id), now.Add(-deliveryMemory).Unix()).Scan(&seen)))
	}
	return seen
}

// PutDelivery remembers an accepted delivery.
func (t *Tx) PutDelivery(source, id string, now time.Time) {
	t.exec("INSERT OR REPLACE INTO deliveries VALUES (?, ?)", deliveryKey(source, id), now.Unix())
}

// ForgetOldDeliveries drops the ids that no longer mark a duplicate.
func (t *Tx) ForgetOldDeliveries(now time.Time) {
	t.exec("DELETE FROM deliveries WHERE at <= ?", now.Add(-deliveryMemory).Unix())
}
