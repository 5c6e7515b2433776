package reconcile

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"harness/runtime/runner"
	"harness/status"
)

// recheckWorkAfter is how long work that was found to exist nowhere else is taken to be so.
const recheckWorkAfter = 10 * time.Minute

// reviewWork lets go of each run that is past keep_runs, once its work is known to exist elsewhere. It is a worker.
func (c *Controller) reviewWork() {
	checked := map[status.RunRef]time.Time{}
	// The work in a tree that no record names may have been pushed since.
	c.removeWorktrees(c.runner.Worktrees())
	for {
		runs, err := c.opts.Store.KeptForWork()
		if err != nil {
			c.log.Error(err, "cannot find the runs that are kept for their work")
		}
		for _, r := range runs {
			if c.background.Err() != nil {
				return
			}
			if time.Since(checked[r.Ref()]) < recheckWorkAfter {
				continue
			}
			checked[r.Ref()] = time.Now()
			if _, kept := c.pruneWork(&r); !kept && c.releaseWork(r.Ref()) == nil {
				delete(checked, r.Ref())
			}
		}
		select {
		case <-c.workRetained:
		case <-c.background.Done():
			return
		}
	}
}

// pruneWork removes a run's worktree and changes, but for what is still needed or holds the only copy of some work.
func (c *Controller) pruneWork(r *status.Record) (freedBytes int64, kept bool) {
	if c.awaitsRestoring(r.Worktree) {
		return 0, true
	}
	// The tree goes first, since the changes show that it may.
	freedBytes, kept = c.removeWorktree(r.Worktree)
	if kept {
		return 0, true
	}
	before := c.files.Size(r.Ref())
	kept = c.runner.PruneChanges(c.background, runner.RunRef(r.Ref()))
	return freedBytes + before - c.files.Size(r.Ref()), kept
}

// awaitsRestoring reports whether a run that has not finished will make a worktree again, from an earlier run's changes.
func (c *Controller) awaitsRestoring(worktree string) bool {
	users, err := c.opts.Store.WorktreeUsers(worktree)
	waiting := slices.ContainsFunc(users, func(r status.Record) bool { return !r.Finished() })
	return err != nil || waiting && !slices.Contains(c.runner.Worktrees(), worktree)
}

// releaseWork has pruning treat a run like one that never had a worktree.
func (c *Controller) releaseWork(run status.RunRef) error {
	return c.call(func(t *turn) error {
		r, err := t.durableTx().Run(run)
		if err != nil {
			return err
		}
		r.KeptForWork = false
		t.durableTx().PutRun(&r)
		c.checkRetained(c.harness(run.Harness))
		return nil
	})
}

func (c *Controller) removeWorktrees(worktrees []string) {
	for _, worktree := range worktrees {
		c.removeWorktree(worktree)
	}
}

// removeWorktree removes a worktree unless a record needs it. kept is true if none does, and it stays all the same.
func (c *Controller) removeWorktree(worktree string) (freedBytes int64, kept bool) {
	return c.removeWorktreeUnless(worktree, func(user status.Record) bool { return user.NeedsWorktree() })
}

func (c *Controller) removeWorktreeUnless(worktree string, needs func(user status.Record) bool) (freedBytes int64, kept bool) {
	freedBytes, kept, err := c.runner.RemoveWorktree(c.background, worktree, func() (runs []runner.RunRef, needed bool) {
		users, err := c.opts.Store.WorktreeUsers(worktree)
		return newestFirst(users), err != nil || slices.ContainsFunc(users, needs)
	})
	if err != nil && c.background.Err() == nil {
		c.log.Error(err, "cannot prune a worktree", "worktree", worktree)
	}
	return freedBytes, kept || err != nil
}

// newestFirst names the finished runs among some, by the time at which they ended.
func newestFirst(records []status.Record) (runs []runner.RunRef) {
	slices.SortFunc(records, func(a, b status.Record) int { return b.EndedAt.Compare(a.EndedAt) })
	for _, r := range records {
		if r.Finished() {
			runs = append(runs, runner.RunRef(r.Ref()))
		}
	}
	return runs
}

// forgetWork is the part of Forget that removes a job's worktrees and changes, while the changes still show
// which trees may go. It does nothing to a job that Forget refuses, and refuses one whose work exists nowhere else.
func (c *Controller) forgetWork(job string) error {
	if c.Snapshot().Harnesses[job] != nil {
		return nil
	}
	records, err := c.opts.Store.Runs(job, 0)
	if err != nil || slices.ContainsFunc(records, func(r status.Record) bool { return r.InFlight() }) {
		return err
	}
	records = slices.DeleteFunc(records, func(r status.Record) bool { return r.Worktree == "" })
	var onlyCopies []int64
	for _, r := range records {
		if c.runner.HasOnlyCopy(c.background, runner.RunRef(r.Ref())) {
			onlyCopies = append(onlyCopies, r.RunID)
		}
	}
	if len(onlyCopies) > 0 {
		return c.refuseToForget(job, onlyCopies)
	}
	for _, r := range records {
		c.removeWorktreeUnless(r.Worktree, func(user status.Record) bool { return user.Harness != job && user.NeedsWorktree() })
		c.runner.PruneChanges(c.background, runner.RunRef(r.Ref()))
	}
	return nil
}

func (c *Controller) refuseToForget(job string, ids []int64) error {
	first := slices.Min(ids)
	return Refuse(ErrConflict, "nothing was removed, because %q has %s with work that exists nowhere else; "+
		"`harness show %[1]s %[3]d --diff` shows the first. In the repository, "+
		"`git fetch %[4]s 'refs/heads/*:refs/heads/rescued-%[3]d/*'` saves it, and deleting that file discards it",
		job, english.Plural(len(ids), "run", ""), first, c.opts.Dir.RunBundle(job, first))
}
