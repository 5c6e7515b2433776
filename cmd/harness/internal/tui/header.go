package tui

import (
	"strconv"

	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/status"
)

// totals sums the fleet up. A harness that reads as held or paused is not counted under its state too.
type totals struct {
	states       map[status.State]int
	held, paused int
	// These count runs.
	needHuman, awaitApproval, queued int
	cost                             *float64
}

func (f *fleet) totals() totals {
	t := totals{states: map[status.State]int{}}
	for _, h := range f.all {
		switch {
		case h.Paused:
			t.paused++
		case held(h):
			t.held++
		}
		if live(h) || !h.Paused && !held(h) {
			t.states[h.State]++
		}
		t.needHuman += f.needHuman[h.Name]
		t.awaitApproval += h.AwaitingApproval
		t.queued += h.Queued - h.AwaitingApproval
		if h.CostTodayUSD != nil {
			if t.cost == nil {
				t.cost = new(float64)
			}
			*t.cost += *h.CostTodayUSD
		}
	}
	return t
}

// counts lists the worst first, since the end is what a narrow window leaves out.
func (t totals) counts() (counts []string) {
	add := func(n int, word text.Span) {
		if n > 0 {
			counts = append(counts, word.Style.Of(strconv.Itoa(n)+" "+word.Text).String())
		}
	}
	addStates := func(states ...status.State) {
		for _, s := range states {
			add(t.states[s], text.State(s))
		}
	}
	addStates(status.Failed, status.Flapping)
	add(t.needHuman, text.Warn.Of(forYou))
	add(t.awaitApproval, text.Warn.Of(toApprove))
	add(t.held, text.Warn.Of("held"))
	add(t.paused, text.Warn.Of("paused"))
	add(t.queued, text.Accent.Of("queued"))
	addStates(status.Running, status.Starting, status.Stopping, status.Idle, status.Completed, status.OffHours, status.Stopped)
	return counts
}

func (m *model) header() string {
	t := m.fleet.totals()
	left, right := " "+draw.Bar(" harness", 9), ""
	if t.cost != nil {
		right = " " + text.Bold.Of(text.Cost(t.cost)).String() + " today "
	}
	for _, count := range t.counts() {
		if ansi.StringWidth(left+"  "+count+right) > m.width {
			left += " …"
			break
		}
		left += "  " + count
	}
	return draw.Ends(left, right, m.width)
}
