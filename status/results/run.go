// Package results answers, with no daemon, what runs concluded and changed, and what needs a person.
// It joins the store's records with the runs' own files. All text from those files is untrusted.
package results

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"harness/schema/event"
	"harness/schema/result"
	"harness/status"
	"harness/status/runfiles"
	"harness/status/store"
)

// ErrNoPatch reports a run whose changes were not kept.
var ErrNoPatch = errors.New("its changes were not kept")

// Reader reads the results in one state directory. It is safe for concurrent use.
type Reader struct {
	store *store.Reader
	files *runfiles.Files
}

// Open opens a state directory for reading. One that has no store yet reads as empty until it is opened again.
func Open(dir status.Dir) (*Reader, error) {
	records, err := store.OpenReader(dir)
	if err != nil {
		return nil, err
	}
	return &Reader{store: records, files: runfiles.New(dir)}, nil
}

// Close releases the store.
func (r *Reader) Close() error { return r.store.Close() }

// Run is a record with what the run's own files add to it.
type Run struct {
	Record status.Record
	// Subject has no Repo if the run has no subject.
	Subject event.Subject
	// Result is empty until the run has finished.
	Result result.Result
	// Changes is nil if they were not kept, as for a run outside a worktree.
	Changes *result.Changes
	// Abridged is true in a list that leaves out comments, files, commits or the middle of a long text. Reader.Run has them.
	Abridged bool
	// Unreadable says which of the run's files could not be read, and why.
	Unreadable string
}

// Publication is something that was posted for a run.
type Publication struct {
	Kind string `json:"kind"`
	URL  string `json:"url"`
}

// MarshalJSON gives the record's fields and the rest in one object.
func (r Run) MarshalJSON() ([]byte, error) {
	r.Record.Verdict = "" // it comes with the result, also when it is empty
	return withRecord(r.Record, struct {
		Subject      *event.Subject   `json:"subject"`
		Answer       string           `json:"answer"`
		Verdict      result.Verdict   `json:"verdict"`
		Title        string           `json:"title,omitempty"`
		Comments     []result.Comment `json:"comments,omitempty"`
		CheckOutput  string           `json:"check_output,omitempty"`
		Changes      *result.Changes  `json:"changes"`
		Published    []Publication    `json:"published"`
		BlockedHosts []string         `json:"blocked_hosts"`
		Abridged     bool             `json:"abridged,omitempty"`
		Unreadable   string           `json:"unreadable,omitempty"`
	}{
		Subject: orNull(r.Subject), Answer: r.Result.Answer, Verdict: r.Result.Verdict, Title: r.Result.Title, Comments: r.Result.Comments,
		CheckOutput: r.Result.CheckOutput, Changes: r.Changes,
		Published: []Publication{}, BlockedHosts: []string{}, Abridged: r.Abridged, Unreadable: r.Unreadable,
	})
}

func orNull(s event.Subject) *event.Subject {
	if s.Repo == "" {
		return nil
	}
	return &s
}

// withRecord encodes a record and a struct as one object. Embedding cannot, because a record encodes itself.
func withRecord(record status.Record, more any) ([]byte, error) {
	first, err := record.MarshalJSON()
	if err != nil {
		return nil, err
	}
	second, err := json.Marshal(more)
	if err != nil {
		return nil, err
	}
	first[len(first)-1] = ','
	return append(first, second[1:]...), nil
}

// Run returns one run, or an error that wraps store.ErrNoRun.
func (r *Reader) Run(ref status.RunRef) (Run, error) {
	record, err := r.store.Run(ref.Harness, ref.ID)
	if err != nil {
		return Run{}, err
	}
	return r.Load(&record), nil
}

// Records returns up to limit records (all, if limit is not positive) of one harness, or of every harness if it is "", newest first.
func (r *Reader) Records(harness string, limit int) ([]status.Record, error) {
	return r.store.Runs(harness, limit)
}

// latestAmong bounds how many records Latest looks through.
const latestAmong = 20

// Latest returns a job's newest run, or an error that wraps store.ErrNoRun. It passes over firings that were skipped or missed.
func (r *Reader) Latest(job string) (Run, error) {
	records, err := r.store.Runs(job, latestAmong)
	if err != nil {
		return Run{}, err
	}
	if len(records) == 0 {
		return Run{}, fmt.Errorf("harness %q: %w", job, store.ErrNoRun)
	}
	i := slices.IndexFunc(records, func(r status.Record) bool { return r.Outcome != status.RunSkipped && r.Outcome != status.RunMissed })
	return r.Load(&records[max(i, 0)]), nil
}

// Load reads the files of a run whose record is at hand.
func (r *Reader) Load(record *status.Record) Run {
	run := r.loadResult(record)
	r.AddSubject(&run)
	return run
}

func (r *Reader) loadResult(record *status.Record) Run {
	run := Run{Record: *record}
	var resultErr, changesErr error
	if record.Finished() && !record.StartedAt.IsZero() {
		run.Result, resultErr = r.files.Result(record.Ref())
		run.Changes, changesErr = r.files.Changes(record.Ref())
	}
	run.Result.Verdict = cmp.Or(record.Verdict, run.Result.Verdict)
	if err := cmp.Or(resultErr, changesErr); err != nil {
		run.Unreadable = err.Error()
	}
	return run
}

// AddSubject reads the subject of a run of a Report.
func (r *Reader) AddSubject(run *Run) {
	var err error
	if run.Subject, err = r.subject(&run.Record); err != nil {
		run.Unreadable = cmp.Or(run.Unreadable, err.Error())
	}
}

// Patch opens a run's changes, as a patch that `git apply` takes. It may be far too large for memory.
func (r *Reader) Patch(ref status.RunRef) (io.ReadCloser, error) {
	patch, _, err := r.files.Open(ref, status.DiffFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoPatch
	} else if err != nil {
		return nil, err
	}
	return patch, nil
}
