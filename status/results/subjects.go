package results

import (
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
	for subject.Repo == "" && record.SubjectKey == "" && record.Follows != nil {
		earlier, missing := r.store.Run(record.Follows.Harness, record.Follows.RunID)
		if missing != nil {
			break
		}
		record = &earlier
		subject, err = r.files.Subject(record.Ref())
	}
	return subject, err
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
