package plan

import (
	"testing"

	"harness/schema/result"
	"harness/status"
)

func TestARunWithAGapInItsFiguresIsNoSuccess(t *testing.T) {
	for _, limit := range []string{"max_cost_usd = 1", "daily_cost_usd = 1", "max_tokens = 100"} {
		for _, gap := range []result.Gap{result.GapMissing, result.GapNoTrace, result.GapUnreadable, result.GapTimeout} {
			s := newSim(t, monday, agent+limit)
			s.event("a")
			s.event("b")
			s.o.Processes[0].Meter.Gap = gap
			s.exit(0)
			s.reload()
			s.wantRuns("budget_exceeded/cost_unknown", "queued")
			s.wantState(status.Idle, status.ReasonCostUnknown)
		}
	}
}

func TestAGapMeansNothingWithoutACap(t *testing.T) {
	s := newSim(t, monday, agent)
	s.event("a")
	s.o.Processes[0].Meter.Gap = result.GapMissing
	s.exit(0)
	s.wantRuns("success")
}

func TestThePartOfACostThatIsKnownCanCrossACap(t *testing.T) {
	for _, limit := range []string{"max_cost_usd = 1", "daily_cost_usd = 1"} {
		s := newSim(t, monday, agent+limit)
		s.event("a")
		s.o.Processes[0].Meter.PartialUSD = 2
		s.plan()
		s.wantCount(Terminate, 1)
	}
}
