package agent

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// lockWait is short, because the observer reads nothing else meanwhile.
const lockWait = 500 * time.Millisecond

// databaseFormat describes transcripts that are rows of a SQLite database.
type databaseFormat struct {
	// unit is that of the times in it.
	unit time.Duration
	// hasDirs says that it records where each session works.
	hasDirs bool
	// sessions selects id, parent's id, directory, time made and time changed of those changed since ?1.
	sessions string
	// rows selects id, time made, time changed and a JSON object, for what changed in session ?1 since ?2.
	rows string
	// costs selects the id and cost of the latest sessions, where only their totals are kept.
	costs string
	// read takes one of those rows.
	read func(r row, t *tally)
	// message finds the message in a row, if it holds one.
	message func(r row) (message, bool)
}

type row struct {
	id            string
	made, changed time.Time
	data          gjson.Result
}

// database is a store of such transcripts. It is opened read-only, and only for a moment at a time.
type database struct {
	*watch
	format  *databaseFormat
	db      *sql.DB
	cursors map[string]int64
	// damaged rows are counted once, however often they are read.
	damaged map[string]bool
	// written is the time of the last write that was seen.
	written time.Time
}

func (d *database) concerns(path string) bool { return path == d.root || path == d.root+"-wal" }

func (d *database) ticks(t time.Time) int64 { return t.UnixNano() / int64(d.format.unit) }

func (d *database) time(ticks int64) time.Time { return time.Unix(0, ticks*int64(d.format.unit)) }

func (d *database) discover(changed map[string]struct{}, final bool) {
	if changed == nil {
		d.follow(filepath.Dir(d.root))
	}
	info, err := os.Stat(d.root)
	if err != nil {
		d.countUnreadable(0, err)
		return
	}
	written, inUse := info.ModTime(), false
	if wal, err := os.Stat(d.root + "-wal"); err == nil && wal.Size() > 0 {
		written, inUse = later(written, wal.ModTime()), true
	}
	if written.Before(d.Started.Add(-clockSlack)) {
		return
	}
	// A commit becomes visible some time after its last write, with no event; so look once more.
	if !written.Equal(d.written) {
		d.written, d.retrying = written, true
		// Do not open a database that the CLI is still setting up: it needs exclusive access.
		if !inUse && !final {
			return
		}
	}
	d.db, err = openReadOnly(d.root, lockWait)
	if err != nil {
		d.countUnreadable(0, err)
		return
	}
	d.query(d.format.sessions, []any{d.ticks(d.Started)}, func(rows *sql.Rows) error {
		var s session
		var created, modified int64
		if err := rows.Scan(&s.id, &s.parent, &s.dir, &created, &modified); err != nil {
			return err
		}
		if d.sessions[s.id] == nil {
			s.name, s.created = s.id, d.time(created)
			if s.dir != "" {
				s.dir = resolve(s.dir)
			}
			d.sessions[s.id] = &s
		}
		d.sessions[s.id].modified = d.time(modified)
		return nil
	})
}

func openReadOnly(path string, wait time.Duration) (*sql.DB, error) {
	uri := url.URL{Scheme: "file", Path: path, RawQuery: fmt.Sprintf("mode=ro&_pragma=busy_timeout(%d)", wait.Milliseconds())}
	return sql.Open("sqlite", uri.String())
}

// readCosts returns what it can read. What a run adds to a session that is left out is unknown.
func (f *databaseFormat) readCosts(path string) (costs map[string]float64) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	db, err := openReadOnly(path, lockWait)
	if err != nil {
		return nil
	}
	defer db.Close()
	rows, err := db.Query(f.costs)
	if err != nil {
		return nil
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		var cost float64
		if rows.Scan(&id, &cost) == nil {
			put(&costs, id, cost)
		}
	}
	if rows.Err() != nil {
		return nil
	}
	return costs
}

func (d *database) read(bool) {
	if d.db == nil {
		return
	}
	for id, s := range d.sessions {
		if s.ownership != own {
			continue
		}
		d.transcript, d.lastActivity = d.Root, later(d.lastActivity, s.modified)
		// Rows are stamped before they are committed, so not quite in order.
		from := max(d.ticks(d.Started), d.cursors[id]-int64(clockSlack/d.format.unit))
		d.query(d.format.rows, []any{id, from}, func(rows *sql.Rows) error {
			var id string
			var data sql.NullString
			var made, changed int64
			if err := rows.Scan(&id, &made, &changed, &data); err != nil {
				return err
			}
			d.cursors[s.id] = max(d.cursors[s.id], changed)
			d.lastActivity = later(d.lastActivity, d.time(changed))
			if json.Valid([]byte(data.String)) {
				r := row{id, d.time(made), d.time(changed), gjson.Parse(data.String)}
				d.format.read(r, d.recorded)
				if s.parent == "" {
					d.hear(d.format.message(r))
				}
			} else if !d.damaged[id] {
				put(&d.damaged, id, true)
				d.countUnreadable(1, nil)
				d.lead.lostRecords = true
			}
			return nil
		})
	}
	d.countUnreadable(0, d.db.Close())
	d.db = nil
}

// query passes each row to scan. A row that fails is skipped, and a locked database is read again later.
func (d *database) query(query string, args []any, scan func(*sql.Rows) error) {
	rows, err := d.db.Query(query, args...)
	if err == nil {
		defer rows.Close()
		for rows.Next() {
			d.countUnreadable(0, scan(rows))
		}
		err = rows.Err()
	}
	var failed *sqlite.Error
	locked := errors.As(err, &failed) && failed.Code()&0xff == sqlite3.SQLITE_BUSY
	d.retrying = d.retrying || locked
	d.lead.lostRecords = d.lead.lostRecords || d.final && err != nil && (locked || len(d.sessions) > 0)
	// The tables are missing for a moment when a CLI first runs.
	if locked || d.final || len(d.sessions) > 0 {
		d.countUnreadable(0, err)
	}
}
