// Package worktree gives a run its own detached git worktree, with its submodules.
package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/runtime/git"
)

// BaseRef is private to each worktree, and marks the commit that it began at.
const BaseRef = "refs/worktree/harness-base"

// Git runs git in one environment, which supplies its credentials.
type Git struct {
	Env []string
}

// ErrSetup marks a failure of Create that is the machine's or the config's, so
// that any other event would fail too: git or the workdir is missing, the workdir
// is in no repository with a commit, or there is no room or permission for the tree.
var ErrSetup = errors.New("cannot set up a worktree")

func (g Git) run(ctx context.Context, dir string, args ...string) (string, error) {
	return git.Client{Env: g.Env}.Run(ctx, dir, args...)
}

// Create makes a worktree at path from the repository that holds workdir, at
// HEAD or, if sha is not empty, at that commit. What an interrupted attempt left
// at path is replaced.
func (g Git) Create(ctx context.Context, workdir, path, sha string) error {
	commit, err := g.run(ctx, workdir, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return fmt.Errorf("%w: workdir %s must be in a git repository with a commit: %w", ErrSetup, workdir, err)
	}
	if sha != "" {
		if err := g.obtain(ctx, workdir, sha); err != nil {
			return err
		}
		commit = sha
	}
	err = g.make(ctx, workdir, path, contents{base: commit, head: commit, files: commit, trusted: sha == ""})
	if err != nil && sha != "" {
		return withoutSHA{err: err, sha: sha}
	}
	return err
}

// withoutSHA is an error whose text does not repeat an event's sha.
type withoutSHA struct {
	err error
	sha string
}

func (e withoutSHA) Error() string { return strings.ReplaceAll(e.err.Error(), e.sha, "<sha>") }
func (e withoutSHA) Unwrap() error { return e.err }

// contents is what a new worktree gets.
type contents struct {
	base, head string
	// files is the commit or tree to check out. What head lacks of it is left uncommitted.
	files string
	// trusted is true for the user's own HEAD.
	trusted bool
}

func (g Git) make(ctx context.Context, workdir, path string, c contents) error {
	if err := errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return fmt.Errorf("%w: %w", ErrSetup, err)
	}
	err := g.checkOut(ctx, workdir, path, c)
	if err != nil {
		// Half a checkout would pass for uncommitted work, and be kept for ever.
		_ = os.RemoveAll(path)
		_ = g.register(context.WithoutCancel(ctx), workdir, "remove", "--force", "--force", path)
	}
	return err
}

func (g Git) checkOut(ctx context.Context, workdir, path string, c contents) error {
	// Twice forced, it takes over a registration that is stale and locked.
	err := g.register(ctx, workdir, "add", "--quiet", "--force", "--force", "--detach", "--no-checkout", path, c.head)
	if err == nil {
		_, err = g.run(ctx, path, "update-ref", BaseRef, c.base)
	}
	if err != nil {
		// Nothing of the commit's content has been touched yet.
		return fmt.Errorf("%w: %w", ErrSetup, err)
	}
	err = g.writeFiles(ctx, path, c)
	if err != nil && cannotWrite(err) {
		return fmt.Errorf("%w: %w", ErrSetup, err)
	}
	return err
}

func (g Git) writeFiles(ctx context.Context, path string, c contents) error {
	if _, err := g.run(ctx, path, "read-tree", "--reset", "-u", "--no-recurse-submodules", c.files); err != nil {
		return err
	}
	userGitDir, err := g.run(ctx, path, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return err
	}
	if err := g.checkOutSubmodules(ctx, superproject{dir: path, userGitDir: userGitDir, trusted: c.trusted}); err != nil {
		return err
	}
	if c.files != c.head {
		if _, err := g.run(ctx, path, "reset", "--quiet", "--no-recurse-submodules"); err != nil {
			return err
		}
	}
	return g.ageIndex(ctx, path)
}

// ageIndex makes the index of a tree that has filtered files, such as those of Git LFS, a second newer than they are.
// Otherwise git reads them again to see if they have changed, and changes are collected with no filter.
func (g Git) ageIndex(ctx context.Context, path string) error {
	filtered, err := g.run(ctx, path, "ls-files", "--", ":(exclude,attr:!filter)")
	if err != nil || filtered == "" {
		return err
	}
	index, err := g.run(ctx, path, "rev-parse", "--path-format=absolute", "--git-path", "index")
	if err != nil {
		return err
	}
	// The clock that stamps files may be a tick behind.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + 20*time.Millisecond)))
	return os.Chtimes(index, time.Time{}, time.Now())
}

// cannotWrite reports whether git failed because the disk takes no writes. Only its message tells.
func cannotWrite(err error) bool {
	said := strings.ToLower(err.Error())
	for _, cause := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS} {
		if strings.Contains(said, ": "+cause.Error()) {
			return true
		}
	}
	return strings.Contains(said, "insufficient permission for adding an object")
}

// registering admits one `git worktree` at a time: git fails when it meets another's half-written entry.
var registering sync.Mutex

func (g Git) register(ctx context.Context, dir string, args ...string) error {
	registering.Lock()
	defer registering.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	// Only the reflog tells of commits that a run leaves behind. Once there is one, git adds to it whatever its config.
	args = append([]string{"-c", "core.logAllRefUpdates=true", "worktree"}, args...)
	// Once begun it is left to finish, for the same reason.
	_, err := g.run(context.WithoutCancel(ctx), dir, args...)
	return err
}

// NoCommitError is the cause when neither the repository nor origin has the commit.
// It does not repeat the sha, which is event data and stays out of records.
type NoCommitError struct{ Workdir, Why string }

func (e *NoCommitError) Error() string {
	return fmt.Sprintf("the commit that event.sha names is not in %s and origin did not supply it: %s", e.Workdir, e.Why)
}

func (g Git) obtain(ctx context.Context, workdir, sha string) error {
	if _, err := g.run(ctx, workdir, "cat-file", "-e", sha+"^{commit}"); err == nil {
		return nil
	}
	// These options leave the person's refs, tags and FETCH_HEAD as they are.
	fetch := []string{
		"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=", "origin", sha,
	}
	_, err := g.run(ctx, workdir, fetch...)
	if err != nil {
		// It reads every worktree's entry, and may have met one that was being made.
		_, err = g.run(ctx, workdir, fetch...)
	}
	if err == nil {
		// The id may be that of a tree or a blob.
		_, err = g.run(ctx, workdir, "cat-file", "-e", sha+"^{commit}")
	}
	if err == nil {
		return nil
	}
	why := withoutSHA{err: err, sha: sha}.Error()
	if cannotWrite(err) {
		return fmt.Errorf("%w: %s", ErrSetup, why)
	}
	return &NoCommitError{Workdir: workdir, Why: why}
}

// Enter returns the directory of the worktree at path that corresponds to
// workdir: its root, unless workdir is a sub-directory of a repository and the
// worktree has that too.
func (g Git) Enter(ctx context.Context, workdir, path string) string {
	prefix, err := g.run(ctx, workdir, "rev-parse", "--show-prefix")
	if err != nil {
		return path
	}
	// A link in a stranger's commit must not lead the run out of its tree.
	root, err := os.OpenRoot(path)
	if err != nil {
		return path
	}
	defer root.Close()
	if info, err := root.Stat(filepath.Clean(prefix)); err != nil || !info.IsDir() {
		return path
	}
	return filepath.Join(path, prefix)
}

// Remove removes the worktree at path, whatever it holds, unless the user has locked it.
func (g Git) Remove(ctx context.Context, path string) error {
	// Unforced, it would run `git status`, and so the repository's filters.
	return g.register(ctx, path, "remove", "--force", path)
}

// All lists the worktrees under root, which holds them as NAME/ID.
func All(root string) []string {
	var paths []string
	jobs, _ := os.ReadDir(root) // there is no root until the first worktree
	for _, job := range jobs {
		runs, _ := os.ReadDir(filepath.Join(root, job.Name()))
		for _, run := range runs {
			if run.IsDir() {
				paths = append(paths, filepath.Join(root, job.Name(), run.Name()))
			}
		}
	}
	return paths
}
