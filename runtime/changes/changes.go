// Package changes keeps what a run did to a git tree, be that a worktree or a clone.
// It changes neither the tree nor its repository, and runs no program that they name.
package changes

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"harness/schema/result"
)

// Tree is a directory that git has checked out.
type Tree struct {
	Dir string
	// Base names the commit that it started from.
	Base string
	// Env is git's environment.
	Env []string
	// Scratch is a directory for temporary files, on the file system that Collect writes to.
	Scratch string
}

// Files says where a run's changes are kept.
type Files struct {
	// Summary gets what Collect returns, as JSON. The caller writes it, last.
	Summary string
	// Diff gets a patch from the base to the tree, submodules included.
	Diff string
	// Bundle gets the commits and the uncommitted changes, if there are any. It needs the base.
	Bundle string
}

// withSnapshot calls f with a snapshot and a directory, which both last until f returns.
func withSnapshot(ctx context.Context, t Tree, f func(s *snapshot, scratch string) error) (err error) {
	if err := os.MkdirAll(t.Scratch, 0o700); err != nil {
		return err
	}
	if t.Scratch, err = os.MkdirTemp(t.Scratch, "changes"); err != nil {
		return err
	}
	defer os.RemoveAll(t.Scratch)
	s, err := take(ctx, t, "", t.Base)
	if err != nil {
		return err
	}
	return f(s, t.Scratch)
}

// Collect writes the changes in a tree to files, each whole or not at all, and sums them up.
func Collect(ctx context.Context, t Tree, to Files) (summary result.Changes, err error) {
	err = withSnapshot(ctx, t, func(s *snapshot, scratch string) error {
		summary.State = s.State
		summary.Commits = len(s.commits)
		summary.CommitList = s.commits[:min(len(s.commits), result.MaxListed)]
		if s.HasWork() {
			bundle := filepath.Join(scratch, "bundle")
			if err := s.writeBundle(ctx, bundle); err != nil {
				return err
			}
			if err := install(bundle, to.Bundle); err != nil {
				return err
			}
		}
		patch, err := os.Create(filepath.Join(scratch, "diff"))
		if err != nil {
			return err
		}
		defer patch.Close()
		for _, part := range s.all() {
			if err := part.writeDiff(ctx, patch, &summary); err != nil {
				return err
			}
		}
		return install(patch.Name(), to.Diff)
	})
	return summary, err
}

// install makes a file private and durable, and moves it to its place.
func install(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Chmod(0o600), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(from, to)
}
