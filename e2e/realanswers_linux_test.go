package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"harness/e2e/mock"
	"harness/e2e/rig"
)

// TestRealAnswers has each real CLI give its answer and go on with its conversation, against the mock model server.
func TestRealAnswers(t *testing.T) {
	if !isolateWithAgents(t) {
		return
	}
	for _, a := range realAgents {
		t.Run(a.kind, func(t *testing.T) { realConversation(t, a) })
		if slices.Contains([]string{"claude-code", "codex", "opencode"}, a.kind) {
			t.Run(a.kind+"_result_without_auto_accept", func(t *testing.T) { realNarrowGrant(t, a) })
		}
	}
	t.Run("codex_commits_in_a_checkout", realCodexCommit)
	t.Run("codex_continues_after_pruning_and_a_takeover", realCodexContinues)
}

func realCodexContinues(t *testing.T) {
	var worked atomic.Bool
	r, _ := realRig(t, "codex", func(mock.Request) mock.Reply {
		if worked.Swap(true) {
			return mock.Reply{Text: "All done."}
		}
		return mock.Reply{Command: "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m work-$HARNESS_RUN_ID"}
	})
	r.Commit("repo", "README", "")
	r.Start(agentJob("a", "codex", "Commit.", "auto_accept = true\nworkdir = \"~/repo\"\nworktree = true\nconversation = \"continue\"\nkeep_runs = 1"))
	commit := func(id int) (tree string) {
		worked.Store(false)
		r.OK("trigger", "a")
		tree = r.WaitRun("a", id, "success").Worktree
		wantShown(t, r.Git(tree, "log", "--format=%s"), fmt.Sprint("work-", id))
		return tree
	}
	first := commit(1)
	commit(2)
	r.Eventually("the first tree to go", func() bool { return !r.Exists(first) && !r.Exists("repo/.git/worktrees/1") })
	trustTree(r, commit(3))

	takeover := r.Command("takeover", "a", "3")
	tty := rig.NewTerminal(t, takeover, 120, 60)
	tty.Shows("All done.")
	r.Check(takeover.Process.Signal(syscall.SIGTERM))
	commit(4)
}

func realCodexCommit(t *testing.T) {
	r, _ := realRig(t, "codex", func(req mock.Request) mock.Reply {
		return mock.RunThenSay(req, "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m work", "Done.")
	})
	closeTemp(r)
	r.Commit("repo", "sub/README", "")
	r.Start(agentJob("a", "codex", "Commit.", "auto_accept = true\nworkdir = \"~/repo/sub\""))
	r.OK("trigger", "a")
	r.WaitRun("a", 1, "success")
	wantShown(t, r.Git("repo", "log", "--format=%s"), "work")
}

var stepPattern = regexp.MustCompile(`step-(\d|reply)`)

// stepsOf lists the prompts of a conversation, in order. Each is marked by a word such as step-1.
func stepsOf(req mock.Request) []string {
	return slices.Compact(stepPattern.FindAllString(strings.Join(req.Texts, " "), -1))
}

// closeTemp keeps codex from writing anywhere in the temporary directory, which holds the rig.
func closeTemp(r *rig.Rig) {
	r.Write(".codex/config.toml", r.Read(".codex/config.toml")+"\n[sandbox_workspace_write]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true\n")
}

func realConversation(t *testing.T, a realAgent) {
	const work = `pwd -P > where-$HARNESS_RUN_ID && git add . && git -c user.name=a -c user.email=a@example.com commit -qm work && ` +
		`echo '{"verdict": "reject"}' > "$HARNESS_RESULT_FILE"`
	var limited, worked atomic.Bool
	r, _ := realRig(t, a.executable, func(req mock.Request) mock.Reply {
		switch {
		case req.Shell == "":
			return mock.Reply{Text: "A title"}
		case limited.Load():
			return usageLimit(a, time.Now().Add(time.Hour))
		case req.Says("step-broken"):
			return mock.Reply{Status: http.StatusBadRequest}
		case !worked.Swap(true):
			return mock.Reply{Command: work}
		}
		return mock.Reply{Text: "Done:\n" + strings.Join(stepsOf(req), " ")}
	})
	closeTemp(r)
	r.Commit("repo", "README", "")
	job := fmt.Sprintf(`
[harness.a]
harness = %q
model = %q
prompt_template = "Do step-{{run.id}}."
triggers = ["manual"]
workdir = "~/repo"
worktree = true
auto_accept = true
# A CLI's own "git status" must not lock the index against the commit.
env = { GIT_OPTIONAL_LOCKS = "0" }
`, a.kind, a.model)
	if a.kind != "crush" {
		job += "conversation = \"continue\"\n"
	}
	r.Start(job + agentJob("broken", a.kind, "Do step-broken.", ""))

	// wantRun checks a run that was given that history, and has made one tool call.
	wantRun := func(id int, history string) rig.Record {
		t.Helper()
		run := r.WaitRun("a", id, "success")
		worked.Store(false)
		if got := answerOf(r, "a", id); got.Answer != "Done:\n"+history || got.Verdict != "reject" {
			t.Errorf("run %d answered %+v, want the history %q", id, got, history)
		}
		if where := r.Git(run.Worktree, "show", fmt.Sprint("HEAD:where-", id)); strings.TrimSpace(where) != run.Worktree {
			t.Errorf("run %d of the tree %s worked in %s", id, run.Worktree, where)
		}
		used := usageOf(t, run)
		if used.ModelCalls != 2 || used.ToolCalls != 1 || a.tokens && used.Tokens["output"] != 2*mock.OutputTokens {
			t.Errorf("run %d has usage %+v", id, used)
		}
		return run
	}
	r.OK("trigger", "a")
	first := wantRun(1, "step-1")
	r.OK("trigger", "broken")
	if run := r.WaitRun("broken", 1, "failed"); run.Reason != "agent_error" || !strings.Contains(answerOf(r, "broken", 1).Answer, "the mock says no") {
		t.Errorf("a refused request gave %+v and %+v", run, answerOf(r, "broken", 1))
	}
	if a.kind == "crush" {
		wantShown(t, r.Run("reply", "a", "1", "More.").Stderr, "crush cannot resume")
		return
	}

	r.OK("reply", "a", "1", "--", "- Do step-reply.")
	if reply := wantRun(2, "step-1 step-reply"); reply.Worktree != first.Worktree {
		t.Errorf("the reply ran in %s", reply.Worktree)
	}

	limited.Store(true)
	r.OK("trigger", "a")
	if run := r.WaitRun("a", 3, "failed"); run.Reason != "quota" || run.Worktree == first.Worktree {
		t.Fatalf("run %+v", run)
	}
	limited.Store(false)
	r.OK("resume", "a")
	last := wantRun(4, "step-1 step-reply step-3 step-4")

	trustTree(r, last.Worktree)
	tty := rig.NewTerminal(t, r.Command("takeover", "a", "4"), 120, 60)
	tty.Shows("step-1 step-reply step-3 step-4")
}

// trustTree answers beforehand what the CLIs ask when they first open their screen in a directory.
func trustTree(r *rig.Rig, tree string) {
	r.Write(".claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [%q]},
		"projects": {%q: {"hasTrustDialogAccepted": true}, %q: {"hasTrustDialogAccepted": true}}}`, mock.Key, tree, r.Path("repo")))
	r.Write(".codex/config.toml", r.Read(".codex/config.toml")+fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", r.Path("repo")))
	r.Env = append(r.Env, "CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1")
}

// realNarrowGrant has an agent that may change nothing write its result, and then try another file.
func realNarrowGrant(t *testing.T, a realAgent) {
	resultFile := regexp.MustCompile(`/\S+/results/\S+\.json`)
	r, _ := realRig(t, a.executable, func(req mock.Request) mock.Reply {
		if req.Shell == "" || req.Results > 1 {
			return mock.Reply{Text: "Done."}
		}
		path := resultFile.FindString(strings.Join(req.Texts, " "))
		if req.Results == 1 {
			path = filepath.Join(path, "../../../forbidden")
		}
		const content = `{"verdict": "reject"}`
		return map[string]mock.Reply{
			"claude-code": {Tool: "Write", Arguments: map[string]any{"file_path": path, "content": content}},
			"opencode":    {Tool: "write", Arguments: map[string]any{"filePath": path, "content": content}},
			"codex":       {Command: fmt.Sprintf("echo '%s' > %s", content, path)},
		}[a.kind]
	})
	r.Write("repo/README", "")
	r.Start(fmt.Sprintf("[harness.a]\nharness = %q\nmodel = %q\nprompt_template = \"Review. {{run.result_help}}\"\ntriggers = [\"manual\"]\nworkdir = \"~/repo\"", a.kind, a.model))
	r.OK("trigger", "a")
	run := r.WaitRun("a", 1, "needs_human")
	tool := map[string]string{"claude-code": "Write", "opencode": "write", "codex": "exec_command"}[a.kind]
	if got := answerOf(r, "a", 1); got.Verdict != "reject" || run.Error != "it was denied "+tool || r.Exists(r.State+"/forbidden") {
		t.Errorf("run %+v answered %+v", run, got)
	}
}
