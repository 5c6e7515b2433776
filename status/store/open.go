// Package store keeps run records, and what must be committed with them, in SQLite.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/go-logr/logr"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"harness/schema"
	"harness/status"
)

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
`}

// Store is the writer's connection. One goroutine uses it at a time.
type Store struct {
	Reader

	conn    *sql.Conn
	stmts   map[string]*sql.Stmt
	durable bool
}

// Open opens the run store, creating or migrating it. A damaged one is set
// aside; with verify, every page is read to find out.
func Open(dir status.Dir, verify bool, log logr.Logger) (*Store, error) {
	s, err := open(dir.Database(), verify)
	if !errors.Is(err, status.ErrDamaged) {
		return s, err
	}
	if err := setAside(dir.Database(), err, log); err != nil {
		return nil, err
	}
	return open(dir.Database(), false)
}

// SetAside closes a store that has turned out to be damaged, and moves it out of the next one's way.
func (s *Store) SetAside(why error, log logr.Logger) error {
	_ = s.Close() // it may well fail for the same reason
	return setAside(s.path, why, log)
}

func setAside(path string, why error, log logr.Logger) error {
	aside, err := status.SetAside(path, "-wal", "-shm")
	if err == nil {
		log.Error(why, "the run store is set aside, and a new one begun", "kept", aside)
	}
	return err
}

func open(path string, verify bool) (*Store, error) {
	// SQLite would create it 0644, and gives its journals the same mode.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.Close(); err != nil {
		return nil, err
	}
	db, err := connect(path, "rw")
	if err != nil {
		return nil, err
	}
	s := &Store{Reader: Reader{db: db, path: path}, stmts: map[string]*sql.Stmt{}}
	if s.conn, err = db.Conn(context.Background()); err == nil {
		err = s.prepare(verify)
	}
	if err != nil {
		return nil, errors.Join(s.explain(err), s.Close())
	}
	return s, nil
}

func connect(path, mode string) (*sql.DB, error) {
	query := url.Values{"mode": {mode}, "_pragma": {"busy_timeout(5000)", "cache_size(-1024)"}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
	if err == nil {
		db.SetMaxOpenConns(3)
		db.SetMaxIdleConns(1)
	}
	return db, err
}

func (s *Store) prepare(verify bool) error {
	ctx := context.Background()
	version, err := formatVersion(s.conn.QueryRowContext(ctx, "PRAGMA user_version"))
	if err != nil {
		return err
	}
	if verify {
		var verdict string
		if err := s.conn.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
			return err
		}
		if verdict != "ok" {
			return fmt.Errorf("%w: %s", status.ErrDamaged, verdict)
		}
	}
	script := "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
	for v := version; v < len(migrations); v++ {
		script += fmt.Sprintf("BEGIN; %s PRAGMA user_version = %d; COMMIT;", migrations[v], v+1)
	}
	_, err = s.conn.ExecContext(ctx, script)
	return err
}

func formatVersion(row *sql.Row) (int, error) {
	var version int
	if err := row.Scan(&version); err != nil {
		return 0, err
	}
	if version > len(migrations) {
		return 0, schema.ErrNewer
	}
	if version < 0 {
		return 0, fmt.Errorf("%w: format version %d", status.ErrDamaged, version)
	}
	return version, nil
}

// explain names the file, and marks corruption as status.ErrDamaged.
func (r *Reader) explain(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		if code := e.Code() & 0xff; code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
			err = fmt.Errorf("%w: %w", status.ErrDamaged, err)
		}
	}
	return fmt.Errorf("%s: %w", r.path, err)
}

// Close closes the store.
func (s *Store) Close() error {
	var errs []error
	for _, stmt := range s.stmts {
		errs = append(errs, stmt.Close())
	}
	if s.conn != nil {
		errs = append(errs, s.conn.Close())
	}
	return errors.Join(append(errs, s.Reader.Close())...)
}
