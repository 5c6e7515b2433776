package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/text"
	"harness/schema/result"
	"harness/status"
	"harness/status/results"
)

func init() { register(reportCommand) }

// A report on every job shows this much of one, so that a busy job does not crowd out the others.
const (
	needsPerJob = 3
	linesPerJob = 5
)

func reportCommand(a *app) *cobra.Command {
	var since string
	cmd := &cobra.Command{
		Use:        "report [NAME]",
		SuggestFor: []string{"inbox", "results", "summary"},
		Short:      "Show what needs you, and what the runs said, changed and cost",
		Long: `Show what needs you, each with the command to type, and then what the runs concluded,
changed and cost. Runs of a job that changed nothing and said the same share a line.
With NAME, the report is on that job alone, and leaves no run out. This needs no daemon.`,
		Example: `  harness report
  harness report review --since 7d
  harness report --json | jq '.needs_you[].commands[0]'`,
		Args:              needs("[NAME]"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			now := time.Now()
			from, err := parseSince(since, now)
			if err != nil {
				return err
			}
			reader, err := results.Open(a.places.State)
			if err != nil {
				return err
			}
			defer reader.Close()
			name := a.optionalName(cmd.Context(), args)
			report, err := reader.Report(from, name)
			if err != nil {
				return err
			}
			if a.json {
				for i := range report.Runs {
					reader.AddSubject(&report.Runs[i])
				}
			}
			v := reportView{reader: reader, out: a.out, now: now, whole: name != ""}
			if cmd.Flags().Changed("since") {
				v.sinceFlag = " --since " + shellquote.Join(since)
			}
			return a.show(report, func() {
				v.printNeeds(report.Needs)
				v.printRuns(&report)
			})
		},
	}
	cmd.Flags().StringVar(&since, "since", "24h", "cover the runs that ended since `WHEN`, such as 7d, 18:00 or 2026-03-01")
	return cmd
}

// reportView prints a report for a person.
type reportView struct {
	reader *results.Reader
	out    *text.Printer
	now    time.Time
	// whole lifts the limits for each job.
	whole     bool
	sinceFlag string
}

// wholeReport is the command that shows what was left out of a job's report.
func (v reportView) wholeReport(job string) string { return "harness report " + job + v.sinceFlag }

// gistWidth lets what a run said fill two lines, after their indent and what is lost to breaking between words.
func (v reportView) gistWidth() int { return max(2*cmp.Or(v.out.Width, 120)-24, 40) }

func (v reportView) printNeeds(needs []results.Need) {
	switch len(needs) {
	case 0:
		v.out.Printf("%v\n", text.Good.Of("Nothing needs you."))
	case 1:
		v.out.Printf("%v\n", text.Bold.Of("1 needs you"))
	default:
		v.out.Printf("%v\n", text.Bold.Of(fmt.Sprint(len(needs), " need you")))
	}
	type group struct {
		job  string
		kind results.NeedKind
	}
	total, seen := map[group]int{}, map[group]int{}
	for _, need := range needs {
		total[group{need.Harness, need.Kind}]++
	}
	for _, need := range needs {
		g := group{need.Harness, need.Kind}
		seen[g]++
		if v.whole || seen[g] <= needsPerJob {
			v.printNeed(&need)
		}
		if more := total[g] - needsPerJob; !v.whole && seen[g] == needsPerJob && more > 0 {
			v.out.Printf("  %v  %d more %s: %v\n", text.Bold.Of(g.job), more, g.kind, text.Accent.Of(v.wholeReport(g.job)))
		}
	}
	if slices.ContainsFunc(needs, func(n results.Need) bool { return n.Run != nil && n.Run.Record.IsOpen() }) {
		v.out.Printf("  %v\n", text.Dim.Of("`harness show NAME RUN` has more, and `harness dismiss NAME RUN` clears one."))
	}
}

func (v reportView) printNeed(need *results.Need) {
	const indent = "    "
	name, word := need.Harness, text.Warn.Of(string(need.Kind))
	details := []string{text.Relative(need.Since, v.now)}
	account := text.Beside(need.Harness, need.Why)
	if run := need.Run; run != nil {
		name = fmt.Sprint(name, " ", run.Record.RunID)
		word = text.Conclusion(run)
		details = append(details, run.Subject.String(), text.Changes(run.Changes), text.Cost(costOf(&run.Record)))
		account = v.account(run)
	}
	details = slices.DeleteFunc(details, func(s string) bool { return s == "" })
	v.out.Printf("  %v  %v  %v\n", text.Bold.Of(name), word, text.Dim.Of(strings.Join(details, "  ")))
	if need.Kind != results.Approval { // its word says it all
		v.out.Paragraphs(indent, account)
	}

	// A command is never cut or broken, so that it can be copied.
	before := indent
	for i, command := range need.Commands {
		v.out.Printf("%s%v", before, text.Accent.Of(command))
		before = "  or  "
		if i == len(need.Commands)-1 || v.out.Width > 0 && len(indent+strings.Join(need.Commands, before)) > v.out.Width {
			v.out.Printf("\n")
			before = indent
		}
	}
}

// account says why a run did not succeed, and what it said.
func (v reportView) account(run *results.Run) string {
	const leastGist = 60
	why := results.Why(&run.Record)
	if run.Unreadable != "" {
		why = strings.TrimPrefix(why+"; "+run.Unreadable, "; ")
	}
	said := run.Result
	switch {
	case run.Record.Reason == status.ReasonCheckFailed:
		said = result.Result{Answer: said.CheckOutput, IsOutput: true}
	case run.Record.Outcome == status.RunBudgetExceeded:
		said = result.Result{} // it was cut off, so its last words explain nothing
	}
	gist := text.Gist(&said, max(v.gistWidth()-len(why), leastGist))
	if why == "" || gist == "" {
		return why + gist
	}
	return why + ": " + gist
}

func costOf(r *status.Record) *float64 {
	if r.Usage == nil {
		return nil
	}
	return r.Usage.CostUSD
}
