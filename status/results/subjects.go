package results

import (
	"slices"

	"harness/schema/event"
	"harness/status"
)

// Subject returns what a run is about. It has no Repo if the run has no subject, or its event cannot be read.
func (r *Reader) Subject(record *status.Record) event.Subject {
	subject, _ := r.subject(record)
	return subject
}

func (r *Reader) subject(record *status.Record) (event.Subject, error) {
	if record.EventID == "" {
		return event.Subject{}, nil
	}
	subject, err := r.files.Subject(record.Ref())
	// A chained run of 0.1.0 has no SubjectKey, and its event has none of the values of the one that began the chain.
	var visited []status.RunRef
	for subject.Repo == "" && record.SubjectKey == "" && !slices.Contains(visited, record.Ref()) {
		visited = append(visited, record.Ref())
		if record = r.followed(record); record == nil {
			break
		}
		subject, err = r.files.Subject(record.Ref())
	}
	return subject, err
}

// followed returns the run whose end a chained run's event tells of, or nil if either is gone.
func (r *Reader) followed(record *status.Record) *status.Record {
	if record.Trigger != status.ByRun {
		return nil
	}
	e, err := r.files.ReadEvent(record.Ref())
	if err != nil || e.Run == nil {
		return nil
	}
	earlier, err := r.store.Run(e.Run.Harness, e.Run.RunID)
	if err != nil {
		return nil
	}
	return &earlier
}

// About returns up to limit runs (all, if limit is not positive) on a subject or, if that has no number, in
// its repository. They are of one harness, or of every harness if it is "", newest first.
func (r *Reader) About(subject event.Subject, harness string, limit int) ([]status.Record, error) {
	candidates, err := r.store.MaybeAbout(subject, harness)
	found := candidates[:0]
	for _, record := range candidates {
		if limit > 0 && len(found) == limit {
			break
		}
		if record.SubjectKey != "" || subject.Covers(r.Subject(&record)) {
			found = append(found, record)
		}
	}
	return found, err
}

// Listed is a record with its subject, as in a list of runs.
type Listed struct {
	Record  status.Record
	Subject event.Subject
}

// MarshalJSON gives the record's fields and the subject in one object.
func (l Listed) MarshalJSON() ([]byte, error) {
	return withRecord(l.Record, struct {
		Subject *event.Subject `json:"subject"`
	}{orNull(l.Subject)})
}

// List gives each record its subject.
func (r *Reader) List(records []status.Record) []Listed {
	listed := make([]Listed, len(records))
	for i := range records {
		listed[i] = Listed{Record: records[i], Subject: r.Subject(&records[i])}
	}
	return listed
}
