package tui

import (
	"cmp"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/text"
	"harness/schema/event"
	"harness/schema/result"
	"harness/status"
	"harness/status/results"
	"harness/status/runfiles"
)

// readResults opens the state directory for one read, since the daemon may make or replace its store meanwhile.
func readResults(dir status.Dir, read func(*results.Reader) error) error {
	reader, err := results.Open(dir)
	if err != nil {
		return err
	}
	defer reader.Close()
	return read(reader)
}

// digest is the little that the dashboard keeps of a run's own files.
type digest struct {
	subject event.Subject
	// gist is one line of what the run said. answer is the start of that, unless it is only the end of the log.
	gist, title, answer string
	changes             string
	hasDiff             bool
	// warning says what could not be read or kept.
	warning string
}

// The most bytes of an answer, and cells of a gist, that a digest holds.
const digestAnswer, digestGist = 8 << 10, 200

func digestOf(run *results.Run) digest {
	said := run.Result
	d := digest{subject: run.Subject, changes: text.Changes(run.Changes), warning: run.Unreadable}
	if said.IsOutput {
		// A cell is cut at its end, and a command sums up in its last line.
		said.Answer = said.Answer[strings.LastIndexByte(said.Answer, '\n')+1:]
		d.title = text.Gist(&result.Result{Title: said.Title}, digestGist)
	} else {
		d.answer = startOf(answerText(run))
	}
	said.Answer = startOf(said.Answer)
	d.gist = text.Gist(&said, digestGist)
	if c := run.Changes; c != nil {
		d.hasDiff = c.Files > 0
		d.warning = cmp.Or(d.warning, c.Error)
		if len(c.NotInDiff) > 0 {
			d.warning = cmp.Or(d.warning, startOf("too large for the diff: "+strings.Join(c.NotInDiff, ", ")))
		}
	}
	return d
}

func startOf(s string) string { return strings.Clone(s[:min(len(s), digestAnswer)]) }

// runVersion names one state of a run's files. They change only with its record.
type runVersion struct {
	run    status.RunRef
	phase  status.Phase
	pruned bool
}

func versionOf(r *status.Record) runVersion { return runVersion{r.Ref(), r.Phase, r.OutputPruned} }

// digestsKept bounds the memory of a dashboard that is left open.
const digestsKept = 5 * runsShown

// digests holds the digests of the runs that have been in sight.
type digests struct {
	byRun map[status.RunRef]versionedDigest
	// Only one read runs at a time.
	reading bool
}

type versionedDigest struct {
	digest
	version runVersion
}

type digestsRead []versionedDigest

// of returns the digest that was read last, which is empty at first.
func (d *digests) of(r *status.Record) digest { return d.byRun[r.Ref()].digest }

// refresh reads the digests of those runs that have none, or have changed.
func (d *digests) refresh(dir status.Dir, runs []status.Record) tea.Cmd {
	var due []status.Record
	for i := range runs {
		if !d.reading && d.byRun[runs[i].Ref()].version != versionOf(&runs[i]) {
			due = append(due, runs[i])
		}
	}
	if len(due) == 0 {
		return nil
	}
	d.reading = true
	return func() tea.Msg {
		awaitEvents(dir, due)
		read := make(digestsRead, len(due))
		err := readResults(dir, func(reader *results.Reader) error {
			for i := range due {
				run := reader.Load(&due[i])
				read[i].digest = digestOf(&run)
			}
			return nil
		})
		for i := range due {
			read[i].version = versionOf(&due[i])
			if err != nil {
				read[i].warning = err.Error()
			}
		}
		return read
	}
}

// awaitEvents gives the daemon a moment to name the event files of new runs, which it does after it has announced them.
func awaitEvents(dir status.Dir, runs []status.Record) {
	files := runfiles.New(dir)
	missing := func(r status.Record) bool {
		return r.EventID != "" && !r.Finished() && files.Stat(r.Ref(), status.EventFile) == nil
	}
	for deadline := time.Now().Add(time.Second); slices.ContainsFunc(runs, missing) && time.Now().Before(deadline); {
		time.Sleep(redrawInterval)
	}
}

func (d *digests) apply(read digestsRead) {
	d.reading = false
	if d.byRun == nil || len(d.byRun) > digestsKept {
		d.byRun = map[status.RunRef]versionedDigest{}
	}
	for _, one := range read {
		d.byRun[one.version.run] = one
	}
}

// needsRead counts, for each job, the runs that need a human and have had no reply or retry.
type needsRead struct {
	needHuman map[string]int
	err       error
}

// needs knows whether those counts must be read again. Only one read runs at a time.
type needs struct{ stale, reading bool }

func (n *needs) refresh(dir status.Dir) tea.Cmd {
	if !n.stale || n.reading {
		return nil
	}
	n.stale, n.reading = false, true
	return func() tea.Msg {
		counts := map[string]int{}
		err := readResults(dir, func(reader *results.Reader) error {
			all, err := reader.Needs(time.Now())
			for _, need := range all {
				if need.Kind == results.NeedsHuman {
					counts[need.Harness]++
				}
			}
			return err
		})
		return needsRead{counts, err}
	}
}
