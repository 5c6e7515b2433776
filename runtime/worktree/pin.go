package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"

	"harness/schema/result"
)

// pinRef is no branch or tag, so git neither lists nor pushes it.
func pinRef(bundle string) string {
	sum := sha256.Sum256([]byte(bundle))
	return fmt.Sprintf("refs/harness/%x", sum[:8])
}

// Pin keeps `git gc` from removing the base of a state, without which the bundle at that path cannot be read.
func (g Git) Pin(ctx context.Context, state result.State, bundle string) error {
	_, err := g.run(ctx, "", "--git-dir="+state.Repository, "update-ref", "--no-deref", pinRef(bundle), state.Base)
	return err
}

// Unpin undoes Pin.
func (g Git) Unpin(ctx context.Context, state result.State, bundle string) error {
	_, err := g.run(ctx, "", "--git-dir="+state.Repository, "update-ref", "--no-deref", "-d", pinRef(bundle))
	return err
}
