package reconcile

import (
	"fmt"
	"maps"
	"slices"

	"harness/reconcile/plan"
	"harness/status"
	"harness/status/runfiles"
	"harness/status/store"
)

// recoverFiles compares the records with the files that runs have left. It finishes the
// file work that a crash cut short, and finds the runs that a damaged store has forgotten.
// lastCommitted has the highest run id of each job that the store knows of.
func (c *Controller) recoverFiles(listings map[string]runfiles.Listing, lastCommitted map[string]int64) error {
	staged, err := c.expectMissingEvents(listings)
	if err != nil {
		return err
	}
	keepUnclaimed, err := c.opts.Store.Setting(store.UnclaimedFiles)
	if err != nil {
		return err
	}
	c.unsaved.settings[store.UnclaimedFiles] = ""
	for _, job := range slices.Sorted(maps.Keys(listings)) {
		listing := listings[job]
		for _, name := range listing.Staged {
			if !staged[name] {
				c.files.Discard(job, name)
			}
		}
		if listing.HighestID == 0 {
			continue
		}
		h := c.harness(job)
		started := takeStarted(h, listing, lastCommitted[job])
		prunedUpTo := lastCommitted[job]
		if keepUnclaimed != "" {
			prunedUpTo = 0
		}
		if err := c.salvage(h, started, listing, prunedUpTo); err != nil {
			return err
		}
	}
	return nil
}

// expectMissingEvents has each run that may yet need its event file given one, and returns the staged files for that.
func (c *Controller) expectMissingEvents(listings map[string]runfiles.Listing) (staged map[string]bool, err error) {
	unfinished, err := c.opts.Store.Unfinished()
	if err != nil {
		return nil, err
	}
	unhandled, err := c.opts.Store.Unhandled()
	if err != nil {
		return nil, err
	}
	staged = map[string]bool{}
	for runs := slices.Concat(unfinished, unhandled); len(runs) > 0; runs = runs[1:] {
		r := &runs[0]
		if r.EventID == "" || listings[r.Harness].Has(r.RunID, status.EventFile) || c.files.IsPending(r.Ref()) {
			continue
		}
		c.files.Expect(r)
		staged[r.StagedEvent] = true
		// The run that it repeats may not have had its file yet either.
		if earlier, ok := r.EarlierRun(); ok && r.RetryOf != 0 {
			if record, err := c.opts.Store.Run(earlier.Harness, earlier.ID); err == nil {
				runs = append(runs, record)
			}
		}
	}
	return staged, nil
}

// takeStarted takes out of a job's queue the runs that have started in commits which the store has lost.
func takeStarted(h *harness, listing runfiles.Listing, lastCommitted int64) []*status.Record {
	started := takeQueued(h, func(r *status.Record) bool { return listing.Has(r.RunID, status.LogFile) })
	commitsAreLost := len(started) > 0 || listing.HighestID > lastCommitted
	if !commitsAreLost {
		return nil
	}
	// Those commits may also have finished and pruned an earlier run, of which no file is left.
	pruned := takeQueued(h, func(r *status.Record) bool {
		hasFiles := listing.Runs[r.RunID] != nil || slices.Contains(listing.Staged, r.StagedEvent)
		return r.RunID < listing.HighestID && !hasFiles
	})
	return append(started, pruned...)
}

// salvage finishes the runs in lost, and gives a record to each run of a job that has only files.
// None of them starts by itself: nobody knows what became of it.
// A run with no record and an id of at most prunedUpTo is not lost but pruned.
func (c *Controller) salvage(h *harness, lost []*status.Record, listing runfiles.Listing, prunedUpTo int64) error {
	recorded, err := c.opts.Store.RunIDs(h.name)
	if err != nil {
		return err
	}
	for id := range listing.Runs {
		_, hasRecord := slices.BinarySearch(recorded, id)
		inFlight := slices.ContainsFunc(h.observed.Processes, func(p plan.Process) bool { return p.Run != nil && p.Run.RunID == id })
		switch run := (status.RunRef{Harness: h.name, ID: id}); {
		case hasRecord || inFlight:
		case id > prunedUpTo || listing.Has(id, status.BundleFile):
			lost = append(lost, c.recordFromFiles(run))
		default:
			c.logRemoval(c.files.Remove(run)) // a crash came between pruning the record and its files
		}
	}
	if listing.HighestID > h.observed.LastRunID {
		h.observed.LastRunID = listing.HighestID
		c.markUnsaved(h)
	}
	c.recordLost(h, lost)
	return nil
}

// takeQueued takes some runs out of a job's queue, and returns copies of them.
func takeQueued(h *harness, take func(*status.Record) bool) (taken []*status.Record) {
	h.observed.Queue = slices.DeleteFunc(h.observed.Queue, func(r *status.Record) bool {
		if !take(r) {
			return false
		}
		taken = append(taken, new(*r))
		return true
	})
	return taken
}

// recordFromFiles returns what a run's files tell of it.
func (c *Controller) recordFromFiles(run status.RunRef) *status.Record {
	r := &status.Record{Harness: run.Harness, RunID: run.ID, QueuedAt: c.clock.wall}
	if e, err := c.files.ReadEvent(run); err == nil {
		r.Trigger = status.Trigger(e.Kind)
		r.Source = e.Source
		r.EventID = e.EventID
		r.QueuedAt = e.ReceivedAt
		if def := c.Snapshot().Harnesses[run.Harness]; def != nil {
			r.Group = c.group(def, e)
		}
	}
	return r
}

// recordLost finishes runs whose true outcome went with the store, and reports that.
func (c *Controller) recordLost(h *harness, lost []*status.Record) {
	toRetry := 0
	for _, r := range lost {
		r.Phase = status.PhaseFinished
		r.Outcome = status.RunInterrupted
		r.Reason = status.ReasonRecordLost
		r.EndedAt = c.clock.wall
		if log := c.files.Stat(r.Ref(), status.LogFile); log != nil {
			r.StartedAt = log.ModTime()
			r.EndedAt = log.ModTime()
		}
		// Pruning looks for work only in the runs that name a tree.
		if r.Worktree == "" && c.files.Stat(r.Ref(), status.BundleFile) != nil {
			r.Worktree = c.runner.WorktreeFor(r.Harness, r.RunID)
		}
		if r.NeedsRetry() {
			toRetry++
		}
		h.unsavedRuns[r.RunID] = r
		h.observed.Finished++
	}
	if len(lost) == 0 {
		return
	}
	c.markUnsaved(h)
	text := fmt.Sprintf("the run store had lost records of %s; those runs (%d) now read interrupted (record_lost)", h.name, len(lost))
	if toRetry > 0 {
		text += fmt.Sprintf("; %d of them had no log, and `harness retry %s --failed` runs those", toRetry, h.name)
	}
	c.opts.Dir.ReportIncident(c.log, text)
}
