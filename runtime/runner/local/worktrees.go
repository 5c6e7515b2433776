package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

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
		_, err = os.Stat(path)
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
func (r *Runner) RemoveWorktree(ctx context.Context, path string, wanted func() bool) (freedBytes int64, err error) {
	unlock, ok := r.worktrees.lockForRemoval(path)
	if !ok {
		return 0, nil
	}
	defer unlock()
	// Asked under the lock, so that no run can begin to use the tree between the answer and the removal.
	if wanted() {
		return 0, nil
	}
	size := r.Size(path)
	kept, err := worktree.Git{Env: r.Environ}.Remove(ctx, path)
	if err != nil {
		return 0, err
	}
	if kept != "" {
		r.Log.Info("a worktree is kept", "path", path, "because", kept)
		return 0, nil
	}
	return size, nil
}

// worktreeLocks keeps a worktree from being removed while a process works in it.
type worktreeLocks struct {
	mu sync.Mutex
	// users maps the token of each process to its worktree.
	users map[string]string
	// removals holds, by worktree, a channel that is closed when its removal is over.
	removals map[string]chan struct{}
}

// use notes that a process works in path, which may be "", and waits out a removal that has begun.
func (l *worktreeLocks) use(token, path string) {
	l.mu.Lock()
	l.users[token] = path
	removal := l.removals[path]
	l.mu.Unlock()
	if removal != nil {
		<-removal
	}
}

func (l *worktreeLocks) release(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.users, token)
}

// lockForRemoval fails if the worktree is in use or already being removed.
func (l *worktreeLocks) lockForRemoval(path string) (unlock func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, used := range l.users {
		if used == path {
			return nil, false
		}
	}
	if l.removals[path] != nil {
		return nil, false
	}
	over := make(chan struct{})
	l.removals[path] = over
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.removals, path)
		close(over)
	}, true
}
