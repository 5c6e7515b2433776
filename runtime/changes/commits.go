package changes

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"harness/schema/result"
)

// maxSubject bounds the subject of a listed commit, in characters.
const maxSubject = 200

// sharedRefs selects the refs that outlast a worktree.
var sharedRefs = []string{"--branches", "--tags", "--remotes"}

// movesOnly matches the entries of a reflog that went to a commit without making it.
var movesOnly = regexp.MustCompile(`^$|^(checkout|reset|clone):|^[^:]*\((start|abort|reset)\):|^(merge|pull|rebase|cherry-pick)[^:]*: [Ff]ast-forward$`)

// readCommits sets commits and Tips.
func (s *snapshot) readCommits(ctx context.Context, at location) error {
	ids, err := s.commitIDs(ctx, at)
	if err != nil || len(ids) == 0 {
		return err
	}
	hasChild := map[string]bool{}
	out, err := s.scratch.feed(ctx, lines(ids), "rev-list", "--no-walk", "--no-commit-header", "--format=%H %P%x09%s", "--stdin")
	for line := range strings.Lines(out) {
		family, subject, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		id, parents, _ := strings.Cut(family, " ")
		s.commits = append(s.commits, result.Commit{ID: id, Subject: fmt.Sprintf("%.*s", maxSubject, subject)})
		for parent := range strings.FieldsSeq(parents) {
			hasChild[parent] = true
		}
	}
	for _, commit := range s.commits {
		if !hasChild[commit.ID] {
			s.Tips = append(s.Tips, commit.ID)
		}
	}
	slices.Sort(s.Tips)
	return err
}

// commitIDs lists, perhaps more than once, the commits that were made in the tree and any other that only the tree leads to.
func (s *snapshot) commitIDs(ctx context.Context, at location) ([]string, error) {
	var starts []string
	if s.Base != "" {
		starts = append(starts, "^"+s.Base)
	}
	if s.Head != "" {
		starts = append(starts, s.Head)
	}
	selection := []string{"--branches", "--reflog", "--not", "--remotes"}
	var made []string
	if at.isWorktree() {
		selection = append([]string{"--not"}, sharedRefs...)
		reflog, err := s.source.run(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
		if err != nil {
			return nil, err
		}
		seen := map[string]bool{s.Base: true}
		for _, entry := range slices.Backward(slices.Collect(strings.Lines(reflog))) {
			id, action, _ := strings.Cut(strings.TrimSuffix(entry, "\n"), " ")
			if !seen[id] && !movesOnly.MatchString(action) {
				made = append(made, id)
			}
			seen[id] = true
			starts = append(starts, id)
		}
	}
	onNoRef, err := s.source.feed(ctx, lines(starts), append([]string{"rev-list", "--stdin"}, selection...)...)
	return append(made, strings.Fields(onNoRef)...), err
}

// existsElsewhere reports whether the branches, tags and remote-tracking branches of the repository have all of a state's work:
// its commits, and for uncommitted changes a commit with just those files. When git cannot tell, they have not.
func existsElsewhere(ctx context.Context, env []string, state result.State) bool {
	repo := existing(env, state.Repository)
	if len(state.Tips) > 0 {
		onNoRef, err := repo.feed(ctx, lines(state.Tips), append([]string{"rev-list", "--max-count=1", "--stdin", "--not"}, sharedRefs...)...)
		if err != nil || onNoRef != "" {
			return false
		}
	}
	if !state.Uncommitted {
		return true
	}
	trees, err := repo.feed(ctx, lines([]string{"^" + state.Base}), append([]string{"rev-list", "--format=%T", "--stdin"}, sharedRefs...)...)
	return err == nil && slices.Contains(strings.Split(trees, "\n"), state.Tree)
}

// writeBundle writes the tree as it was left as the branch "tree", and each line of commits that it does not lead to as "left-N".
func (s *snapshot) writeBundle(ctx context.Context, path string) (err error) {
	last := s.Head
	if s.Uncommitted {
		if last, err = s.scratch.run(ctx, "commit-tree", "-p", s.Head, "-m", "Uncommitted changes", s.Tree); err != nil {
			return err
		}
	}
	refs := []string{"create refs/heads/tree " + last}
	for _, tip := range s.Tips {
		if tip != s.Head {
			refs = append(refs, fmt.Sprintf("create refs/heads/left-%d %s", len(refs), tip))
		}
	}
	if _, err := s.scratch.feed(ctx, lines(refs), "update-ref", "--stdin"); err != nil {
		return err
	}
	_, err = s.scratch.run(ctx, "bundle", "create", "--quiet", path, "--branches", "^"+s.Base)
	return err
}
