package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestWorktreeIsCleanAndLeavesTheCheckoutAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "app/file", "committed\n")
	r.Write("repo/app/file", "being edited\n")
	r.Write("repo/.git/hooks/post-checkout", "#!/bin/sh\ntouch \"$HOME/hook-ran\"\n")
	r.Start(`
[harness.job]
harness = "command"
argv = ["probe", "record=$HOME/seen", "cat=file", "await=$HOME/go"]
workdir = "~/repo/app"
triggers = ["manual"]
worktree = true
max_parallel = 2`)
	r.OK("trigger", "job")
	r.OK("trigger", "job")
	r.KillController()
	r.Probes("seen", 2)
	r.Write("go", "")
	for id := 1; id <= 2; id++ {
		run := r.WaitRun("job", id, "success")
		if log := r.OK("logs", "job", "--run", fmt.Sprint(id)); !strings.Contains(log, "committed") || !strings.Contains(r.Read("seen"), filepath.Join(run.Worktree, "app")) {
			t.Errorf("run %d in %s printed %q; the runs saw %s", id, run.Worktree, log, r.Read("seen"))
		}
	}
	if seen := r.Probes("seen", 2); len(seen) != 2 || seen[0].Dir == seen[1].Dir {
		t.Errorf("the runs saw %+v", seen)
	}
	if r.Read("repo/app/file") != "being edited\n" || r.Git("repo", "branch", "--format=%(refname)") != "refs/heads/main" || r.Exists("hook-ran") {
		t.Error("the checkout was touched, or a hook ran")
	}
}

func TestWorktreesAreMadeAndPrunedSideBySide(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "x\n")
	r.Start(`
[harness.job]
harness = "command"
argv = ["cat", "file"]
workdir = "~/repo"
triggers = ["manual"]
worktree = true
max_parallel = 8
keep_runs = 1`)
	const runs = 24
	r.OK("pause", "job")
	for range runs {
		r.API("POST", "/v1/harnesses/job/trigger", "")
	}
	r.OK("resume", "job")
	r.Wait("job", "done", func(h rig.Harness) bool { return h.Queued == 0 && h.State == "idle" })
	if got := r.Metric(`harness_runs_total{harness="job",outcome="success"}`); got != fmt.Sprint(runs) {
		t.Errorf("%s of %d runs succeeded", got, runs)
	}
	r.Eventually("all but one are pruned", func() bool {
		left, _ := os.ReadDir(r.Path("repo/.git/worktrees"))
		return len(left) == 1
	})
}

func TestWorktreeAtTheEventsCommit(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("origin", "file", "old\n")
	r.Git(".", "clone", "--quiet", "origin", "repo")
	pushed, gone := r.Commit("origin", "file", "pushed\n"), strings.Repeat("ab", 20)
	refs := r.Git("repo", "for-each-ref")
	r.Write("hook.env", "SECRET=a-secret-for-tests\n")
	r.Start(`
[webhook.forge]
verify = "github"
secret = "${SECRET}"
env_file = "~/hook.env"

[harness.job]
harness = "command"
argv = ["cat", "file"]
workdir = "~/repo"
triggers = ["webhook.forge"]
worktree = true
worktree_at = "event"`)
	push := func(sha string) rig.Result {
		r.Write("event.json", `{"version": 1, "kind": "webhook", "source": "webhook.forge", "webhook": {"event": "push", "body": {"after": "`+sha+`"}}}`)
		return r.Run("trigger", "job", "--wait", "--event", "event.json")
	}
	if got := push(pushed); got.Code != 0 || !strings.Contains(got.Stdout, "pushed") {
		t.Errorf("at a commit that had to be fetched: %v", got)
	}
	if r.Git("repo", "for-each-ref") != refs || r.Exists("repo/.git/FETCH_HEAD") {
		t.Error("the fetch moved the checkout's refs")
	}
	push(gone)
	if run := r.WaitRun("job", 2, "failed"); run.Reason != "worktree_failed" || !strings.Contains(run.Error, "event.sha") || strings.Contains(run.Error+r.DaemonLog(), gone) {
		t.Errorf("at a commit that is gone: %+v", run)
	}
	r.OK("trigger", "job")
	if run := r.WaitRun("job", 3, "skipped"); run.MissingPath != "event.sha" {
		t.Errorf("with no event: %+v", run)
	}
}

func TestWorktreeGetsItsSubmodulesAndKeepsChangesInThem(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("deep", "file", "deep\n")
	for _, pair := range [][2]string{{"lib", "deep"}, {"repo", "lib"}} {
		r.Commit(pair[0], "file", pair[0]+"\n")
		r.Git(pair[0], "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", "../"+pair[1])
		r.Commit(pair[0])
	}
	r.Git("repo", "-c", "protocol.file.allow=always", "submodule", "update", "--quiet", "--init", "--recursive")
	r.Commit("repo/lib", "file", "never pushed\n")
	r.Commit("repo")
	configs := func() string { return r.Read("repo/.git/config") + r.Read("repo/.git/modules/lib/config") }
	before := configs()
	startTreeJob(r, `
grep 'never pushed' lib/file
grep deep lib/deep/file
case $HARNESS_RUN_ID in
1) echo edit >> lib/deep/file; echo edit >> lib/file; git -C lib commit --quiet --message=inner file ;;
2) git -C lib commit --quiet --allow-empty --message=left; git -C lib checkout --quiet HEAD^ ;;
esac`, "keep_runs = 1")
	trees := runJob(r, 4)
	waitForRunIDs(r, "job", "[4 2 1]")
	if !r.Exists(trees[1]) || !r.Exists(trees[2]) || r.Exists(trees[3]) || configs() != before || r.Git("repo", "status", "--porcelain") != "" {
		t.Error("a tree with work has gone, a clean one has stayed, or the checkout was touched")
	}
	if doctor := r.Run("doctor", "--json").Stdout; strings.Count(doctor, "changes in a submodule") != 2 {
		t.Errorf("doctor says %s", doctor)
	}
	r.Git("repo", "apply", jobFile(r, "job", 1, ".diff"))
	if got := r.Read("repo/lib/deep/file") + r.Read("repo/lib/file"); got != "deep\nedit\nnever pushed\nedit\n" {
		t.Errorf("the patch left %q", got)
	}
}

func TestAFailedCheckoutShowsItsCauseAndItsHandlerStarts(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "x\n", ".gitattributes", "file filter=f\n")
	r.Git("repo", "config", "filter.f.smudge", "echo the quota is used up | tr a-z A-Z >&2; false")
	r.Git("repo", "config", "filter.f.required", "true")
	startTreeJob(r, "", `
[harness.handler]
harness = "command"
argv = ["true"]
triggers = ["run.job"]
match = { outcome = ["failed"] }`)
	r.OK("trigger", "job")
	if run := r.WaitRun("job", 1, "failed"); run.Reason != "worktree_failed" || !strings.Contains(run.Error, "THE QUOTA IS USED UP") {
		t.Errorf("got %+v", run)
	}
	r.WaitRun("handler", 1, "success")
}
