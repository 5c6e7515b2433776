package plan

import (
	"testing"
	"time"

	"harness/status"
)

func TestReportLoadingOnlyArmsASchedule(t *testing.T) {
	s := newSim(t, monday, "schedule = '0 11 * * *'\ncatch_up = true")
	s.pass(2*time.Hour - 1)
	s.wantRuns()
	s.pass(1)
	s.wantRuns("running")
}

func TestReportAScheduleOutlivesAReboot(t *testing.T) {
	s := newSim(t, monday, "schedule = '@hourly'")
	s.pass(time.Hour)
	s.exit(0)
	s.reboot(10 * time.Minute)
	s.pass(50 * time.Minute)
	s.wantRuns("success", "running")
}

func TestReportEditingAScheduleDoesNotFireIt(t *testing.T) {
	s := newSim(t, "2027-03-08T05:00:00Z", "schedule = '35 5 * * *'\ncatch_up = true")
	s.pass(35 * time.Minute)
	s.exit(0)
	s.pass(4*time.Hour + 25*time.Minute)
	s.edit("schedule = '35 6 * * *'\ncatch_up = true")
	s.wantRuns("success")
}

func TestAnotherEditKeepsThePhase(t *testing.T) {
	s := newSim(t, monday, "schedule = '@every 90m'")
	s.pass(time.Hour)
	s.edit("schedule = '@every 1h30m'\ndescription = 'the same'")
	s.pass(30 * time.Minute)
	s.wantRuns("running")
}

func TestReportCatchUpGovernsSleep(t *testing.T) {
	s := newSim(t, monday, "schedule = '0 11,12 * * *'")
	s.jump(12 * time.Hour)
	s.wantRuns("missed/noticed_late×2")

	s = newSim(t, monday, "schedule = '0 11,12 * * *'\ncatch_up = true")
	s.jump(12 * time.Hour)
	if s.wantRuns("running×2"); s.records[1].Trigger != status.ByCatchUp {
		t.Fatalf("its trigger is %s", s.records[1].Trigger)
	}
}

func TestReportAClockJumpStartsOneRun(t *testing.T) {
	for _, keys := range []string{"catch_up = true", "catch_up = false"} {
		s := newSim(t, monday, "schedule = '@every 5s'\non_overlap = 'queue'\n"+keys)
		s.jump(time.Hour)
		s.exit(0)
		s.wantCount(Start, 1)
	}
}

func TestReportALateRunStandsForItsWindow(t *testing.T) {
	s := newSim(t, "2027-03-08T23:50:00Z", "schedule = '55 23 * * *'\ncatch_up = true")
	s.reboot(20 * time.Minute)
	if got := s.records[1].Window.Format(time.RFC3339); got != "2027-03-08T23:55:00Z" {
		t.Fatalf("its window is %s", got)
	}
}

func TestReportAHungJobRecordsItsSkips(t *testing.T) {
	s := newSim(t, monday, "schedule = '@every 1s'")
	s.pass(10 * time.Second)
	s.wantRuns("running", "skipped/overlap×9")
}

func TestOnlyOneWindowWaits(t *testing.T) {
	s := newSim(t, monday, "schedule = '@every 1s'\non_overlap = 'queue'")
	s.pass(5 * time.Second)
	s.wantRuns("running", "queued", "skipped/overlap×3")
}

func TestAClockSetBack(t *testing.T) {
	s := newSim(t, monday, "schedule = '0 10 * * *'")
	s.pass(time.Hour)
	s.exit(0)
	s.jump(-30 * time.Minute)
	s.pass(time.Hour)
	s.wantRuns("success")

	s = newSim(t, monday, "schedule = '@every 1m'")
	s.jump(-time.Hour)
	s.pass(time.Minute)
	s.wantRuns("running")
}

func (s *sim) changeZone(hours int) {
	s.w.ZoneChanged = s.w.Wall
	s.w.Wall = s.w.Wall.In(time.FixedZone("", hours*3600))
}

func TestAChangeOfZoneMovesTheWindowsAndInventsNone(t *testing.T) {
	s := newSim(t, "2027-03-08T09:00:00Z", "schedule = '0 11 * * *'\ncatch_up = true")
	s.pass(time.Hour)
	s.changeZone(+3)
	s.plan()
	s.pass(22*time.Hour - 1)
	s.wantRuns()
	s.pass(1)
	s.wantRuns("running")
}

func TestAWindowThatWasSleptThroughInTheOldZoneIsCaughtUpOn(t *testing.T) {
	s := newSim(t, "2027-03-08T09:00:00Z", "schedule = '0 11 * * *'\ncatch_up = true")
	s.w.Wall = s.w.Wall.Add(3 * time.Hour)
	s.changeZone(-5)
	s.plan()
	s.wantRuns("running")
}

func TestAChangeOfZoneDoesNotRenewADailyCap(t *testing.T) {
	s := newSim(t, "2027-03-08T02:00:00Z", "triggers = ['webhook.x']\nmax_runs_per_day = 1")
	s.event("a")
	s.exit(0)
	s.changeZone(-5)
	s.event("b")
	s.pass(27*time.Hour - 1)
	s.wantRuns("success", "queued")
	s.pass(1)
	s.wantRuns("success", "running")
}
