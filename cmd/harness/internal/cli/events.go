package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/status"
)

func init() { register(eventsCommand) }

func eventsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "events [NAME...]",
		Short: "Follow changes of state, runs and saves as they happen",
		Long: `Follow changes of state, runs and saves as they happen, for every harness or for
those named. With --json, each change is one line.

The feed has no history, and misses what happens during a daemon restart.
"harness runs" and "harness describe" have the record.`,
		Example:           "  harness events\n  harness events nightly --json | jq .run.outcome",
		ValidArgsFunction: a.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			for i, name := range names {
				names[i] = a.resolve(cmd.Context(), name)
				if _, err := a.client.Describe(cmd.Context(), names[i]); api.HasCode(err, api.CodeNotFound) {
					a.errs.Printf("%v %v\n", text.Warn.Of("warning:"), err)
				}
			}
			notice := "Following changes; Ctrl-C ends it."
			lastPrinted := map[string]string{}
			subscribed := func() error {
				a.errs.Printf("%v\n", text.Dim.Of(notice))
				notice = "Reconnected; changes in between are not shown."
				return nil
			}
			return a.client.Follow(cmd.Context(), subscribed, func(c status.Change) error {
				switch {
				case len(names) > 0 && !slices.Contains(names, c.Harness):
				case a.json:
					return a.out.JSONLine(c)
				case worthPrinting(c, lastPrinted):
					a.printChange(c)
				}
				return a.out.Err
			})
		},
	}
}

// worthPrinting is false for a status that would print the same line as the last one. A job's changes
// of state are left out, since its runs are printed.
func worthPrinting(c status.Change, lastPrinted map[string]string) bool {
	if c.Kind == status.HarnessRemoved {
		delete(lastPrinted, c.Harness)
	}
	if c.Status == nil || c.Run != nil {
		return true
	}
	summary := c.Status.Note
	if !c.Status.Job {
		summary = string(c.Status.State) + aside(c.Status)
	}
	changed := lastPrinted[c.Harness] != summary
	lastPrinted[c.Harness] = summary
	return changed
}

func (a *app) printChange(c status.Change) {
	at := text.Dim.Of(c.At.Local().Format(time.TimeOnly))
	switch {
	case c.Run != nil:
		a.out.Printf("%v  ", at)
		printRun(a.out, c.Run)
	case c.Status != nil:
		a.out.Printf("%v  %s: %v%s\n", at, c.Harness, text.State(c.Status.State), aside(c.Status))
	case c.Kind == status.HarnessRemoved:
		a.out.Printf("%v  %s: removed\n", at, c.Harness)
	default:
		a.out.Printf("%v  %v: %s\n", at, text.Accent.Of(string(c.Kind)), c.Message)
	}
}

// printRun says in one line where a run stands.
func printRun(p *text.Printer, r *status.Record) {
	var more string
	if !r.StartedAt.IsZero() && !r.EndedAt.IsZero() {
		more = " after " + text.Took(r, r.EndedAt)
	}
	if note := text.RunNote(r); note != "" {
		more += " (" + note + ")"
	}
	p.Printf("%s: run %d %v%s\n", r.Harness, r.RunID, text.RunWord(r), more)
}
