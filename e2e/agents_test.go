package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// recorder stands in for any CLI, and appends how it was called to ~/calls.
const recorder = "#!/bin/sh\nexec probe record=\"$HOME/calls\" -- \"${0##*/}\" \"$@\"\n"

// actor stands in for pi and omp. It begins a session, and runs its prompt as shell commands:
// `call USD` is a model call of 150 tokens with a tool call, and `refuse MESSAGE` a failed one.
const actor = `#!/bin/sh
for script; do :; done
dir=${PI_CODING_AGENT_SESSION_DIR:-$HOME/.${0##*/}/agent/sessions/-$(pwd -P | tr / -)--}
mkdir -p "$dir"
note() { n=$((n + 1)); printf '{"id":"%s","timestamp":"%s",%s}\n' $$-$n "$(date -u +%FT%T.%3NZ)" "$1" >>"$dir/$$.jsonl"; }
answer() { note '"type":"message","message":{"role":"assistant","model":"m1",'"$1}"; }
call() { answer '"content":[{"type":"toolCall","id":"t"}],"usage":{"input":100,"output":50,"cost":{"total":'"$1}}"; }
refuse() { answer '"stopReason":"error","errorMessage":"'"$1"'"'; }
note '"type":"session","cwd":"'"$(pwd -P)"'"'
eval "$script"
`

// stubRig puts a script on the PATH under each of the names.
func stubRig(t *testing.T, script string, names ...string) *rig.Rig {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	for _, name := range names {
		r.PutOnPath(name, script)
	}
	return r
}

func agentJob(name, kind, prompt, more string) string {
	return fmt.Sprintf("[harness.%s]\nharness = %q\nprompt = %q\ntriggers = [\"manual\"]\n%s\n", name, kind, prompt, more)
}

// runAndRecord runs a job whose program is the recorder, and returns that program's argv.
func runAndRecord(r *rig.Rig, name string) []string {
	r.Check(os.RemoveAll(r.Path("calls")))
	r.OK("trigger", name, "--wait")
	return r.Probes("calls", 1)[0].Args()
}

func wantArgv(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("argv %q, want %q", got, want)
	}
}

func wantShown(t *testing.T, out string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Errorf("no %q in:\n%s", text, out)
		}
	}
}

func wantCost(t *testing.T, got *float64, want float64) {
	t.Helper()
	if got == nil {
		t.Errorf("the cost is unknown, want %v", want)
	} else if math.Abs(*got-want) > 1e-8 {
		t.Errorf("the cost is %v, want %v", *got, want)
	}
}

func usageOf(t *testing.T, run rig.Record) rig.Usage {
	t.Helper()
	if run.Usage == nil {
		t.Fatalf("no usage in %+v", run)
	}
	return *run.Usage
}

// checkFailure returns what `check` says of a config that it must refuse.
func checkFailure(t *testing.T, config string) string {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	r.Save(config)
	got := r.Run("check")
	if got.Code != 1 {
		t.Errorf("check: %v", got)
	}
	return got.Stdout + got.Stderr
}

// documentedTOML joins the examples of a page.
func documentedTOML(t *testing.T, page string) string {
	return strings.Join(rig.Examples(t, "docs/"+page, "toml"), "")
}

func TestAgentResidentsRunTheExecutableWithArgs(t *testing.T) {
	executables := map[string]string{"claude-code": "claude", "codex": "codex", "crush": "crush", "pi": "pi", "omp": "omp", "opencode": "opencode"}
	r := stubRig(t, recorder, "claude", "codex", "crush", "pi", "omp", "opencode")
	config := ""
	for kind := range executables {
		config += fmt.Sprintf("[harness.%s]\nharness = %[1]q\nargs = [%[1]q, \"a b\"]\nenabled = true\nrestart = \"no\"\n", kind)
	}
	r.Start(config)
	for _, p := range r.Probes("calls", len(executables)) {
		argv := p.Args()
		wantArgv(t, argv, executables[argv[1]], argv[1], "a b")
	}
}

func TestAgentPromptTooLongForArgvFailsWithAdvice(t *testing.T) {
	r := stubRig(t, recorder, "claude")
	r.Start(agentJob("long", "claude-code", strings.Repeat("word ", 500_000), ""))
	r.OK("trigger", "long")
	wantShown(t, r.WaitRun("long", 1, "failed").Error, "long", "stdin", "file")
}

func TestAgentResidentWhoseCallsFailSaysSoInList(t *testing.T) {
	r := stubRig(t, actor, "pi")
	r.Start("[harness.up]\nharness = \"pi\"\nenabled = true\nargs = [\"refuse '401 expired'; probe await=login; call 1; probe hang\"]")
	r.Eventually("the class in list", func() bool { return strings.Contains(r.OK("list"), "auth") })
	r.KillController()
	waitMetric(r, `harness_session_active{harness="up"}`, "1")
	wantShown(t, r.OK("list"), "running", "auth")
	r.Write("login", "")
	r.Eventually("list to clear", func() bool { return !strings.Contains(r.OK("list"), "auth") })
	waitMetric(r, `harness_model_calls_total{harness="up",outcome="success"}`, "1")
}

func TestAgentResidentIsNotCreditedWithAJobBesideIt(t *testing.T) {
	r := stubRig(t, actor, "pi")
	r.Start("[harness.up]\nharness = \"pi\"\nenabled = true\nargs = [\"call 1; probe await=more; call 2; probe hang\"]\n" +
		agentJob("job", "pi", "call 100", `workdir = "~"`))
	r.Wait("up", "a call", func(h rig.Harness) bool { return h.Usage != nil && h.Usage.ModelCalls == 1 })
	r.OK("trigger", "job", "--wait")
	waitMetric(r, "harness_transcripts_ambiguous_total", "1")
	r.OK("daemon", "restart")
	r.Write("more", "")
	wantCost(t, r.Wait("up", "another call", func(h rig.Harness) bool { return h.Usage != nil && h.Usage.ModelCalls > 1 }).Usage.CostUSD, 3)
}

func TestREQ4AHandBuiltClaudeCodeArgvIsObserved(t *testing.T) {
	r := stubRig(t, `#!/bin/sh
dir=$HOME/.claude/projects/$(printf %s "$PWD" | tr -c A-Za-z0-9 -)
mkdir -p "$dir"
printf '{"type":"assistant","sessionId":"%s","cwd":"%s","timestamp":"%s","message":{"id":"m","model":"m1","content":[{"type":"tool_use","id":"t"}]}}\n' \
	$$ "$PWD" "$(date -u +%FT%T.%3NZ)" >"$dir/$$.jsonl"
`, "claude")
	argv := `argv = ["claude", "-p", "{{prompt}}"]`
	r.Start(agentJob("bound", "command", "go", argv+"\ntranscripts = \"claude-code\"") + agentJob("unbound", "command", "go", argv))
	r.OK("trigger", "bound", "--wait")
	r.OK("trigger", "unbound", "--wait")
	if used := usageOf(t, r.Runs("bound")[0]); used.ToolCalls != 1 || r.Runs("unbound")[0].Usage != nil {
		t.Errorf("usage %+v, and unbound %+v", used, r.Runs("unbound")[0].Usage)
	}
	waitMetric(r, `harness_model_calls_total{harness="bound",outcome="success"}`, "1")
}

func TestREQ4UnknownTranscriptSource(t *testing.T) {
	wantShown(t, checkFailure(t, "[harness.a]\nharness = \"command\"\nargv = [\"x\"]\ntranscripts = \"gemini\""),
		"harness.toml:4:", "claude-code", "crush", "codex", "pi", "omp", "opencode")
}

func TestREQ4TranscriptsOnAnAdapterKind(t *testing.T) {
	wantShown(t, checkFailure(t, "[harness.a]\nharness = \"crush\"\ntranscripts = \"crush\""), "harness.toml:3:", "binds its own source")
}

func TestREQ13OMPOneShotArgv(t *testing.T) {
	r := stubRig(t, recorder, "omp")
	r.Start(agentJob("a", "omp", "fix the build", `model = "openrouter/z-ai/glm-5.3-flash"`))
	wantArgv(t, runAndRecord(r, "a"), "omp", "--print", "--model", "openrouter/z-ai/glm-5.3-flash", "fix the build")
}

func TestREQ13OMPSessionsAreAttributed(t *testing.T) {
	r := stubRig(t, actor, "omp")
	moved := r.Path("elsewhere")
	r.Start(agentJob("usual", "omp", "call 1", "") + agentJob("moved", "omp", "call 1; call 1", fmt.Sprintf("env = { PI_CODING_AGENT_SESSION_DIR = %q }", moved)))
	r.OK("trigger", "usual")
	r.OK("trigger", "moved")
	for i, name := range []string{"usual", "moved"} {
		used := usageOf(t, r.WaitRun(name, 1, "success"))
		if used.ToolCalls != i+1 || !strings.HasPrefix(used.Transcript, []string{r.Path(".omp/agent/sessions"), moved}[i]) {
			t.Errorf("%s has usage %+v", name, used)
		}
		waitMetric(r, fmt.Sprintf("harness_tool_calls_total{harness=%q}", name), strconv.Itoa(i+1))
		wantShown(t, r.OK("describe", name), filepath.Base(used.Transcript))
	}
}

func TestREQ13AutoAcceptIsInert(t *testing.T) {
	r := stubRig(t, recorder, "pi")
	r.Start(agentJob("a", "pi", "go", "auto_accept = true\nmax_turns = 3"))
	wantArgv(t, runAndRecord(r, "a"), "pi", "--print", "go")
}

func TestREQ17AnExistingVerbatimHarnessIsUnaffectedByEvents(t *testing.T) {
	r := stubRig(t, recorder, "claude")
	r.Write("prompt.md", "Review {{event.number}}.\n")
	r.Write("hook.env", "SECRET=a-long-enough-secret\n")
	r.Start(`
[server]
webhook_listen = "127.0.0.1:0"

[webhook.ci]
verify = "bearer"
secret = "${SECRET}"
env_file = "~/hook.env"

[harness.a]
harness = "claude-code"
prompt_file = "~/prompt.md"
triggers = ["webhook.ci"]`)
	byHand := runAndRecord(r, "a")
	wantArgv(t, byHand, "claude", "-p", "--output-format", "stream-json", "--verbose", "Review {{event.number}}.\n")
	req, err := http.NewRequest(http.MethodPost, r.Listener("webhook")+"/hooks/ci", strings.NewReader(`{"number": 7}`))
	r.Check(err)
	req.Header.Set("Authorization", "Bearer a-long-enough-secret")
	resp, err := http.DefaultClient.Do(req)
	r.Check(err)
	resp.Body.Close()
	fired := r.Probes("calls", 2)[1]
	wantArgv(t, fired.Args(), byHand...)
	if fired.Env["HARNESS_RUN_SOURCE"] != "webhook.ci" {
		t.Errorf("the second run's source is %q", fired.Env["HARNESS_RUN_SOURCE"])
	}
}

func TestREQ18NoTerminal(t *testing.T) {
	r := stubRig(t, `#!/bin/sh
for fd in 0 1 2; do [ -t $fd ] && terminals=$terminals$fd; done
exec probe record="$HOME/${0##*/}" -- "$terminals"
`, "claude", "crush")
	r.Start(agentJob("a", "claude-code", "go", `schedule = "@every 1s"`) + agentJob("b", "crush", "go", `schedule = "@every 1s"`))
	for name, terminals := range map[string]string{"claude": "", "crush": "012"} {
		if p := r.Probes(name, 1)[0]; p.TTY != (terminals != "") || p.Args()[0] != terminals {
			t.Errorf("%s: controlling terminal %v, terminal descriptors %q", name, p.TTY, p.Args())
		}
	}
}

func TestREQ18TheStreamIsKeptMaskedAndWhole(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\ncat ~/stdout; printf '\\033[31mfirst complaint\\033[0m\\nsecond complaint\\n' >&2; exit 3", "claude")
	stdout := `{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"curl -H 'Authorization: token abc123' x"}}]}}` + "\n" +
		`{"type":"user","filler":"` + strings.Repeat("x", 5<<20) + `"}` + "\n" + `{"type":"result","num_turns":1}` + "\n"
	r.Write("stdout", stdout)
	r.Start(agentJob("a", "claude-code", "go", ""))
	r.OK("trigger", "a")
	if run := r.WaitRun("a", 1, "failed"); run.ExitCode == nil || *run.ExitCode != 3 {
		t.Errorf("the record is %+v", run)
	}
	path := r.State + "/jobs/a/1.stream.jsonl"
	stream := r.Read(path)
	if stream != strings.Replace(stdout, "abc123", "[REDACTED]", 1) {
		t.Errorf("the stream has %d bytes, and starts %.200s", len(stream), stream)
	}
	for line := range strings.Lines(stream) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %.200s", line)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the stream file: %v, %v", info, err)
	}
	for _, path := range []string{"/jobs/a/1.log", "/logs/a.log"} {
		if log := r.Read(r.State + path); !strings.Contains(log, "first complaint\nsecond complaint\n") || strings.ContainsAny(log, "{\x1b") {
			t.Errorf("%s holds %.200q", path, log)
		}
	}
	wantShown(t, r.OK("logs", "a", "--run", "1"), "→ Bash curl -H 'Authorization: token [REDACTED]' x\n", "✓ done")
}

func TestREQ18NoEmulator(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\nprintf '\\033[2J\\033[5;5Hpainted\\n' >&2; exec probe hang", "claude", "crush")
	r.Start(agentJob("pipes", "claude-code", "go", "") + agentJob("pty", "crush", "go", ""))
	for name, want := range map[string]int{"pipes": http.StatusNotFound, "pty": http.StatusOK} {
		r.OK("trigger", name)
		r.WaitFile(r.State+"/logs/"+name+".log", "painted")
		attachTo(t, r, name).Shows("painted")
		if got, reply := r.API(http.MethodGet, "/v1/harnesses/"+name+"/screen", ""); got != want {
			t.Errorf("the screen of %s: %d %s", name, got, reply)
		}
	}
}

func TestREQ18StopReachesTheGroup(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\nprobe ignore record=\"$HOME/child\" hang & wait", "claude")
	r.Start(agentJob("a", "claude-code", "go", `stop_grace = "300ms"`))
	r.OK("trigger", "a")
	child := r.Probes("child", 1)[0].PID
	r.OK("stop", "a")
	if r.WaitRun("a", 1, "cancelled"); rig.Alive(child) {
		t.Error("the child outlived the run")
	}
}

func TestREQ18TheGroupIsHungUpWhenItsLeaderExits(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\nprobe record=\"$HOME/child\" touch=ready hang & exec probe await=ready", "claude")
	r.Start(agentJob("a", "claude-code", "go", ""))
	r.OK("trigger", "a", "--wait")
	child := r.Probes("child", 1)[0].PID
	r.Eventually("the child to go", func() bool { return !rig.Alive(child) })
}

func TestREQ18KeepRunsPrunesTheStream(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\necho '{}'", "claude")
	r.Start(agentJob("a", "claude-code", "go", "keep_runs = 2"))
	for range 4 {
		r.OK("trigger", "a", "--wait")
	}
	r.Eventually("only the last two streams", func() bool {
		streams, _ := filepath.Glob(r.State + "/jobs/a/*.stream.jsonl")
		return slices.Equal(streams, []string{r.State + "/jobs/a/3.stream.jsonl", r.State + "/jobs/a/4.stream.jsonl"})
	})
}
