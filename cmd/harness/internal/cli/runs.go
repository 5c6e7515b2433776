package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema/event"
	"harness/status"
	"harness/status/results"
	"harness/status/store"
)

func init() { register(runsCommand) }

func runsCommand(a *app) *cobra.Command {
	var limit int
	var subject string
	cmd := &cobra.Command{
		Use:        "runs [NAME]",
		SuggestFor: []string{"history", "jobs"},
		Short:      "Show run records, newest first",
		Long:       "Show the run records of one job or of all, newest first. This needs no daemon.",
		Example: `  harness runs
  harness runs nightly --limit 5
  harness runs --for acme/shop#12
  harness runs nightly --json | jq '.[] | select(.outcome == "failed")'`,
		Args:              needs("[NAME]"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			const screenful = 20
			if limit < 0 {
				return usagef("--limit takes a count, or 0 for all")
			}
			name, ask := a.optionalName(cmd.Context(), args), limit
			short := !a.json && !cmd.Flags().Changed("limit")
			if short {
				ask = screenful + 1
			}
			var about event.Subject
			if cmd.Flags().Changed("for") {
				var err error
				if about, err = event.ParseSubject(subject); err != nil {
					return usagef("--for cannot take %q; %v", subject, err)
				}
			}
			runs, err := a.listRuns(cmd.Context(), name, about, ask)
			if err != nil {
				return err
			}
			return a.show(api.OrEmpty(runs), func() {
				more := short && len(runs) > screenful
				if more {
					runs = runs[:screenful]
				}
				a.out.Table(runTable(runs, name == "", time.Now()))
				switch {
				case more:
					a.errs.Printf("%v\n", text.Dim.Of("There are older runs; --limit 0 shows them all."))
				case len(runs) > 0:
				case about.Repo != "":
					a.out.Printf("No run that is kept is for %v.\n", about)
				default:
					a.out.Printf("No runs yet. A harness with a schedule or triggers records one at each firing.\n")
				}
			})
		},
	}
	cmd.Flags().IntVarP(&limit, "limit", "n", 0, "show at most `N` runs, or all for 0 (default 20, and all with --json)")
	cmd.Flags().StringVar(&subject, "for", "", "show only the runs for `SUBJECT`: a repository such as acme/shop, or acme/shop#12")
	return cmd
}

// listRuns returns the runs about a subject, or all if that has no Repo.
func (a *app) listRuns(ctx context.Context, name string, about event.Subject, limit int) ([]results.Listed, error) {
	reader, err := results.Open(a.places.State)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var records []status.Record
	if about.Repo != "" {
		records, err = reader.About(about, name, limit)
	} else if records, err = a.client.Runs(ctx, name, limit); errors.Is(err, api.ErrNoDaemon) {
		records, err = reader.Records(name, limit)
	}
	return reader.List(records), err
}

// optionalName resolves the first argument, if there is one.
func (a *app) optionalName(ctx context.Context, args []string) string {
	if len(args) == 0 {
		return ""
	}
	return a.resolve(ctx, args[0])
}

// stored answers a query from the run store itself, for when no daemon can.
func stored[T any](a *app, query func(*store.Reader) (T, error)) (result T, err error) {
	r, err := store.OpenReader(a.places.State)
	if err != nil {
		return result, err
	}
	defer r.Close()
	return query(r)
}

func runTable(runs []results.Listed, named bool, now time.Time) *text.Table {
	t := &text.Table{Columns: []text.Column{
		{Title: "HARNESS"}, {Title: "RUN", Right: true}, {Title: "OUTCOME"}, {Title: "SUBJECT"}, {Title: "TRIGGER", Optional: 2},
		{Title: "WHEN"}, {Title: "TOOK", Right: true, Optional: 1},
		{Title: "CALLS", Right: true, Optional: 5}, {Title: "TOOLS", Right: true, Optional: 6},
		{Title: "TOKENS", Right: true, Optional: 4}, {Title: "COST", Right: true, Optional: 3}, {Title: "NOTE", Wrap: true, Below: true},
	}}
	plain := text.Plain.Of
	for i := range runs {
		r := &runs[i].Record
		var name, calls, tools, tokens, cost string
		if named {
			name = r.Harness
		}
		if u := r.Usage; u != nil {
			calls, tools, cost = strconv.Itoa(u.ModelCalls), strconv.Itoa(u.ToolCalls), text.Cost(u.CostUSD)
			if u.Tokens != nil {
				tokens = text.Tokens(u.Tokens.Total())
			}
		}
		t.Row(plain(name), count(int(r.RunID)), text.RunWord(r), plain(runs[i].Subject.String()),
			plain(cmp.Or(r.Source, string(r.Trigger))),
			plain(text.Clock(cmp.Or(r.StartedAt, r.QueuedAt), now)), plain(text.Took(r, now)),
			plain(calls), plain(tools), plain(tokens), plain(cost), plain(text.RunNote(r)))
	}
	return t
}
