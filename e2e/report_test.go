package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"harness/e2e/rig"
)

// answeringClaude ends with the words in ~/answer. It asks for a person, unless it is resumed.
const answeringClaude = `#!/bin/sh
case "$*" in *--resume*) ;; *) echo '{"verdict": "needs_human"}' > "$HARNESS_RESULT_FILE" ;; esac
id=0b9c7e1a-5f0e-4c57-9f5c-3d1d6f0a2b11
folder=~/.claude/projects/$(pwd -P | tr -c 'a-zA-Z0-9\n' -)
mkdir -p "$folder"
echo '{"type":"user","sessionId":"'$id'","cwd":"'"$(pwd -P)"'","timestamp":"'$(date -u +%FT%TZ)'"}' >> "$folder/$id.jsonl"
echo '{"type":"system","subtype":"init","session_id":"'$id'"}'
echo '{"type":"assistant","session_id":"'$id'","message":{"id":"m1","model":"m","content":[],"usage":{"input_tokens":900,"output_tokens":90}}}'
printf '%s\n' '{"type":"result","subtype":"success","session_id":"'$id'","num_turns":1,"total_cost_usd":0.42,"result":"'"$(cat ~/answer)"'"}'
`

// onTerminal runs a command in 80 by 24 cells.
func onTerminal(t *testing.T, r *rig.Rig, last string, args ...string) *rig.Terminal {
	t.Helper()
	term := rig.NewTerminal(t, r.Command(args...), 80, 24)
	term.Shows(last)
	if code := term.Wait(); code != 0 {
		t.Fatalf("%q exits %d:\n%s", args, code, term.Screen())
	}
	return term
}

func wantInOrder(t *testing.T, out string, parts ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(out), " ")
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing, or out of order:\n%s", part, out)
		}
	}
}

func firstCommands(r *rig.Rig, args ...string) (commands []string) {
	var report struct {
		Needs []struct{ Commands []string } `json:"needs_you"`
	}
	r.JSON(&report, append([]string{"report"}, args...)...)
	for _, need := range report.Needs {
		commands = append(commands, need.Commands[0])
	}
	return commands
}

func TestReportTellsOfANightInOneScreen(t *testing.T) {
	t.Parallel()
	f := newForge(t, "github")
	f.Commit("shop", "go.mod", "old\n")
	f.PutOnPath("claude", answeringClaude)
	f.Write("answer", `I could not finish. The migration drops the column legacy_id, which two reports still read.`+
		`\n\nNothing is changed yet, and the tests pass. May I drop it anyway?`)
	f.start(forgeConfig("github") +
		"[harness.migrate]\nharness = \"claude-code\"\nauto_accept = true\ntriggers = [\"manual\"]\nprompt = \"Migrate\"\n" +
		scriptJob("deps", "workdir = \"~/shop\"\nworktree = true", "sh", "echo new > go.mod; echo Raised two modules.") +
		scriptJob("tests", "", "sh", `for i in $(seq 30); do echo "ok   shop/pkg$i 0.2s"; done; echo 3 tests fail`) +
		scriptJob("backup", "", "sh", "true") +
		scriptJob("sync", "", "sh", "echo 'rsync: no route to the archive'; [ -e ~/mended ] || exit 10") +
		commandTable("review", `triggers = ["webhook.ci"]`, "sh", "-c", writesResult(`{"verdict": "reject", "title": "The lock is never released", `+
			`"summary": "An early return skips Unlock.", "comments": [{"path": "cart.go", "line": 12, "body": "Use defer."}]}`)))
	for _, job := range []string{"migrate", "deps", "tests", "backup", "backup", "backup", "sync"} {
		f.Run("trigger", job, "--wait")
	}
	f.fire("pull_request", pullRequest(412))
	f.WaitRun("review", 1, "success")
	f.Stop()

	screen := onTerminal(t, f.Rig, "backup", "report").Screen()
	wantInOrder(t, screen, "2 need you",
		"migrate 1 needs_human", "$0.42", "I could not finish", "May I drop it anyway?", `harness reply migrate 1 "..."`,
		"sync 1 failed", "code 10", "no route to the archive", "harness retry sync 1",
		"8 runs", "$0.42", "review 1 success: reject stump.wtf/harness#412", "The lock is never released",
		"deps 1 success 1 file +1 -1", "tests 1 success", "3 tests fail", "backup 3 success ×3")
	wantInOrder(t, f.OK("show", "review"), "review 1", "pulls/412", "never released", "skips Unlock", "cart.go:12 Use defer.")
	wantInOrder(t, f.OK("show", "review", "1", "--json"), `"run_id": 1`, `"subject": { "repo": "stump.wtf/harness", "number": 412, "sha": "`+forgeSHA,
		`"answer": "An early return skips Unlock."`, `"verdict": "reject"`, `"changes": null`, `"published": []`, `"blocked_hosts": []`)
	wantInOrder(t, f.OK("show", "deps"), "1 file +1 -1", "Raised two modules.", "+1 -1 go.mod", "harness show deps 1 --diff")
	wantInOrder(t, f.OK("report", "--json"), `"runs": [`, `"number": 412`)
	if got := firstCommands(f.Rig, "--since", "0s"); len(got) != 2 {
		t.Errorf("once they are old, the needs are %q", got)
	}

	f.start("")
	f.Write("mended", "")
	f.OK("reply", "migrate", "1", "Yes", "--wait")
	f.OK("retry", "sync", "1")
	f.WaitRun("sync", 2, "success")
	wantInOrder(t, f.OK("report"), "Nothing needs you.", "10 runs")
}

func TestReportNamesApprovalsAndHoldsAndFoldsABusyJob(t *testing.T) {
	t.Parallel()
	r := startedWith(t, scriptJob("deploy", `approval = "start"`, "sh", "true")+
		scriptJob("busy", "max_runs_per_day = 7", "sh", "echo said $HARNESS_RUN_ID"))
	for range 7 {
		r.OK("trigger", "busy", "--wait")
	}
	for range 5 {
		r.OK("trigger", "deploy")
	}
	r.OK("reject", "deploy", "5")
	r.Stop()
	out := r.OK("report")
	wantInOrder(t, out, "5 need you", "harness approve deploy 4 or harness reject deploy 4", "1 more awaiting_approval: harness report deploy",
		"busy held", "max_runs_per_day (7)", "said 7", "said 4", "3 more harness report busy")
	wantInOrder(t, r.OK("report", "busy"), "1 needs you", "said 7", "said 1")
	r.Start("")
	r.OK("approve", "deploy", "2")
	want := []string{"harness approve deploy 4", "harness approve deploy 3", "harness approve deploy 1"}
	if got := firstCommands(r, "deploy"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for args, cause := range map[string]string{
		"report bussy": `did you mean "busy"`, "report --since soon": "--since takes", "show busy 99": "no such run", "show busy x": "not a run's id",
		"show busy --diff": "worktree = true", "show deploy 1 --diff": "still awaiting_approval", "show busy --diff --json": "leave out",
		"runs --for shop": "acme/shop#12", "runs --for acme/shop#x": "acme/shop#12", "runs --for=": "acme/shop#12",
	} {
		if res := r.Run(strings.Fields(args)...); res.Code == 0 || !strings.Contains(res.Stderr, cause) {
			t.Errorf("%s: %v", args, res)
		}
	}
}

func TestLaterRunsDoNotPruneAQuestion(t *testing.T) {
	t.Parallel()
	asks := writesResult(`{"verdict": "needs_human", "summary": "Which one?"}`)
	r := startedWith(t, scriptJob("job", "keep_runs = 1\nmax_queue = 1", "sh", `[ "$HARNESS_RUN_ID" -gt 2 ] || `+asks))
	for range 5 {
		r.Run("trigger", "job", "--wait")
	}
	r.WaitRuns("job", "the latest question and the latest run alone", func(runs []rig.Record) bool { return len(runs) == 2 })
	wantInOrder(t, r.OK("report"), "1 needs you", "job 2 needs_human", "Which one?", "job 5 success")
	r.OK("retry", "job", "2")
	r.WaitRuns("job", "the retry alone", func(runs []rig.Record) bool { return len(runs) == 1 && runs[0].Outcome == "success" })
}

func TestWhatARunWroteStaysTextAndItsPatchApplies(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("shop", "kept.txt", "kept\n")
	files := map[string]string{
		"codes\x1b[31m\u202e.txt": "a\x1b]0;title\x07b\u202ec\xff\r\n", "image.bin": "\x00\x01\x02\xff", "long.txt": strings.Repeat("é", 40_000),
	}
	for name, content := range files {
		r.Write("new/"+name, content)
	}
	r.Write("result.json", `{"title": "T\u001b]0;title\u0007\u202e", "summary": "S\u001b[2J\u009b2J\u202e end", "comments": [{"path": "p\u001b[2J", "body": "\u202eb"}]}`)
	r.Start(scriptJob("job", "workdir = \"~/shop\"\nworktree = true", "sh", `cp ~/new/* . && cp ~/result.json "$HARNESS_RESULT_FILE"`))
	r.OK("trigger", "job", "--wait")

	for args, last := range map[string]string{
		"report": "3 files", "report --json": "blocked_hosts", "show job": "--diff", "show job --json": "blocked_hosts", "show job --diff": "No newline",
	} {
		raw := onTerminal(t, r, last, strings.Fields(args)...).Raw()
		if !utf8.ValidString(raw) || strings.ContainsAny(raw, "\u202e\u009b\x07\x00") || strings.Contains(raw, "\x1b]") || strings.Contains(raw, "\x1b[2J") {
			t.Errorf("%s prints %q", args, raw)
		}
		if args == "show job --diff" && (!strings.Contains(raw, `+a\x1b]0;title\ab\u202ec`) || strings.Contains(raw, "literal 4") || strings.Count(raw, "é") != 40_000) {
			t.Errorf("the patch reads %.2000q", raw)
		}
	}
	r.Git("shop", "apply", r.Write("patch", r.OK("show", "job", "--diff")))
	for name, content := range files {
		if got := r.Read("shop/" + name); got != content {
			t.Errorf("%q has %.100q", name, got)
		}
	}
}

func runsFor(r *rig.Rig, args ...string) string {
	var runs []struct {
		Harness string
		RunID   int `json:"run_id"`
		Subject struct{ Number int }
	}
	r.JSON(&runs, append([]string{"runs", "--for"}, args...)...)
	var names []string
	for _, run := range runs {
		names = append(names, fmt.Sprintf("%s %d #%d", run.Harness, run.RunID, run.Subject.Number))
	}
	return strings.Join(names, ", ")
}

func TestRunsForFindsChainsRetriesRepliesAndTheFirstReleasesRuns(t *testing.T) {
	t.Parallel()
	old := rig.FirstRelease(t)
	f := newForge(t, "github")
	f.PutOnPath("claude", answeringClaude)
	f.Write("answer", "Done.")
	f.Save(forgeConfig("github") + commandTable("review", `triggers = ["webhook.ci"]`, "true") +
		"[harness.fix]\nharness = \"claude-code\"\nauto_accept = true\ntriggers = [\"run.review\"]\nprompt = \"Fix\"\n")
	if res := installBinary(f.Rig, old, "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	f.url = f.Listener("webhook") + "/hooks/ci"
	f.fire("pull_request", pullRequest(1))
	f.WaitRuns("fix", "the run to end", func(runs []rig.Record) bool { return len(runs) == 1 && runs[0].ExitCode != nil })
	f.Stop()
	if got := runsFor(f.Rig, "stump.wtf/harness#1"); got != "fix 1 #1, review 1 #1" {
		t.Errorf("before the store is migrated: %s", got)
	}
	wantInOrder(t, f.OK("report"), "2 runs")

	f.start("")
	f.fire("pull_request", pullRequest(12))
	f.WaitRun("fix", 2, "needs_human")
	f.OK("reply", "fix", "2", "Yes", "--wait")
	f.OK("retry", "review", "1")
	f.WaitRun("fix", 4, "needs_human")
	f.OK("retry", "fix", "2")
	f.WaitRun("fix", 5, "needs_human")
	for args, want := range map[string]string{
		"stump.wtf/harness#1":         "fix 4 #1, review 3 #1, fix 1 #1, review 1 #1",
		"Stump.wtf/Harness#12":        "fix 5 #12, fix 3 #12, fix 2 #12, review 2 #12",
		"stump.wtf/harness review":    "review 3 #1, review 2 #12, review 1 #1",
		"stump.wtf/harness --limit 2": "fix 5 #12, fix 4 #1",
		"stump.wtf/other":             "",
	} {
		if got := runsFor(f.Rig, strings.Fields(args)...); got != want {
			t.Errorf("%s gives %s", args, got)
		}
	}
	wantInOrder(t, f.OK("runs"), "SUBJECT", "fix 5 needs_human stump.wtf/harness#12")
	f.Stop()
	if strings.Contains(strings.ToLower(f.Read(f.State+"/runs.db")), "stump.wtf") {
		t.Error("the store names the repository")
	}
}
