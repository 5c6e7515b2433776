package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"harness/status"
)

// ErrNoRun reports a run that never existed or has been pruned.
var ErrNoRun = errors.New("no such run")

// Reader answers queries, with or without a daemon. It is safe for concurrent use.
type Reader struct {
	db   *sql.DB // nil when there is no store yet
	path string
}

// OpenReader opens the store for reading. A missing store reads as empty.
func OpenReader(dir status.Dir) (*Reader, error) {
	r := &Reader{path: dir.Database()}
	if _, err := os.Stat(r.path); errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	db, err := connect(r.path, "ro")
	if err != nil {
		return nil, r.explain(err)
	}
	version, err := formatVersion(db.QueryRow("PRAGMA user_version"))
	if err != nil || version == 0 {
		return r, errors.Join(r.explain(err), db.Close())
	}
	r.db = db
	return r, nil
}

// Close releases the database.
func (r *Reader) Close() error {
	if r.db == nil {
		return nil
	}
	return r.db.Close()
}

// Runs returns up to limit records (all, if limit is not positive) of one
// harness, or of every harness if it is "", newest first.
func (r *Reader) Runs(harness string, limit int) ([]status.Record, error) {
	if limit <= 0 {
		limit = -1
	}
	if harness == "" {
		return query(r, scanRecord, "SELECT record FROM runs ORDER BY seq DESC LIMIT ?", limit)
	}
	return query(r, scanRecord, "SELECT record FROM runs WHERE harness = ? ORDER BY run_id DESC LIMIT ?", harness, limit)
}

// Run returns one record.
func (r *Reader) Run(harness string, id int64) (status.Record, error) {
	found, err := query(r, scanRecord, "SELECT record FROM runs WHERE harness = ? AND run_id = ?", harness, id)
	if err != nil {
		return status.Record{}, err
	}
	if len(found) == 0 {
		return status.Record{}, fmt.Errorf("harness %q, run %d: %w", harness, id, ErrNoRun)
	}
	return found[0], nil
}

// Unfinished returns every queued and running record, oldest first.
func (r *Reader) Unfinished() ([]status.Record, error) {
	return query(r, scanRecord, "SELECT record FROM runs WHERE ended_at IS NULL ORDER BY seq")
}

// Usage returns the totals of sinceDay (YYYY-MM-DD) and later, by day and harness.
func (r *Reader) Usage(sinceDay string) ([]status.DayUsage, error) {
	return query(r, func(rows *sql.Rows) (u status.DayUsage, err error) {
		err = rows.Scan(&u.Day, &u.Harness, &u.Runs, &u.Tokens, &u.CostUSD)
		return u, err
	}, "SELECT day, harness, runs, tokens, cost_usd FROM usage WHERE day >= ? ORDER BY day, harness", sinceDay)
}

// Memo is what the controller remembers of one harness, in its own encoding.
type Memo struct {
	Harness string
	Data    []byte
}

// Memos returns every memo.
func (r *Reader) Memos() ([]Memo, error) {
	return query(r, func(rows *sql.Rows) (m Memo, err error) {
		err = rows.Scan(&m.Harness, &m.Data)
		return m, err
	}, "SELECT name, memo FROM harnesses")
}

// Setting returns the value stored under key, or "".
func (r *Reader) Setting(key string) (string, error) {
	found, err := query(r, func(rows *sql.Rows) (value string, err error) {
		err = rows.Scan(&value)
		return value, err
	}, "SELECT value FROM settings WHERE key = ?", key)
	if len(found) == 0 {
		return "", err
	}
	return found[0], err
}

// UsesWorktree reports whether any record names the worktree.
func (r *Reader) UsesWorktree(path string) (bool, error) {
	found, err := query(r, scanRecord, "SELECT record FROM runs WHERE worktree = ? LIMIT 1", path)
	return len(found) > 0, err
}

func query[T any](r *Reader, scan func(*sql.Rows) (T, error), text string, args ...any) ([]T, error) {
	if r.db == nil {
		return []T{}, nil
	}
	rows, err := r.db.Query(text, args...)
	if err != nil {
		return nil, r.explain(err)
	}
	found, err := collect(rows, scan)
	return found, r.explain(err)
}

func collect[T any](rows *sql.Rows, scan func(*sql.Rows) (T, error)) ([]T, error) {
	defer rows.Close()
	found := []T{}
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		found = append(found, item)
	}
	return found, rows.Err()
}

func scanRecord(rows *sql.Rows) (status.Record, error) {
	var data sql.RawBytes
	var record status.Record
	if err := rows.Scan(&data); err != nil {
		return record, err
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return record, fmt.Errorf("%w: %w", status.ErrDamaged, err)
	}
	return record, nil
}
