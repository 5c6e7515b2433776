package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestDashboardActsOnTheSelectedRunAlone(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", commandTable("review", "triggers = [\"webhook.ci\"]\napproval = \"start\"", "probe", "await=gate"))
	for number := 41; number <= 45; number++ {
		f.fire("pull_request", pullRequest(number))
	}
	wantOutcomes := func(want ...string) {
		t.Helper()
		for i, outcome := range want {
			f.WaitRun("review", i+1, outcome)
		}
	}
	term := openDashboard(t, f.Rig, 80, 24)
	screenMatches(term, `harness +5 to approve`)
	term.Type(keyEnter)
	screenMatches(term, `#5 .*harness#45`)
	term.Resize(60, 24)
	screenMatches(term, `#5 +\? await\S+ +….*harness#45`)
	term.Resize(80, 24)
	term.Type("G")
	for id := 1; id <= 3; id++ {
		screenMatches(term, fmt.Sprintf(`▸ +#%d +\? awaiting_approval +stump.wtf/harness#4%[1]d`, id))
		term.Type("o")
		term.Shows(fmt.Sprintf("approve review #%d (stump.wtf/harness#4%[1]d)?", id))
		term.Type("y")
		screenMatches(term, fmt.Sprintf(`#%d +(● running|○ queued)`, id))
		term.Type("k")
	}
	screenMatches(term, `harness +2 to approve +2 queued +1 running`)

	term.Type("on" + "x")
	term.Shows("reject review #4 ")
	term.Type("y" + "jjx")
	term.Shows("cancel review #2 ")
	term.Type("y")
	wantOutcomes("running", "cancelled", "queued", "cancelled", "awaiting_approval")

	// In its log too, the keys are the run's.
	term.Type("j" + keyEnter + "x")
	term.Shows("cancel review #1 ")
	term.Type("y")
	wantOutcomes("cancelled", "cancelled", "running", "cancelled", "awaiting_approval")
	term.Type("r")
	term.Shows("retry review #1 ")
	term.Type("y" + keyEscape)
	screenMatches(term, `#6 +○ queued +stump.wtf/harness#41`)
	term.Type("oy")
	term.Shows("does not await approval")
	wantOutcomes("cancelled", "cancelled", "running", "cancelled", "awaiting_approval", "queued")
}

func TestDashboardCountsWhatIsHeldPausedOrWaiting(t *testing.T) {
	t.Parallel()
	r := startedWith(t, manualJob("capped", "", "max_runs_per_day = 1"), manualJob("resting", "", ""), manualJob("quiet", "", ""),
		scriptJob("asker", "", "sh", `test $HARNESS_RUN_ID != 1 || `+writesResult(`{"verdict": "needs_human", "title": "Which column?"}`)))
	term := openDashboard(t, r, 80, 24)
	term.Shows("4 idle")
	r.OK("pause", "resting")
	r.OK("trigger", "capped", "--wait")
	r.OK("trigger", "capped")
	r.Run("trigger", "asker", "--wait")
	r.OK("trigger", "asker", "--wait")
	screenMatches(term, `harness +1 for you +1 held +1 paused +1 queued +2 idle`)
	term.Type("/held")
	screenMatches(term, `(?s)1 of 1 .*▸ capped .*‖ held`)
	term.Type(keyClear + "for you" + keyEnter)
	screenMatches(term, `(?s)1 of 1 .*▸ asker .*1 for you.*!✓`)
	term.Type(keyEnter)
	screenMatches(term, `▸ +#1 +! needs_human .*Which column\?`)
	term.Type("x")
	term.Shows("dismiss asker #1?")
	term.Type("y")
	screenMatches(term, `harness +1 held`)
}

func TestDashboardShowsAnAnswerAndSendsAReply(t *testing.T) {
	const session = "0b6e8f0c-6a0e-4a53-9d0b-3f1f0f6c2a11"
	r := stubRig(t, `#!/bin/sh
probe stdin record="$HOME/calls" -- "$@"
dir=$HOME/.claude/projects/$(printf %s "$PWD" | tr -c A-Za-z0-9 -)
mkdir -p "$dir"
printf '{"type":"user","sessionId":"`+session+`","cwd":"%s","timestamp":"%s"}\n' "$PWD" "$(date -u +%FT%T.%3NZ)" >>"$dir/`+session+`.jsonl"
cat ~/stdout`, "claude")
	answer := `Drop the old column?\u001b]0;EVIL\u0007\n\n` + strings.Repeat(`Some words that fill a line. `, 200) + `\nThe last line.`
	r.Write("stdout", `{"type":"result","subtype":"success","num_turns":1,"session_id":"`+session+`","result":"`+answer+`"}`+"\n")
	r.Start(agentJob("fixer", "claude-code", "go", "max_queue = 1"))
	r.OK("trigger", "fixer", "--wait")
	term := openDashboard(t, r, 80, 24)
	term.Shows("fixer · run #1")
	term.Type(keyEnter)
	screenMatches(term, `(?s)#1 +✓ success .*Drop the old.*v shows all.*│ Some words`)
	term.Type("v")
	screenMatches(term, `(?s)run #1 · answer.*%.*│ Drop the old column\? +│`)
	term.Type("G")
	term.Shows("The last line.")

	term.Type("m" + "never sent" + keyEscape + "m" + "Yes, quit; " + "\x1b[200~" + "$(drop) it" + "\x1b[201~")
	term.Shows("reply to #1: Yes, quit; $(drop) it")
	term.Type(keyEnter)
	if run := r.WaitRun("fixer", 2, "success"); run.Trigger != "reply" {
		t.Errorf("%+v", run)
	}
	const typed = "Yes, quit; $(drop) it"
	if call := r.Probes("calls", 2)[1]; !slices.Contains(call.Args(), typed) && call.Stdin != typed {
		t.Errorf("the agent got %q and %q", call.Args(), call.Stdin)
	}

	// A reply that is refused is not lost.
	r.OK("pause", "fixer")
	r.OK("reply", "fixer", "1", "fill the queue")
	term.Type("m" + "one too many" + keyEnter)
	term.Shows("is full")
	term.Type("m")
	term.Shows("reply to #1: one too many")
	if strings.Contains(term.Raw(), "\x1b]0;EVIL") {
		t.Error("the answer set the terminal's title")
	}
}

func TestDashboardPagesThroughADiff(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("repo", "a.txt", "old\n")
	r.Start(scriptJob("job", "workdir = \"~/repo\"\nworktree = true", "sh", `printf 'new \033]0;EVIL\007 \377\n' > a.txt; printf '\0\1' > b.bin
		mkdir many; for i in $(seq 1000 1299); do seq 30 > many/$i; done; echo the needle >> many/1200`))
	r.OK("trigger", "job", "--wait")
	term := openDashboard(t, r, 80, 24)
	term.Shows("job · run #1")
	term.Type("d")
	screenMatches(term, `(?s)run #1 · diff.*302 files.*│ -old .*│ `+regexp.QuoteMeta(`+new \x1b]0;EVIL\a `+"\uFFFD"))
	term.Type("]")
	screenMatches(term, `┄ │\n│ diff --git a/b.bin`)
	term.Type("/NEEDLE" + keyEnter)
	term.Shows("+the needle")
	term.Type("[")
	screenMatches(term, `┄ │\n│ diff --git a/many/1200`)
	term.Type("G")
	screenMatches(term, `(?s) end ─.*│ \+30 +│\n╰`)
	term.Type(keyEscape)
	screenMatches(term, `▸ +#1 +✓ success`)
	if strings.Contains(term.Raw(), "\x1b]0;EVIL") {
		t.Error("the diff set the terminal's title")
	}
}

func TestDashboardSearchesALogFurtherBackThanItScrolls(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", "", "sh", "-c", "echo ERROR one; seq 5000; echo error two; seq 100; echo ready; read x"))
	term := openDashboard(t, r, 80, 24)
	term.Shows("│ ready")
	term.Type("l/error" + keyEnter)
	term.Shows("error two")
	term.Type("n")
	term.Shows("ERROR one")
	term.Type("N")
	term.Shows("error two")
	term.Type("/absent" + keyEnter)
	term.Shows("no match")
	term.Type(keyEscape)
	screenMatches(term, `(?s)following.*│ ready`)
}

func TestDashboardSearchStaysWithItsRun(t *testing.T) {
	t.Parallel()
	r := startedWith(t, scriptJob("job", "", "sh", "echo said $HARNESS_RUN_ID; probe await=gate-$HARNESS_RUN_ID"))
	r.Write("gate-1", "")
	r.OK("trigger", "job", "--wait")
	term := openDashboard(t, r, 80, 24)
	term.Shows("said 1")
	term.Type("l/said" + keyEnter)
	term.Shows("run #1 · log /said")
	r.OK("trigger", "job")
	screenMatches(term, `(?s)1 running.*run #1 · log /said.*said 1`)
}

func TestFormSetsStepsProbesAndSignals(t *testing.T) {
	t.Parallel()
	r := startedWith(t, manualJob("job", "", ""), commandTable("web", "", "probe", "hang"))
	set := func(term *rig.Terminal, pairs ...string) {
		for pair := range slices.Chunk(pairs, 2) {
			focusField(term, pair[0])
			term.Type(pair[1])
		}
		term.Type(keySave)
		term.Shows("saved ")
	}
	term := editInForm(t, r, "job")
	set(term, "pre_run", "npm ci", "success_check", "make 'a b'", "approval", keyRight)
	term.Type("je")
	term.Shows("Edit web")
	set(term, "health.url", "http://127.0.0.1:1/up", "health.interval", "1m", "stop_signal", keyRight+keyRight, "stop_target", keyRight+keyRight)
	wantShown(t, r.Read(r.Config), `pre_run = ["npm", "ci"]`, `success_check = ["make", "a b"]`, `approval = "start"`,
		`url = "http://127.0.0.1:1/up"`, `interval = "1m"`, `stop_signal = "SIGINT"`, `stop_target = "main"`)
}
