package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestChainHandsOnTheOutcomeAndTheOutput(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(`
[harness.first]
harness = "command"
argv = ["probe", "print=what it said", "exit=3"]
triggers = ["manual"]
keep_runs = 1

[harness.on-success]
harness = "command"
argv = ["true"]
triggers = ["run.first"]

[harness.on-failure]
harness = "command"
argv = ["probe", "record=seen", "exit=1"]
triggers = ["run.first"]
match = { outcome = ["failed"] }
keep_runs = 2`)
	r.OK("pause", "on-failure")
	r.Run("trigger", "first", "--wait")
	if runs := r.Runs("on-failure"); len(runs) != 1 || runs[0].Trigger != "run" || runs[0].Source != "run.first" {
		t.Fatalf("as the outcome is known, what follows is %+v", runs)
	}
	// The earlier run is pruned, and so in the end is the run that a retry repeats.
	r.Run("trigger", "first", "--wait")
	r.OK("resume", "on-failure")
	r.WaitRun("on-failure", 2, "failed")
	r.OK("retry", "on-failure", "1")
	r.WaitRun("on-failure", 3, "failed")

	var e struct {
		Kind string
		Run  struct {
			RunID           int `json:"run_id"`
			ExitCode        int `json:"exit_code"`
			Outcome, Output string
		}
	}
	r.Check(json.Unmarshal([]byte(r.Read(r.Probes("seen", 3)[2].Env["HARNESS_EVENT_FILE"])), &e))
	if e.Kind != "run" || e.Run.RunID != 1 || e.Run.Outcome != "failed" || e.Run.ExitCode != 3 || r.Read(e.Run.Output) != "what it said\n" {
		t.Errorf("the event is %+v, with output %q", e, r.Read(e.Run.Output))
	}
	if runs := r.Runs("on-success"); len(runs) != 0 {
		t.Errorf("a failure fired %+v", runs)
	}
}

func TestChainLoopIsBoundedAndSharesOneWorktreeAcrossControllerKills(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "")
	r.Start(`
[harness.edit]
harness = "command"
argv = ["sh", "-c", "echo edit >> file"]
workdir = "~/repo"
worktree = true
triggers = ["manual", "run.verify"]
match = { outcome = ["failed"] }

[harness.verify]
harness = "command"
argv = ["sh", "-c", "echo verify >> file; exit 1"]
triggers = ["run.edit"]
max_iterations = 4`)
	r.OK("trigger", "edit")
	for range 4 {
		r.KillController()
	}
	if last := r.WaitRun("edit", 5, "skipped"); last.Reason != "max_iterations" {
		t.Errorf("the loop ended with %+v", last)
	}
	tree := r.WaitRun("edit", 1, "success").Worktree
	for id := 1; id <= 4; id++ {
		if run := r.WaitRun("verify", id, "failed"); run.Iteration != id || run.Worktree != tree {
			t.Errorf("round %d: %+v", id, run)
		}
	}
	if got, want := r.Read(tree+"/file"), strings.Repeat("edit\nverify\n", 4); got != want || r.Read("repo/file") != "" {
		t.Errorf("the tree holds %q, want %q", got, want)
	}
}
