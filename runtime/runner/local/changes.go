package local

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"harness/runtime/changes"
	"harness/runtime/runner"
	"harness/runtime/worktree"
	"harness/schema/result"
)

// collectTimeout bounds the reading of a tree, in which a run may have left a pipe where git expects a file.
const collectTimeout = 10 * time.Minute

func (r *Runner) treeAt(path string) changes.Tree {
	// A dot keeps it apart from the jobs' directories. Each new controller removes it with the stray results.
	return changes.Tree{Dir: path, Base: worktree.BaseRef, Env: r.Environ, Scratch: filepath.Join(r.Layout.Results(), ".scratch")}
}

// keepChanges writes what a run has changed in a tree to the run's files, unless an earlier controller has.
func (r *Runner) keepChanges(harness string, id int64, tree string) {
	to := changes.FilesOf(r.Layout, harness, id)
	if _, err := os.Lstat(to.Summary); err == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	summary, err := changes.Collect(ctx, r.treeAt(tree), to)
	if err == nil && summary.HasWork() {
		err = worktree.Git{Env: r.Environ}.Pin(ctx, summary.State, to.Bundle)
	}
	mask := r.Logs.Masker().String
	if err != nil {
		summary = result.Changes{Error: mask(err.Error())}
		r.Note(harness, id, "its changes could not be collected, so its tree is kept: "+summary.Error)
		// The cause may name the run's files, which stay out of the daemon's log.
		r.Log.Info("a run's changes could not be collected; its log says why", "level", "warn", "harness", harness, "run", id)
	}
	for i := range summary.CommitList {
		summary.CommitList[i].Subject = mask(summary.CommitList[i].Subject)
	}
	for i := range summary.FileList {
		summary.FileList[i].Path = mask(summary.FileList[i].Path)
	}
	data, _ := json.Marshal(summary) // numbers and strings always encode
	if err := renameio.WriteFile(to.Summary, data, 0o600, renameio.WithTempDir(filepath.Dir(to.Summary))); err != nil {
		r.Log.Error(err, "cannot keep a run's changes, so its tree is kept", "harness", harness, "run", id)
	}
}

func (r *Runner) changesOf(run runner.RunRef) changes.Files {
	return changes.FilesOf(r.Layout, run.Harness, run.ID)
}

// CollectLost keeps the changes of a run that ended with an earlier keeper.
func (r *Runner) CollectLost(run runner.RunRef, tree string) {
	previous, unlock := r.worktrees.lockNext(tree)
	go func() {
		defer unlock()
		if previous != nil {
			<-previous
		}
		// A run has a log once its process has started. Before that, its tree may be half made.
		if _, err := os.Lstat(r.Layout.RunLog(run.Harness, run.ID)); err == nil {
			r.keepChanges(run.Harness, run.ID, tree)
		}
	}()
}

// HasOnlyCopy reports whether a run's changes hold work that its repository lacks.
func (r *Runner) HasOnlyCopy(ctx context.Context, run runner.RunRef) bool {
	return r.changesOf(run).IsOnlyCopy(ctx, r.Environ)
}

// PruneChanges removes a run's patch and bundle, unless they are the only copy of its work.
func (r *Runner) PruneChanges(ctx context.Context, run runner.RunRef) (kept bool) {
	if r.HasOnlyCopy(ctx, run) {
		return true
	}
	files := r.changesOf(run)
	if state, ok := files.State(); ok && state.HasWork() {
		_ = worktree.Git{Env: r.Environ}.Unpin(ctx, state, files.Bundle) // the repository may have gone
	}
	// What stays goes with the run's record.
	_ = os.Remove(files.Bundle)
	_ = os.Remove(files.Diff)
	return false
}
