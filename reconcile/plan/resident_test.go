package plan

import (
	"testing"
	"time"

	"harness/runtime/runner"
	"harness/schema"
	"harness/status"
)

// monday is 09:00 UTC.
const monday = "2027-03-08T09:00:00Z"

func TestRestartPolicy(t *testing.T) {
	for _, c := range []struct {
		policy string
		code   int
		want   status.State
	}{
		{"always", 0, status.Running},
		{"unless-stopped", 1, status.Running},
		{"on-failure", 0, status.Completed},
		{"on-failure", 1, status.Running},
		{"no", 0, status.Completed},
		{"no", 1, status.Failed},
	} {
		s := newSim(t, monday, "enabled = true\nrestart = '"+c.policy+"'")
		s.exit(c.code)
		if got := s.last.Status.State; got != c.want {
			t.Errorf("%s after exit %d: %s, want %s", c.policy, c.code, got, c.want)
		}
	}
}

func TestReportBackoffIsCappedAndResetsAfterAHealthySpell(t *testing.T) {
	s := newSim(t, monday, "enabled = true")
	for _, seconds := range []int{0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		s.exit(1)
		if delay := time.Duration(seconds) * time.Second; delay > 0 {
			s.wantState(status.Flapping, status.ReasonFlapping)
			if got := s.last.Status.Until.Sub(s.w.Wall); got != delay {
				t.Fatalf("the next attempt is in %v, want %v", got, delay)
			}
			s.pass(delay)
		}
	}
	s.pass(quickExit)
	s.wantState(status.Running, status.ReasonRunning)
	s.pass(time.Minute)
	s.exit(1)
	s.wantState(status.Running, status.ReasonRunning)
	s.wantAlerts(schema.AlertFlapping, schema.AlertRecovered)
}

func TestSlowExitsAreNotFlapping(t *testing.T) {
	s := newSim(t, monday, "enabled = true\nrestart_delay = '3s'")
	for range 5 {
		s.pass(11 * time.Second)
		s.exit(1)
		s.wantState(status.Starting, status.ReasonExited)
		s.pass(3 * time.Second)
	}
	s.wantCount(Start, 6)
}

func TestItGivesUpAtMaxRestartsAndAnEditRetriesAtOnce(t *testing.T) {
	s := newSim(t, monday, "enabled = true\nmax_restarts = 2")
	for range 3 {
		s.exit(1)
	}
	s.pass(time.Hour)
	s.wantState(status.Failed, status.ReasonMaxRestarts)
	s.wantCount(Start, 3)
	s.edit("enabled = true\nmax_restarts = 2\ndescription = 'again'")
	s.wantState(status.Running, status.ReasonRunning)
}

func TestACompletedResidentRunsAgainOnlyForAnEditThatMatters(t *testing.T) {
	s := newSim(t, monday, "enabled = true\nrestart = 'no'")
	s.exit(0)
	s.edit("enabled = true\nrestart = 'no'\ndescription = 'edited'")
	s.wantState(status.Completed, status.ReasonExited)
	s.edit("enabled = true")
	s.wantState(status.Running, status.ReasonRunning)
}

func TestOnChange(t *testing.T) {
	s := newSim(t, monday, "enabled = true")
	s.edit("enabled = true\ndescription = 'nothing that it executes'")
	s.wantCount(Terminate, 0)
	s.edit("enabled = true\nargv = ['other']\non_change = 'hold'")
	s.wantCount(Terminate, 0)
	if proc := s.o.Processes[0]; proc.Spec.Generation != 2 || s.o.Generation != 3 {
		t.Fatalf("it runs generation %d of %d, want 2 of 3", proc.Spec.Generation, s.o.Generation)
	}
	s.edit("enabled = true\nargv = ['other']")
	s.wantState(status.Stopping, status.ReasonChanged)
	s.exit(143)
	s.wantState(status.Running, status.ReasonRunning)
	s.wantCount(Start, 2)
}

func TestKillFollowsTheGrace(t *testing.T) {
	s := newSim(t, monday, "enabled = true\nstop_grace = '4s'")
	s.remove()
	s.pass(4*time.Second - 1)
	s.wantCount(Kill, 0)
	s.pass(time.Hour)
	s.wantCount(Terminate, 1)
	s.wantCount(Kill, 1)
}

func TestAOneShotThatIsNoJobRunsOncePerStart(t *testing.T) {
	const def = "argv = ['echo', '{{prompt}}']\nprompt = 'hi'"
	s := newSim(t, monday, def)
	s.wantCount(Start, 0)
	s.order(Begin())
	s.exit(0)
	s.edit(def + "\ndescription = 'edited'")
	s.reboot(time.Hour)
	s.wantState(status.Completed, status.ReasonExited)
	s.order(Begin())
	s.reboot(time.Hour)
	if s.wantCount(Start, 2); s.last.Status.State != status.Failed {
		t.Fatalf("lost with its keeper, it reads %s", s.last.Status.State)
	}
}

func TestOperatingHours(t *testing.T) {
	const hours = "enabled = true\noperating_hours = 'TZ=UTC Mon-Fri 09:00-10:00'\n"
	t.Run("a script stops at once and starts at opening", func(t *testing.T) {
		s := newSim(t, monday, hours)
		s.pass(time.Hour)
		s.wantState(status.Stopping, status.ReasonOffHours)
		s.exit(143)
		s.wantState(status.OffHours, status.ReasonOffHours)
		s.pass(23 * time.Hour)
		s.wantState(status.Running, status.ReasonRunning)
	})
	t.Run("an agent stops when its transcript is quiet", func(t *testing.T) {
		s := newSim(t, monday, hours+"harness = 'codex'")
		s.pass(time.Hour - time.Second)
		s.use(1, nil)
		s.pass(quietPeriod - time.Second)
		s.wantCount(Terminate, 0)
		s.pass(time.Second)
		s.wantCount(Terminate, 1)
	})
	t.Run("a busy agent stops at the timeout", func(t *testing.T) {
		s := newSim(t, monday, hours+"harness = 'codex'\nhours_shutdown_timeout = '5m'")
		for range 65 {
			s.wantCount(Terminate, 0)
			s.use(1, nil)
			s.pass(time.Minute)
		}
		s.wantCount(Terminate, 1)
	})
	t.Run("start --for runs it anyway", func(t *testing.T) {
		s := newSim(t, "2027-03-08T20:00:00Z", hours)
		s.d.AnyHourUntil = s.w.Wall.Add(2 * time.Hour)
		s.order(Begin())
		s.pass(2*time.Hour - 1)
		s.wantState(status.Running, status.ReasonRunning)
		s.pass(1)
		s.wantState(status.Stopping, status.ReasonOffHours)
	})
}

func TestDependenciesGateOnlyTheStart(t *testing.T) {
	s := newSim(t, monday, "")
	s.w.Blocked = []string{"db"}
	s.edit("enabled = true\nafter = ['db']")
	s.wantState(status.Starting, status.ReasonDependency)
	s.w.Blocked = nil
	s.plan()
	s.w.Blocked = []string{"db"}
	s.plan()
	s.wantState(status.Running, status.ReasonRunning)
}

func TestAStopWaitsForDependentsAndThenGetsItsWholeGrace(t *testing.T) {
	s := newSim(t, monday, "enabled = true")
	s.w.Dependents = []string{"api"}
	s.remove()
	s.pass(time.Minute)
	s.wantState(status.Stopping, status.ReasonDependents)
	s.wantCount(Terminate, 0)
	s.w.Dependents = nil
	s.plan()
	s.pass(10*time.Second - 1)
	s.wantCount(Terminate, 1)
	s.wantCount(Kill, 0)
}

func TestAResidentThatLeavesDescendantsIsSaidToGoToTheBackground(t *testing.T) {
	s := newSim(t, monday, "enabled = true\nrestart_delay = '1s'")
	s.o.Processes[0].Exit = ExitOf(runner.Exit{Code: new(0), Awake: s.w.Awake, Leftovers: 1})
	s.plan()
	s.wantState(status.Starting, status.ReasonBackground)
	s.pass(time.Second)
	s.pass(time.Minute)
	s.exit(0)
	s.wantState(status.Starting, status.ReasonExited)
}

func TestHealth(t *testing.T) {
	s := newSim(t, monday, "enabled = true\nhealth = { argv = ['check'], interval = '10s', failures = 2, grace = '30s' }")
	report := func(problem string) {
		t.Helper()
		if h := &s.o.Processes[0].Health; !h.Probing {
			s.pass(h.NextAt - s.w.Awake)
		}
		s.o.Processes[0].Health.Report = &Report{Error: problem}
		s.plan()
	}
	for range 10 {
		report("refused")
	}
	s.wantState(status.Starting, status.ReasonStarting)
	report("")
	s.wantState(status.Running, status.ReasonRunning)
	s.jump(8 * time.Hour)
	report("refused")
	report("refused")
	s.wantState(status.Running, status.ReasonRunning)
	report("refused")
	s.wantState(status.Running, status.ReasonUnhealthy)
	report("refused")
	s.wantState(status.Stopping, status.ReasonUnhealthy)
	s.exit(0)
	if s.wantCount(Start, 2); s.o.LastExit.Error != "failed its health check (2 in a row): refused" {
		t.Fatalf("its last exit is %+v", s.o.LastExit)
	}
}
