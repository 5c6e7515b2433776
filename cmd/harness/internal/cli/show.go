package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/text"
	"harness/status"
	"harness/status/results"
	"harness/status/store"
)

func init() { register(showCommand) }

func showCommand(a *app) *cobra.Command {
	var diff bool
	cmd := &cobra.Command{
		Use:        "show NAME [RUN]",
		SuggestFor: []string{"result", "answer"},
		Short:      "Show one run: what it said, changed and cost",
		Long:       "Show one run of a job, by default the latest: what it said, changed and cost. This needs no daemon.",
		Example: `  harness show fixer
  harness show fixer 12 --diff | git apply
  harness show review 7 --json | jq -r .answer`,
		Args:              needs("NAME", "[RUN]"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if diff && a.json {
				return usagef("--diff prints a patch, which is no JSON; leave out one of --diff and --json")
			}
			reader, err := results.Open(a.places.State)
			if err != nil {
				return err
			}
			defer reader.Close()
			run, err := a.findRun(cmd.Context(), reader, args)
			if errors.Is(err, store.ErrNoRun) {
				return fmt.Errorf("%w; `harness runs` lists the runs that are kept, and `harness describe %s` shows a harness", err, args[0])
			} else if err != nil {
				return err
			}
			if diff {
				return a.printPatch(reader, &run)
			}
			return a.show(run, func() { a.printResult(&run, time.Now()) })
		},
	}
	cmd.Flags().BoolVar(&diff, "diff", false, "print only its changes, as a patch that git apply takes")
	return cmd
}

func (a *app) findRun(ctx context.Context, reader *results.Reader, args []string) (results.Run, error) {
	if len(args) == 1 {
		return reader.Latest(a.resolve(ctx, args[0]))
	}
	ref, err := a.runNamed(ctx, args[0], args[1])
	if err != nil {
		return results.Run{}, err
	}
	return reader.Run(ref)
}

func (a *app) printResult(run *results.Run, now time.Time) {
	r, said := &run.Record, &run.Result
	a.out.Printf("%v  %v\n", text.Bold.Of(fmt.Sprint(r.Harness, " ", r.RunID)), text.Conclusion(run))
	a.out.Table(a.runFacts(run, now))
	if said.Title != "" || said.Answer != "" {
		a.out.Printf("\n")
	}
	if said.Title != "" {
		a.out.Printf("%v\n", text.Bold.Of(said.Title))
	}
	a.out.Paragraphs("", said.Answer)
	for _, c := range said.Comments {
		place := c.Path
		if c.Line > 0 {
			place += ":" + strconv.Itoa(c.Line)
		}
		a.out.Printf("\n%v\n", text.Accent.Of(place))
		a.out.Paragraphs("  ", c.Body)
	}
	if said.CheckOutput != "" {
		a.out.Printf("\n%v\n", text.Bold.Of("success_check"))
		a.out.Paragraphs("  ", said.CheckOutput)
	}
	var commands []string
	if run.Changes != nil {
		a.printFilesAndCommits(run.Changes)
	}
	if run.Changes != nil && run.Changes.Files > 0 {
		commands = append(commands, fmt.Sprintf("harness show %s %d --diff", r.Harness, r.RunID))
	}
	need, _ := results.NeedOf(r)
	commands = append(commands, need.Commands...)
	if r.IsOpen() {
		commands = append(commands, fmt.Sprintf("harness dismiss %s %d", r.Harness, r.RunID))
	}
	for i, command := range commands {
		if i == 0 {
			a.out.Printf("\n")
		}
		a.out.Printf("  %v\n", text.Accent.Of(command))
	}
}

func (a *app) runFacts(run *results.Run, now time.Time) *text.Table {
	r := &run.Record
	f := newFacts()
	f.plain("Why", results.Why(r))
	f.plain("Verdict", string(run.Result.Verdict))
	f.plain("Subject", run.Subject.String())
	f.plain("Link", run.Subject.URL)
	f.plain("Trigger", triggerWords(r))
	if r.StartedAt.IsZero() {
		f.plain("Fired", moment(r.QueuedAt, now))
	}
	f.plain("Started", moment(r.StartedAt, now))
	f.plain("Took", text.Took(r, now))
	if r.Usage != nil {
		f.plain("Usage", usageWords(r.Usage))
	}
	if run.Changes != nil {
		f.plain("Changes", cmp.Or(text.Changes(run.Changes), "none"))
		f.plain("Not in the patch", text.Escaped(strings.Join(run.Changes.NotInDiff, ", ")))
		f.add("Git error", text.Warn.Of(run.Changes.Error))
	}
	if r.Retried {
		f.plain("Followed up", "by a retry or a reply")
	} else if r.Dismissed {
		f.plain("Followed up", "dismissed")
	}
	if r.OutputPruned {
		f.plain("Output", "pruned")
	}
	f.add("Unreadable", text.Warn.Of(run.Unreadable))
	return f.Table
}

// triggerWords says what fired a run, and which run it goes back to.
func triggerWords(r *status.Record) string {
	words := cmp.Or(r.Source, string(r.Trigger))
	switch {
	case r.ReplyTo != 0:
		words = fmt.Sprint("a reply to run ", r.ReplyTo)
	case r.Follows != nil:
		words = fmt.Sprintf("the end of %s %d", r.Follows.Harness, r.Follows.RunID)
	}
	if r.RetryOf != 0 {
		words += fmt.Sprintf(", as a retry of %s %d", cmp.Or(r.RetryFrom, r.Harness), r.RetryOf)
	}
	return words
}
