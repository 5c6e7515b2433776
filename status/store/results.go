package store

import (
	"time"

	"harness/schema/event"
	"harness/status"
)

// HashKey is the setting that keys the hashes in records, so that what they stand for cannot be guessed from a record.
const HashKey = "group_key"

// EndedSince returns the runs that ended at a time or later, in the order in which they ended.
func (r *Reader) EndedSince(since time.Time) ([]status.Record, error) {
	// UnixNano is undefined for the distant past.
	if since.Before(time.Unix(0, 0)) {
		since = time.Unix(0, 0)
	}
	return query(r, scanRecord, "SELECT record FROM runs WHERE ended_at >= ? ORDER BY ended_at, seq", since.UnixNano())
}

// WaitingForPerson returns the runs that await approval, and those that need a human and have no reply or retry, oldest first.
func (r *Reader) WaitingForPerson() ([]status.Record, error) {
	if r.outdated {
		return nil, nil
	}
	return query(r, scanRecord, "SELECT record FROM runs WHERE waits_for_person ORDER BY seq")
}

// MaybeAbout returns the runs whose SubjectKey fits a subject, and those that have an event but no
// SubjectKey, newest first. They are of one harness, or of every harness if it is "".
func (r *Reader) MaybeAbout(subject event.Subject, harness string) ([]status.Record, error) {
	if r.outdated {
		return query(r, scanRecord, `SELECT record FROM runs
			WHERE record ->> 'event_id' IS NOT NULL AND ? IN ('', harness) ORDER BY seq DESC`, harness)
	}
	secret, err := r.Setting(HashKey)
	if err != nil {
		return nil, err
	}
	// A key is hexadecimal, so each that begins with ?1 sorts before ?1 || 'g'.
	return query(r, scanRecord, `SELECT record FROM runs WHERE ?2 IN ('', harness) AND seq IN (
			SELECT seq FROM runs WHERE has_event AND subject_key >= ?1 AND subject_key < ?1 || 'g'
			UNION ALL SELECT seq FROM runs WHERE has_event AND subject_key = ''
		) ORDER BY seq DESC`, status.SubjectKey([]byte(secret), subject), harness)
}

// LastKnown is what the daemon last stored of a harness's status.
type LastKnown struct {
	Harness string `json:"harness"`
	// History holds its latest states, oldest first.
	History []status.Transition `json:"history"`
	LastRun *status.Record      `json:"last_run"`
}

// LastKnown returns that of every harness, by name.
func (r *Reader) LastKnown() ([]LastKnown, error) {
	return query(r, scanJSON[LastKnown],
		"SELECT json_object('harness', name, 'history', memo -> 'history', 'last_run', memo -> 'last_run') FROM harnesses ORDER BY name")
}
