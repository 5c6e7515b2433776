package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"harness/schema/result"
)

// incompleteSuffix names a file that stands beside a tree until Restore has finished it.
const incompleteSuffix = ".incomplete"

// Exists reports whether there is a whole tree at path.
func Exists(path string) bool {
	_, treeErr := os.Stat(path)
	_, markErr := os.Lstat(path + incompleteSuffix)
	return treeErr == nil && markErr != nil
}

// Restore makes a worktree again as it was in a state. The bundle is "" if the repository has all of that state.
func (g Git) Restore(ctx context.Context, path string, state result.State, bundle string) error {
	if bundle != "" {
		if _, err := g.run(ctx, state.Repository, "bundle", "unbundle", bundle); err != nil {
			return err
		}
	}
	mark := path + incompleteSuffix
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(mark, nil, 0o600)); err != nil {
		return fmt.Errorf("%w: %w", ErrSetup, err)
	}
	err := g.make(ctx, state.Repository, path, contents{base: state.Base, head: state.Head, files: state.Tree})
	return errors.Join(err, os.Remove(mark))
}
