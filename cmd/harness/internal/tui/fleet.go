package tui

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"harness/cmd/harness/internal/text"
	"harness/status"
)

// fleet is the list of harnesses, with its filter and its selection.
type fleet struct {
	all, shown []*status.Harness
	filter     string
	// The selection follows name. While that harness is not shown, the cursor stands where it would be.
	name        string
	cursor, top int
	// rows holds each harness's row until its status changes or a minute has passed.
	rows map[string]text.Row
	// needHuman counts, for each job, the runs that still need a human.
	needHuman map[string]int
}

func byName(h *status.Harness, name string) int { return cmp.Compare(h.Name, name) }

func (f *fleet) reset(harnesses []status.Harness) {
	f.all, f.rows = nil, nil
	for i := range harnesses {
		f.put(harnesses[i].Name, &harnesses[i])
	}
}

// put adds, replaces or, with nil, removes a harness. refilter must follow.
func (f *fleet) put(name string, h *status.Harness) {
	delete(f.rows, name)
	switch i, found := slices.BinarySearchFunc(f.all, name, byName); {
	case found && h == nil:
		f.all = slices.Delete(f.all, i, i+1)
	case found:
		f.all[i] = h
	case h != nil:
		f.all = slices.Insert(f.all, i, h)
	}
}

func (f *fleet) setNeedHuman(counts map[string]int) {
	if !maps.Equal(counts, f.needHuman) {
		f.needHuman, f.rows = counts, nil
		f.refilter()
	}
}

// waitsFor says what a job's runs want of a person, in the header's words.
func (f *fleet) waitsFor(h *status.Harness) string {
	var parts []string
	if n := f.needHuman[h.Name]; n > 0 {
		parts = append(parts, strconv.Itoa(n)+" "+forYou)
	}
	if h.AwaitingApproval > 0 {
		parts = append(parts, strconv.Itoa(h.AwaitingApproval)+" "+toApprove)
	}
	return strings.Join(parts, ", ")
}

func (f *fleet) setFilter(filter string) {
	f.filter = filter
	f.refilter()
	f.move(0)
}

func (f *fleet) refilter() {
	words := strings.Fields(strings.ToLower(f.filter))
	f.shown = f.shown[:0]
	for _, h := range f.all {
		if len(words) == 0 || f.matches(h, words) {
			f.shown = append(f.shown, h)
		}
	}
	f.want(f.name)
	if f.name == "" {
		f.move(0)
	}
}

func (f *fleet) matches(h *status.Harness, words []string) bool {
	about := strings.ToLower(h.Name + " " + string(h.Kind) + " " + state(h).Text + " " + f.waitsFor(h) + " " + h.Description)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(about, word) })
}

// want selects a harness, now or when it appears.
func (f *fleet) want(name string) {
	i, _ := slices.BinarySearchFunc(f.shown, name, byName)
	f.name, f.cursor = name, max(min(i, len(f.shown)-1), 0)
}

func (f *fleet) move(by int) {
	if len(f.shown) > 0 {
		f.want(f.shown[max(min(f.cursor+by, len(f.shown)-1), 0)].Name)
	}
}

func (f *fleet) selected() *status.Harness {
	if len(f.shown) == 0 {
		return nil
	}
	return f.shown[f.cursor]
}

func (f *fleet) window(now time.Time) *text.Window {
	w := &text.Window{Indent: cursorWidth, Rows: make([]text.Row, len(f.shown)), Columns: []text.Column{
		{Title: "NAME"}, {Title: "KIND", Optional: 6}, {Title: "STATE"}, {Title: "FOR", Right: true, Optional: 5},
		{Title: "LAST", Optional: 1}, {Title: "NEXT", Optional: 2}, {Title: "QUEUE", Right: true, Optional: 3},
		{Title: "TODAY", Right: true, Optional: 4}, {Title: "NOTE"},
	}}
	if f.rows == nil {
		f.rows = make(map[string]text.Row, len(f.all))
	}
	for i, h := range f.shown {
		var written bool
		w.Rows[i], written = f.rows[h.Name]
		if !written {
			w.Rows[i] = f.row(h, now)
			f.rows[h.Name] = w.Rows[i]
		}
	}
	return w
}

func (f *fleet) row(h *status.Harness, now time.Time) text.Row {
	var since, next, queued string
	var last text.Span
	if !h.Since.IsZero() && h.State != status.Idle {
		since = age(now.Sub(h.Since))
	}
	if h.NextRun != nil {
		next = clock(*h.NextRun, now)
	}
	if h.Queued > 0 {
		queued = strconv.Itoa(h.Queued)
	}
	if r := h.LastRun; r != nil {
		last = mark(r)
		last.Text += " " + age(now.Sub(cmp.Or(r.EndedAt, r.StartedAt, r.QueuedAt)))
	}
	note := text.Note(h)
	if waits := f.waitsFor(h); h.Note == "" || readyReason(h) == status.ReasonApproval {
		note = text.Warn.Of(waits)
	} else if waits != "" {
		note.Text = waits + "; " + note.Text
	}
	return text.NewRow(text.Plain.Of(h.Name), text.Dim.Of(string(h.Kind)), state(h), text.Dim.Of(since), last,
		text.Plain.Of(next), text.Plain.Of(queued), text.Plain.Of(text.Cost(h.CostTodayUSD)), note)
}
