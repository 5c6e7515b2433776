package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func writesResult(content string) string {
	return fmt.Sprintf(`echo '%s' > "$HARNESS_RESULT_FILE"`, content)
}

func TestTheFirstRowThatAppliesDecidesTheOutcome(t *testing.T) {
	t.Parallel()
	const failingCheck = `success_check = ["probe", "touch=checked-$HARNESS_RUN_ID", "exit=4"]`
	cases := map[string]struct{ keys, script, outcome, reason, error string }{
		"plain":     {"", "true", "success", "", ""},
		"pre":       {`pre_run = ["probe", "exit=3"]`, ": > ran", "failed", "pre_run_failed", "pre_run exited with code 3"},
		"exit":      {failingCheck, writesResult(`{"verdict": "ok"}`) + "; exit 2", "failed", "", ""},
		"malformed": {failingCheck, writesResult(`{"verdict": `), "failed", "bad_result", "ends in the middle"},
		"huge":      {"", `head -c 2000000 /dev/zero > "$HARNESS_RESULT_FILE"`, "failed", "bad_result", "1 MiB"},
		"link":      {"", `echo {} > ok.json; ln -s ~/ok.json "$HARNESS_RESULT_FILE"`, "failed", "bad_result", "link"},
		"fifo":      {"", `mkfifo "$HARNESS_RESULT_FILE"`, "failed", "bad_result", "pipe"},
		"directory": {"", `mkdir "$HARNESS_RESULT_FILE"`, "failed", "bad_result", "directory"},
		"reported":  {failingCheck, writesResult(`{"verdict": "failed"}`), "failed", "reported", ""},
		"asked":     {failingCheck, writesResult(`{"verdict": "needs_human"}`), "needs_human", "asked", ""},
		"check":     {failingCheck, writesResult(`{"verdict": "ok"}`), "failed", "check_failed", "success_check exited with code 4"},
		"overruled": {`success_check = ["sh", "-c", 'grep failed "$HARNESS_RESULT_FILE" && echo {} > "$HARNESS_RESULT_FILE" && : > read']`,
			writesResult(`{"verdict": "failed"}`), "failed", "reported", ""},
		"tested":   {`success_check = ["probe", "print=3 tests fail", "exit=1"]`, "echo all good", "failed", "check_failed", ""},
		"no-check": {`success_check = ["./absent"]`, "true", "failed", "check_failed", "could not start"},
		"reject":   {"", writesResult(`{"verdict": "reject"}`), "success", "", ""},
		"slow":     {"timeout = \"300ms\"\npre_run = [\"probe\", \"trap=ended\", \"hang\"]", ": > ran", "timed_out", "timeout", ""},
	}
	config := alertsToFile
	for name, c := range cases {
		config += scriptJob(name, c.keys, "sh", c.script)
	}
	r := startedWith(t, config)
	for name, c := range cases {
		if res := r.Run("trigger", name, "--wait"); (res.Code == 0) != (c.outcome == "success") {
			t.Errorf("%s: %v", name, res)
		}
		if rec := r.WaitRun(name, 1, c.outcome); rec.Reason != c.reason || !strings.Contains(rec.Error, c.error) {
			t.Errorf("%s: %+v", name, rec)
		}
	}
	if rec := r.Runs("exit")[0]; *rec.ExitCode != 2 || r.Exists("ran") {
		t.Errorf("%+v, or a process ran after its pre_run had failed", rec)
	}
	if report := r.OK("report", "tested"); !strings.Contains(report, "code 1: 3 tests fail\n") || !r.Exists("read") {
		t.Errorf("the report is %q, or the check could not read the result", report)
	}
	waitAlert(r, "needs_human", "asked")
	for _, alert := range alertsSoFar(r) {
		if alert.Alert == "success" {
			t.Errorf("nobody asked for %+v", alert)
		}
	}
	r.Eventually("the unmasked files to go", func() bool {
		files, _ := os.ReadDir(r.State + "/results/reported")
		return len(files) == 0
	})
}

func TestStepsShareTheRunAndOutliveTheController(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("work/install", "#!/bin/sh\nprobe stdin record=steps print=installing await=gate\nprintf '#!/bin/sh\\nexec probe stdin record=steps print=said' > made\nchmod +x made\n")
	r.Start(commandTable("job", `triggers = ["manual"]
workdir = "~/work"
env = { SHARED = "yes" }
prompt = "the prompt"
prompt_delivery = "stdin"
pre_run = ["./install"]
success_check = ["probe", "record=steps", "print=checking", "--", "{{run.id}}"]`, "./made") +
		commandTable("next", `triggers = ["run.job"]`, "sh", "-c", `cp "$HARNESS_EVENT_FILE" event.json`))
	if shown := r.OK("render", "job"); !strings.Contains(shown, `"./install"`) || !strings.HasSuffix(shown, "[4] \"1\"\nprompt (by stdin)\n  the prompt\n") {
		t.Errorf("render shows %q", shown)
	}
	r.OK("trigger", "job")
	r.Probes("work/steps", 1)
	r.KillController()
	r.Write("work/gate", "")
	r.WaitRun("next", 1, "success")

	steps := r.Probes("work/steps", 3)
	for _, step := range steps {
		if step.Env["SHARED"] != "yes" || step.Env["HARNESS_RUN_ID"] != "1" || step.Env["HARNESS_STEPS"] != "" || !step.TTY {
			t.Errorf("%+v", step)
		}
	}
	if steps[0].Stdin != "" || steps[1].Stdin != "the prompt" || steps[2].Args()[0] != "1" {
		t.Errorf("%+v", steps)
	}
	if log := r.OK("logs", "job", "--run", "1"); !strings.Contains(log, "installing") || !strings.HasSuffix(log, "checking\n") {
		t.Errorf("the log is %q", log)
	}
	if !strings.Contains(r.Read("event.json"), `"answer":"said"`) {
		t.Errorf("the answer is not the process's own: %s", r.Read("event.json"))
	}
}

func TestAChainGetsTheAnswerTheVerdictAndTheFirstEventsValues(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-the-job"
	follower := func(name, verdict string) string {
		keys := fmt.Sprintf("triggers = [\"run.review\"]\nmatch = { verdict = [%q] }", verdict)
		return commandTable(name, keys, "sh", "-c", `cp "$HARNESS_EVENT_FILE" "$0.json"`, name+"-{{event.number}}")
	}
	f := startForge(t, "github", commandTable("review", `triggers = ["webhook.ci"]`+"\nenv = { API_TOKEN = \""+secret+"\" }",
		"sh", "-c", writesResult(`{"verdict": "reject", "summary": "It leaks `+secret+`."}`))+follower("fix", "reject")+follower("merge", "ok"))
	if warnings := f.Daemon().ConfigWarnings; len(warnings) > 0 {
		t.Errorf("%+v", warnings)
	}
	f.fire("pull_request", pullRequest(412, "A body", ""))
	f.WaitRun("fix", 1, "success")
	var e struct {
		Run struct{ Answer, Verdict string }
	}
	f.Check(json.Unmarshal([]byte(f.Read("fix-412.json")), &e))
	if e.Run.Answer != "It leaks [REDACTED]." || e.Run.Verdict != "reject" || len(f.Runs("merge")) > 0 {
		t.Errorf("%+v", e)
	}
	if records := f.OK("runs", "--json") + f.DaemonLog(); strings.Contains(records, "It leaks") {
		t.Errorf("the answer is in a record or the daemon's log: %s", records)
	}
}

func TestApproval(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("job", `approval = "start"`))
	for _, id := range eventIDs(1, 3) {
		if reply := r.post(id); reply.Firings[0].Decision != "awaiting_approval" {
			t.Fatalf("%+v", reply)
		}
	}
	r.Eventually("an alert for each run", func() bool { return len(alertsSoFar(r.Rig)) == 3 })
	r.Stop()
	r.Start("")
	r.OK("approve", "job", "2")
	r.WaitRun("job", 2, "success")
	r.OK("reject", "job", "1")
	if rec := r.WaitRun("job", 1, "cancelled"); rec.Reason != "rejected" {
		t.Errorf("%+v", rec)
	}
	for _, refused := range []string{"approve job 1", "reject job 2", "approve job 9", "stop job --run 2", "reply job 2 hello"} {
		if res := r.Run(strings.Fields(refused)...); res.Code != 1 {
			t.Errorf("%s: %v", refused, res)
		}
	}

	// A retry is no way round the approval that its run never had.
	r.OK("retry", "job", "1")
	r.WaitRun("job", 4, "awaiting_approval")
	r.OK("stop", "job", "--run", "4")
	r.OK("approve", "job", "3")
	r.wantRan("job", "e2", "e3")
}

func TestStopRunCancelsThatRunAlone(t *testing.T) {
	t.Parallel()
	r := startedWith(t, manualJob("job", "record=jobs await=gate", "max_parallel = 2"))
	for range 4 {
		r.OK("trigger", "job")
	}
	r.Probes("jobs", 2)
	r.OK("stop", "job", "--run", "3")
	if out := r.OK("stop", "job", "--run", "1"); !strings.Contains(out, "cancelled") {
		t.Errorf("it printed %q", out)
	}
	r.Write("gate", "")
	for i, outcome := range []string{"cancelled", "success", "cancelled", "success"} {
		r.WaitRun("job", i+1, outcome)
	}
}

func TestADismissedRunNeedsNobody(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(commandTable("asks", `triggers = ["manual"]`, "sh", "-c", `echo '{"verdict": "needs_human"}' > "$HARNESS_RESULT_FILE"`) +
		commandTable("fails", `triggers = ["manual"]`, "false"))
	for job, outcome := range map[string]string{"asks": "needs_human", "fails": "failed"} {
		r.OK("trigger", job)
		r.WaitRun(job, 1, outcome)
	}
	if report := r.OK("report"); !strings.HasPrefix(report, "2 need you") {
		t.Fatalf("the report is %q", report)
	}
	r.OK("dismiss", "asks", "1")
	r.OK("dismiss", "fails", "1")
	if report := r.OK("report"); !strings.HasPrefix(report, "Nothing needs you") || !strings.Contains(report, "needs_human") {
		t.Errorf("the report is %q", report)
	}
	if said := r.OK("retry", "fails", "--failed"); !strings.Contains(said, "no failed run") {
		t.Errorf("retry says %q", said)
	}
}

func TestALoopNeedsAPersonOnlyIfItEndsBadly(t *testing.T) {
	t.Parallel()
	r := startedWith(t, alertsToFile+
		commandTable("write", "triggers = [\"run.test\"]\nmatch.outcome = [\"failed\"]\nmax_iterations = 3", "true")+
		commandTable("test", `triggers = ["run.write"]`, "sh", "-c", "test $HARNESS_RUN_ID = 2")+
		commandTable("draft", "triggers = [\"run.judge\"]\nmatch.verdict = [\"reject\"]\nmax_iterations = 2", "true")+
		commandTable("judge", `triggers = ["run.draft"]`, "sh", "-c", writesResult(`{"verdict": "reject"}`)))
	r.OK("trigger", "write")
	r.OK("trigger", "draft")
	r.WaitRun("test", 2, "success")
	r.WaitRun("draft", 3, "skipped")
	wantInOrder(t, r.OK("report"), "1 needs you", "draft 3", "still reject", "harness show judge 2")
	waitAlert(r, "failed", "draft")
	if shown := r.OK("show", "draft"); !strings.HasPrefix(shown, "draft 2") {
		t.Errorf("show gives %q", shown)
	}
}

func TestAQuestionIsNotPrunedInSilence(t *testing.T) {
	t.Parallel()
	r := startedWith(t, alertsToFile+scriptJob("asks", "keep_runs = 1\nmax_queue = 2", "sh", writesResult(`{"verdict": "needs_human"}`)))
	for range 4 {
		r.Run("trigger", "asks", "--wait")
	}
	waitAlert(r, "skipped", "asks")
	wantInOrder(t, r.OK("report"), "3 need you")
}
