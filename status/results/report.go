package results

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"harness/schema"
	"harness/status"
)

// Report is what needs a person, and what has happened since a time.
type Report struct {
	Since time.Time `json:"since"`
	Needs []Need    `json:"needs_you"`
	// Runs holds every run that has ended since then, the last to end first. Few of them
	// may be shown, so each has its Subject only after AddSubject.
	Runs []Run `json:"runs"`
}

// Report reads the report on the time since, for one harness, or for every harness if it is "". Its runs may be Abridged.
func (r *Reader) Report(since time.Time, harness string) (Report, error) {
	ended, err := r.store.EndedSince(since)
	if err != nil {
		return Report{}, err
	}
	needs, err := r.needs(ended, since)
	if err != nil {
		return Report{}, err
	}
	if harness != "" {
		if err := r.checkKnown(harness); err != nil {
			return Report{}, err
		}
		ended = slices.DeleteFunc(ended, func(r status.Record) bool { return r.Harness != harness })
		needs = slices.DeleteFunc(needs, func(n Need) bool { return n.Harness != harness })
	}
	slices.Reverse(ended)
	return Report{Since: since, Needs: needs, Runs: r.loadAll(ended)}, nil
}

// checkKnown refuses a misspelt name, of which a report would say that nothing needs a person.
func (r *Reader) checkKnown(harness string) error {
	states, err := r.store.States()
	var names []string
	for _, s := range states {
		names = append(names, s.Harness)
	}
	if err != nil || slices.Contains(names, harness) {
		return err
	}
	return fmt.Errorf("no harness is named %q; %s", harness, schema.Suggest(harness, names, "see `harness list`"))
}

// loadAll loads runs side by side, without their subjects, and keeps little of each.
func (r *Reader) loadAll(records []status.Record) []Run {
	runs := make([]Run, len(records))
	workers := runtime.GOMAXPROCS(0)
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() {
			for i := first; i < len(records); i += workers {
				runs[i] = r.loadResult(&records[i])
				runs[i].abridge()
			}
		})
	}
	wg.Wait()
	return runs
}

// maxAbridged bounds a title or an answer in a list. Either may be a MiB, and a list may have thousands.
const maxAbridged = 8 << 10

func (r *Run) abridge() {
	for _, text := range []*string{&r.Result.Title, &r.Result.Answer, &r.Result.CheckOutput} {
		if s := *text; len(s) > maxAbridged {
			*text = strings.ToValidUTF8(s[:maxAbridged/2]+"\n…\n"+s[len(s)-maxAbridged/2:], "")
			r.Abridged = true
		}
	}
	r.Abridged = r.Abridged || len(r.Result.Comments) > 0
	r.Result.Comments = nil
	if c := r.Changes; c != nil && len(c.FileList)+len(c.CommitList) > 0 {
		c.FileList = nil
		c.CommitList = nil
		r.Abridged = true
	}
}
