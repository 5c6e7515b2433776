package doctor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"harness/runtime/changes"
	"harness/runtime/worktree"
	"harness/status"
	"harness/status/store"
)

// treeTimeout bounds the reading of one worktree.
const treeTimeout = time.Minute

// checkWorktrees lists the work that pruning has spared.
func (e *exam) checkWorktrees() string {
	runs, err := store.OpenReader(e.places.State)
	if err != nil {
		return "" // checkStorage reports it
	}
	defer runs.Close()
	e.checkKeptChanges(runs)
	for _, tree := range worktree.All(e.places.State.Worktrees()) {
		if users, err := runs.WorktreeUsers(tree); err == nil {
			e.checkKeptTree(tree, users)
		}
	}
	return ""
}

func (e *exam) checkKeptChanges(runs *store.Reader) {
	kept, _ := runs.KeptForWork() // checkStorage reports a failure
	byJob := map[string][]int64{}
	for _, r := range kept {
		if changes.FilesOf(e.places.State, r.Harness, r.RunID).IsOnlyCopy(context.Background(), os.Environ()) {
			byJob[r.Harness] = append(byJob[r.Harness], r.RunID)
		}
	}
	for _, job := range slices.Sorted(maps.Keys(byJob)) {
		first := slices.Min(byJob[job])
		e.add(Warn, job,
			fmt.Sprintf("%s has %s past keep_runs, kept for work that exists nowhere else", job, english.Plural(len(byJob[job]), "run", "")),
			fmt.Sprintf("`harness show %s %d --diff` shows the first. In the repository, "+
				"`git fetch %s 'refs/heads/*:refs/heads/rescued-%[2]d/*'` saves it, and deleting that file discards it.",
				job, first, e.places.Short(e.places.State.RunBundle(job, first))))
	}
}

func (e *exam) checkKeptTree(tree string, users []status.Record) {
	var collected []changes.Files
	for _, r := range users {
		if r.NeedsWorktree() {
			return
		}
		collected = append(collected, changes.FilesOf(e.places.State, r.Harness, r.RunID))
	}
	ctx, cancel := context.WithTimeout(context.Background(), treeTimeout)
	defer cancel()
	why := changes.Unsaved(ctx, changes.Tree{Dir: tree, Base: worktree.BaseRef, Env: os.Environ(), Scratch: os.TempDir()}, collected)
	// The daemon may have removed it meanwhile.
	if why != "" && worktree.Exists(tree) {
		path := e.places.Short(tree)
		e.add(Warn, "", path+" is spared from pruning: "+why,
			"Commit and push the work, or discard it: delete that directory, and run `git worktree prune` in the repository.")
	}
}
