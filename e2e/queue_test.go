package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// gatedJob is a job whose run N notes itself in "ran", and ends once the file gate-N exists.
const gatedJob = `
[harness.job]
harness = "command"
argv = ["probe", "record=ran", "print=begun", "await=gate-$HARNESS_RUN_ID", "print=ended"]
triggers = ["manual"]
`

func startQueue(t *testing.T, config string) *rig.Rig {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	r.Start(config)
	return r
}

// fireJob triggers "job" and requires the id and, unless it is "", the reason for a skip.
func fireJob(t *testing.T, r *rig.Rig, id int, skip string) rig.Record {
	t.Helper()
	var rec rig.Record
	r.JSON(&rec, "trigger", "job")
	if rec.RunID != id || (rec.Outcome == "skipped") != (skip != "") || skip != "" && rec.Reason != skip {
		t.Fatalf("trigger gave %+v, want run %d with skip reason %q", rec, id, skip)
	}
	return rec
}

func openGates(r *rig.Rig, ids ...int) {
	for _, id := range ids {
		r.Write("gate-"+strconv.Itoa(id), "")
	}
}

// wantRan requires that exactly these runs had a process, in this order.
func wantRan(t *testing.T, r *rig.Rig, want ...string) {
	t.Helper()
	var got []string
	for _, p := range r.Probes("ran", len(want)) {
		got = append(got, p.Env["HARNESS_RUN_ID"])
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the runs that had a process are %v, want %v", got, want)
	}
}

func TestQueueKeepsEveryFiringInOrderAcrossRestarts(t *testing.T) {
	r := startQueue(t, gatedJob)
	for id := 1; id <= 4; id++ {
		fireJob(t, r, id, "")
	}
	r.Probes("ran", 1)
	if h := r.Get("job"); h.Queued != 3 || !slices.Equal(h.InFlight, []int{1}) {
		t.Fatalf("status is %+v, want run 1 in flight and 3 queued", h)
	}
	r.OK("daemon", "restart")
	openGates(r, 1)
	r.Probes("ran", 2)
	r.Stop()
	openGates(r, 2, 3, 4)
	r.Start("")

	for i, outcome := range []string{"success", "interrupted", "success", "success"} {
		r.WaitRun("job", i+1, outcome)
	}
	wantRan(t, r, "1", "2", "3", "4")
	if runs := r.Runs("job"); runs[0].StartedAt.Before(runs[1].EndedAt) {
		t.Errorf("run 4 started before run 3 ended: %+v", runs)
	}
}

func TestQueueOverlapSkipsShareOneRecord(t *testing.T) {
	r := startQueue(t, gatedJob+`on_overlap = "skip"`)
	fireJob(t, r, 1, "")
	for n := 1; n <= 3; n++ {
		if rec := fireJob(t, r, 2, "overlap"); rec.Coalesced != n {
			t.Fatalf("skip %d has coalesced = %d", n, rec.Coalesced)
		}
	}
	if res := r.Run("trigger", "job", "--wait"); res.Code != 75 {
		t.Errorf("trigger --wait of a skipped run: %v", res)
	}
	openGates(r, 1)
	r.WaitRun("job", 1, "success")
	fireJob(t, r, 3, "")
	fireJob(t, r, 4, "overlap")
	wantRan(t, r, "1", "3")
}

func TestQueueReplaceStopsTheRunInFlight(t *testing.T) {
	r := startQueue(t, gatedJob+`on_overlap = "replace"`)
	fireJob(t, r, 1, "")
	first := r.Probes("ran", 1)[0]
	fireJob(t, r, 2, "")
	r.Probes("ran", 2)
	if rig.Alive(first.PID) {
		t.Error("the new run started beside the one that it replaces")
	}
	r.WaitRun("job", 1, "replaced")
	openGates(r, 2)
	r.WaitRun("job", 2, "success")
}

func TestQueueFullSkipsAndSaysSo(t *testing.T) {
	r := startQueue(t, gatedJob+"max_queue = 2")
	fireJob(t, r, 1, "")
	r.WaitRun("job", 1, "running")
	fireJob(t, r, 2, "")
	fireJob(t, r, 3, "")
	fireJob(t, r, 4, "queue_full")
	fireJob(t, r, 4, "queue_full")
	if out := r.OK("runs", "job"); !strings.Contains(out, "queue_full, 2 firings") {
		t.Errorf("runs does not say what was dropped:\n%s", out)
	}
	openGates(r, 1, 2, 3)
	r.WaitRun("job", 3, "success")
	wantRan(t, r, "1", "2", "3")
}

func TestQueueTimeoutKillsARunThatIgnoresSIGTERM(t *testing.T) {
	r := startQueue(t, `
[harness.job]
harness = "command"
argv = ["probe", "ignore", "hang"]
triggers = ["manual"]
timeout = "1s"
stop_grace = "100ms"`)
	if res := r.Run("trigger", "job", "--wait"); res.Code != 124 {
		t.Errorf("trigger --wait: %v", res)
	}
	if rec := r.WaitRun("job", 1, "timed_out"); rec.Signal != "SIGKILL" || rec.EndedAt.Sub(rec.StartedAt).Seconds() < 1 {
		t.Errorf("the record is %+v, want SIGKILL after a second or more", rec)
	}
}

func TestQueueRetryGoesAheadOfTheQueue(t *testing.T) {
	r := startQueue(t, `
[harness.job]
harness = "command"
argv = ["probe", "record=ran", "await=go", "need=gate-$HARNESS_RUN_ID"]
triggers = ["manual"]
restart = "on-failure"`)
	fireJob(t, r, 1, "")
	fireJob(t, r, 2, "")
	openGates(r, 2, 3)
	r.Write("go", "")
	r.WaitRun("job", 2, "success")
	wantRan(t, r, "1", "3", "2")
	if rec := r.WaitRun("job", 3, "success"); rec.RetryOf != 1 {
		t.Errorf("run 3 is %+v, want a retry of 1", rec)
	}
}

func TestQueueRetriesEndAtMaxRestarts(t *testing.T) {
	r := startQueue(t, `
[harness.job]
harness = "command"
argv = ["probe", "exit=3"]
triggers = ["manual"]
restart = "on-failure"
max_restarts = 2`)
	fireJob(t, r, 1, "")
	// A retry is queued in the transaction that records the failure.
	rec := r.WaitRun("job", 3, "failed")
	if runs := r.Runs("job"); len(runs) != 3 || *rec.ExitCode != 3 {
		t.Errorf("the records are %+v, want three with exit code 3", runs)
	}
}

func TestQueueRetryByHandRepeatsEachFailureOnce(t *testing.T) {
	r := startQueue(t, `
[harness.job]
harness = "command"
argv = ["probe", "need=gate-$HARNESS_RUN_ID"]
triggers = ["manual"]`)
	openGates(r, 2, 4, 5, 6)
	for id := 1; id <= 3; id++ {
		fireJob(t, r, id, "")
	}
	r.WaitRun("job", 3, "failed")
	var again []rig.Record
	r.JSON(&again, "retry", "job", "--failed")
	if len(again) != 2 || again[0].RetryOf != 1 || again[1].RetryOf != 3 {
		t.Fatalf("retry --failed gave %+v, want retries of 1 and 3", again)
	}
	r.WaitRun("job", 5, "success")
	if r.JSON(&again, "retry", "job", "--failed"); len(again) != 0 {
		t.Errorf("a second retry --failed gave %+v", again)
	}
	r.OK("retry", "job", "2")
	if rec := r.WaitRun("job", 6, "success"); rec.RetryOf != 2 {
		t.Errorf("run 6 is %+v, want a retry of 2", rec)
	}
	if res := r.Run("retry", "job", "99"); res.Code != 1 || !strings.Contains(res.Stderr, "99") {
		t.Errorf("retry of no run: %v", res)
	}
}

func TestQueuePauseHoldsFiringsAcrossARestart(t *testing.T) {
	r := startQueue(t, gatedJob)
	openGates(r, 1, 2)
	r.OK("pause", "job")
	fireJob(t, r, 1, "")
	if res := r.Run("trigger", "job"); res.Stderr != "run 2 is waiting: paused\n" {
		t.Errorf("trigger of a paused job: %v", res)
	}
	r.Stop()
	r.Start("")
	r.OK("reload")
	if h := r.Get("job"); !h.Paused || h.Queued != 2 || h.Condition("Ready").Reason != "paused" || r.Exists("ran") {
		t.Fatalf("status is %+v, want paused with 2 queued and none run", h)
	}
	r.OK("resume", "job")
	r.WaitRun("job", 2, "success")
	wantRan(t, r, "1", "2")
}

func TestQueueStopCancelsRunsAndLeavesTheJobArmed(t *testing.T) {
	r := startQueue(t, gatedJob)
	fireJob(t, r, 1, "")
	fireJob(t, r, 2, "")
	pid := r.Probes("ran", 1)[0].PID
	r.OK("stop", "job")
	if rig.Alive(pid) {
		t.Error("stop returned before the run had ended")
	}
	r.WaitRun("job", 1, "cancelled")
	r.WaitRun("job", 2, "cancelled")
	r.OK("start", "job")
	wantRan(t, r, "1", "3")
}

func TestQueuedRunUsesTheDefinitionCurrentAtItsSpawn(t *testing.T) {
	r := startQueue(t, gatedJob+`env = { EDITION = "old" }`)
	fireJob(t, r, 1, "")
	fireJob(t, r, 2, "")
	r.Probes("ran", 1)
	r.Save(gatedJob + `env = { EDITION = "new" }`)
	r.OK("reload")
	openGates(r, 1)
	r.WaitRun("job", 1, "success")
	if ran := r.Probes("ran", 2); ran[0].Env["EDITION"] != "old" || ran[1].Env["EDITION"] != "new" {
		t.Errorf("the runs saw %q and %q", ran[0].Env["EDITION"], ran[1].Env["EDITION"])
	}
}

func TestQueueOfARemovedJobIsCancelledAndItsHistoryKeptUntilRm(t *testing.T) {
	r := startQueue(t, gatedJob)
	fireJob(t, r, 1, "")
	fireJob(t, r, 2, "")
	r.Probes("ran", 1)
	if res := r.Run("rm", "job"); res.Code != 1 || !strings.Contains(res.Stderr, "still declared") {
		t.Errorf("rm of a declared job: %v", res)
	}
	r.Save("[daemon]\nwatch_config = true\n")
	r.WaitRun("job", 2, "cancelled")
	openGates(r, 1)
	r.WaitRun("job", 1, "success")

	r.OK("rm", "job")
	if runs := r.Runs(""); len(runs) != 0 || r.Exists(r.State+"/jobs/job") || r.Exists(r.State+"/logs/job.log") {
		t.Errorf("rm left files, or the records %+v", runs)
	}
	r.Save(gatedJob)
	r.WaitState("job", "idle")
	fireJob(t, r, 3, "")
}

func TestQueuePrunesOldestRecordsWithTheirFiles(t *testing.T) {
	r := startQueue(t, `
[harness.job]
harness = "command"
argv = ["probe", "cat=$HARNESS_PROMPT_FILE"]
prompt = "hello"
prompt_delivery = "file"
triggers = ["manual"]
keep_runs = 2`)
	for range 4 {
		r.OK("trigger", "job", "--wait")
	}
	r.WaitRuns("job", "runs 4 and 3 alone", func(runs []rig.Record) bool { return len(runs) == 2 && runs[1].RunID == 3 })
	r.Eventually("the files of runs 1 and 2 to go", func() bool {
		left, _ := filepath.Glob(r.State + "/jobs/job/[12].*")
		return len(left) == 0
	})
	if log := r.Read(r.State + "/jobs/job/3.log"); !strings.Contains(log, "hello") {
		t.Errorf("the log of a kept run is %q", log)
	}
	var usage []struct{ Runs int }
	r.JSON(&usage, "usage")
	total := 0
	for _, day := range usage {
		total += day.Runs
	}
	if total != 4 {
		t.Errorf("usage is %+v, want 4 runs in spite of pruning", usage)
	}
}

func TestRunEnvironmentDropsInheritedRunVariables(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "HARNESS_RUN_ID=77", "HARNESS_RUN_SOURCE=webhook.outer", "HARNESS_EVENT_FILE=/outer", "HARNESS_PROMPT_FILE=/outer")
	r.Start(gatedJob)
	fireJob(t, r, 1, "")
	env := r.Probes("ran", 1)[0].Env
	got := fmt.Sprint(env["HARNESS_RUN_ID"], ",", env["HARNESS_RUN_TRIGGER"], ",", env["HARNESS_RUN_SOURCE"], env["HARNESS_EVENT_FILE"], env["HARNESS_PROMPT_FILE"])
	if got != "1,manual," {
		t.Errorf("the run variables are %s", got)
	}
}

// waitInBackground starts `trigger job --wait`, and returns what collects its output and exit code.
func waitInBackground(t *testing.T, r *rig.Rig, name string) func() (string, int) {
	t.Helper()
	out, err := os.Create(r.Path(name))
	r.Check(err)
	defer out.Close()
	cmd := r.Command("trigger", "job", "--wait")
	cmd.Stdout, cmd.Stderr = out, out
	r.Check(cmd.Start())
	return func() (string, int) {
		_ = cmd.Wait()
		return r.Read(name), cmd.ProcessState.ExitCode()
	}
}

func TestTriggerWaitSurvivesDaemonRestarts(t *testing.T) {
	r := startQueue(t, strings.Replace(gatedJob, `"print=ended"`, `"print=ended", "exit=7"`, 1))
	collect := waitInBackground(t, r, "out")
	r.WaitFile("out", "begun")
	r.OK("daemon", "restart")
	r.KillController()
	openGates(r, 1)
	if out, code := collect(); code != 7 || strings.Count(out, "begun\n") != 1 || strings.Count(out, "ended\n") != 1 {
		t.Errorf("exit %d, want 7 and each line once:\n%s", code, out)
	}
}

func TestTriggerWaitEndsWhenTheDaemonStops(t *testing.T) {
	r := startQueue(t, gatedJob)
	running := waitInBackground(t, r, "running")
	r.WaitFile("running", "begun")
	queued := waitInBackground(t, r, "queued")
	r.WaitFile("queued", "run 2 is waiting: run 1 is in flight")
	r.Stop()
	if out, code := running(); code != 1 || !strings.Contains(out, "run 1 interrupted") {
		t.Errorf("the run in flight: exit %d\n%s", code, out)
	}
	if out, code := queued(); code != 1 || !strings.Contains(out, "still queued") {
		t.Errorf("the queued run: exit %d\n%s", code, out)
	}
}
