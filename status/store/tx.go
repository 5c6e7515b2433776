package store

import (
	"context"
	"database/sql"
	"encoding/json"

	"harness/status"
)

// Tx is a transaction. Its first failure is kept, turns later calls into
// no-ops, and is what Commit returns.
type Tx struct {
	s   *Store
	err error
}

// Begin starts a transaction. Any commit survives a crash of the program; a
// durable one survives a loss of power too, and costs an fsync.
func (s *Store) Begin(durable bool) *Tx {
	// SQLite would go on writing to a file that has been deleted.
	t := &Tx{s: s, err: s.Check()}
	if t.err == nil && durable != s.durable {
		// Not prepared: SQLite applies this pragma while compiling it.
		pragma := "PRAGMA synchronous = NORMAL"
		if durable {
			pragma = "PRAGMA synchronous = FULL"
		}
		_, err := s.conn.ExecContext(context.Background(), pragma)
		t.Fail(s.explain(err))
		if err == nil {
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

// txQuery returns no rows once the transaction has failed.
func txQuery[T any](t *Tx, scan func(*sql.Rows) (T, error), text string, args ...any) []T {
	stmt := t.stmt(text)
	if stmt == nil {
		return nil
	}
	rows, err := stmt.Query(args...)
	var found []T
	if err == nil {
		found, err = collect(rows, scan)
	}
	t.Fail(t.s.explain(err))
	return found
}

func (t *Tx) encode(value any) string {
	data, err := json.Marshal(value)
	t.Fail(err)
	return string(data)
}

// PutState stores the state of a harness; one with no data is deleted.
func (t *Tx) PutState(s State) {
	if s.Data == nil {
		t.exec("DELETE FROM harnesses WHERE name = ?", s.Harness)
		return
	}
	t.exec("INSERT INTO harnesses VALUES (?, ?) ON CONFLICT DO UPDATE SET memo = excluded.memo", s.Harness, string(s.Data))
}

// PutUsage stores a day's totals.
func (t *Tx) PutUsage(u status.DayUsage) {
	t.exec("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?)", u.Day, u.Harness, u.Runs, u.Tokens, u.CostUSD)
}

// PutSetting stores a value under key.
func (t *Tx) PutSetting(key, value string) {
	t.exec("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)
}
