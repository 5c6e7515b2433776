package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/schema"
)

func TestEveryAgentKindHasAWholeAdapter(t *testing.T) {
	if len(adapters) != len(schema.AgentKinds) {
		t.Errorf("%d adapters for the kinds %v", len(adapters), schema.AgentKinds)
	}
	for _, kind := range schema.AgentKinds {
		a, ok := For(kind)
		if !ok || (a.files == nil) == (a.database == nil) || a.Structured != (a.stream != nil) || a.Structured != (a.describe != nil) ||
			kind.CanResume() != (a.resume != nil) {
			t.Errorf("%s has the adapter %+v", kind, a)
		}
	}
}

func noRepository() (own, common string) { return "", "" }

func TestOneShotArgv(t *testing.T) {
	const claude = "claude|-p|--output-format|stream-json|--verbose|"
	all := schema.Harness{Model: "m", AutoAccept: true, MaxTurns: 5, Quiet: true, MaxCostUSD: 2}
	own := schema.Harness{AgentArgs: []string{"--tools", "x"}}
	for _, c := range []struct {
		kind         schema.Kind
		h            schema.Harness
		prompt, want string
	}{
		{"claude-code", all, "go", claude + "--model|m|--max-turns|5|--dangerously-skip-permissions|--max-budget-usd|2|go"},
		{"claude-code", schema.Harness{MaxCostUSD: 0.5}, "go", claude + "--max-budget-usd|0.5|go"},
		{"claude-code", own, "go", claude + "--tools|x|--|go"},
		{"codex", all, "go", "codex|exec|--json|--skip-git-repo-check|--model|m|--sandbox|workspace-write|go"},
		{"codex", schema.Harness{}, "review", "codex|exec|--json|--skip-git-repo-check|--|review"},
		{"crush", all, "- a list", "crush|run|--quiet|--model|m|--|- a list"},
		{"crush", schema.Harness{}, "go", "crush|run|go"},
		{"omp", all, "---\nx", "omp|--print|--model|m|--|---\nx"},
		{"omp", schema.Harness{}, "commit", "omp|--print|--|commit"},
		{"opencode", all, "go", "opencode|run|--dir|/w|--model|m|--auto|go"},
		{"pi", all, "---\nx", "pi|--print|--model|m|\n---\nx"},
		{"pi", own, "@file", "pi|--print|--tools|x|\n@file"},
		{"pi", own, "go", "pi|--print|--tools|x|go"},
	} {
		a, _ := For(c.kind)
		if got := strings.Join(a.OneShot(Invocation{Harness: &c.h, Workdir: "/w", GitDirs: noRepository}, c.prompt), "|"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestLocateFollowsEachCLIsOwnSettings(t *testing.T) {
	home := resolve(t.TempDir())
	must(t, os.MkdirAll(home+"/repo/.crush", 0o700))
	must(t, os.MkdirAll(home+"/repo/.git", 0o700))
	must(t, os.MkdirAll(home+"/moved/omp", 0o700))
	for _, c := range []struct {
		kind            schema.Kind
		env, args, want string
	}{
		{"claude-code", "", "", ".claude/projects"},
		{"claude-code", "CLAUDE_CONFIG_DIR=~/c", "", "c/projects"},
		{"codex", "CODEX_HOME=c", "", "repo/sub/c/sessions"},
		{"crush", "", "", "repo/.crush/crush.db"},
		{"crush", "", "-D ../d", "repo/d/crush.db"},
		{"pi", "PI_CODING_AGENT_DIR=~/p", "", "p/sessions"},
		{"pi", "PI_CODING_AGENT_DIR=~/p", "--agent-dir ~/q", "q/sessions"},
		{"pi", "PI_CODING_AGENT_SESSION_DIR=~/p", "--session-dir=~/s", "s"},
		{"omp", "XDG_DATA_HOME=~/unused", "", ".omp/agent/sessions"},
		{"omp", "XDG_DATA_HOME=~/moved", "", "moved/omp/sessions"},
		{"omp", "OMP_PROFILE=work", "", ".omp/profiles/work/agent/sessions"},
		{"opencode", "XDG_DATA_HOME=~/x", "", "x/opencode/opencode.db"},
		{"opencode", "OPENCODE_DB=~/my.db", "", "my.db"},
	} {
		env := []string{"HOME=/overridden", "HOME=" + home, strings.Replace(c.env, "~", home, 1)}
		s := Locate(&schema.Harness{Kind: c.kind, Args: strings.Fields(c.args)}, home+"/repo/sub", env, "", time.Now())
		if s.Root != filepath.Join(home, c.want) {
			t.Errorf("%+v: the root is %s", c, s.Root)
		}
	}
	if s := Locate(&schema.Harness{Kind: "omp"}, home, []string{"HOME=" + home}, "", time.Now()); s.Workdir != resolve("/tmp") {
		t.Errorf("omp started in home works in %s", s.Workdir)
	}
}

func TestFailuresAreClassed(t *testing.T) {
	at := time.Date(2027, 1, 2, 14, 6, 0, 0, time.UTC)
	for _, c := range []struct {
		status  int64
		message string
		class   Class
		wait    time.Duration
	}{
		{401, "no quota here", Auth, 0},
		{0, "unexpected status 401 Unauthorized: no, url: http://127.0.0.1:429/v1", Auth, 0},
		{0, "Not logged in · Please run /login", Auth, 0},
		{400, "Your credit balance is too low", Quota, 0},
		{0, "Too Many Requests: no", Quota, 0},
		{429, "429 no retry-after-ms=7200000\nno", Quota, 2 * time.Hour},
		{0, "429 Rate limit reached. Please try again in 1m30.5s.", Quota, 90500 * time.Millisecond},
		{0, "You have hit your usage limit (plus plan). Try again in ~45 min.", Quota, 45 * time.Minute},
		{0, "usage limit; try again in 2 days 3 hours", Quota, 51 * time.Hour},
		{0, "You’ve hit your usage limit. Upgrade, or try again at 4:06 PM.", Quota, 121 * time.Minute},
		{0, "You’ve hit your usage limit. Try again at Jan 3rd, 2027 2:05 PM.", Quota, 24 * time.Hour},
		{504, "", Timeout, 0},
		{0, "Request timed out.", Timeout, 0},
		{0, "Connection error.", Transport, 0},
		{0, "dial tcp 127.0.0.1:401: refused", Transport, 0},
		{529, "Overloaded; try again in 5s", Other, 0},
		{400, "bad timeout parameter", Other, 0},
	} {
		f := codexFailure(&tally{zone: time.UTC}, at, c.status, c.message)
		if f.Class != c.class || !f.ResetAt.Equal(after(at, c.wait)) {
			t.Errorf("%d %q gives %+v", c.status, c.message, f)
		}
	}
}

func TestDescribe(t *testing.T) {
	for name, want := range map[string][]string{
		"claude": {"✗ 429 rate_limit; retry 1 of 10", "Looking.", "Then fixing.", "→ Bash make test", "✗ Needs approval.", "✓ done, turns: 1, cost: $0.2500, tools denied: 1"},
		"codex":  {"✗ Reconnecting... 1/5 (unexpected status 503)", "→ shell make test", "✗ failed, exit 2: no rule", "→ edit a.go b.go", "Fixed.", "✓ done, tokens: 130 in, 20 out"},
	} {
		var got []string
		for line := range strings.Lines(fixture(t, name+".stream.jsonl")) {
			got = append(got, Describe([]byte(line))...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %q", name, got)
		}
	}
	for _, line := range []string{"plain text", `{"type":"of no CLI"}`} {
		if got := Describe([]byte(line)); !slices.Equal(got, []string{line}) {
			t.Errorf("%q gives %q", line, got)
		}
	}
}
