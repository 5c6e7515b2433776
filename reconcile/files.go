package reconcile

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/go-logr/logr"

	"harness/runtime/worktree"
	"harness/status"
	"harness/status/spool"
)

func removeFiles(log logr.Logger, paths ...string) {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			log.Error(err, "cannot remove a file")
		}
	}
}

// pruneRecords comes last in a turn, when every file that a new run needs of an old one has been copied.
func (c *Controller) pruneRecords(t *turn, ch *change) {
	if ch.prune == 0 {
		return
	}
	u := ch.unit
	ch.recorded, u.pruned = true, nil
	var ids []int64
	var worktrees []string
	for _, r := range t.durable().Prune(u.name, ch.prune) {
		ids = append(ids, r.RunID)
		if r.Worktree != "" {
			worktrees = append(worktrees, r.Worktree)
		}
	}
	u.pruned = ids
	// Whoever hears that a run has ended finds the pruning done.
	ch.effects = slices.Insert(ch.effects, 0, func() {
		c.removeRunFiles(u.name, ids)
		if len(worktrees) > 0 {
			c.workers.Go(func() { c.removeWorktrees(worktrees) })
		}
	})
}

func (c *Controller) removeRunFiles(name string, ids []int64) {
	for _, id := range ids {
		c.spool.Drop(spool.Run{Harness: name, ID: id})
		for _, file := range status.RunFiles {
			removeFiles(c.log, c.opts.Dir.Run(name, id, file))
		}
	}
}

// sweepWorktrees tries again those that pruning spared, whose work may have been pushed since.
func (c *Controller) sweepWorktrees() { c.removeWorktrees(worktree.All(c.opts.Dir.Worktrees())) }

// removeWorktrees removes each that no record names and that holds no work.
func (c *Controller) removeWorktrees(paths []string) {
	for _, path := range paths {
		inUse, err := c.opts.Store.UsesWorktree(path)
		var kept string
		if err == nil && !inUse && !c.runsInWorktree(path) {
			kept, err = worktree.Git{Env: c.opts.Environ}.Remove(c.background, path)
		}
		switch {
		case c.background.Err() != nil:
			return
		case err != nil:
			c.log.Error(err, "cannot prune a worktree", "path", path)
		case kept != "":
			c.log.Info("a worktree is kept", "path", path, "because", kept)
		}
	}
}
