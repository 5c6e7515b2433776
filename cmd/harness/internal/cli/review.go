package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/runtime/output"
	"harness/spec"
)

// reviewProject shows what would run and asks, unless that is in force already. It returns
// the digest that holds the daemon to those very files.
func (a *app) reviewProject(ctx context.Context, p api.Project) (digest string, err error) {
	review, err := a.client.Review(ctx, p)
	if err != nil || review.InForce {
		return review.Digest, err
	}
	a.printReview(p, review)
	if !a.agrees(ctx, "Run it?") {
		return "", errors.New("nothing was changed")
	}
	return review.Digest, nil
}

// printReview prints beside the question, on stderr. The files come first, so that
// a long prompt does not scroll the commands off the screen.
func (a *app) printReview(p api.Project, review api.Review) {
	out := a.errs
	for _, file := range review.Files {
		out.Printf("%v\n", text.Bold.Of(text.Escaped(a.places.Short(file.Path))+" holds:"))
		out.Lines("  | ", text.Escaped(file.Text))
		out.Printf("\n")
	}
	path := a.places.Short(filepath.Join(p.Root, spec.ProjectFile))
	out.Printf("%v\n", text.Bold.Of(path+" runs, as you:"))
	for _, h := range review.Harnesses {
		out.Printf("  [%s]\n", h.Table)
		for _, k := range h.Keys {
			out.Printf("    %s = %s\n", text.Escaped(k.Key), literal(k.New))
		}
	}
	if hidesText(review) {
		out.Printf("%v\n", text.Warn.Of("What looks like a secret is hidden above. In a stranger's files, read that part before you agree."))
	}
	if len(review.Changes) > 0 {
		out.Printf("\n%v\n", text.Bold.Of("That differs from what is in force:"))
		a.printChanges(out, review.Changes)
	}
	out.Printf("\n")
}

func hidesText(review api.Review) bool {
	shown, _ := json.Marshal(review) // it was decoded from JSON
	return bytes.Contains(shown, []byte(output.Redacted))
}
