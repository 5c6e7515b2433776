package plan

import (
	"testing"
	"time"

	"harness/runtime/runner"
	"harness/schema"
	"harness/schema/result"
	"harness/status"
)

const approving = hooked + "approval = 'start'\n"

// endWith ends the oldest process with what the runner found.
func (s *sim) endWith(code int, found runner.Findings) {
	s.o.Processes[0].Exit = &Exit{Exit: status.Exit{At: s.w.Wall, Code: &code}, Awake: s.w.Awake, Findings: found}
	s.plan()
}

// Each case has every fault of the cases before it, so that it also tests the order.
func TestTheFirstFaultDecidesTheOutcome(t *testing.T) {
	code, found := 0, runner.Findings{}
	for _, c := range []struct {
		add  func()
		want string
	}{
		{func() { found.Verdict = result.Reject }, "success"},
		{func() { found.CheckFailure = "exited with code 1" }, "failed/check_failed"},
		{func() { found.Verdict = result.NeedsHuman }, "needs_human/asked"},
		{func() { found.DeniedTools = []string{"Bash"} }, "needs_human/denied"},
		{func() { found.Verdict = result.Failed }, "failed/reported"},
		{func() { found.BadResult = "it is not JSON" }, "failed/bad_result"},
		{func() { found.NoWork = true }, "failed/no_work"},
		{func() { code = 1 }, "failed"},
		{func() { found.AgentFailed = true }, "failed/agent_error"},
		{func() { found.OverBudget = true }, "budget_exceeded/budget_exceeded"},
		{func() { found.PreRunFailure = "exited with code 2" }, "failed/pre_run_failed"},
	} {
		c.add()
		s := newSim(t, monday, agent)
		s.event("a")
		s.endWith(code, found)
		s.wantRuns(c.want)
	}
}

func TestADenialCanBeIgnored(t *testing.T) {
	s := newSim(t, monday, agent+"on_denied = 'ignore'")
	s.event("a")
	s.endWith(0, runner.Findings{DeniedTools: []string{"Bash"}})
	s.wantRuns("success")
}

func TestARunThatNeedsAPersonIsNotRetried(t *testing.T) {
	s := newSim(t, monday, agent+"restart = 'on-failure'")
	s.event("a")
	s.endWith(0, runner.Findings{Verdict: result.NeedsHuman})
	s.pass(time.Hour)
	s.wantRuns("needs_human/asked")
	s.wantAlerts(schema.AlertNeedsHuman)
}

func TestARefusedLoginHoldsTheQueueUntilATrySucceeds(t *testing.T) {
	s := newSim(t, monday, agent)
	s.event("a")
	s.event("b")
	refuse := func() {
		s.o.Processes[0].Meter.Model = &Model{ErrorClass: "auth"}
		s.endWith(0, runner.Findings{AgentFailed: true})
		s.wantState(status.Idle, status.ReasonAuth)
	}
	refuse()
	s.pass(time.Minute)
	refuse()
	s.order(Resume())
	if run := s.o.Processes[0].Run; run.EventID != "a" {
		t.Fatalf("after the hold it runs %+v", run)
	}
	s.exit(0)
	s.wantRuns("failed/auth", "running", "failed/auth", "success")
	s.wantAlerts(schema.AlertFailed, schema.AlertRecovered)
}

func TestARunThatAwaitsApprovalHoldsNoSlot(t *testing.T) {
	for _, overlap := range []string{"queue", "skip"} {
		s := newSim(t, monday, approving+"on_overlap = '"+overlap+"'")
		s.event("a")
		s.event("b")
		s.reboot(time.Hour)
		s.wantState(status.Idle, status.ReasonApproval)
		s.order(Approve(2))
		s.wantRuns("awaiting_approval", "running")
		s.wantAlerts(schema.AlertApproval, schema.AlertApproval)
	}
}

func TestARunThatAwaitsApprovalReplacesNoneThatHasIt(t *testing.T) {
	s := newSim(t, monday, approving+"on_overlap = 'replace'")
	s.d.Paused = true
	s.event("a")
	s.order(Approve(1))
	s.event("b")
	s.event("c")
	s.wantRuns("queued", "replaced/replaced", "awaiting_approval")
	s.d.Paused = false
	s.plan()
	s.wantRuns("running", "replaced/replaced", "awaiting_approval")
	s.order(Approve(3))
	s.exit(143)
	s.wantRuns("replaced/replaced", "replaced/replaced", "running")
}

func TestAReplyWaitsForItsConversation(t *testing.T) {
	s := newSim(t, monday, agent+"max_parallel = 3")
	s.event("a")
	s.endWith(0, runner.Findings{Session: "first"})
	for range 2 {
		queued, _ := Reply(s.d, s.o, s.w, s.records[1], status.Record{Trigger: status.ByReply})
		s.take(queued)
		s.plan()
	}
	s.event("b")
	s.wantRuns("success", "running", "queued", "running")
	s.exit(0)
	if run := s.o.Processes[1].Run; run.RunID != 3 || run.Resumes != "first" {
		t.Fatalf("the second reply is %+v", run)
	}
}
