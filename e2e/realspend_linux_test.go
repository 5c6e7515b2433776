package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"harness/e2e/mock"
	"harness/e2e/rig"
)

// realSpender is what differs between the CLIs under a cap.
type realSpender struct {
	kind, executable, model string
	// run and resume are shell commands that take a prompt. resume goes on with the directory's last session.
	run, resume string
	// fullContext is the input at which the CLI compacts its conversation.
	fullContext int
	// unrecorded is in the prompt of the calls of which the CLI keeps no record.
	unrecorded string
}

var realSpenders = []realSpender{
	{kind: "opencode", executable: "opencode", model: "mock/chosen", run: "opencode run", resume: "opencode run --continue",
		fullContext: 199_000, unrecorded: "Generate a title"},
	{kind: "crush", executable: "crush", model: "mock/chosen", run: "crush run --quiet", fullContext: 195_000},
	{kind: "omp", executable: "omp", model: "mock/chosen", run: "omp --print", resume: "omp --print --continue",
		fullContext: 125_000, unrecorded: "17 times 23"},
	{kind: "pi", executable: "pi", model: "mock/chosen", run: "pi --print", resume: "pi --print --continue", fullContext: 125_000},
	{kind: "claude-code", executable: "claude", model: "claude-sonnet-4-5", run: "claude -p --model claude-sonnet-4-5",
		resume: "claude -p --model claude-sonnet-4-5 --continue", fullContext: 190_000},
	{kind: "codex", executable: "codex", model: "chosen", run: "codex exec --skip-git-repo-check",
		resume: "codex exec --skip-git-repo-check resume --last", fullContext: 300_000},
}

// cachePrices is what a million cached tokens cost. crush, and [price] with no cache_read, take them for input.
var cachePrices = map[string]float64{"claude-code": 0.3, "crush": mock.InputPrice, "codex": mock.InputPrice}

// codexPrices is needed because codex reports no cost.
var codexPrices = fmt.Sprintf("[price.chosen]\ninput = %d\noutput = %d\n[price.usual]\ninput = %[1]d\noutput = %[2]d\n", mock.InputPrice, mock.OutputPrice)

// TestRealSpending compares what the daemon counts with what the mock model server has served.
func TestRealSpending(t *testing.T) {
	if !isolateWithAgents(t) {
		return
	}
	for _, a := range realSpenders {
		t.Run(a.kind, func(t *testing.T) { realSpending(t, a) })
	}
	t.Run("claude-code_alias_and_steps", realClaudeAliasAndSteps)
	t.Run("pi_agent-dir", realPiAgentDir)
	t.Run("crush_no_price", realCrushWithoutPrice)
}

// served adds up the mock's answers.
type served struct {
	mu               sync.Mutex
	calls, moreInput int
}

func (s *served) add(reply mock.Reply) mock.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	s.moreInput += reply.MoreInput
	return reply
}

// wantCounted compares a run's usage with what was served since the last comparison, and returns the number of calls.
func (s *served) wantCounted(t *testing.T, kind string, run rig.Record) int {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	input, output, cached := calls*mock.InputTokens+s.moreInput, calls*mock.OutputTokens, calls*mock.CachedTokens
	s.calls, s.moreInput = 0, 0
	used := usageOf(t, run)
	if got := used.Tokens; kind != "crush" && (got["input"] != input || got["output"] != output || got["cache_read"] != cached) {
		t.Errorf("%d calls were served, with %d tokens of input; counted: %+v", calls, input, used)
	}
	cost := float64(input*mock.InputPrice+output*mock.OutputPrice) + float64(cached)*cachePrices[kind]
	wantCost(t, used.CostUSD, cost/1e6)
	return calls
}

func realSpending(t *testing.T, a realSpender) {
	var bill served
	var filled sync.Once
	r, model := realRig(t, a.executable, func(req mock.Request) mock.Reply {
		reply := mock.Reply{Text: "All done."}
		switch {
		case req.Shell == "" && a.unrecorded != "" && req.Says(a.unrecorded):
			return reply
		case req.Shell != "" && req.Says("without end"):
			reply = mock.Reply{Command: fmt.Sprint("sleep 0.1; echo ", req.Results)}
		case req.Shell != "" && req.Says("Fill the context"):
			filled.Do(func() { reply = mock.Reply{Command: "seq 3000", MoreInput: a.fullContext} })
		}
		return bill.add(reply)
	})
	r.Write("elsewhere/README", "")
	r.Write(".pi/agent/settings.json", strings.Replace(r.Read(".pi/agent/settings.json"), "{", `{"compaction":{"keepRecentTokens":1},`, 1))
	r.Write(".omp/agent/config.yml", strings.Replace(r.Read(".omp/agent/config.yml"), "{", `{"compaction":{"keepRecentTokens":1,"methodOrder":["soft"]},`, 1))
	opencode := ".config/opencode/opencode.json"
	r.Write(opencode, strings.Replace(r.Read(opencode), `"chosen":{`, `"chosen":{"limit":{"context":200000,"output":4096},`, 1))
	keys := fmt.Sprintf("model = %q\nauto_accept = true\n", a.model)
	r.Start(codexPrices + agentJob("long", a.kind, "Fill the context.", keys+"max_cost_usd = 10") +
		wrapperJob("moves", a.kind, "cd ~/elsewhere && "+a.run+" Hello.", "max_cost_usd = 10") +
		wrapperJob("resumes", a.kind, "cd ~/elsewhere && "+a.resume+" Again.", "max_cost_usd = 10") +
		agentJob("endless", a.kind, "Go on without end.", keys+"max_cost_usd = 0.002"))

	r.OK("trigger", "long")
	bill.wantCounted(t, a.kind, r.WaitRun("long", 1, "success"))
	compacted := false
	for _, req := range model.Requests() {
		compacted = compacted || req.Says("ummar") && !req.Says("Generate a")
	}
	if !compacted {
		t.Errorf("none of %d calls was for a summary", len(model.Requests()))
	}
	r.OK("trigger", "moves")
	bill.wantCounted(t, a.kind, r.WaitRun("moves", 1, "success"))
	if a.resume != "" {
		r.OK("trigger", "resumes")
		bill.wantCounted(t, a.kind, r.WaitRun("resumes", 1, "success"))
	}
	r.OK("trigger", "endless")
	wantShown(t, r.WaitRun("endless", 1, "budget_exceeded").Error, "max_cost_usd")
}

func realClaudeAliasAndSteps(t *testing.T) {
	var bill served
	r, _ := realRig(t, "claude", func(req mock.Request) mock.Reply {
		if req.Says("without end") {
			return mock.Reply{Command: "true"}
		}
		return bill.add(mock.Reply{Text: "All done."})
	})
	r.Write("elsewhere/README", "")
	// By its path, as a script written for cron has it.
	claude := filepath.Join(os.Getenv(agentsVariable), "bin", "claude") + " -p --model claude-sonnet-4-5 Hello."
	r.Start(agentJob("steps", "claude-code", "Hello.", fmt.Sprintf(
		"model = \"claude-sonnet-4-5\"\nmax_cost_usd = 10\npre_run = [\"sh\", \"-c\", %q]\nsuccess_check = [\"sh\", \"-c\", %q]", claude, "cd ~/elsewhere; "+claude)) +
		agentJob("alias", "claude-code", "Go on without end.", "model = \"best\"\nmax_cost_usd = 0.002"))
	r.OK("trigger", "steps")
	if calls := bill.wantCounted(t, "claude-code", r.WaitRun("steps", 1, "success")); calls != 3 {
		t.Errorf("the three steps made %d calls", calls)
	}
	r.OK("trigger", "alias")
	wantShown(t, r.WaitRun("alias", 1, "budget_exceeded").Error, "max_cost_usd")
}

func realPiAgentDir(t *testing.T) {
	var bill served
	r, _ := realRig(t, "pi", func(mock.Request) mock.Reply { return bill.add(mock.Reply{Text: "All done."}) })
	for _, name := range []string{"models.json", "settings.json"} {
		r.Write("other/"+name, r.Read(".pi/agent/"+name))
	}
	r.Start(agentJob("flag", "pi", "Hello.", fmt.Sprintf("max_cost_usd = 10\nagent_args = [\"--agent-dir\", %q]", r.Path("other"))) +
		wrapperJob("variable", "pi", "PI_CODING_AGENT_DIR=~/other pi --print Hello.", "max_cost_usd = 10") +
		wrapperJob("off", "pi", "pi --print --no-session Hello.", "max_cost_usd = 10"))
	for _, name := range []string{"flag", "variable"} {
		r.OK("trigger", name)
		bill.wantCounted(t, "pi", r.WaitRun(name, 1, "success"))
	}
	r.OK("trigger", "off")
	wantShown(t, r.WaitRun("off", 1, "budget_exceeded").Error, "transcript was not found")
}

func realCrushWithoutPrice(t *testing.T) {
	r, _ := realRig(t, "crush", func(req mock.Request) mock.Reply {
		if req.Shell == "" {
			return mock.Reply{Text: "A title"}
		}
		return mock.Reply{Command: fmt.Sprint("sleep 0.1; echo ", req.Results)}
	})
	// Some releases use this directory above the workdir, and others make their own.
	r.Write(".crush/README", "")
	config := ".config/crush/crush.json"
	r.Write(config, strings.ReplaceAll(r.Read(config), `"model":"usual"`, `"model":"free"`))
	r.Start(agentJob("a", "crush", "Go on without end.", "max_cost_usd = 10"))
	r.OK("trigger", "a")
	wantShown(t, r.WaitRun("a", 1, "budget_exceeded").Error, "cost_per_1m_in")
}
