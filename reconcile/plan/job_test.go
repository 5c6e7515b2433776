package plan

import (
	"slices"
	"testing"
	"time"

	"harness/schema"
	"harness/status"
)

const (
	hooked = "triggers = ['webhook.w']\n"
	agent  = hooked + "harness = 'pi'\nprompt = 'go'\n"
)

func TestOverlap(t *testing.T) {
	for _, c := range []struct {
		keys string
		want []string
	}{
		{"on_overlap = 'queue'", []string{"running", "queued", "queued", "queued"}},
		{"on_overlap = 'skip'", []string{"running", "skipped/overlap×3"}},
		{"on_overlap = 'replace'", []string{"running", "replaced/replaced", "replaced/replaced", "queued"}},
		{"max_queue = 1", []string{"running", "queued", "skipped/queue_full×2"}},
		{"max_parallel = 3", []string{"running", "running", "running", "queued"}},
		{"max_parallel = 2\non_overlap = 'skip'", []string{"running", "running", "skipped/overlap×2"}},
	} {
		t.Run(c.keys, func(t *testing.T) {
			s := newSim(t, monday, hooked+c.keys)
			for _, id := range []string{"a", "b", "c", "d"} {
				s.event(id)
			}
			s.wantRuns(c.want...)
		})
	}
}

func TestReplaceStaysWithinItsGroup(t *testing.T) {
	s := newSim(t, monday, hooked+"on_overlap = 'replace'\nmax_parallel = 2\ngroup_by = ['number']")
	for _, group := range []string{"1", "2", "3", "3", "2"} {
		s.fire(status.Record{Trigger: status.ByWebhook, Group: group})
	}
	s.exitOf(1, 143)
	s.wantRuns("running", "replaced/replaced", "replaced/replaced", "running", "queued")
	s.wantCount(Terminate, 1)
}

func TestTimeoutCountsTimeAwake(t *testing.T) {
	s := newSim(t, monday, hooked+"timeout = '10m'")
	s.event("a")
	s.jump(12 * time.Hour)
	s.edit(hooked + "timeout = '1s'")
	s.pass(10*time.Minute - 1)
	s.wantCount(Terminate, 0)
	s.pass(1)
	s.exit(0)
	s.wantRuns("timed_out/timeout")
	s.wantAlerts(schema.AlertTimedOut)
}

func TestOutputPostponesAStall(t *testing.T) {
	s := newSim(t, monday, hooked+"stall_timeout = '1m'")
	s.event("a")
	s.pass(50 * time.Second)
	s.o.Processes[0].LastOutput = s.w.Awake
	s.pass(59 * time.Second)
	s.wantCount(Terminate, 0)
	s.pass(time.Second)
	s.exit(143)
	s.wantRuns("timed_out/stalled")
}

func TestAFailedRunIsRetriedAheadOfTheQueueWithItsEvent(t *testing.T) {
	s := newSim(t, monday, hooked+"restart = 'on-failure'")
	s.event("a")
	s.event("b")
	for range 3 {
		s.exit(1)
	}
	s.wantState(status.Idle, status.ReasonRetry)
	s.pass(time.Second)
	s.exit(1)
	s.exit(0)
	var order []string
	for _, a := range s.done {
		if a.Op == Start {
			order = append(order, a.Process.Run.EventID)
		}
	}
	if want := []string{"a", "a", "a", "a", "b"}; !slices.Equal(order, want) {
		t.Fatalf("the events ran as %q, want %q", order, want)
	}
	s.wantCount(Chain, 2)
	s.wantAlerts(schema.AlertFailed, schema.AlertRecovered)
}

func TestPauseQueuesEventsAndSkipsWindows(t *testing.T) {
	s := newSim(t, monday, hooked+"schedule = '@every 1m'\non_overlap = 'skip'")
	s.d.Paused = true
	s.event("a")
	s.event("b")
	s.pass(3 * time.Minute)
	s.wantRuns("queued", "queued", "skipped/paused×3")
	s.d.Paused = false
	s.plan()
	s.wantRuns("running", "queued", "skipped/paused×3")
}

func TestARemovedJobFinishesItsRunAndCancelsTheRest(t *testing.T) {
	s := newSim(t, monday, hooked)
	s.event("a")
	s.event("b")
	s.remove()
	s.exit(0)
	s.wantRuns("success", "cancelled/removed")
	s.wantAlerts(schema.AlertSkipped)
	if r := s.records[2]; !r.Unhandled() {
		t.Fatalf("the cancelled run's event is not kept: %+v", r)
	}
}

func TestEventsWaitForOpeningButATriggerDoesNot(t *testing.T) {
	s := newSim(t, monday, hooked+"operating_hours = 'TZ=UTC 10:00-11:00'")
	s.event("a")
	s.fire(status.Record{Trigger: status.ByManual})
	s.exit(0)
	s.wantState(status.OffHours, status.ReasonOffHours)
	s.pass(time.Hour)
	s.wantRuns("running", "success")
}

func TestAStartThatNeverReachedTheKeeperIsMadeAgain(t *testing.T) {
	s := newSim(t, monday, hooked+"max_runs_per_day = 1")
	result, _ := Admit(s.d, s.o, s.w, status.Record{Trigger: status.ByManual})
	s.take(result)
	s.planOnce()
	s.reload()
	s.plan()
	s.exit(0)
	s.wantRuns("success")
}

func TestReportARunLostWithTheKeeperBlocksNothing(t *testing.T) {
	s := newSim(t, monday, hooked)
	s.event("a")
	s.event("b")
	s.reboot(time.Minute)
	s.wantRuns("interrupted/daemon_lost", "running")
}

func TestRunCaps(t *testing.T) {
	for keys, cost := range map[string]*float64{"max_tokens = 100": nil, "max_cost_usd = 1": new(1.5), "daily_cost_usd = 1": new(1.5)} {
		s := newSim(t, monday, agent+keys)
		s.event("a")
		s.use(100, new(0.5))
		s.wantCount(Terminate, 0)
		s.use(101, cost)
		s.exit(143)
		s.wantRuns("budget_exceeded/budget_exceeded")
	}
}

func TestDailyCapsHoldTheQueueUntilTomorrow(t *testing.T) {
	for _, keys := range []string{"max_runs_per_day = 1", "daily_cost_usd = 1"} {
		s := newSim(t, monday, agent+keys)
		s.event("a")
		s.event("b")
		s.use(1, new(1.0))
		s.exit(0)
		s.reboot(time.Hour)
		s.pass(14*time.Hour - 1)
		s.wantState(status.Idle, status.ReasonBudget)
		s.pass(1)
		s.wantCount(Start, 2)
	}
}

func TestAnUnknownCostIsNotZero(t *testing.T) {
	s := newSim(t, monday, agent+"daily_cost_usd = 1")
	s.event("a")
	s.event("b")
	s.use(1, nil, "m")
	s.exit(143)
	s.pass(48 * time.Hour)
	s.wantRuns("budget_exceeded/cost_unknown", "queued")
	s.wantState(status.Idle, status.ReasonCostUnknown)
	s.w.Prices = map[string]schema.Price{"vendor/m": {Input: 1}}
	s.plan()
	s.wantCount(Start, 2)
}

func TestAUsageLimitKeepsTheEventAndTheRetries(t *testing.T) {
	s := newSim(t, monday, agent)
	s.event("a")
	s.event("b")
	for _, c := range []struct {
		reset time.Time
		wait  time.Duration
	}{{s.w.Wall.Add(3 * time.Hour), 3 * time.Hour}, {time.Time{}, 2 * time.Minute}, {time.Time{}, 4 * time.Minute}} {
		s.o.Processes[0].Meter.Model = &Model{ErrorClass: "quota", ResetAt: c.reset}
		s.exit(1)
		s.pass(c.wait - 1)
		s.wantState(status.Idle, status.ReasonQuota)
		s.pass(1)
		if run := s.o.Processes[0].Run; run.EventID != "a" || run.Attempt != 0 {
			t.Fatalf("after the wait it runs %+v", run)
		}
	}
	s.wantAlerts(schema.AlertQuota)
}

func TestALoopEndsAtItsLeastMaxIterations(t *testing.T) {
	limits := map[string]int{"verify": 3}
	earlier := &status.Record{Harness: "implement", Worktree: "/tree"}
	var rounds []int
	for i := 0; i < 20 && earlier.Outcome != status.RunSkipped; i++ {
		s := newSim(t, monday, hooked)
		s.d.Name = []string{"verify", "implement"}[i%2]
		_, earlier = Follow(s.d, s.o, s.w, earlier, status.Record{Trigger: status.ByRun}, func(name string) int { return limits[name] })
		if earlier.Phase == status.PhaseQueued && earlier.Worktree == "/tree" {
			rounds = append(rounds, earlier.Iteration)
		}
	}
	if want := []int{1, 2, 2, 3, 3}; !slices.Equal(rounds, want) || earlier.Reason != status.ReasonMaxIterations {
		t.Fatalf("the rounds were %v and it ended as %q; want %v and max_iterations", rounds, earlier.Reason, want)
	}
}

func TestAFullQueueIsReportedButAnOverlapIsNot(t *testing.T) {
	s := newSim(t, monday, hooked+"on_overlap = 'skip'")
	s.event("a")
	s.event("b")
	s.wantAlerts()
	s.edit(hooked + "max_queue = 1")
	for _, id := range []string{"c", "d", "e"} {
		s.event(id)
	}
	s.wantAlerts(schema.AlertSkipped, schema.AlertSkipped)
	if got := s.o.Skipped; got == nil || got.Count != 2 || got.Reason != status.ReasonQueueFull {
		t.Fatalf("the status has %+v", got)
	}
	s.pass(skippedFor)
	if s.o.Skipped != nil {
		t.Fatalf("after a week the status still has %+v", s.o.Skipped)
	}
}
