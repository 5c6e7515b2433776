package reconcile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-logr/logr"

	"harness/runtime/worktree"
	"harness/schema/event"
	"harness/status"
)

// inDir runs f, and again after making dir if that was missing.
func inDir(dir string, f func() error) error {
	err := f()
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			err = errors.Join(f(), status.SyncDir(filepath.Dir(dir)))
		}
	}
	return err
}

// stage writes an event file durably, under a name that it keeps until it has a run id.
func (c *Controller) stage(e *event.Envelope) (string, error) {
	var f *os.File
	err := inDir(c.opts.Dir.Incoming(), func() (err error) {
		f, err = os.CreateTemp(c.opts.Dir.Incoming(), "")
		return err
	})
	if err == nil {
		_, err = e.WriteTo(f)
		if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
			removeFiles(c.log, f.Name())
		}
	}
	if err != nil {
		return "", Refuse(ErrUnavailable, "nothing was queued, because the event could not be stored: %v", err)
	}
	return f.Name(), nil
}

// place gives a run a file by move, which is os.Rename or link, as part of the turn's transaction.
func (c *Controller) place(t *turn, move func(from, to string) error, from string, r *status.Record, file status.RunFile) {
	to := c.opts.Dir.Run(r.Harness, r.RunID, file)
	t.durable().Fail(inDir(filepath.Dir(to), func() error { return move(from, to) }))
	t.placed = append(t.placed, to)
}

// link makes to a copy of from that costs nothing and outlives its pruning. A
// from that someone has deleted is the concern of the run that looks for it.
func link(from, to string) error {
	if _, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Link(from, to)
}

// copyEvent gives a retry the event of the run that it repeats.
func (c *Controller) copyEvent(t *turn, r *status.Record) {
	if r.EventID == "" {
		return
	}
	from := c.opts.Dir.Run(r.Harness, r.RetryOf, status.EventFile)
	if r.Trigger != status.ByRun {
		c.place(t, link, from, r, status.EventFile)
		return
	}
	// This event names a file, which is pruned with the run that it was made for.
	data, err := os.ReadFile(from)
	if err != nil {
		return
	}
	if e, err := event.Read(data); err == nil && e.Run != nil {
		c.placeRunEvent(t, e, e.Run.Output, r)
	}
}

// placeRunEvent gives a chained run its event and its copy of the earlier run's output.
func (c *Controller) placeRunEvent(t *turn, e *event.Envelope, output string, r *status.Record) {
	e.Run.Output = c.opts.Dir.Run(r.Harness, r.RunID, status.InputFile)
	staged, err := c.stage(e)
	if t.durable().Fail(err); err == nil {
		c.place(t, os.Rename, staged, r, status.EventFile)
		c.place(t, link, output, r, status.InputFile)
	}
}

func syncDirs(files []string) error {
	dirs := make([]string, len(files))
	for i, file := range files {
		dirs[i] = filepath.Dir(file)
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		if err := status.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}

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
