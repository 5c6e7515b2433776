package event

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFiltersSeeValuesThatTemplatesDoNot(t *testing.T) {
	named := func(name string) *Envelope {
		return NewWebhook("webhook.ci", Webhook{Verify: Bearer, Event: name}, nil, nil, now)
	}
	bot := NewWebhook("webhook.ci", Webhook{Verify: GitHub}, []byte(`{"sender":{"login":"renovate[bot]"}}`), []string{"Renovate[bot]"}, now)
	channel := NewChannel("channel.c", Channel{Meta: map[string]string{"user": "bot@acme.io", "Chat-ID": "7"}}, now)
	for _, c := range []struct {
		e            *Envelope
		field, value string
	}{
		{delivery(GitHub, `{"repository":{"full_name":"acme/.github"}}`), "repo", "acme/.github"},
		{delivery(GitHub, `{"action":"on-demand"}`), "action", "on-demand"},
		{delivery(GitHub, `{"number":2147483648}`), "number", "2147483648"},
		{delivery(GitHub, `{"number":"7"}`), "number", "7"},
		{delivery(Gitea, `{"issue":{"html_url":"http://git.lan/1"}}`), "url", "http://git.lan/1"},
		{delivery(Gitea, `{"after":"abc"}`), "sha", "abc"},
		{delivery(GitLab, `{"object_kind":"release","action":"delete"}`), "action", "delete"},
		{delivery(GitLab, `{"project":{"path_with_namespace":"a/_b/c"}}`), "repo", "a/_b/c"},
		{delivery(StandardWebhooks, `{"type":"invoice.paid"}`), "name", "invoice.paid"},
		{named("Build Done"), "name", "Build Done"},
		{bot, "actor", "renovate[bot]"},
		{channel, "meta.user", "bot@acme.io"},
		{channel, "meta.Chat-ID", "7"},
	} {
		filter := Filter{c.field: {c.value}}
		if !c.e.Fires(filter, nil) || c.e.Fires(nil, filter) {
			t.Errorf("a filter does not see the %s %q", c.field, c.value)
		}
		if group, _ := c.e.Field(c.field); group != c.value {
			t.Errorf("the %s %q groups as %q", c.field, c.value, group)
		}
		if value, ok := c.e.Value("event." + c.field); ok {
			t.Errorf("a template gets the %s %q", c.field, value)
		}
	}
}

func TestAStarFitsWhatARegularExpressionDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*/?\[]{0,6}`).Draw(t, "pattern")
		filled := strings.ReplaceAll(pattern, "*", rapid.StringMatching(`[ab/\n]{0,2}`).Draw(t, "filling"))
		value := rapid.OneOf(rapid.Just(filled), rapid.StringMatching(`[ab/]{0,6}`)).Draw(t, "value")
		expression := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
		if want := regexp.MustCompile(expression).MatchString(value); fits(pattern, value) != want {
			t.Fatalf("want %v", want)
		}
	})
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		field, pattern, value string
		want                  bool
	}{
		{"repo", "Acme/*", "aCME/team/shop", true},
		{"repo", "acme/*", "acme-evil/shop", false},
		{"sender", "*[bot]", "renovate[bot]", true},
		{"sender", "*[bot]", "robot", false},
		{"sender", "k*", "\u212aim", false},
		{"label", "bug", "Bug", true},
		{"branch", "main", "Main", false},
		{"branch", "a*a", "a", false},
		{"command", strings.Repeat("*a", 40) + "*b", strings.Repeat("a", 1<<20), false},
	} {
		if Matches(c.field, []string{c.pattern}, c.value) != c.want {
			t.Errorf("%s %q and %.40q: want %v", c.field, c.pattern, c.value, c.want)
		}
	}
}

// seen shows the branch, the labels that match sees, those that exclude sees, the command and fork.
func seen(e *Envelope) string {
	var shown []string
	for _, values := range [][]string{e.values("branch"), e.valuesToMatch("label"), e.values("label"), e.values("command"), e.values("fork")} {
		shown = append(shown, strings.Join(values, ","))
	}
	return strings.Join(shown, "|")
}

// The files are deliveries of Gitea 1.25.5, less the members that no filter reads.
func TestFieldsOfRecordedGiteaDeliveries(t *testing.T) {
	for name, want := range map[string]string{
		"create.branch":                "hello||||",
		"create.tag":                   "||||",
		"push.main":                    "main||||",
		"push.tag":                     "||||",
		"issues.opened":                "|agent|agent||",
		"pull_request.opened":          "main||||false",
		"pull_request.agit":            "main||||true",
		"pull_request.second_label":    "main|agent,needs review|agent,needs review||false",
		"pull_request.labels_cleared":  "main||||false",
		"issue_comment.created":        "main|||/agent|false",
		"issue_comment.deleted":        "main||||false",
		"issue_comment.agit":           "main|||/agent|true",
		"issue_comment.branch_deleted": "main|||after|false",
	} {
		body, err := os.ReadFile("testdata/gitea/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		// Gitea also signs as GitHub does, so either scheme can receive it.
		for _, scheme := range []Scheme{Gitea, GitHub} {
			if got := seen(delivery(scheme, string(body))); got != want {
				t.Errorf("%s as %s: got %s, want %s", name, scheme, got, want)
			}
		}
	}
}

func TestBranchLabelAndCommand(t *testing.T) {
	const (
		labelled = `"pull_request":{"base":{"ref":"dev"},"head":{"ref":"main"},"labels":[{"name":"a"}]}`
		run      = `{"repository":{"full_name":"o/r"},"workflow_run":{"head_branch":"main","head_repository":{"full_name":`
		request  = `{"object_kind":"merge_request","labels":[{"title":"a"},{"title":"b"}],"object_attributes":{"target_branch":"dev","source_branch":"main",`
	)
	for _, c := range []struct {
		scheme     Scheme
		body, want string
	}{
		{GitHub, `{"ref":"refs/heads/release/1"}`, "release/1||||"},
		{GitHub, `{"ref":"refs/tags/main"}`, "||||"},
		{GitHub, `{"ref":"refs/heads/main","ref_type":"tag"}`, "||||"},
		{GitHub, `{"action":"synchronize",` + labelled + `}`, "dev|a|a||"},
		{GitHub, `{"action":"labeled","label":{"name":"b"},` + labelled + `}`, "dev|b|a,b||"},
		{GitHub, `{"comment":{"body":"\r\n /agent\r\nplease"}}`, "|||/agent|"},
		{GitHub, `{"comment":{"body":"> /agent"}}`, "|||>|"},
		{GitHub, `{"comment":{"body":" "},"issue":{"body":"/agent","labels":[7,{"name":null}]}}`, "||||"},
		{GitHub, run + `"o/r"}}}`, "main||||"},
		{GitHub, run + `"stranger/r"}}}`, "||||"},
		{GitLab, `{"object_kind":"push","ref":"refs/heads/main"}`, "main||||"},
		{GitLab, `{"object_kind":"tag_push","ref":"refs/tags/main"}`, "||||"},
		{GitLab, `{"object_kind":"pipeline","object_attributes":{"ref":"main","tag":false},"merge_request":null}`, "main||||"},
		{GitLab, `{"object_kind":"pipeline","object_attributes":{"ref":"main","tag":true}}`, "||||"},
		{GitLab, `{"object_kind":"pipeline","object_attributes":{"ref":"main"},"merge_request":{"target_branch":"dev"}}`, "dev||||"},
		{GitLab, request + `"action":"open"}}`, "dev|a,b|a,b||"},
		{GitLab, request + `"action":"update","oldrev":"abc"}}`, "dev|a,b|a,b||"},
		{GitLab, request + `"action":"update"},"changes":{"title":{}}}`, "dev||a,b||"},
		{GitLab, request + `"action":"update"},"changes":{"labels":{"previous":[{"title":"a"}],"current":[{"title":"a"},{"title":"b"}]}}}`, "dev|b|a,b,b||"},
		{GitLab, `{"object_kind":"note","object_attributes":{"action":"update","note":"/agent go"},"issue":{"labels":[{"title":"a"}]}}`, "|a|a|/agent|"},
		{Bearer, `{"ref":"refs/heads/main","comment":{"body":"x"},"label":{"name":"b"},` + labelled + `}`, "||||"},
	} {
		if got := seen(delivery(c.scheme, c.body)); got != c.want {
			t.Errorf("got %s, want %s for %s", got, c.want, c.body)
		}
	}
}

func TestADeletedRefHasNoSHA(t *testing.T) {
	if delivery(GitHub, `{"after":"`+strings.Repeat("0", 40)+`"}`).Fires(Filter{"sha": {"*"}}, nil) {
		t.Error("it fired")
	}
}

func TestLabelsGroupInAnyOrder(t *testing.T) {
	group := func(labels string) string {
		value, _ := delivery(GitHub, `{"issue":{"labels":[`+labels+`]}}`).Field("label")
		return value
	}
	both := group(`{"name":"a"},{"name":"b"}`)
	if both != group(`{"name":"b"},{"name":"a"}`) || both == group(`{"name":"a"}`) {
		t.Errorf("the group is %q", both)
	}
}
