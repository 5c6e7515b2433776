// Package store keeps run records, and what must be committed with them, in SQLite.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"harness/schema"
	"harness/status"
)

// Store is the writer's connection. One goroutine uses it at a time.
type Store struct {
	Reader

	dir   status.Dir
	conn  *sql.Conn
	stmts map[string]*sql.Stmt
	// durable is the setting of the last transaction.
	durable bool
	// lastFinish is the highest finish_order so far.
	lastFinish int64
	// opened holds the database and its write-ahead log, as they were found at their paths.
	opened map[string]fs.FileInfo
	// verified is when those files had last been modified, as of the last call of Verify.
	verified time.Time
}

// Open opens the run store, creating or migrating it. A damaged one is set
// aside, with an incident; with verify, every page is read to find out.
func Open(dir status.Dir, verify bool, log logr.Logger) (*Store, error) {
	s, err := open(dir, dir.Database(), verify)
	if errors.Is(err, status.ErrDamaged) {
		if err := setAside(dir, err, log); err != nil {
			return nil, err
		}
		s, err = open(dir, dir.Database(), false)
	}
	if err != nil {
		return nil, err
	}
	if err := s.importFormat1(log); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// SetAside closes a store that has turned out to be damaged, and moves it out of the next one's way.
func (s *Store) SetAside(why error, log logr.Logger) error {
	_ = s.Close() // it may well fail for the same reason
	return setAside(s.dir, why, log)
}

func setAside(dir status.Dir, why error, log logr.Logger) error {
	aside, err := status.SetAside(dir.Database(), "-wal", "-shm")
	if err == nil {
		dir.ReportIncident(log, fmt.Sprintf("the run store was damaged (%v); it is kept as %s, and a new one begun", why, filepath.Base(aside)))
	}
	return err
}

func open(dir status.Dir, path string, verify bool) (*Store, error) {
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
	s := &Store{Reader: Reader{db: db, path: path}, dir: dir, stmts: map[string]*sql.Stmt{}}
	if s.conn, err = db.Conn(context.Background()); err == nil {
		err = s.prepare(verify)
	}
	if err != nil {
		return nil, errors.Join(s.explain(err), s.Close())
	}
	return s, nil
}

func connect(path, mode string) (*sql.DB, error) {
	// On macOS a plain fsync leaves the data in the drive's cache. Elsewhere fullfsync does nothing.
	query := url.Values{"mode": {mode}, "_pragma": {"busy_timeout(5000)", "cache_size(-1024)", "fullfsync(1)"}}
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
	if _, err := s.conn.ExecContext(ctx, script); err != nil {
		return err
	}
	const lastFinish = "SELECT coalesce(max(finish_order), 0) FROM runs WHERE finish_order IS NOT NULL"
	if err := s.conn.QueryRowContext(ctx, lastFinish).Scan(&s.lastFinish); err != nil {
		return err
	}
	s.opened = map[string]fs.FileInfo{}
	for _, path := range []string{s.path, s.path + "-wal"} {
		if s.opened[path], err = os.Stat(path); err != nil {
			return err
		}
	}
	return nil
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
		// A short read is that of a file which has been cut off.
		kind := e.Code() & 0xff
		if kind == sqlite3.SQLITE_CORRUPT || kind == sqlite3.SQLITE_NOTADB || e.Code() == sqlite3.SQLITE_IOERR_SHORT_READ {
			err = fmt.Errorf("%w: %w", status.ErrDamaged, err)
		}
	}
	err = fmt.Errorf("%s: %w", r.path, err)
	if errors.Is(err, status.ErrDamaged) {
		r.damage.CompareAndSwap(nil, &err)
	}
	return err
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
