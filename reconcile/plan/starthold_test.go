package plan

import (
	"slices"
	"testing"
	"time"

	"harness/schema"
	"harness/status"
)

// queue pauses the job, sends events, and resumes it with every start failing in this way.
func (s *sim) queue(fault NotStarted, ids ...string) {
	s.d.Paused = true
	for _, id := range ids {
		s.event(id)
	}
	s.d.Paused = false
	s.startFault = fault
	s.plan()
}

// drain lets each run succeed, and returns their events in the order of their ends.
func (s *sim) drain() (events []string) {
	for len(s.o.Processes) > 0 {
		events = append(events, s.o.Processes[0].Run.EventID)
		s.exit(0)
	}
	return events
}

func TestAFaultOfTheSetupHoldsTheQueueAndCostsOneRecord(t *testing.T) {
	s := newSim(t, monday, hooked+"max_runs_per_day = 3")
	s.queue(SetupFault, "a", "b", "c")
	for _, seconds := range []int{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		s.wantState(status.Idle, status.ReasonSpawnFailed)
		tries := s.count(Start)
		s.pass(time.Duration(seconds)*time.Second - 1)
		s.wantCount(Start, tries)
		s.pass(1)
		s.wantCount(Start, tries+1)
	}
	s.wantRuns("failed/spawn_failed", "queued", "queued", "queued/spawn_failed")
	s.wantCount(Chain, 0)
	s.startFault = ""
	s.order(Resume())
	if got := s.drain(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Fatalf("the events ran as %q", got)
	}
	s.wantAlerts(schema.AlertFailed, schema.AlertRecovered, schema.AlertBudget)
	if r := s.records[1]; r.NeedsRetry() {
		t.Fatalf("`retry --failed` would run the first event again: %+v", r)
	}
}

func TestParallelStartsThatFailCountAsOneTryAndKeepTheirOrder(t *testing.T) {
	s := newSim(t, monday, hooked+"max_parallel = 3")
	s.queue(SetupFault, "a", "b", "c", "d")
	s.pass(time.Second)
	s.wantCount(Start, 4)
	s.startFault = ""
	s.pass(2 * time.Second)
	if got := s.drain(); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Fatalf("the events ran as %q", got)
	}
}

func TestAnEditTriesAHeldJobAtOnce(t *testing.T) {
	s := newSim(t, monday, hooked)
	s.queue(SetupFault, "a")
	s.startFault = ""
	s.edit(hooked + "argv = ['mended']")
	s.wantRuns("failed/spawn_failed", "running")
}

func TestAFaultOfTheEventFailsItAndTheQueueMovesOn(t *testing.T) {
	s := newSim(t, monday, hooked)
	s.queue(EventFault, "a", "b")
	s.wantRuns("failed/spawn_failed", "failed/spawn_failed")
	s.wantState(status.Idle, status.ReasonArmed)
	s.wantCount(Chain, 2)
}

func TestATriggerWithNoEventIsAnsweredAtOnce(t *testing.T) {
	s := newSim(t, monday, hooked)
	s.queue(SetupFault, "a")
	s.fire(status.Record{Trigger: status.ByManual})
	s.wantRuns("failed/spawn_failed", "queued/spawn_failed", "failed/spawn_failed")
	s.startFault = ""
	s.fire(status.Record{Trigger: status.ByManual})
	s.exit(0)
	s.wantRuns("failed/spawn_failed", "running", "failed/spawn_failed", "success")
}

func TestAScheduleThatCannotStartKeepsOneWindow(t *testing.T) {
	s := newSim(t, monday, "schedule = '@every 1m'")
	s.startFault = SetupFault
	s.pass(5 * time.Minute)
	s.wantRuns("failed/spawn_failed", "queued/spawn_failed", "skipped/overlap×4")
}

func TestPreparingUsesNoTimeoutAndAStoppingDaemonKeepsItsEvent(t *testing.T) {
	s := newSim(t, monday, hooked+"timeout = '2s'\nstall_timeout = '1s'")
	result, _ := Admit(s.d, s.o, s.w, status.Record{Trigger: status.ByWebhook, EventID: "a"})
	s.take(result)
	s.planOnce()
	s.w.Awake += time.Hour
	s.planOnce()
	s.wantRuns("preparing")
	s.wantCount(Terminate, 0)

	s.w.Draining = true
	s.planOnce()
	s.o.Processes[0].Exit = &Exit{Awake: s.w.Awake, NotStarted: Withdrawn}
	s.planOnce()
	s.wantRuns("queued")
}
