package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"

	"harness/status"
)

// ErrNoRun reports a run that never existed or has been pruned.
var ErrNoRun = errors.New("no such run")

// Reader answers queries, with or without a daemon. It is safe for concurrent use.
type Reader struct {
	db   *sql.DB // nil when there is no store yet
	path string
	// outdated is true for a store of an earlier format, which no daemon has migrated yet.
	outdated bool
	// damage is the first sign of corruption that any query has met.
	damage atomic.Pointer[error]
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
	r.outdated = version < len(migrations)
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
		return status.Record{}, noRun(status.RunRef{Harness: harness, ID: id})
	}
	return found[0], nil
}

func noRun(run status.RunRef) error {
	return fmt.Errorf("harness %q, run %d: %w", run.Harness, run.ID, ErrNoRun)
}

// RunIDs returns the id of each record of a harness, in rising order.
func (r *Reader) RunIDs(harness string) ([]int64, error) {
	return query(r, scanValue[int64], "SELECT run_id FROM runs WHERE harness = ? ORDER BY run_id", harness)
}

// Unfinished returns every record that has not finished, whatever its phase, oldest first.
func (r *Reader) Unfinished() ([]status.Record, error) {
	return query(r, scanRecord, "SELECT record FROM runs WHERE ended_at IS NULL ORDER BY seq")
}

// Count is a number of runs of one harness.
type Count struct {
	Harness string
	Runs    int
}

func scanCount(rows *sql.Rows) (c Count, err error) {
	err = rows.Scan(&c.Harness, &c.Runs)
	return c, err
}

// CountHistory counts the finished runs that keep_runs applies to.
func (r *Reader) CountHistory() ([]Count, error) {
	return query(r, scanCount, "SELECT harness, count(*) FROM runs WHERE finish_order IS NOT NULL AND retained = 0 GROUP BY harness")
}

// CountUnhandled counts the runs whose event has not been dealt with.
func (r *Reader) CountUnhandled() ([]Count, error) {
	if r.outdated {
		return nil, nil
	}
	return query(r, scanCount, "SELECT harness, count(*) FROM runs WHERE needs_retry AND has_event GROUP BY harness")
}

// Unhandled returns the runs whose event has not been dealt with, of every harness.
func (r *Reader) Unhandled() ([]status.Record, error) {
	return query(r, scanRecord, "SELECT record FROM runs WHERE needs_retry AND has_event")
}

// WithOutput names the finished runs whose output has not been pruned, in the order in which they finished.
func (r *Reader) WithOutput() ([]status.RunRef, error) {
	return query(r, func(rows *sql.Rows) (run status.RunRef, err error) {
		err = rows.Scan(&run.Harness, &run.ID)
		return run, err
	}, "SELECT harness, run_id FROM runs WHERE finish_order IS NOT NULL AND has_output ORDER BY finish_order")
}

// Usage returns the totals of sinceDay (YYYY-MM-DD) and later, by day and harness.
func (r *Reader) Usage(sinceDay string) ([]status.DayUsage, error) {
	return query(r, func(rows *sql.Rows) (u status.DayUsage, err error) {
		err = rows.Scan(&u.Day, &u.Harness, &u.Runs, &u.Tokens, &u.CostUSD)
		return u, err
	}, "SELECT day, harness, runs, tokens, cost_usd FROM usage WHERE day >= ? ORDER BY day, harness", sinceDay)
}

// State is what the controller remembers of one harness, in its own encoding.
type State struct {
	Harness string
	Data    []byte
}

// States returns the state of every harness.
func (r *Reader) States() ([]State, error) {
	return query(r, func(rows *sql.Rows) (s State, err error) {
		err = rows.Scan(&s.Harness, &s.Data)
		return s, err
	}, "SELECT name, memo FROM harnesses")
}

// Setting returns the value stored under key, or "".
func (r *Reader) Setting(key string) (string, error) {
	found, err := query(r, scanValue[string], "SELECT value FROM settings WHERE key = ?", key)
	if len(found) == 0 {
		return "", err
	}
	return found[0], err
}

// WorktreeUsers returns the records that name a worktree.
func (r *Reader) WorktreeUsers(worktree string) ([]status.Record, error) {
	return query(r, scanRecord, "SELECT record FROM runs WHERE worktree = ?", worktree)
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

func scanValue[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

func scanJSON[T any](rows *sql.Rows) (value T, err error) {
	var data sql.RawBytes
	if err := rows.Scan(&data); err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%w: %w", status.ErrDamaged, err)
	}
	return value, nil
}

// scanRecord calls UnmarshalJSON itself, because json.Unmarshal would first pass over each record twice more.
func scanRecord(rows *sql.Rows) (r status.Record, err error) {
	var data sql.RawBytes
	if err := rows.Scan(&data); err != nil {
		return r, err
	}
	if err := r.UnmarshalJSON(data); err != nil {
		return r, fmt.Errorf("%w: %w", status.ErrDamaged, err)
	}
	return r, nil
}
