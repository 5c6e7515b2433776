package e2e

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"harness/e2e/rig"
)

func scheduledJob(schedule, more string) string {
	return fmt.Sprintf(`
[harness.job]
harness = "command"
argv = ["probe", "record=ran", "--", "{{run.date}}"]
schedule = %q
%s`, schedule, more)
}

// dailyAt returns the daily schedule that has a window at t.
func dailyAt(t time.Time) string { return t.UTC().Format("4 15") + " * * *" }

// downSince stops the daemon and leaves the store as it would be had the daemon stopped then.
func downSince(t *testing.T, r *rig.Rig, then time.Time) {
	t.Helper()
	r.WaitState("job", "idle")
	r.Stop()
	db, err := sql.Open("sqlite", r.State+"/runs.db")
	r.Check(err)
	defer db.Close()
	res, err := db.Exec(`UPDATE harnesses SET memo = json_set(CAST(memo AS TEXT), '$.mark', ?) WHERE json_type(CAST(memo AS TEXT), '$.mark') = 'text'`,
		then.UTC().Format(time.RFC3339))
	r.Check(err)
	if n, _ := res.RowsAffected(); n != 1 {
		t.Fatalf("moved %d schedule marks, want 1", n)
	}
}

// settledRuns returns the records once the daemon has planned all that it has loaded.
func settledRuns(r *rig.Rig) []rig.Record {
	r.OK("reload", "--wait")
	return r.Runs("job")
}

func TestScheduleDecidesEachWindowOnceAcrossRestarts(t *testing.T) {
	r := startQueue(t, scheduledJob("@every 1s", ""))
	r.Probes("ran", 1)
	r.OK("daemon", "restart")
	r.Probes("ran", len(r.Probes("ran", 1))+1)
	r.KillController()
	r.Probes("ran", len(r.Probes("ran", 1))+1)
	r.OK("pause", "job")
	runs := r.WaitRuns("job", "every run to finish", func(runs []rig.Record) bool {
		return !slices.ContainsFunc(runs, func(rec rig.Record) bool { return !rec.Finished() }) || runs[0].Reason == "paused"
	})

	for i, rec := range runs[1:] {
		if gap := runs[i].Window.Sub(rec.Window); gap < time.Second || gap%time.Second != 0 || rec.Trigger != "schedule" {
			t.Errorf("run %d's window is %v after that of %+v, want whole seconds", runs[i].RunID, gap, rec)
		}
	}
	seen := map[string]bool{}
	for _, p := range r.Probes("ran", 3) {
		id := p.Env["HARNESS_RUN_ID"]
		if seen[id] {
			t.Errorf("run %s had two processes", id)
		}
		seen[id] = true
	}
}

func TestScheduleIsArmedByALoadAndNotFired(t *testing.T) {
	earlier := time.Now().Add(-2 * time.Hour).Truncate(time.Minute)
	r := startQueue(t, scheduledJob(dailyAt(earlier), "catch_up = true"))
	if runs, next := settledRuns(r), r.Get("job").NextRun; len(runs) != 0 || !next.Equal(earlier.Add(24*time.Hour)) {
		t.Errorf("the records are %+v and the next run is %v, want none until tomorrow's window", runs, next)
	}
}

func TestScheduleFiresAgainAfterAStopBetweenFirings(t *testing.T) {
	r := startQueue(t, scheduledJob("@every 1s", ""))
	r.WaitRun("job", 1, "success")
	r.Stop()
	before := len(r.Probes("ran", 1))
	r.Start("")
	r.Probes("ran", before+1)
}

func TestScheduleEditIsNoMissedWindow(t *testing.T) {
	now := time.Now()
	r := startQueue(t, scheduledJob(dailyAt(now.Add(-4*time.Hour)), "catch_up = true"))
	downSince(t, r, now.Add(-3*time.Hour))
	r.Start(scheduledJob(dailyAt(now.Add(-2*time.Hour)), "catch_up = true"))
	if runs := settledRuns(r); len(runs) != 0 {
		t.Errorf("the edit fired %+v", runs)
	}
}

func TestScheduleCountsMissedWindowsInOneRecord(t *testing.T) {
	last := time.Now().Add(-2 * time.Hour).Truncate(time.Minute)
	r := startQueue(t, scheduledJob(dailyAt(last), ""))
	downSince(t, r, last.Add(-50*time.Hour))
	r.Start("")
	if rec := r.WaitRun("job", 1, "missed"); rec.Coalesced != 3 || !rec.Window.Equal(last) {
		t.Errorf("the record is %+v, want 3 windows up to %v", rec, last)
	}
	r.KillController()
	if runs := settledRuns(r); len(runs) != 1 || r.Exists("ran") {
		t.Errorf("the records are %+v, want the missed one alone and no process", runs)
	}
}

func TestScheduleCatchesUpOnceWithTheWindowsDate(t *testing.T) {
	// A weekly window, so that the one missed is never today's.
	last := time.Now().UTC().Add(-50 * time.Hour).Truncate(time.Minute)
	r := startQueue(t, scheduledJob(last.Format("4 15")+" * * "+last.Format("Mon"), "catch_up = true"))
	downSince(t, r, last.AddDate(0, 0, -20))
	r.Start("")
	rec := r.WaitRun("job", 1, "success")
	ran := r.Probes("ran", 1)[0]
	if date := ran.Argv[len(ran.Argv)-1]; rec.Trigger != "catch_up" || ran.Env["HARNESS_RUN_TRIGGER"] != "catch_up" || date != last.Format(time.DateOnly) {
		t.Errorf("the record is %+v and run.date is %s, want a catch-up for %v", rec, date, last)
	}
	r.Stop()
	r.Start("")
	if runs := settledRuns(r); len(runs) != 1 {
		t.Errorf("the records are %+v, want one catch-up", runs)
	}
}

const hungSchedule = `
[harness.job]
harness = "command"
argv = ["probe", "hang"]
schedule = "@every 1s"
`

func twoSkips(reason string) func([]rig.Record) bool {
	return func(runs []rig.Record) bool {
		return len(runs) > 0 && runs[0].Outcome == "skipped" && runs[0].Reason == reason && runs[0].Coalesced >= 2
	}
}

func TestScheduleRecordsTheWindowsThatAHungRunBlocks(t *testing.T) {
	r := startQueue(t, hungSchedule)
	if runs := r.WaitRuns("job", "two skips", twoSkips("overlap")); len(runs) != 2 || runs[1].Outcome != "running" {
		t.Errorf("the records are %+v, want the hung run and one for the skips", runs)
	}
}

func TestScheduleQueuesOneWindowAtMost(t *testing.T) {
	r := startQueue(t, hungSchedule+`on_overlap = "queue"`)
	r.WaitRuns("job", "two skips", twoSkips("overlap"))
	if h := r.Get("job"); h.Queued != 1 {
		t.Errorf("%d runs are queued, want 1", h.Queued)
	}
}

func TestScheduleSkipsWindowsWhilePaused(t *testing.T) {
	r := startQueue(t, scheduledJob("@every 1s", ""))
	r.OK("pause", "job")
	skipped := r.WaitRuns("job", "two skips", twoSkips("paused"))[0].RunID
	r.OK("resume", "job")
	r.WaitRun("job", skipped+1, "success")
}
