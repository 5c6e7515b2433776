package e2e

import (
	"fmt"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func scriptJob(name, keys, shell, script string) string {
	return commandTable(name, "triggers = [\"manual\"]\n"+keys, shell, "-c", script)
}

func TestAJobNeverWaitsForAPerson(t *testing.T) {
	t.Parallel()
	const commits = `git init -q repo && cd repo && git config user.name t && git config user.email t@example.com &&
		for i in $(seq 12); do git commit -q --allow-empty -m "commit $i"; done && `
	numbers := "begin\n"
	for i := range 300 {
		numbers += fmt.Sprintln(i + 1)
	}
	numbers += "end\n"
	for name, c := range map[string]struct{ needs, script, want string }{
		"git's pager":            {"less", commits + "git -c core.pager=less log", "commit 1\n"},
		"git's editor":           {"git", commits + "touch f && git add f && git commit -qm f && git revert HEAD", "Revert"},
		"git's password prompt":  {"git", "echo url=https://example.com | git credential fill; echo code $?", "code 128"},
		"less of a pipe":         {"less", "echo begin; seq 300 | less; echo end", numbers},
		"less of a file":         {"less", "seq 300 > f; echo begin; less f; echo end", numbers},
		"less of a short file":   {"less", "seq 2 > f; echo begin; less f; echo end", "begin\n1\n2\nend\n"},
		"read":                   {"bash", `read -p "sure? " x; echo code $?`, "code 1"},
		"many reads":             {"bash", `for i in $(seq 20); do read x; done; echo code $?`, "code 1"},
		"a secret from /dev/tty": {"bash", `read -s x < /dev/tty; echo code $?`, "code 1"},
		"a single key":           {"bash", `read -n 1 x; echo went on`, "went on"},
		"a late question":        {"bash", `sleep 1.5; cat; echo went on`, "went on"},
		"node's readline": {"node", `node -e 'require("readline").createInterface({input: process.stdin, output: process.stdout})
			.question("sure? ", () => {})'; echo went on`, "went on"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Need(t, c.needs)
			rig.Need(t, "bash")
			r := startedWith(t, scriptJob("job", "", "bash", c.script))
			r.OK("trigger", "job")
			r.WaitRun("job", 1, "success")
			// A prompt that less shows for a moment may be logged.
			log := strings.ReplaceAll(r.OK("logs", "job", "--run", "1", "--lines", "10000"), "\n:\n", "\n")
			if !strings.Contains(log, c.want) {
				t.Errorf("the log lacks %q:\n%.2000s", c.want, log)
			}
		})
	}
}

func TestAJobTakesAnswersFromWhoeverIsAttachedAndNotAfterThat(t *testing.T) {
	t.Parallel()
	r := startedWith(t, scriptJob("job", "", "sh", `echo ready; probe await=ask; read a; echo "got $a"; read b; echo "then $?" > end`))
	r.OK("trigger", "job")
	r.WaitFile(r.State+"/jobs/job/1.log", "ready")
	r.OK("daemon", "restart")
	term := rig.NewTerminal(t, r.Command("attach", "job"), 80, 24)
	term.Shows("ready")
	r.Write("ask", "")
	term.Type("yes\r")
	term.Shows("got yes")
	term.Type("\x1d")
	r.WaitFile("end", "then 1")
}

func TestAnInteractiveJobWaitsForItsAnswer(t *testing.T) {
	t.Parallel()
	const script = `echo "ready ${GIT_PAGER:-unset}"; read a; echo "got $a"`
	r := startedWith(t, scriptJob("job", "interactive = true", "sh", script), scriptJob("other", "", "sh", script))
	r.OK("trigger", "job")
	r.WaitFile(r.State+"/jobs/job/1.log", "ready unset")
	r.OK("trigger", "other", "--wait")
	term := rig.NewTerminal(t, r.Command("attach", "job"), 80, 24)
	term.Shows("ready")
	term.Type("yes\r")
	r.WaitFile(r.State+"/jobs/job/1.log", "got yes")
}

func TestWhatAJobPutsInTheBackgroundRuns(t *testing.T) {
	t.Parallel()
	r := startedWith(t, scriptJob("job", "max_parallel = 4", "sh",
		`probe sleep=50ms touch=plain-$HARNESS_RUN_ID > /dev/null 2>&1 & nohup probe touch=nohup-$HARNESS_RUN_ID &`))
	const runs = 20
	for range runs {
		r.API("POST", "/v1/harnesses/job/trigger", "")
	}
	for id := 1; id <= runs; id++ {
		r.WaitFile(fmt.Sprint("plain-", id), "")
		r.WaitFile(fmt.Sprint("nohup-", id), "")
	}
}

func TestOutputThatFollowsTheFirstProcessReachesTheLog(t *testing.T) {
	t.Parallel()
	rig.Need(t, "bash")
	r := startedWith(t,
		scriptJob("piped", "", "bash", `exec > >(sleep 0.3; sort); echo b; echo a`),
		scriptJob("late", "", "sh", `(probe await=go; echo late && probe await=again && echo later && touch done) &`))
	if out := r.OK("trigger", "piped", "--wait"); out != "a\nb\n" {
		t.Errorf("it printed %q", out)
	}

	r.OK("trigger", "late", "--wait")
	r.Write("go", "")
	r.WaitFile(r.State+"/jobs/late/1.log", "late\n")
	r.OK("daemon", "restart")
	r.Write("again", "")
	r.WaitFile("done", "")
	r.WaitFile(r.State+"/jobs/late/1.log", "late\nlater\n")
	if runs := r.Runs("late"); len(runs) != 1 || runs[0].Outcome != "success" {
		t.Errorf("%+v", runs)
	}
}

func TestChildrenDoNotInheritTheMarksOfTheDaemonsShell(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	marks := []string{"TMUX", "TMUX_PANE", "STY", "ZELLIJ_SESSION_NAME", "TERM_PROGRAM", "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CODEX_SANDBOX"}
	settings := []string{"TMUX_TMPDIR", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_HOME", "OPENCODE_CONFIG", "SSH_AUTH_SOCK"}
	for _, name := range append(marks, settings...) {
		r.Env = append(r.Env, name+"=inherited")
	}
	r.Start(residentTable("web", `env = { STY = "mine" }`, "probe", "record=webs", "hang"))
	env := r.Probes("webs", 1)[0].Env
	for _, name := range marks {
		if env[name] == "inherited" {
			t.Errorf("it has %s", name)
		}
	}
	for _, name := range settings {
		if env[name] != "inherited" {
			t.Errorf("it lacks %s", name)
		}
	}
	if env["STY"] != "mine" {
		t.Errorf("its own STY is %q", env["STY"])
	}
}
