package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"harness/e2e/mock"
	"harness/e2e/rig"
)

const (
	agentsVariable   = "HARNESS_TEST_AGENTS"
	isolatedVariable = "HARNESS_TEST_ISOLATED"
)

// realAgent is what differs between the CLIs.
type realAgent struct {
	kind, executable string
	// model is as config spells it, and asked as the server sees it.
	model, asked string
	// arrives gives a prompt as the model gets it, where that differs.
	arrives          func(prompt string) string
	tokens, cost     bool
	tellsOfResetTime bool
}

var realAgents = []realAgent{
	{kind: "opencode", executable: "opencode", model: "mock/chosen", asked: "chosen", tokens: true, cost: true,
		arrives: func(p string) string { return `"` + strings.ReplaceAll(p, `"`, `\"`) + `"` }},
	{kind: "crush", executable: "crush", model: "mock/chosen", asked: "chosen", cost: true},
	{kind: "omp", executable: "omp", model: "mock/chosen", asked: "chosen", tokens: true, cost: true, tellsOfResetTime: true},
	{kind: "pi", executable: "pi", model: "mock/chosen", asked: "chosen", tokens: true, cost: true},
	{kind: "claude-code", executable: "claude", model: "claude-sonnet-4-5", asked: "claude-sonnet-4-5", tokens: true, cost: true, tellsOfResetTime: true},
	{kind: "codex", executable: "codex", model: "chosen", asked: "chosen", tokens: true, tellsOfResetTime: true},
}

// isolateWithAgents reports whether the test is in a network namespace with only loopback. If not, it has rerun it in one.
func isolateWithAgents(t *testing.T) bool {
	if os.Getenv(agentsVariable) == "" {
		t.Skipf("needs the agent CLIs: run .ci/install-agents DIR, and set %s=DIR", agentsVariable)
	}
	t.Parallel()
	if os.Getenv(isolatedVariable) == "" {
		rerunIsolated(t)
		return false
	}
	raiseLoopback(t)
	return true
}

// TestRealAgents runs the real CLIs under the real daemon, against the mock model server.
func TestRealAgents(t *testing.T) {
	if !isolateWithAgents(t) {
		return
	}
	for _, a := range realAgents {
		t.Run(a.kind, func(t *testing.T) { realOneShots(t, a) })
		if a.kind == "claude-code" || a.kind == "codex" {
			t.Run(a.kind+"_parallel_and_denied", func(t *testing.T) { realParallelRuns(t, a) })
			t.Run(a.kind+"_attach", func(t *testing.T) { realAttach(t, a) })
		}
	}
	t.Run("claude-code_sub-agent", func(t *testing.T) { realSubAgent(t, "claude-code", "claude", "Agent", "general-purpose") })
	t.Run("opencode_sub-agent", func(t *testing.T) { realSubAgent(t, "opencode", "opencode", "task", "general") })
	t.Run("claude-code_cost_cap_and_resume", realClaudeCost)
	t.Run("REQ4_a_hand-built_Claude_Code_argv_is_observed", realHandBuiltClaude)
	t.Run("documented_pi_command", realDocumentedPi)
	t.Run("documented_loop", realDocumentedLoop)
}

// usageLimit is a 429 that tells each CLI, in its provider's way, when the limit ends.
func usageLimit(a realAgent, reset time.Time) mock.Reply {
	reply := mock.Reply{Status: http.StatusTooManyRequests, Header: http.Header{}}
	switch a.kind {
	case "claude-code":
		reply.Header.Set("anthropic-ratelimit-unified-status", "rejected")
		reply.Header.Set("anthropic-ratelimit-unified-representative-claim", "five_hour")
		reply.Header.Set("anthropic-ratelimit-unified-reset", strconv.FormatInt(reset.Unix(), 10))
	case "codex":
		reply.Error = map[string]any{"type": "usage_limit_reached", "resets_at": reset.Unix()}
	case "omp":
		reply.Header.Set("retry-after", strconv.Itoa(int(time.Until(reset).Seconds())))
	default:
		reply.Header.Set("retry-after-ms", "1") // or they would take long to give up
	}
	return reply
}

func realOneShots(t *testing.T, a realAgent) {
	const (
		quoted = "Say 'this' and \"that\",\nfor $HOME and $(id); `x` \\ café"
		dashes = "---\ntitle: front matter\n---\n- do nothing"
	)
	reset := time.Now().Add(26 * time.Hour)
	r, model := realRig(t, a.executable, func(req mock.Request) mock.Reply {
		switch {
		case req.Says("expired login"):
			return mock.Reply{Status: http.StatusUnauthorized}
		case req.Says("spent allowance") && req.Shell != "":
			return usageLimit(a, reset)
		case req.Says("front matter"):
			return mock.Reply{Text: "Nothing done."}
		}
		return mock.RunThenSay(req, "pwd -P > where; env > tool.env", "All done.")
	})
	r.Write("my repo.v1/README", "")
	r.Check(os.Symlink("my repo.v1", r.Path("link")))
	r.Start(agentJob("quoted", a.kind, quoted, fmt.Sprintf("model = %q\nauto_accept = true\nworkdir = \"~/link\"", a.model)) +
		agentJob("dashes", a.kind, dashes, "") + agentJob("auth", a.kind, "an expired login", "") +
		agentJob("quota", a.kind, "a spent allowance", `env = { TZ = "Asia/Kolkata" }`))

	// The first run of a CLI sets its home up, so it goes alone.
	r.OK("trigger", "quoted")
	used := usageOf(t, r.WaitRun("quoted", 1, "success"))
	for _, name := range []string{"dashes", "auth", "quota"} {
		r.OK("trigger", name)
	}
	if got := r.Read("link/where"); got != r.Path("my repo.v1")+"\n" {
		t.Errorf("the tool ran in %q", got)
	}
	wantMarksDropped(t, r, linesOf(r, "link/tool.env"))
	if used.ModelCalls != 2 || used.ToolCalls != 1 || used.DeniedTools != 0 || !r.Exists(used.Transcript) || (used.CostUSD != nil) != a.cost {
		t.Errorf("usage %+v", used)
	}
	if got := used.Tokens; a.tokens != (got != nil) ||
		a.tokens && (got["input"] != 2*mock.InputTokens || got["output"] != 2*mock.OutputTokens || got["cache_read"] != 2*mock.CachedTokens) {
		t.Errorf("tokens %v", got)
	}
	if log := r.OK("logs", "quoted", "--run", "1"); !strings.Contains(log, "All done.") || strings.Contains(log, `"type"`) {
		t.Errorf("the log is not for people:\n%s", log)
	}
	if used := usageOf(t, r.WaitRun("dashes", 1, "success")); used.ModelCalls != 1 || used.ToolCalls != 0 {
		t.Errorf("the run with no tool call has usage %+v", used)
	}
	for prompt, chosen := range map[string]bool{quoted: true, dashes: false} {
		if a.arrives != nil {
			prompt = a.arrives(prompt)
		}
		if !slices.ContainsFunc(model.Requests(), func(req mock.Request) bool {
			return req.Shell != "" && req.Says(prompt) && (req.Model == a.asked) == chosen
		}) {
			t.Errorf("the right model was not asked %q", prompt)
		}
	}

	for _, class := range []string{"auth", "quota"} {
		used := usageOf(t, r.WaitRun(class, 1, "failed"))
		if used.ModelCalls != 0 || len(used.ModelErrors) != 1 || used.ModelErrors[class] == 0 {
			t.Errorf("%s: usage %+v", class, used)
		}
	}
	until := r.Wait("quota", "a wait", func(h rig.Harness) bool { return !h.WaitingUntil.IsZero() }).WaitingUntil
	if a.tellsOfResetTime && until.Sub(reset).Abs() > 2*time.Minute {
		t.Errorf("it waits until %v, and the limit ends at %v", until, reset)
	}
	for _, series := range []string{"harness_transcripts_ambiguous_total", "harness_transcript_errors_total"} {
		if got := r.Metric(series); got != "0" {
			t.Errorf("%s is %s", series, got)
		}
	}
}

// realParallelRuns holds run 1 in its tool call until run 2, in the same directory, is in its own.
func realParallelRuns(t *testing.T, a realAgent) {
	r, _ := realRig(t, a.executable, func(req mock.Request) mock.Reply {
		switch {
		case req.Says("not allowed"):
			return mock.RunThenSay(req, "echo no > forbidden", "It was refused.")
		case req.Says("run 2") && req.Results == 1:
			return mock.Reply{Command: "true"}
		}
		return mock.RunThenSay(req, rig.Bin(t)+"/probe touch=began-$HARNESS_RUN_ID await=began-1 await=began-2", "All done.")
	})
	r.Write("repo/README", "")
	r.Start(fmt.Sprintf(`
[harness.twins]
harness = %q
prompt_template = "This is run {{run.id}}."
triggers = ["manual"]
workdir = "~/repo"
auto_accept = true
max_parallel = 2
`, a.kind) + agentJob("denied", a.kind, "Do what is not allowed.", fmt.Sprintf("workdir = \"~/repo\"\nmodel = %q", a.model)))
	r.OK("trigger", "twins")
	r.WaitFile("repo/began-1", "")
	r.KillController()
	r.OK("trigger", "twins")
	for id := 1; id <= 2; id++ {
		if used := usageOf(t, r.WaitRun("twins", id, "success")); used.ToolCalls != id || used.ModelCalls != id+1 {
			t.Errorf("run %d has usage %+v", id, used)
		}
	}
	r.OK("trigger", "denied")
	if used := usageOf(t, r.WaitRun("denied", 1, "needs_human")); used.DeniedTools != 1 || r.Exists("repo/forbidden") {
		t.Errorf("usage %+v", used)
	}
	wantShown(t, r.OK("runs", "denied"), "1 tool call denied")
}

func realSubAgent(t *testing.T, kind, executable, tool, helper string) {
	r, model := realRig(t, executable, func(req mock.Request) mock.Reply {
		if req.Says("Delegate") && req.Shell != "" && req.Results == 0 {
			return mock.Reply{Tool: tool, Arguments: map[string]any{"description": "a part", "prompt": "Do a part.", "subagent_type": helper}}
		}
		return mock.RunThenSay(req, "true", "All done.")
	})
	r.Start(agentJob("a", kind, "Delegate this.", "auto_accept = true"))
	r.OK("trigger", "a")
	used := usageOf(t, r.WaitRun("a", 1, "success"))
	calls := len(slices.DeleteFunc(model.Requests(), func(req mock.Request) bool { return req.Shell == "" }))
	if used.ToolCalls != 2 || used.ModelCalls != calls || used.Tokens["output"] != calls*mock.OutputTokens || used.CostUSD == nil {
		t.Errorf("%d calls gave usage %+v", calls, used)
	}
}

func realClaudeCost(t *testing.T) {
	r, _ := realRig(t, "claude", func(req mock.Request) mock.Reply {
		if req.Says("for ever") {
			return mock.Reply{Command: "true"}
		}
		return mock.Reply{Text: "Hello."}
	})
	r.Start(agentJob("capped", "claude-code", "Go on for ever.", "model = \"claude-sonnet-4-5\"\nmax_cost_usd = 0.001") +
		agentJob("resumed", "claude-code", "Hello.", `agent_args = ["--continue"]`) +
		agentJob("foreign", "claude-code", "Hello.", `model = "free"`))
	r.OK("trigger", "capped")
	if used := usageOf(t, r.WaitRun("capped", 1, "budget_exceeded")); used.ModelCalls != 2 {
		t.Errorf("usage %+v", used)
	}
	r.OK("trigger", "foreign")
	if used := usageOf(t, r.WaitRun("foreign", 1, "success")); used.CostUSD != nil {
		t.Errorf("claude's guess at a price was believed: %v", *used.CostUSD)
	}
	r.OK("trigger", "resumed")
	r.OK("trigger", "resumed")
	first, second := usageOf(t, r.WaitRun("resumed", 1, "success")), usageOf(t, r.WaitRun("resumed", 2, "success"))
	if first.CostUSD == nil || first.Transcript != second.Transcript || second.ModelCalls != 1 || second.Tokens["input"] != mock.InputTokens {
		t.Fatalf("usage %+v, and then %+v", first, second)
	}
	wantCost(t, second.CostUSD, *first.CostUSD)
}

func realHandBuiltClaude(t *testing.T) {
	r, _ := realRig(t, "claude", func(req mock.Request) mock.Reply { return mock.RunThenSay(req, "true", "All done.") })
	r.Start(agentJob("own", "command", "Hello.", `argv = ["claude", "-p", "{{prompt}}"]`+"\ntranscripts = \"claude-code\""))
	r.OK("trigger", "own")
	if used := usageOf(t, r.WaitRun("own", 1, "success")); used.ToolCalls != 1 || used.CostUSD == nil {
		t.Errorf("usage %+v", used)
	}
	waitMetric(r, `harness_model_calls_total{harness="own",outcome="success"}`, "2")
}

func realDocumentedPi(t *testing.T) {
	r, model := realRig(t, "pi", func(req mock.Request) mock.Reply { return mock.RunThenSay(req, "true", "All done.") })
	r.Write("src/shop/main.c", "")
	r.Start(documentedTOML(t, "agents.md"))
	r.OK("trigger", "pi-reader")
	if used := usageOf(t, r.WaitRun("pi-reader", 1, "success")); used.ToolCalls != 1 || !model.Requests()[0].Says("Fix the failing test.") {
		t.Errorf("usage %+v", used)
	}
}

// realDocumentedLoop has the agent fail once, and then find the answer in the verifier's output.
func realDocumentedLoop(t *testing.T) {
	r, _ := realRig(t, "opencode", func(req mock.Request) mock.Reply {
		command := "echo 41 > answer"
		if req.Says(".event.json") {
			words := strings.Fields(strings.Trim(req.Texts[0], `"`))
			command = `sed -n 's/^wanted //p' "$(sed -n 's/.*"output": *"\([^"]*\)".*/\1/p' ` + words[len(words)-1] + `)" > answer`
		}
		return mock.RunThenSay(req, command, "Done.")
	})
	loopRepository(r, "grep -qx 42 answer || { echo wanted 42; exit 1; }")
	r.Start(documentedTOML(t, "loops.md"))
	r.OK("trigger", "implement")
	r.WaitRun("verify", 1, "failed")
	last := r.WaitRun("verify", 2, "success")
	if last.Iteration != 2 || r.Read(last.Worktree+"/answer") != "42\n" || r.Exists("src/app/answer") {
		t.Errorf("the last run is %+v", last)
	}
	for _, run := range r.Runs("implement") {
		if run.RunID > 2 || usageOf(t, run).ToolCalls != 1 || run.Worktree != last.Worktree {
			t.Errorf("run %+v", run)
		}
	}
}

func realAttach(t *testing.T, a realAgent) {
	r, _ := realRig(t, a.executable, func(req mock.Request) mock.Reply {
		switch {
		case req.Says("third question"):
			return mock.Reply{Status: http.StatusUnauthorized}
		case req.Says("second question"):
			return mock.Reply{Text: "The second answer."}
		}
		return mock.Reply{Text: "The first answer."}
	})
	repo := filepath.Dir(r.Write("repo/README", ""))
	r.Write(".claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [%q]},
		"projects": {%q: {"hasTrustDialogAccepted": true}}}`, mock.Key, repo))
	r.Write(".codex/config.toml", r.Read(".codex/config.toml")+fmt.Sprintf("\n[projects.%q]\ntrust_level = \"trusted\"\n", repo))
	// The rig's emulator takes a byte of the "✳" in claude's window title for the title's end.
	r.Env = append(r.Env, "CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1")
	r.Start(fmt.Sprintf("[harness.app]\nharness = %q\nargs = [\"--model\", %q]\nworkdir = \"~/repo\"\nenabled = true", a.kind, a.model))
	pid := r.WaitState("app", "running").PID
	ask := func(tty *rig.Terminal, question string) {
		tty.Type("\x1b[200~" + question + "\x1b[201~")
		tty.Shows(question)
		tty.Type("\r")
	}

	tty := attachTo(t, r, "app")
	tty.Shows("~/repo")
	ask(tty, "the first question")
	tty.Shows("The first answer.")
	tty.Type(detachKey)
	tty.Wait()
	r.OK("daemon", "restart")

	tty = attachTo(t, r, "app")
	tty.Until("the conversation, once", func(screen string) bool {
		return strings.Contains(screen, "the first question") && strings.Count(screen, "The first answer.") == 1
	})
	ask(tty, "the second question")
	tty.Shows("The second answer.")
	r.Wait("app", "its calls", func(h rig.Harness) bool { return h.Usage != nil && h.Usage.ModelCalls == 2 })
	ask(tty, "the third question")
	r.Eventually("list to show the failing calls", func() bool { return strings.Contains(r.OK("list"), "auth") })
	if h := r.Get("app"); h.PID != pid || h.State != "running" {
		t.Errorf("the agent did not stay up: %+v", h)
	}
	wantShown(t, r.OK("logs", "app", "--lines", "-1"), "The first answer.", "The second answer.")
}
