package tui

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/status"
)

// runsShown bounds the history of a job; `harness runs` has the rest.
const runsShown = 200

// newestRun selects the newest run until the runs have been fetched.
const newestRun = math.MaxInt64

// detail holds what the change feed lacks about the selected harness: its description and its runs.
type detail struct {
	name  string
	about api.Description
	// runs is newest first. The selection follows run, whichever row that moves to.
	runs []status.Record
	run  int64
	top  int
	// stale is set when the detail must be fetched again. Only one fetch runs at a time.
	stale, fetching bool
}

type detailReply struct {
	name  string
	about api.Description
	runs  []status.Record
	err   error
}

func (d *detail) refresh(ctx context.Context, client *api.Client) tea.Cmd {
	if !d.stale || d.fetching || d.name == "" || client == nil {
		return nil
	}
	d.stale, d.fetching = false, true
	reply := detailReply{name: d.name}
	return func() tea.Msg {
		reply.about, reply.err = client.Describe(ctx, reply.name)
		if reply.about.Job {
			reply.runs, reply.err = client.Runs(ctx, reply.name, runsShown)
		}
		return reply
	}
}

// apply ignores a failed fetch, since the feed is about to say that the harness or the daemon has gone.
func (d *detail) apply(reply detailReply) {
	d.fetching = false
	if reply.name == d.name && reply.err == nil {
		d.about, d.runs = reply.about, reply.runs
		if d.run == newestRun {
			d.move(0)
		}
	}
}

func (d *detail) cursor() int {
	if i := slices.IndexFunc(d.runs, func(r status.Record) bool { return r.RunID <= d.run }); i >= 0 {
		return i
	}
	return len(d.runs) - 1
}

// choose selects the oldest run that waits for a person, else the latest.
func (d *detail) choose(h *status.Harness) {
	d.run = cmp.Or(d.latest(h), newestRun)
	for i := range d.runs {
		if d.runs[i].WaitsForPerson() {
			d.run = d.runs[i].RunID
		}
	}
	d.move(0)
}

// shownRun returns the run whose output is shown, or nil.
func (m *model) shownRun() *status.Record {
	id := m.target().run
	if i := slices.IndexFunc(m.detail.runs, func(r status.Record) bool { return r.RunID == id }); i >= 0 {
		return &m.detail.runs[i]
	}
	return nil
}

// runsInSight returns the runs that the screen may be showing.
func (m *model) runsInSight() []status.Record {
	d := &m.detail
	if m.pane == onRuns {
		return d.runs[max(d.cursor()-m.height, 0):min(d.cursor()+m.height, len(d.runs))]
	}
	var runs []status.Record
	if m.pane == onList && m.width >= wide {
		first := min(d.top, len(d.runs))
		runs = slices.Clone(d.runs[first:min(first+m.height, len(d.runs))])
	}
	if r := m.shownRun(); r != nil {
		runs = append(runs, *r)
	}
	return runs
}

func (d *detail) move(by int) {
	if len(d.runs) > 0 {
		d.run = d.runs[max(min(d.cursor()+by, len(d.runs)-1), 0)].RunID
	}
}

// latest is the run whose output matters now: the newest in flight, else the newest that started.
func (d *detail) latest(h *status.Harness) int64 {
	if n := len(h.InFlight); n > 0 {
		return h.InFlight[n-1]
	}
	if h.LastRun != nil && !h.LastRun.StartedAt.IsZero() {
		return h.LastRun.RunID
	}
	if i := slices.IndexFunc(d.runs, func(r status.Record) bool { return !r.StartedAt.IsZero() }); i >= 0 {
		return d.runs[i].RunID
	}
	return 0
}

// recentOutcomes shows the latest outcomes, the newest on the right.
func (d *detail) recentOutcomes(most int) string {
	var out strings.Builder
	for _, r := range slices.Backward(d.runs[:min(len(d.runs), max(most, 0))]) {
		out.WriteString(mark(&r).String())
	}
	return out.String()
}

func (d *detail) runRows(digests *digests, width int, now time.Time) *text.Window {
	t := &text.Window{Indent: cursorWidth, Columns: []text.Column{
		{Title: "RUN", Right: true}, {Title: "OUTCOME"}, {Title: "SUBJECT"}, {Title: "TRIGGER", Optional: 6}, {Title: "WHEN", Optional: 1},
		{Title: "TOOK", Right: true, Optional: 4}, {Title: "TOKENS", Right: true, Optional: 7},
		{Title: "COST", Right: true, Optional: 3}, {Title: "CHANGES", Optional: 2}, {Title: "NOTE"},
	}}
	for i := range d.runs {
		r := &d.runs[i]
		var tokens, cost string
		if r.Usage != nil {
			cost = text.Cost(r.Usage.CostUSD)
			if r.Usage.Tokens != nil {
				tokens = text.Tokens(r.Usage.Tokens.Total())
			}
		}
		took := text.Took(r, now)
		if r.InFlight() {
			took = age(now.Sub(r.StartedAt))
		}
		plain := text.Plain.Of
		files := digests.of(r)
		note := strings.Join(slices.DeleteFunc([]string{text.RunNote(r), files.gist}, func(s string) bool { return s == "" }), " · ")
		t.Add(plain(runName(r.RunID)), outcomeOf(r), plain(subjectIn(files.subject, width/4+1)), text.Dim.Of(cmp.Or(r.Source, string(r.Trigger))),
			plain(text.Clock(cmp.Or(r.StartedAt, r.QueuedAt), now)), plain(took), plain(tokens), plain(cost), plain(files.changes),
			text.Dim.Of(note))
	}
	return t
}

func (d *detail) historyRows(now time.Time) *text.Window {
	t := &text.Window{Indent: cursorWidth, Columns: []text.Column{{Title: "WHEN"}, {Title: "STATE"}, {Title: "WHY"}}}
	history := slices.Clone(d.about.History)
	slices.Reverse(history)
	for _, step := range history {
		why := cmp.Or(step.Message, step.Reason.Words())
		t.Add(text.Plain.Of(text.Clock(step.At, now)), state(&status.Harness{State: step.State}), text.Dim.Of(why))
	}
	return t
}

// summary says in a few lines what the list has no room for.
func (m *model) summary(h *status.Harness, description string, width int) []string {
	plain := func(when bool, s string) string {
		if !when {
			return ""
		}
		return text.Safe(s)
	}
	facts := []string{
		state(h).String(), plain(true, string(h.Kind)),
		plain(h.PID != 0, "pid "+strconv.Itoa(h.PID)),
		plain(h.Restarts > 0, text.Count(h.Restarts, "restart")),
		plain(h.Queued > 0, strconv.Itoa(h.Queued)+" queued"),
		plain(h.CostTodayUSD != nil, text.Cost(h.CostTodayUSD)+" today"),
	}
	if h.NextRun != nil {
		facts = append(facts, "next "+clock(*h.NextRun, m.now))
	}
	lines := []string{draw.Join(append(facts, text.Dim.Of(description).String())...)}
	if h.Note != "" {
		note := draw.Wrap(text.Note(h), width)
		lines = append(lines, note[:min(len(note), 3)]...)
	}
	return lines
}

// definition shows the keys that say what runs and when.
func (m *model) definition(h *status.Harness, width int) []string {
	t := &text.Window{Columns: []text.Column{{}, {}}}
	for _, key := range []string{"description", "argv", "args", "model", "prompt", "prompt_file", "prompt_template", "prompt_template_file", "schedule", "triggers", "operating_hours", "workdir"} {
		switch value := m.detail.about.Definition[key].(type) {
		case string:
			t.Add(text.Dim.Of(key), text.Plain.Of(m.Places.Short(value)))
		case []any:
			t.Add(text.Dim.Of(key), text.Plain.Of(text.Literal(value)))
		}
	}
	if h.File != "" {
		t.Add(text.Dim.Of("file"), text.Plain.Of(m.Places.Short(h.File)))
	}
	_, lines := t.Lines(width, 0, len(t.Rows))
	return lines
}
