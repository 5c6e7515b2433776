package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/term"

	"harness/cmd/harness/internal/text"
	"harness/schema/result"
	"harness/status/results"
)

// printFilesAndCommits lists a run's first files and newest commits.
func (a *app) printFilesAndCommits(c *result.Changes) {
	const listed = 20
	files := &text.Table{Columns: []text.Column{{Right: true}, {Right: true}, {Wrap: true}}}
	for _, f := range c.FileList[:min(len(c.FileList), listed)] {
		added, removed := text.Good.Of(fmt.Sprint("+", f.Insertions)), text.Bad.Of(fmt.Sprint("-", f.Deletions))
		if f.Binary {
			added, removed = text.Dim.Of("binary"), text.Span{}
		}
		files.Row(added, removed, text.Plain.Of(text.Escaped(f.Path)))
	}
	a.section(partOf("Files", files.Len(), c.Files), files)

	commits := &text.Table{Columns: []text.Column{{}, {}}}
	for _, commit := range c.CommitList[:min(len(c.CommitList), listed)] {
		commits.Row(text.Dim.Of(fmt.Sprintf("%.10s", commit.ID)), text.Plain.Of(commit.Subject))
	}
	a.section(partOf("Commits", commits.Len(), c.Commits), commits)
}

func partOf(title string, shown, total int) string {
	if shown == total {
		return title
	}
	return fmt.Sprintf("%s (%d of %d)", title, shown, total)
}

// printPatch prints a run's changes: as text on a terminal, and byte for byte anywhere else.
func (a *app) printPatch(reader *results.Reader, run *results.Run) error {
	r, changes := &run.Record, run.Changes
	name := fmt.Sprintf("run %d of %q", r.RunID, r.Harness)
	switch {
	case !r.Finished():
		return fmt.Errorf("%s is still %s, and its changes are kept when it ends", name, r.Phase)
	case changes == nil && run.Unreadable != "":
		return errors.New(run.Unreadable)
	case changes == nil && r.OutputPruned:
		return fmt.Errorf("the files of %s have been pruned", name)
	case changes == nil:
		return fmt.Errorf("%s has no patch; one is kept for each run that starts with worktree = true", name)
	case changes.Error != "":
		return fmt.Errorf("the changes of %s could not be collected, so its tree is kept: %s", name, changes.Error)
	case changes.Files == 0:
		a.errs.Printf("%v\n", text.Dim.Of(name+" left every file as it was"))
		return nil
	}
	patch, err := reader.Patch(r.Ref())
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer patch.Close()
	if term.IsTerminal(os.Stdout.Fd()) {
		err = a.out.Patch(patch)
	} else {
		_, err = io.Copy(a.out, patch)
	}
	if len(changes.NotInDiff) > 0 {
		a.errs.Printf("%v these files are too large for the patch, and are only in the run's bundle: %s\n",
			text.Warn.Of("warning:"), text.Escaped(strings.Join(changes.NotInDiff, ", ")))
	}
	return err
}
