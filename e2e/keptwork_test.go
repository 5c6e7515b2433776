package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// runJob runs the job n times, and returns the tree of each run.
func runJob(r *rig.Rig, n int) map[int]string {
	trees := map[int]string{}
	for id := 1; id <= n; id++ {
		r.OK("trigger", "job", "--wait")
		trees[id] = r.WaitRun("job", id, "success").Worktree
	}
	return trees
}

func waitForRunIDs(r *rig.Rig, job, want string) {
	r.WaitRuns(job, "the runs are "+want, func(runs []rig.Record) bool {
		var ids []any
		for _, run := range runs {
			ids = append(ids, run.RunID)
		}
		return fmt.Sprint(ids) == want
	})
}

// rescue runs the documented command that gets a run's commits back.
func rescue(r *rig.Rig, id int) {
	r.Git("repo", "fetch", jobFile(r, "job", id, ".bundle"), fmt.Sprintf("refs/heads/*:refs/heads/rescued-%d/*", id))
}

func TestPruningKeepsWorkUntilItExistsElsewhere(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "x\n")
	r.Git("repo", "config", "core.logAllRefUpdates", "false")
	startTreeJob(r, `
case $HARNESS_RUN_ID in
1) echo new > untracked ;;
2) git commit --quiet --allow-empty --message=behind; git checkout --quiet HEAD^ ;;
3) git commit --quiet --allow-empty --message=branched; git branch fix ;;
4) echo unwanted > file ;;
esac`, "keep_runs = 1")
	trees := runJob(r, 6)
	waitForRunIDs(r, "job", "[6 4 2 1]")
	for id := 1; id <= 5; id++ {
		r.Eventually("the tree has gone", func() bool { return !r.Exists(trees[id]) })
	}
	if doctor := r.Run("doctor", "--json").Stdout; !strings.Contains(doctor, "job has 3 runs past keep_runs") || !strings.Contains(doctor, "1.bundle") {
		t.Errorf("doctor says %s", doctor)
	}
	if !strings.Contains(r.Read(jobFile(r, "job", 1, ".diff")), "+new") {
		t.Error("the patch has gone")
	}

	r.Save("")
	r.OK("daemon", "restart")
	if got := r.Run("rm", "job"); got.Code == 0 || !strings.Contains(got.Stderr, "3 runs with work") {
		t.Errorf("rm: %v", got)
	}

	// Nothing of the user's leads to the base any longer.
	r.Git("repo", "branch", "--delete", "--force", "fix")
	r.Git("repo", "commit", "--quiet", "--amend", "--message=rewritten")
	r.Git("repo", "worktree", "remove", trees[6])
	r.Git("repo", "reflog", "expire", "--expire=now", "--all")
	r.Git("repo", "gc", "--quiet", "--prune=now")
	rescue(r, 1)
	rescue(r, 2)
	if r.Git("repo", "show", "rescued-1/tree:untracked") != "new" || r.Git("repo", "log", "-1", "--format=%s", "rescued-2/left-1") != "behind" {
		t.Error("the bundles lack the work")
	}
	r.Check(os.Remove(jobFile(r, "job", 4, ".bundle")))
	r.OK("daemon", "restart")
	waitForRunIDs(r, "job", "[6]")
	if pins := r.Git("repo", "for-each-ref", "refs/harness"); pins != "" {
		t.Errorf("refs are left: %s", pins)
	}
	r.OK("rm", "job")
}

func TestPruningBySizeKeepsWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "x\n")
	startTreeJob(r, "echo new > untracked; dd if=/dev/urandom of=large bs=1048576 count=1", "[daemon]\nmax_state_size = \"1MiB\"")
	trees := runJob(r, 2)
	r.Eventually("the tree has gone", func() bool { return !r.Exists(trees[1]) })
	r.Stop()
	r.Git("repo", "apply", jobFile(r, "job", 1, ".diff"))
	rescue(r, 1)
}

func TestPruningKeepsATreeWithWorkThatWasNotCollected(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "x\n")
	startTreeJob(r, `[ "$HARNESS_RUN_ID" != 2 ] || rm .git`, "keep_runs = 1")
	edited := runJob(r, 1)[1]
	r.Write(edited+"/file", "edited after the run\n")
	r.OK("trigger", "job", "--wait")
	if c := changesOf(r, "job", 2); c.Error == "" || !strings.Contains(r.Read(jobFile(r, "job", 2, ".log")), "could not be collected") {
		t.Errorf("the failure is not told: %+v", c)
	}
	r.OK("trigger", "job", "--wait")
	r.OK("trigger", "job", "--wait")
	waitForRunIDs(r, "job", "[4 2 1]")
	if doctor := r.Run("doctor", "--json").Stdout; !strings.Contains(doctor, "uncommitted changes") || !strings.Contains(doctor, "no longer a git") {
		t.Errorf("doctor says %s", doctor)
	}
	r.Git(edited, "checkout", "file")
	r.OK("daemon", "restart")
	waitForRunIDs(r, "job", "[4 2]")
	if r.Exists(edited) {
		t.Error("a clean tree has stayed")
	}
}

func TestChangesAreKeptHoweverARunEnds(t *testing.T) {
	t.Parallel()
	for outcome, end := range map[string]func(*rig.Rig){
		"cancelled": func(r *rig.Rig) { r.OK("stop", "job") },
		"success": func(r *rig.Rig) {
			r.KillController()
			r.Write("go", "")
		},
		"interrupted": func(r *rig.Rig) {
			r.KillKeeper()
			r.OK("daemon", "start")
		},
	} {
		t.Run(outcome, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Commit("repo", "file", "x\n")
			startTreeJob(r, `echo new > untracked; echo ready; exec probe "await=$HOME/go"`, "")
			r.OK("trigger", "job")
			r.WaitFile(jobFile(r, "job", 1, ".log"), "ready")
			end(r)
			r.WaitRun("job", 1, outcome)
			if c := changesOf(r, "job", 1); c.Files != 1 {
				t.Errorf("got %+v", c)
			}
		})
	}
}

func TestASharedTreeThatHasGoneIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "file", "x\n", "gone", "x\n")
	startTreeJob(r, "echo y > file; git commit --quiet --all --message=made; rm gone; echo new > untracked", `
[harness.next]
harness = "command"
argv = ["sh", "-c", "git log -1 --format=%s; git status --porcelain; echo more > later"]
triggers = ["run.job"]`)
	r.OK("pause", "next")
	tree := runJob(r, 1)[1]
	r.Git("repo", "worktree", "remove", "--force", tree)
	r.Git("repo", "gc", "--quiet", "--prune=now")
	r.OK("resume", "next")
	run := r.WaitRun("next", 1, "success")
	if log := r.Read(jobFile(r, "next", 1, ".log")); run.Worktree != tree || !strings.Contains(log, "made\n D gone\n?? untracked\n") {
		t.Errorf("in %s it printed %q", run.Worktree, log)
	}
	if c := changesOf(r, "next", 1); c.Files != 4 || c.Commits != 1 {
		t.Errorf("the chained run does not show the whole work: %+v", c)
	}
}
