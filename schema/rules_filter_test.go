package schema

import "testing"

func TestFiltersThatCanHaveNoEffect(t *testing.T) {
	hook := func(name, verify string) string {
		return `[webhook.` + name + `] | verify = "` + verify + `" | secret = "${S}" | env_file = "e" | `
	}
	job := harnessTable("a", command+`triggers = ["webhook.w"]`)
	on := func(verify, keys string) string { return hook("w", verify) + keys + "\n" + job }
	github, gitea, gitlab := on("github", ""), on("gitea", ""), on("gitlab", "")
	both := hook("x", "gitea") + hook("w", "github") + harnessTable("a", command+`triggers = ["webhook.w", "webhook.x"]`)
	mixed := hook("w", "github") + `[channel.c] | url = "https://example.com" | ` + harnessTable("a", command+`triggers = ["webhook.w", "channel.c"]`)
	chain := harnessTable("b", command+`triggers = ["manual"]`) + harnessTable("a", command+`triggers = ["run.b"]`)
	for _, c := range []struct{ config, filter, want string }{
		{gitea, `match.action = ["opened", "synchronize"]`, `match.action: "synchronize" can never match, because gitea is not known to send it; did you mean "synchronized"?`},
		{gitea, `exclude.action = ["labeled"]`, `can never exclude, because gitea is not known to send it; did you mean "label_updated"?`},
		{gitea, `match = { name = ["pull_request"], action = ["ready_for_review"] }`, "use one of assigned, closed,"},
		{gitea, `match.name = ["pull_request_sync"]`, `did you mean "pull_request"?`},
		{github, `match.action = ["synchronized"]`, `did you mean "synchronize"?`},
		{github, `match.action = ["opend"]`, `did you mean "opened"?`},
		{github, `match = { name = ["pull_request"], action = ["merged"] }`, `did you mean "closed"?`},
		{github, `match = { name = ["pull_request"], action = ["created"] }`, "rule out"},
		{github, `match = { name = ["pull_request", "push"], action = ["opened"] }`, `"push" can never match`},
		{gitlab, `match.action = ["opened"]`, `did you mean "open"?`},
		{gitlab, `match.name = ["pull_request"]`, `did you mean "merge_request"?`},
		{gitlab, `match.action = ["x*"]`, "gitlab is not known"},
		{both, `match.action = ["synchronize"]`, `an event of webhook.x, whose forge has another word; add "synchronized"`},
		{on("github", `events = ["push"]`), `match.name = ["issues"]`, "rule out"},
		{on("github", `events = ["push"]`), `match.label = ["a"]`, "match.label can never match"},
		{on("github", `events = ["push"]`), `group_by = ["number"]`, "a group of its own"},
		{on("github", `events = ["issue_comment"]`), `exclude.fork = [true]`, "exclude.fork can never exclude"},
		{on("github", `trusted_actors = ["al"]`), `exclude.actor = ["bo"]`, "not in trusted_actors"},
		{github, `exclude.actor = ["bo"]`, "exclude.sender"},
		{on("bearer", ""), `exclude.repo = ["a/b"]`, "exclude.repo can never exclude"},
		{on("bearer", ""), `match.name = ["a"]`, "event_header"},
		{mixed, `match = { repo = ["a/b"], "meta.k" = ["v"] }`, "match.repo can never match"},
		{github, `match.repo = ["shop"]`, `did you mean "shop/*" or "*/shop"?`},
		{github, `match.repo = ["https://github.com/acme/shop.git"]`, `did you mean "acme/shop"?`},
		{github, `match.repo = ["acme/{a,b}"]`, "only wildcard"},
		{github, `match.branch = ["refs/heads/main"]`, `did you mean "main"?`},
		{github, `match.branch = ["refs/tags/v*"]`, "a tag has no branch"},
		{github, `match.branch = ["v[0-9]"]`, "only wildcard"},
		{github, `match.command = ["/agent fix"]`, `did you mean "/agent"?`},
		{github, `exclude.sender = ["@bot"]`, `did you mean "bot"?`},
		{github, `match.label = ["bug "]`, `did you mean "bug"?`},
		{github, `match.label = [""]`, "absent"},
		{github, `match.number = ["#7"]`, "only digits"},
		{github, `match.sha = ["2eba238"]`, `did you mean "2eba238*"?`},
		{github, `match.url = ["example.com/*"]`, `did you mean "*example.com/*"?`},
		{github, `match.repo = ["acme/s*"] | exclude.repo = ["Acme/*"]`, "exclude.repo covers it"},
		{chain, `exclude.outcome = ["cancelled"]`, `match.outcome = ["*"]`},

		{github, `match = { repo = ["acme/*", "acme/.github"], action = ["opened", "re*"], label = ["needs review"] }`, ""},
		{github, `match.repo = ["acme/*"] | exclude.repo = ["acme/s*"]`, ""},
		{github, `match.action = ["deploy-now"]`, ""},
		{github, `match = { name = ["repository_dispatch"], action = ["update"] }`, ""},
		{github, `match = { name = ["push"], branch = ["main"], sha = ["*"] }`, ""},
		{both, `match.action = ["opened", "synchronize", "synchronized", "ready_for_review"]`, ""},
		{on("gitea", `events = ["issue_comment"]`), `match = { command = ["/agent"], fork = [false] }`, ""},
		{on("gitlab", `events = ["Merge Request Hook"]`), `match = { name = ["merge_request"], action = ["update"] }`, ""},
		{on("standard-webhooks", `events = ["invoice.*"]`), `exclude.name = ["invoice.paid"]`, ""},
		{mixed, `exclude = { repo = ["a/b"], "meta.Chat-ID" = ["bot@acme.io"] }`, ""},
		{chain, `match.outcome = ["*"] | exclude.outcome = ["cancelled"]`, ""},
	} {
		t.Run(c.filter, func(t *testing.T) {
			config, own := declared(t, c.config+c.filter)
			errs, warnings := CheckLinks(config)
			for _, p := range own {
				warnings = append(warnings, Conflict{Problem: p})
			}
			holds(t, errs, nil)
			holds(t, warnings, choose(c.want == "", nil, []string{c.want}))
		})
	}
}

func TestEventsThatNeverArrive(t *testing.T) {
	for keys, want := range map[string][]string{
		`verify = "github" | events = ["pull-request", "push", "issue*"]`:     {`events: "pull-request" can never match, because github is not known to send it; did you mean "pull_request"?`},
		`verify = "github" | events = ["ping"]`:                               {"never fires"},
		`verify = "gitea" | events = ["pull_request_label"]`:                  {`did you mean "pull_request"?`},
		`verify = "gitlab" | events = ["Push Hook", "note", "issue_comment"]`: {`did you mean "note"?`},
		`verify = "standard-webhooks" | events = ["invoice.paid", "ping"]`:    nil,
	} {
		_, own := declared(t, `[webhook.w] | secret = "${S}" | env_file = "e" | `+keys)
		var warnings []Conflict
		for _, p := range own {
			warnings = append(warnings, Conflict{Problem: p})
		}
		holds(t, warnings, want)
	}
}
