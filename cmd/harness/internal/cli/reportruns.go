package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"harness/cmd/harness/internal/text"
	"harness/schema/result"
	"harness/status"
	"harness/status/results"
)

// reportLine is one run, or several of a job that changed nothing and said the same, the latest first.
type reportLine []*results.Run

// rank puts first the lines that a person would least like to miss.
func (l reportLine) rank() int {
	switch run := l[0]; {
	case run.Result.Verdict == result.Reject:
		return 0
	case text.Changes(run.Changes) != "":
		return 1
	case run.Record.Outcome != status.RunSuccess:
		return 2
	case run.Result.Answer != "" || run.Result.Title != "":
		return 3
	}
	return 4
}

// hasOneSubject reports whether the line's runs are known to be about the same thing. Those of 0.1.0 have no key.
func (l reportLine) hasOneSubject() bool {
	key := l[0].Record.SubjectKey
	return !slices.ContainsFunc(l[1:], func(other *results.Run) bool { return key == "" || other.Record.SubjectKey != key })
}

// totalCost is nil if no run's cost is known.
func totalCost(runs []*results.Run) (total *float64) {
	for _, run := range runs {
		if cost := costOf(&run.Record); cost != nil {
			total = cmp.Or(total, new(0.0))
			*total += *cost
		}
	}
	return total
}

// foldRuns gives the lines of each job, by rank.
func foldRuns(runs []*results.Run) map[string][]reportLine {
	type sameness struct {
		job, why, title, answer, unreadable string
		outcome                             status.Outcome
		verdict                             result.Verdict
	}
	lines := map[string][]reportLine{}
	index := map[sameness]int{}
	for _, run := range runs {
		r, said := &run.Record, &run.Result
		if text.Changes(run.Changes) == "" && !run.Abridged && said.Verdict != result.Reject {
			key := sameness{r.Harness, results.Why(r), said.Title, said.Answer, run.Unreadable, r.Outcome, said.Verdict}
			if i, ok := index[key]; ok {
				lines[r.Harness][i] = append(lines[r.Harness][i], run)
				continue
			}
			index[key] = len(lines[r.Harness])
		}
		lines[r.Harness] = append(lines[r.Harness], reportLine{run})
	}
	for _, ofJob := range lines {
		slices.SortStableFunc(ofJob, func(a, b reportLine) int { return a.rank() - b.rank() })
	}
	return lines
}

// printRuns prints the runs that are not among the needs, by job.
func (v reportView) printRuns(report *results.Report) {
	needed := map[status.RunRef]bool{}
	for _, need := range report.Needs {
		if need.Run != nil {
			needed[need.Run.Record.Ref()] = true
		}
	}
	var all, rest []*results.Run
	for i := range report.Runs {
		run := &report.Runs[i]
		all = append(all, run)
		if !needed[run.Record.Ref()] {
			rest = append(rest, run)
		}
	}
	heading := fmt.Sprintf("%s since %s", text.Count(len(all), "run"), text.Clock(report.Since, v.now))
	if cost := totalCost(all); cost != nil {
		heading += ", " + text.Cost(cost)
	}
	if len(rest) > 0 && len(rest) < len(all) {
		heading += fmt.Sprintf(" (%d above)", len(all)-len(rest))
	}
	v.out.Printf("\n%v\n", text.Bold.Of(heading))
	v.out.Table(v.runsTable(foldRuns(rest)))
}

func (v reportView) runsTable(lines map[string][]reportLine) *text.Table {
	t := &text.Table{Indent: 2, Columns: []text.Column{{}, {}, {}, {}, {Right: true}, {Wrap: true, Below: true}}}
	jobs := slices.SortedFunc(maps.Keys(lines), func(a, b string) int {
		return cmp.Or(lines[a][0].rank()-lines[b][0].rank(), cmp.Compare(a, b))
	})
	plain := text.Plain.Of
	for _, job := range jobs {
		shown := lines[job]
		if !v.whole && len(shown) > linesPerJob {
			shown = shown[:linesPerJob-1]
		}
		for _, line := range shown {
			run := line[0]
			v.reader.AddSubject(run)
			word, subject := text.Conclusion(run), run.Subject.String()
			if len(line) > 1 {
				word.Text += " ×" + strconv.Itoa(len(line))
			}
			if !line.hasOneSubject() {
				subject = ""
			}
			t.Row(plain(fmt.Sprint(job, " ", run.Record.RunID)), word, plain(subject), plain(text.Changes(run.Changes)),
				plain(text.Cost(totalCost(line))), plain(v.account(run)))
		}
		if left := slices.Concat(lines[job][len(shown):]...); len(left) > 0 {
			t.Row(plain(job), text.Dim.Of(fmt.Sprint(len(left), " more")), plain(""), plain(""),
				plain(text.Cost(totalCost(left))), text.Accent.Of(v.wholeReport(job)))
		}
	}
	return t
}
