package changes

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"harness/schema/result"
)

// Layout says where the files of a run are.
type Layout interface {
	RunChanges(harness string, id int64) string
	RunDiff(harness string, id int64) string
	RunBundle(harness string, id int64) string
}

// FilesOf returns the files that keep a run's changes.
func FilesOf(l Layout, harness string, id int64) Files {
	return Files{Summary: l.RunChanges(harness, id), Diff: l.RunDiff(harness, id), Bundle: l.RunBundle(harness, id)}
}

// State returns the state of the tree that the files were collected from. It is not ok if they were not, or not wholly.
func (f Files) State() (state result.State, ok bool) {
	var summary result.Changes
	data, err := os.ReadFile(f.Summary)
	if err != nil || json.Unmarshal(data, &summary) != nil {
		return state, false
	}
	return summary.State, summary.Error == ""
}

// HasBundle is false if the run left no work, or that has been pruned or discarded.
func (f Files) HasBundle() bool {
	_, err := os.Lstat(f.Bundle)
	return !errors.Is(err, fs.ErrNotExist)
}

// IsOnlyCopy reports whether the files hold work that may exist nowhere else.
func (f Files) IsOnlyCopy(ctx context.Context, env []string) bool {
	if !f.HasBundle() {
		return false
	}
	state, ok := f.State()
	return !ok || !existsElsewhere(ctx, env, state)
}

// Unsaved says what removing a tree would lose, given what has been collected from it, or returns "".
func Unsaved(ctx context.Context, t Tree, collected []Files) (why string) {
	if _, err := os.Lstat(filepath.Join(t.Dir, ".git")); err != nil {
		return "it is no longer a git worktree"
	}
	err := withSnapshot(ctx, t, func(s *snapshot, _ string) error {
		switch {
		case s.hasNestedWork():
			why = "changes in a submodule, or in another repository within it"
		case s.stagedOnly:
			why = "changes that are only in its index"
		case slices.ContainsFunc(collected, s.isIn) || existsElsewhere(ctx, t.Env, s.State):
		case s.Uncommitted:
			why = "uncommitted changes"
		default:
			why = "unpushed commits"
		}
		return nil
	})
	if err != nil {
		return err.Error()
	}
	return why
}

func (s *snapshot) isIn(f Files) bool {
	kept, ok := f.State()
	isNew := func(tip string) bool { return !slices.Contains(kept.Tips, tip) }
	return ok && kept.Head == s.Head && kept.Tree == s.Tree && !slices.ContainsFunc(s.Tips, isNew)
}
