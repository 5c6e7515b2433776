package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"harness/runtime/changes"
	"harness/runtime/launch"
	"harness/runtime/runner"
	"harness/runtime/worktree"
	"harness/schema"
	"harness/schema/template"
)

// enterWorktree makes the run's worktree, unless it shares an earlier run's, and returns the directory to run in.
func (r *Runner) enterWorktree(ctx context.Context, req runner.Request, spawn launch.Request) (dir string, err error) {
	env, err := lookUp(ctx, &r.lookups, req.Harness, func() ([]string, error) {
		if !req.Run.SharesWorktree {
			if err := launch.CheckWorkdir(req.Workdir); err != nil {
				return nil, err
			}
		}
		return launch.Environment(spawn)
	})
	if err != nil {
		return "", err
	}
	r.observer.TimeoutStarted(req.Token)
	git := worktree.Git{Env: env}
	path := req.Run.Worktree
	r.worktrees.use(req.Token, path)
	if req.Run.SharesWorktree {
		err = r.restoreWorktree(ctx, git, req.Run)
	} else {
		var sha string
		if sha, err = commitFor(spawn); err != nil {
			return "", err
		}
		err = git.Create(ctx, req.Workdir, path, sha)
	}
	if err == nil {
		return git.Enter(ctx, req.Workdir, path), nil
	}
	err = fmt.Errorf("%w: %w", runner.ErrWorktree, err)
	if !errors.Is(err, worktree.ErrSetup) {
		err = runner.Mark(err, runner.ErrEvent)
	}
	return "", err
}

// restoreWorktree makes a shared tree again if it has gone, as the last run whose changes are known left it.
func (r *Runner) restoreWorktree(ctx context.Context, git worktree.Git, run *runner.Run) error {
	previous, unlock := r.worktrees.lockNext(run.Worktree)
	defer unlock()
	if previous != nil {
		<-previous
	}
	if worktree.Exists(run.Worktree) {
		return nil
	}
	for _, earlier := range run.EarlierInWorktree {
		files := r.changesOf(earlier)
		state, ok := files.State()
		if !ok {
			continue
		}
		var bundle string
		if files.HasBundle() {
			bundle = files.Bundle
		}
		if err := git.Restore(ctx, run.Worktree, state, bundle); err != nil {
			// The cause is not wrapped: no other event needs this tree, so the job must not be held.
			return errors.New("the tree has gone, and cannot be made again: " + err.Error())
		}
		return nil
	}
	return fmt.Errorf("%s has gone, and no changes are kept to make it again from; trigger the job that made it", run.Worktree)
}

// commitFor returns the commit that a new worktree starts at, or "" for the workdir's HEAD.
func commitFor(spawn launch.Request) (sha string, err error) {
	if spawn.Harness.WorktreeAt != schema.AtEvent {
		return "", nil
	}
	if spawn.Event != nil {
		sha, _ = spawn.Event.Value("event.sha")
	}
	if sha == "" {
		return "", &template.UnresolvedError{Path: "event.sha"}
	}
	return sha, nil
}

// WorktreeFor returns the path of a run's own worktree.
func (r *Runner) WorktreeFor(harness string, runID int64) string {
	return r.Layout.Worktree(harness, runID)
}

// Worktrees lists the paths of the worktrees.
func (r *Runner) Worktrees() []string { return worktree.All(r.Layout.Worktrees()) }

// RemoveWorktree removes a worktree that nothing needs.
func (r *Runner) RemoveWorktree(ctx context.Context, path string, users runner.WorktreeUsers) (freedBytes int64, kept bool, err error) {
	previous, unlock := r.worktrees.lockNext(path)
	defer unlock()
	if previous != nil {
		<-previous
	}
	// Asked under the lock, so that no run can begin to use the tree between the answer and the removal.
	runs, needed := users()
	if _, err := os.Lstat(path); needed || os.IsNotExist(err) {
		return 0, false, nil
	}
	if r.worktrees.inUse(path) {
		return 0, true, nil
	}
	var collected []changes.Files
	for _, run := range runs {
		collected = append(collected, r.changesOf(run))
	}
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	if changes.Unsaved(ctx, r.treeAt(path), collected) != "" {
		// The cause may name the run's files, which stay out of the daemon's log.
		r.Log.Info("a worktree is kept; `harness doctor` says why", "path", path)
		return 0, true, nil
	}
	size := r.Size(path)
	if err := (worktree.Git{Env: r.Environ}).Remove(ctx, path); err != nil {
		return 0, true, err
	}
	return size, false, nil
}

// worktreeLocks keeps a worktree from being removed while a process works in it.
type worktreeLocks struct {
	mu sync.Mutex
	// users maps the token of each process to its worktree.
	users map[string]string
	// locked holds, by worktree, a channel that is closed when the last to ask for its lock has given it up.
	locked map[string]chan struct{}
}

// use notes that a process works in path, which may be "", and waits out a removal or a collection that has begun.
func (l *worktreeLocks) use(token, path string) {
	l.mu.Lock()
	l.users[token] = path
	unlocked := l.locked[path]
	l.mu.Unlock()
	if unlocked != nil {
		<-unlocked
	}
}

func (l *worktreeLocks) release(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.users, token)
}

func (l *worktreeLocks) inUse(path string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(l.users)), path)
}

// lockNext asks for a worktree's lock without waiting. The caller has it once previous is closed, or at once if that is nil.
func (l *worktreeLocks) lockNext(path string) (previous <-chan struct{}, unlock func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	previous = l.locked[path]
	unlocked := make(chan struct{})
	l.locked[path] = unlocked
	return previous, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.locked[path] == unlocked {
			delete(l.locked, path)
		}
		close(unlocked)
	}
}
