package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// talker stands in for pi. It keeps a session as pi does, and runs its prompt as shell commands, in which
// `say TEXT` and `refuse TEXT` add a message. With no --print it is the interactive screen, and waits for a line.
const talker = `#!/bin/sh
echo "$*" >>"$HOME/argv"
for word; do
	[ "$script" = --session ] && file=$word
	script=$word
done
if [ "$1" != --print ]; then
	echo "screen of ${file##*_} in ${PWD##*/} with $GREETING, $PAGER and $4"
	read -r line
	exit 7
fi
note() { n=$((n + 1)); printf '{"id":"%s","timestamp":"%s",%s}\n' "$1" "$(date -u +%FT%T.%3NZ)" "$2" >>"$file"; }
answer() { note $$-$n '"type":"message","message":{"role":"assistant","model":"m1","usage":{"input":1},'"$1}"; }
say() { answer '"content":[{"type":"text","text":"'"$1"'"}]'; }
refuse() { answer '"stopReason":"error","errorMessage":"'"$1"'"'; }
if [ -z "$file" ]; then
	dir=$HOME/.pi/agent/sessions/-$(pwd -P | tr / -)--
	mkdir -p "$dir"
	file=$dir/time_s$HARNESS_RUN_ID.jsonl
	note s$HARNESS_RUN_ID '"type":"session","cwd":"'"$(pwd -P)"'"'
fi
eval "$script"
`

type keptAnswer struct{ Answer, Verdict string }

func answerOf(r *rig.Rig, name string, id int) (kept keptAnswer) {
	r.Check(json.Unmarshal([]byte(r.Read(fmt.Sprintf("%s/jobs/%s/%d.answer.json", r.State, name, id))), &kept))
	return kept
}

func TestAnAgentsErrorFailsTheRunWhateverItsExitCode(t *testing.T) {
	r := stubRig(t, talker, "pi")
	r.Start(agentJob("fine", "pi", "refuse '500 busy'; say First; say Last", "") +
		agentJob("broken", "pi", "say First; refuse '400 too long'", "") +
		agentJob("expired", "pi", "refuse '401 no'", "") +
		agentJob("wrapped", "command", "refuse '400 too long'", `argv = ["pi", "--print", "{{prompt}}"]`+"\ntranscripts = \"pi\""))
	for _, want := range []struct{ name, outcome, reason, answer string }{
		{"fine", "success", "", "Last"},
		{"broken", "failed", "agent_error", "400 too long"},
		{"expired", "failed", "auth", "401 no"},
		{"wrapped", "failed", "agent_error", "400 too long"},
	} {
		r.OK("trigger", want.name)
		run := r.WaitRun(want.name, 1, want.outcome)
		if got := answerOf(r, want.name, 1).Answer; run.Reason != want.reason || *run.ExitCode != 0 || got != want.answer {
			t.Errorf("%+v answered %q, want %+v", run, got, want)
		}
	}
}

func TestAConversationThatIsGoneFailsAReplyAndBeginsAJobAfresh(t *testing.T) {
	r := stubRig(t, talker, "pi")
	r.Start(agentJob("a", "pi", "say Hello", `conversation = "continue"`))
	r.OK("trigger", "a", "--wait")
	r.OK("reply", "a", "1", "--wait", "say Again")
	first, second := usageOf(t, r.WaitRun("a", 1, "success")), usageOf(t, r.WaitRun("a", 2, "success"))
	if second.Transcript != first.Transcript || second.ModelCalls != 1 || answerOf(r, "a", 2).Answer != "Again" {
		t.Errorf("usage %+v, and then %+v", first, second)
	}

	r.Check(os.Remove(first.Transcript))
	r.OK("reply", "a", "2", "say Never")
	wantShown(t, r.WaitRun("a", 3, "failed").Error, "the conversation is gone: pi has no session s1")
	r.OK("trigger", "a", "--wait")
	wantShown(t, r.OK("logs", "a", "--run", "4"), "the conversation is gone", "this run begins a new one")
	r.OK("trigger", "a", "--wait")
	if calls := linesOf(r, "argv"); len(calls) != 4 || calls[2] != "--print say Hello" || !strings.Contains(calls[3], "_s4.jsonl") {
		t.Errorf("pi was called as %q", calls)
	}
}

func TestAReplyIsToldOfItsOwnResultFile(t *testing.T) {
	r := stubRig(t, talker, "pi")
	r.Start("[harness.a]\nharness = \"pi\"\ntriggers = [\"manual\"]\nprompt_template = \"say Hello; exit # {{run.result_help}}\"")
	r.OK("trigger", "a", "--wait")
	r.OK("reply", "a", "1", "--wait", "say Again; exit")
	wantShown(t, r.Read("argv"), "results/a/1.json", "say Again; exit\n\nWhen you have finished", "results/a/2.json")
}

func TestAConversationThatCannotGoOnIsRefusedAtLoad(t *testing.T) {
	for want, job := range map[string]string{
		"crush cannot resume a conversation":           agentJob("a", "crush", "Hi", `conversation = "continue"`),
		`remove it, and set conversation = "continue"`: agentJob("a", "claude-code", "Hi", "workdir = \"~\"\nworktree = true\nagent_args = [\"--continue\"]"),
		"--session chooses a conversation":             agentJob("a", "pi", "Hi", "conversation = \"continue\"\nagent_args = [\"--session\", \"x\"]"),
	} {
		t.Run(want, func(t *testing.T) { wantShown(t, checkFailure(t, job), want) })
	}
}

func TestTakeoverHoldsItsTreeUntilTheAgentQuits(t *testing.T) {
	r := stubRig(t, talker, "pi")
	r.Commit("repo", "README", "")
	r.Start(agentJob("a", "pi", "say Hello", `workdir = "~/repo"
worktree = true
keep_runs = 1
model = "big"
env = { GREETING = "its env" }`))
	r.OK("trigger", "a", "--wait")
	tree := r.WaitRun("a", 1, "success").Worktree
	wantShown(t, r.Run("takeover", "a", "1").Stderr, "needs a terminal")
	r.Env = append(r.Env, "PAGER=my-pager")
	tty := rig.NewTerminal(t, r.Command("takeover", "a", "1"), 100, 24)
	tty.Shows("screen of s1.jsonl in 1 with its env, my-pager and big")

	r.OK("reply", "a", "1", "say Again; probe await=go")
	r.KillController()
	r.OK("trigger", "a", "--wait")
	r.Wait("a", "the reply to wait", func(h rig.Harness) bool { return h.Condition("Ready").Reason == "taken_over" })
	if calls := r.Read("argv"); strings.Contains(calls, "Again") || !r.Exists(tree) {
		t.Fatalf("the tree was not held; pi was called as:\n%s", calls)
	}
	tty.Type("\r")
	if code := tty.Wait(); code != 7 {
		t.Errorf("takeover exited %d", code)
	}
	r.WaitFile("argv", "Again")
	wantShown(t, r.Run("takeover", "a", "2").Stderr, "is still")
	r.Write(tree+"/go", "")
	r.WaitRun("a", 2, "success")
}

func TestTakeoverIsRefusedBesideARunAndNeedsNoDaemon(t *testing.T) {
	r := stubRig(t, talker, "pi")
	r.Write("repo/go-1", "")
	r.Start(agentJob("a", "pi", "say Hello; probe touch=began-$HARNESS_RUN_ID await=go-$HARNESS_RUN_ID", `workdir = "~/repo"`))
	r.OK("trigger", "a", "--wait")
	r.OK("trigger", "a")
	r.WaitFile("repo/began-2", "")
	wantShown(t, r.Run("takeover", "a", "1").Stderr, `run 2 of "a" is using that tree`)
	r.Stop()
	tty := rig.NewTerminal(t, r.Command("takeover", "a", "1"), 100, 24)
	tty.Shows("screen of s1.jsonl in repo")
	tty.Type("\r")
	tty.Wait()
}
