package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// forgeSamples has, for each sample, what a template gets: name, action, repo,
// number, url, the start of sha, actor, title, the start of body, comment, ref.
var forgeSamples = map[string]string{
	"gitea/create__tag":                         "create||gogits/hello-world||||||||v1.0.0",
	"gitea/issue_comment__on_issue":             "issue_comment|created|example/example|1|||example|example||example|",
	"gitea/issue_comment__on_pull":              "issue_comment|created|example/example|2|||example|update||example|",
	"gitea/issues__opened":                      "issues|opened|example/example|1|||example|example|||",
	"gitea/pull_request__opened_http":           "pull_request|opened|example/example|2||48e773f||update|||",
	"gitea/pull_request__opened_https":          "pull_request|opened|jcitizen/my-repo|1|https://try.gitea.io/jcitizen/my-repo/pulls/1|2eba238|jcitizen|Add License File|Using a BSD Lice||",
	"gitea/pull_request__synchronized":          "pull_request|synchronized|jcitizen/my-repo|1|https://try.gitea.io/jcitizen/my-repo/pulls/1|2eba238|jcitizen|Add License File|Using a BSD Lice||",
	"gitea/pull_request_comment__review":        "pull_request_comment|reviewed|example/example|2||48e773f|example|update|||",
	"gitea/push__branch":                        "push||example/example|||67b5658|example||||refs/heads/master",
	"gitea/release__published":                  "release|published|example/example||||example||||",
	"github/issue_comment__created":             "issue_comment|created|Codertocat/Hello-World|1|https://github.com/Codertocat/Hello-World/issues/1||Codertocat|Spelling error in the README file|It looks like yo|You are totally right! I'll get this fixed right away.|",
	"github/issues__opened":                     "issues|opened|Codertocat/Hello-World|1|https://github.com/Codertocat/Hello-World/issues/1||Codertocat|Spelling error in the README file|It looks like yo||",
	"github/pull_request__opened":               "pull_request|opened|Codertocat/Hello-World|2|https://github.com/Codertocat/Hello-World/pull/2|ec26c3e|Codertocat|Update the README with new information.|This is a pretty||",
	"github/pull_request__opened_null_body":     "pull_request|opened|Codertocat/Hello-World|2|https://github.com/Codertocat/Hello-World/pull/2|ec26c3e|Codertocat|Update the README with new information.|||",
	"github/pull_request__synchronize":          "pull_request|synchronize|Codertocat/Hello-World|2|https://github.com/Codertocat/Hello-World/pull/2|ec26c3e|Codertocat|Update the README with new information.|This is a pretty||",
	"github/pull_request_review__submitted":     "pull_request_review|submitted|Codertocat/Hello-World|2|https://github.com/Codertocat/Hello-World/pull/2|ec26c3e|Codertocat|Update the README with new information.|This is a pretty||",
	"github/push__new_branch":                   "push||Codertocat/Hello-World|||6113728|Codertocat||||refs/heads/master",
	"github/push__tag":                          "push||Codertocat/Hello-World||||Codertocat||||refs/tags/simple-tag",
	"github/repository_dispatch__custom_action": "repository_dispatch||octo-org/octo-repo||||Codertocat||||",
	"github/workflow_run__completed":            "workflow_run|completed|octo-org/octo-repo||||Codertocat||||",
	"gitlab/Issue Hook__open":                   "issue|open|gitlab-org/hello-world|1|https://gitlab.com/gitlab-org/hello-world/issues/1||sytses|found a bug|everything is br||",
	"gitlab/Merge Request Hook__open":           "merge_request|open|gitlab-org/hello-world|1|https://gitlab.com/gitlab-org/hello-world/merge_requests/1|c4c7922|sytses|update readme|adding build ins||",
	"gitlab/Merge Request Hook__subgroup":       "merge_request|open|group1/group2/group3/grp2repo|1|https://gitlab.com/group1/group2/group3/grp2repo/merge_requests/1|c4c7922|sytses|update readme|adding build ins||",
	"gitlab/Note Hook__on_issue":                "note||gitlab-org/hello-world|1|https://gitlab.com/gitlab-org/hello-world/issues/1#note_50771783||sytses|found a bug|website is broke|bump|",
	"gitlab/Note Hook__on_merge_request":        "note||gitlab-org/hello-world|1|https://gitlab.com/gitlab-org/hello-world/merge_requests/1#note_50772616|c4c7922|sytses|update readme|adding build ins|lgtm|",
	"gitlab/Pipeline Hook__merge_request":       "pipeline||gitlab-org/gitlab-test|1|||root|Test|||",
	"gitlab/Push Hook__branch":                  "push||gitlab-org/hello-world|||2adc946|sytses||||refs/heads/master",
	"gitlab/Push Hook__branch_delete":           "push||gitlab-org/hello-world||||sytses||||refs/heads/feature",
	"gitlab/Release Hook__create":               "release||gitlab-org/release-webhook-example||||||||",
	"gitlab/Tag Push Hook__create":              "tag_push||gitlab-org/hello-world|||2adc946|sytses||||refs/tags/v1.0.0",
}

func TestEveryForgePayloadGivesTheValuesThatItShows(t *testing.T) {
	t.Parallel()
	const template = "{{event.name?}}|{{event.action?}}|{{event.repo?}}|{{event.number?}}|{{event.url?}}|{{event.sha?}}|{{event.actor?}}|" +
		"{{untrusted event.title}}|{{untrusted event.body}}|{{untrusted event.comment}}|{{untrusted event.ref}}"
	fences := regexp.MustCompile(`<untrusted-data [^>]*>\n|\n?</untrusted-data [^>]*>`)
	for _, verify := range []string{"github", "gitea", "gitlab"} {
		t.Run(verify, func(t *testing.T) {
			t.Parallel()
			files, _ := filepath.Glob(filepath.Join(rig.Root(), "../shared/data/forge-payloads", verify, "*.json"))
			if len(files) == 0 {
				t.Skip("the sample payloads are not in ../shared")
			}
			f := startForge(t, verify, `trusted_actors = ["codertocat", "example", "jcitizen", "sytses", "root"]`+"\n"+fencedJob(template, openFence))
			runs := 0
			for _, file := range files {
				body, err := os.ReadFile(file)
				f.Check(err)
				name := strings.TrimSuffix(filepath.Base(file), ".json")
				event, _, _ := strings.Cut(name, "__")
				if event == "ping" {
					f.want(f.request(event, "", string(body)), http.StatusAccepted, "ignored")
					continue
				}
				f.fire(event, string(body))
				runs++
				values := strings.Split(fences.ReplaceAllString(f.Probes("job", runs)[runs-1].Args()[0], ""), "|")
				values[5], values[8] = fmt.Sprintf("%.7s", values[5]), fmt.Sprintf("%.16s", values[8])
				if got, want := strings.Join(values, "|"), forgeSamples[verify+"/"+name]; got != want {
					t.Errorf("%s:\n got %s\nwant %s", name, got, want)
				}
				if regexp.MustCompile(`"secret": *"[^"]`).MatchString(f.Read(eventPath(f.Rig, "job", runs))) {
					t.Errorf("%s: the event file has the hook's secret", name)
				}
			}
		})
	}
}
