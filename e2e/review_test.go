package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// documentedHooks returns a page's first config, on a free port.
func documentedHooks(t *testing.T, page string) string {
	return strings.Replace(rig.Examples(t, page, "toml")[0], ":8787", ":0", 1)
}

func besideConfig(r *rig.Rig, name string) string { return filepath.Join(filepath.Dir(r.Config), name) }

// chatURL accepts any alert.
func chatURL(t *testing.T) string {
	chat := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(chat.Close)
	return chat.URL
}

func TestDocumentedPullRequestReview(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.PutOnPath("claude", `#!/bin/sh
for prompt; do :; done
gh pr comment "$(echo "$prompt" | grep -o 'https://[^ ]*[0-9]')" || exit
echo '{"type":"result","session_id":"'$$'","total_cost_usd":0.01,"modelUsage":{"claude-sonnet-4-5":{"inputTokens":1000}}}'
`)
	followReviewRecipe(t, r)
}

// followReviewRecipe needs a claude that runs `gh pr comment URL` for the URL in its prompt.
func followReviewRecipe(t *testing.T, r *rig.Rig) {
	r.PutOnPath("gh", fmt.Sprintf("#!/bin/sh\nexec probe record=%s await=%s -- \"$@\"\n", r.Path("gh"), r.Path("gate")))
	r.Commit("upstream", "README", "main")
	r.Git(".", "clone", "--quiet", "upstream", "src/shop")
	head := r.Commit("upstream", "README", "proposed")
	r.Write(besideConfig(r, "hooks.env"), "HOOK_SECRET="+forgeSecret+"\nSLACK_WEBHOOK_URL="+chatURL(t))
	r.Write(besideConfig(r, "reviewer.env"), "GH_TOKEN=reviewer-token")
	f := forgeOn(t, r, "github")
	f.start(documentedHooks(t, "docs/pull-request-review.md"))
	f.url = strings.TrimSuffix(f.url, "ci") + "github"
	if warnings := r.Daemon().ConfigWarnings; len(warnings) > 0 {
		t.Errorf("the recipe has warnings: %v", warnings)
	}

	for _, change := range [][]string{{`"draft":false`, `"draft":true`}, {"Alice", "renovate[bot]"}, {"opened", "labeled"}, {`7,"full_name":"stump.wtf`, `8,"full_name":"stranger`}} {
		f.want(f.request("pull_request", "", pullRequest(9, change...)), http.StatusAccepted, "ignored")
	}
	f.fire("pull_request", pullRequest(1))
	f.fire("pull_request", pullRequest(1, "stump.wtf/harness", "acme/shop", forgeSHA, head))
	r.Probes("gh", 2)
	r.KillController()
	f.client.CloseIdleConnections()
	f.fire("pull_request", pullRequest(1, "opened", "synchronize"))
	r.WaitRun("review", 1, "replaced")
	calls := r.Probes("gh", 3)
	r.Write("gate", "")
	r.WaitRun("review", 2, "success")
	shop := r.WaitRun("review-shop", 1, "success")

	var urls []string
	for _, call := range calls {
		urls = append(urls, call.Args()[2])
		if call.Env["GH_TOKEN"] != "reviewer-token" || call.Env["HOOK_SECRET"] != "" {
			t.Errorf("gh has the environment %v", call.Env)
		}
	}
	slices.Sort(urls)
	if want := []string{"https://git.example/acme/shop/pulls/1", "https://git.example/stump.wtf/harness/pulls/1"}; !slices.Equal(slices.Compact(urls), want) {
		t.Errorf("the comments went to %q", urls)
	}
	if r.Read(shop.Worktree+"/README") != "proposed" || r.Read("src/shop/README") != "main" || len(r.Runs("")) != 3 {
		t.Errorf("want the pull request in the worktree alone, and three runs: %+v", r.Runs(""))
	}
}

func TestDocumentedTriggers(t *testing.T) {
	t.Parallel()
	const page = "docs/triggers.md"
	url, notify := plainChannel(t)
	r := rig.New(t)
	r.PutOnPath("claude", recordingClaude)
	r.Write(besideConfig(r, "forge.env"), "FORGE_SECRET="+forgeSecret)
	r.Write(besideConfig(r, "queue.env"), "QUEUE_TOKEN="+channelToken)
	r.Start(documentedHooks(t, page) + strings.Replace(rig.Examples(t, page, "toml")[1], "https://queue.example.com/mcp", url, 1))
	if got := r.Exec(r.Program("sh", "-ec", rig.Examples(t, page, "sh")[0])); got.Code != 0 {
		t.Fatal(got)
	}
	r.WaitRun("announce", 1, "success")
	r.Write("event.json", rig.Examples(t, page, "json")[0])
	r.OK("trigger", "announce", "--event", "event.json", "--wait")
	if out := r.OK("logs", "announce"); !strings.Contains(out, "acme/shop#7 was opened\n") || !strings.Contains(out, "acme/shop#8 was opened\n") {
		t.Errorf("the log is %q", out)
	}
	notify <- `{"content":"","meta":{"todo_id":"t-1"}}`
	if argv := r.Probes("claude", 2)[1].Argv; !strings.Contains(argv[len(argv)-1], "the item t-1 ") {
		t.Errorf("claude got %q", argv)
	}
}

func TestDocumentedAlerts(t *testing.T) {
	t.Parallel()
	const page = "docs/alerts.md"
	r := rig.New(t)
	r.PutOnPath("sync-notes", "#!/bin/sh\nexit 3\n")
	r.Write(besideConfig(r, "alerts.env"), "SLACK_WEBHOOK_URL="+chatURL(t))
	// The hour may strike during the test.
	r.Start(strings.Replace(rig.Examples(t, page, "toml")[0], "@hourly", "@every 1h", 1))
	r.OK("trigger", "sync")
	varies := regexp.MustCompile(`"at": ?"[^"]+"|\s`)
	got, want := r.WaitFile(besideConfig(r, "alerts.jsonl"), "\n"), rig.Examples(t, page, "json")[0]
	if varies.ReplaceAllString(got, "") != varies.ReplaceAllString(want, "") {
		t.Errorf("got %s, and the page shows %s", got, want)
	}
}
