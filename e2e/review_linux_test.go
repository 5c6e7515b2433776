package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"harness/e2e/mock"
)

// The real claude shows that the recipe's flags let it run gh, and that a
// replaced review, which reports no cost, does not leave the job held.
func TestRealClaudeFollowsTheReviewRecipe(t *testing.T) {
	if os.Getenv(agentsVariable) == "" {
		t.Skipf("needs the agent CLIs: run .ci/install-agents DIR, and set %s=DIR", agentsVariable)
	}
	if os.Getenv(isolatedVariable) == "" {
		t.Parallel()
		rerunIsolated(t)
		return
	}
	raiseLoopback(t)
	pullURL := regexp.MustCompile(`https://git\.example/\S+/pulls/\d+`)
	r, _ := realRig(t, "claude", func(req mock.Request) mock.Reply {
		return mock.RunThenSay(req, "gh pr comment "+pullURL.FindString(strings.Join(req.Texts, " "))+" --body Fine", "Reviewed.")
	})
	followReviewRecipe(t, r)
	for _, run := range r.Runs("") {
		if used := usageOf(t, run); used.CostUSD == nil || used.DeniedTools > 0 {
			t.Errorf("run %d of %s has the usage %+v", run.RunID, run.Harness, used)
		}
	}
}
