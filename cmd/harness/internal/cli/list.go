package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/status"
)

func init() { register(listCommand) }

func listCommand(a *app) *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:        "list",
		Aliases:    []string{"ps", "status"},
		SuggestFor: []string{"ls"},
		Short:      "Show every harness, and why one is not running",
		Long: `Show every harness, and why one is not running. Config errors follow the table.

A column that is empty is left out, as are the less important ones on a narrow terminal.`,
		Example: `  harness list
  harness list --watch
  harness list --json | jq -r '.[] | select(.state == "failed") | .name'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("this shows every harness; for one, run `harness describe %s`", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return a.watchList(cmd.Context())
			}
			if a.json {
				return a.listJSON(cmd.Context())
			}
			l, err := a.fetchList(cmd.Context())
			if err == nil {
				a.printList(a.out, l)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print the list again at every change; with --json, one array a line")
	return cmd
}

type listing struct {
	harnesses []status.Harness
	problems  []schema.Problem
}

func (a *app) fetchList(ctx context.Context) (listing, error) {
	harnesses, n, err := a.client.Harnesses(ctx)
	if err != nil {
		return listing{}, err
	}
	problems, err := a.fetchProblems(ctx, n)
	return listing{api.OrEmpty(harnesses), problems}, err
}

// fetchProblems asks for the config errors, unless the reply to the list counted none.
func (a *app) fetchProblems(ctx context.Context, counted int) ([]schema.Problem, error) {
	if counted == 0 {
		return nil, nil
	}
	d, err := a.client.Daemon(ctx)
	return d.ConfigErrors, err
}

func (a *app) listJSON(ctx context.Context) error {
	doc, n, err := a.client.HarnessesJSON(ctx)
	if err != nil {
		return err
	}
	problems, err := a.fetchProblems(ctx, n)
	if err != nil {
		return err
	}
	a.configErrors(a.errs, problems)
	return a.out.RawJSON(doc)
}

func (a *app) printList(p *text.Printer, l listing) {
	t := &text.Table{Columns: []text.Column{
		{Title: "NAME"}, {Title: "KIND", Optional: 7}, {Title: "STATE"}, {Title: "FOR", Optional: 3},
		{Title: "PID", Right: true, Optional: 6}, {Title: "RESTARTS", Right: true, Optional: 4},
		{Title: "LAST RUN", Optional: 1}, {Title: "NEXT RUN", Optional: 2}, {Title: "QUEUED", Right: true},
		{Title: "TODAY", Right: true, Optional: 5}, {Title: "NOTE", Wrap: true, Below: true},
	}}
	now, plain := time.Now(), text.Plain.Of
	for i := range l.harnesses {
		h := &l.harnesses[i]
		var age, next string
		var last text.Span
		if !h.Since.IsZero() && h.State != status.Idle {
			age = text.Age(now.Sub(h.Since))
		}
		if h.NextRun != nil {
			next = text.Relative(*h.NextRun, now)
		}
		if h.LastRun != nil {
			last = text.RunWord(h.LastRun)
			if !h.LastRun.EndedAt.IsZero() {
				last.Text += " " + text.Relative(h.LastRun.EndedAt, now)
			}
		}
		t.Row(plain(h.Name), text.Dim.Of(string(h.Kind)), text.State(h.State), plain(age), count(h.PID), count(h.Restarts),
			last, plain(next), count(h.Queued), plain(text.Cost(h.CostTodayUSD)), text.Note(h))
	}
	p.Table(t)
	if len(l.harnesses) == 0 {
		p.Printf("No harnesses yet. Save one in %s, such as:\n\n", a.places.Short(a.places.Config))
		p.Printf("  [harness.hello]\n  harness = \"command\"\n  argv = [\"echo\", \"hello\"]\n  schedule = \"@every 10s\"\n")
	}
	a.configErrors(p, l.problems)
}

// count is a cell that is blank for zero.
func count(n int) text.Span {
	if n == 0 {
		return text.Span{}
	}
	return text.Plain.Of(strconv.Itoa(n))
}

// configErrors prints the errors of the running daemon's config beneath other output.
func (a *app) configErrors(p *text.Printer, problems []schema.Problem) {
	if len(problems) == 0 {
		return
	}
	p.Printf("\n%v; a rejected file's last good version stays in force:\n", text.Bad.Of(text.Count(len(problems), "config error")))
	for _, problem := range problems {
		p.Printf("  %s\n", a.places.Short(problem.Error()))
	}
}

// watchList prints the list again at each change, at most ten times a second.
func (a *app) watchList(ctx context.Context) error {
	stale, ended := make(chan struct{}, 1), make(chan error, 1)
	mark := func() error {
		select {
		case stale <- struct{}{}:
		default:
		}
		return nil
	}
	go func() { ended <- a.client.Follow(ctx, mark, func(status.Change) error { return mark() }) }()

	redraws := a.out.Width > 0 && !a.json
	var tick <-chan time.Time
	var l listing
	for a.out.Err == nil {
		select {
		case err := <-ended:
			return err
		case <-tick:
		case <-stale:
			var err error
			l, err = a.fetchList(ctx)
			if err != nil {
				return err
			}
		}
		switch {
		case redraws:
			a.redraw(l)
			tick = time.After(time.Second) // to keep the ages current
		case a.json:
			if err := a.out.JSONLine(l.harnesses); err != nil {
				return err
			}
		default:
			a.printList(a.out, l)
			a.out.Printf("\n")
		}
		time.Sleep(100 * time.Millisecond)
	}
	return a.out.Err
}

// redraw paints over the screen. It sets no terminal mode, so Ctrl-C leaves nothing to undo.
func (a *app) redraw(l listing) {
	cols, rows, _ := term.GetSize(os.Stdout.Fd())
	var page bytes.Buffer
	p := &text.Printer{W: &page, Color: a.out.Color, Width: cols}
	// The errors go first, because the end of a long list is cut off.
	a.configErrors(p, l.problems)
	if len(l.problems) > 0 {
		p.Printf("\n")
	}
	a.printList(p, listing{harnesses: l.harnesses})
	lines := bytes.SplitAfter([]byte(ansi.Hardwrap(page.String(), cols, true)), []byte("\n"))
	if room := max(rows-2, 1); len(lines) > room+2 {
		lines = append(lines[:room], []byte("… "+text.Count(len(lines)-1-room, "more line")+"\n"))
	}
	frame := ansi.CursorHomePosition + ansi.EraseScreenBelow + string(bytes.Join(lines, nil))
	_, _ = a.out.Write([]byte(frame)) // kept in a.out.Err
}
