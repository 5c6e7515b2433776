package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestFiltersAndGroupsCompareWhatWasSentAndRecordNoneOfIt(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", `events = ["issue*"]`+forgeJob("job", "{{event.repo?}}")+`
match = { repo = ["acme/*"], label = ["canary *"], command = ["/canary*"] }
exclude = { repo = ["acme/.github"] }
group_by = ["repo", "label", "command"]`)
	comment := func(repo string) string {
		return `{"action":"created","repository":{"full_name":"` + repo + `"},"issue":{"labels":[{"name":"canary label"}]},"comment":{"body":"/canary-word go"}}`
	}
	f.want(f.request("issue_comment", "", comment("acme/.github")), http.StatusAccepted, "ignored")
	f.want(f.request("issue_comment", "", comment("other/shop")), http.StatusAccepted, "ignored")
	f.want(f.request("commit_comment", "", comment("acme/shop")), http.StatusAccepted, "ignored")
	for i, repo := range []string{"acme/.canary", "acme/.canary", "acme/_canary"} {
		f.fire("issue_comment", comment(repo))
		f.WaitRun("job", i+1, "success")
		wantRendered(t, f.Rig, "job", i+1, "")
	}
	var runs []struct{ Group string }
	f.JSON(&runs, "runs", "job")
	groups := map[string]bool{}
	for _, run := range runs {
		groups[run.Group] = true
	}
	if len(groups) != 2 {
		t.Errorf("two repositories gave the groups %v", runs)
	}
	wantUnrecorded(t, f.Rig, "job", ".canary", "_canary", "canary label", "canary-word")
}

func TestCheckLocatesAFilterThatCanNeverMatch(t *testing.T) {
	t.Parallel()
	f := newForge(t, "gitea")
	f.Save(forgeConfig("gitea") + forgeJob("job") + `match = { action = ["synchronize"] }`)
	got := f.Run("check")
	if got.Code != 0 || !regexp.MustCompile(`harness\.toml:12:.*"synchronize" can never match.*did you mean "synchronized"`).MatchString(got.Stdout+got.Stderr) {
		t.Error(got)
	}
}

func TestDocumentedFilters(t *testing.T) {
	t.Parallel()
	f := newForge(t, "github")
	f.Write(besideConfig(f.Rig, "forge.env"), "FORGE_SECRET="+forgeSecret)
	f.start(documentedHooks(t, "docs/filters.md"))
	f.url = strings.TrimSuffix(f.url, "ci") + "forge"
	if warnings := f.Daemon().ConfigWarnings; len(warnings) > 0 {
		t.Errorf("the examples have warnings: %v", warnings)
	}
	const issue = `"issue":{"labels":[{"name":"agent"},{"name":"bug"}]},"repository":{"full_name":"acme/shop"}}`
	for _, c := range []struct{ event, body, want string }{
		{"push", forgePush, "deploy"},
		{"push", strings.Replace(forgePush, "heads", "tags", 1), ""},
		{"push", strings.Replace(forgePush, "main", "main2", 1), ""},
		{"push", strings.Replace(forgePush, forgeSHA, strings.Repeat("0", 40), 1), ""},
		{"issues", `{"action":"labeled","label":{"name":"agent"},` + issue, "triage"},
		{"issues", `{"action":"labeled","label":{"name":"bug"},` + issue, ""},
		{"issue_comment", `{"action":"created","comment":{"body":"/agent go"},"sender":{"login":"alice"},` + issue, "answer"},
		{"issue_comment", `{"action":"created","comment":{"body":"try /agent"},"sender":{"login":"alice"},` + issue, ""},
		{"issue_comment", `{"action":"created","comment":{"body":"/agent go"},"sender":{"login":"a[bot]"},` + issue, ""},
	} {
		reply, err := f.try(f.request(c.event, "", c.body))
		f.Check(err)
		if got := strings.Join(reply.fired(), " "); got != c.want || reply.Status != http.StatusAccepted {
			t.Errorf("%s fired %q, want %q: %s", c.event, got, c.want, c.body)
		}
	}
}
