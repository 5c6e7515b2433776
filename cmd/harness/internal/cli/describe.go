package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/status"
	"harness/status/results"
)

func init() { register(describeCommand) }

func describeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:        "describe NAME",
		SuggestFor: []string{"inspect", "info"},
		Short:      "Show one harness: its status, its definition and its history",
		Long: `Show one harness: its status, each key with where its value came from, its last
runs and its changes of state. Templates are shown as written, and secrets are masked.`,
		Example: `  harness describe web
  harness describe web --json | jq .definition.argv`,
		Args:              needs("NAME"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := a.client.Describe(cmd.Context(), a.resolve(cmd.Context(), args[0]))
			if err != nil {
				return err
			}
			return a.show(d, func() {
				now := time.Now()
				a.out.Printf("%v  %v\n", text.Bold.Of(d.Name), text.State(d.State))
				a.out.Table(a.overview(&d, now))
				a.section("Conditions", conditionTable(&d))
				a.section("Definition", a.definitionTable(&d))
				a.section("Recent runs", runTable(withoutSubjects(d.Runs), false, now))
				a.section("History", historyTable(&d, now))
			})
		},
	}
}

// withoutSubjects lists records as the control API gives them.
func withoutSubjects(records []status.Record) (listed []results.Listed) {
	for _, r := range records {
		listed = append(listed, results.Listed{Record: r})
	}
	return listed
}

// section prints a table under a heading, unless it is empty.
func (a *app) section(title string, t *text.Table) {
	if t.Len() > 0 {
		t.Indent = 2
		a.out.Printf("\n%v\n", text.Bold.Of(title))
		a.out.Table(t)
	}
}

// facts is a table of labels and values, which leaves out a value that is "".
type facts struct{ *text.Table }

func newFacts() facts {
	return facts{&text.Table{Indent: 2, Columns: []text.Column{{}, {Wrap: true}}}}
}

func (f facts) add(label string, value text.Span) {
	if value.Text != "" {
		f.Row(text.Dim.Of(label), value)
	}
}

func (f facts) plain(label, value string) { f.add(label, text.Plain.Of(value)) }

// moment formats t as a time of day and relative to now.
func moment(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return text.Clock(t, now) + " (" + text.Relative(t, now) + ")"
}

func (a *app) overview(d *api.Description, now time.Time) *text.Table {
	f := newFacts()
	if !slices.ContainsFunc(d.Conditions, func(c status.Condition) bool { return c.Message == d.Note }) {
		f.add("Note", text.Note(&d.Harness))
	}
	f.plain("Description", d.Description)
	f.plain("Kind", string(d.Kind))
	f.plain("File", a.places.Short(d.File))
	f.plain("Since", moment(d.Since, now))
	f.add("PID", count(d.PID))
	f.add("Restarts", count(d.Restarts))
	f.add("Failures in a row", count(d.ConsecutiveFailures))
	f.plain("Last exit", text.Beside(d.Name, lastExit(d.LastExit, now)))
	f.plain("Last output", moment(d.LastOutput, now))
	f.plain("Waiting until", moment(d.WaitingUntil, now))
	if d.NextRun != nil {
		f.plain("Next run", moment(*d.NextRun, now))
	}
	f.add("Queued", count(d.Queued))
	if d.Usage != nil {
		f.plain("Usage", usageWords(d.Usage))
		f.plain("Transcript", a.places.Short(d.Usage.Transcript))
	}
	f.plain("Cost today", text.Cost(d.CostTodayUSD))
	if d.Generation != d.ObservedGeneration {
		f.plain("Generation", fmt.Sprintf("%d saved, %d in force", d.Generation, d.ObservedGeneration))
	}
	f.plain("Log", a.places.Short(d.Log))
	return f.Table
}

func lastExit(e *status.Exit, now time.Time) string {
	if e == nil {
		return ""
	}
	how := cmp.Or(e.Error, e.Signal)
	if how == "" && e.Code != nil {
		how = fmt.Sprintf("code %d", *e.Code)
	}
	return text.Relative(e.At, now) + ": " + how
}

func usageWords(u *status.Usage) string {
	parts := []string{text.Count(u.ModelCalls, "model call")}
	for _, class := range slices.Sorted(maps.Keys(u.ModelErrors)) {
		parts = append(parts, text.Count(u.ModelErrors[class], class+" error"))
	}
	parts = append(parts, text.Count(u.ToolCalls, "tool call"))
	if u.DeniedTools > 0 {
		parts = append(parts, fmt.Sprintf("%d denied", u.DeniedTools))
	}
	if u.Tokens != nil {
		parts = append(parts, text.Tokens(u.Tokens.Total())+" tokens")
	}
	if u.CostUSD != nil {
		parts = append(parts, text.Cost(u.CostUSD))
	}
	return strings.Join(parts, ", ")
}

func conditionTable(d *api.Description) *text.Table {
	t := &text.Table{Columns: []text.Column{{}, {}, {}, {Wrap: true}}}
	for _, c := range d.Conditions {
		answer := text.Warn.Of("no")
		if c.Status {
			answer = text.Good.Of("yes")
		}
		t.Row(text.Plain.Of(string(c.Type)), answer, text.Plain.Of(string(c.Reason)),
			text.Plain.Of(text.Beside(d.Name, c.Message)))
	}
	return t
}

// definitionTable has the kind, then the keys that were set, then the defaults.
func (a *app) definitionTable(d *api.Description) *text.Table {
	const byDefault = "default"
	if d.Kind == schema.Command && len(d.Definition) > 0 {
		// Show these two keys even when they are not set.
		for _, key := range []string{"prompt_delivery", "transcripts"} {
			if d.Definition[key] == nil {
				d.Definition[key], d.Origins[key] = nil, byDefault
			}
		}
	}
	rank := func(key string) int {
		switch {
		case key == "harness":
			return 0
		case d.Origins[key] != byDefault:
			return 1
		}
		return 2
	}
	keys := slices.SortedFunc(maps.Keys(d.Definition), func(x, y string) int {
		return cmp.Or(rank(x)-rank(y), strings.Compare(x, y))
	})
	t := &text.Table{Columns: []text.Column{{Title: "KEY"}, {Title: "FROM"}, {Title: "VALUE", Wrap: true}}}
	for _, key := range keys {
		style, origin := text.Plain, d.Origins[key]
		if origin == byDefault {
			style = text.Dim
		}
		// The overview has the file's whole path.
		origin = a.places.Short(strings.TrimPrefix(origin, filepath.Dir(d.File)+"/"))
		t.Row(style.Of(key), text.Dim.Of(origin), style.Of(text.Literal(d.Definition[key])))
	}
	return t
}

func historyTable(d *api.Description, now time.Time) *text.Table {
	t := &text.Table{Columns: []text.Column{{}, {}, {}, {Wrap: true}}}
	for _, h := range d.History {
		reason := string(h.Reason)
		if reason == string(h.State) {
			reason = ""
		}
		t.Row(text.Dim.Of(text.Clock(h.At, now)), text.State(h.State), text.Plain.Of(reason),
			text.Plain.Of(text.Beside(d.Name, h.Message)))
	}
	return t
}
