package schema

import (
	"maps"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestKeysThatWouldDoNothingAreRefused(t *testing.T) {
	cases := map[string]refusal{}
	for base, lines := range map[string][]string{
		command: {`timeout = 5`, `keep_runs = 1`, `max_queue = 1`, `on_overlap = "skip"`, `catch_up = true`, `max_parallel = 2`, `worktree = true`, `stall_timeout = "1m"`,
			`max_runs_per_day = 1`, `daily_cost_usd = 1`, `hours_shutdown = "immediate"`, `hours_shutdown_timeout = 1`, `untrusted_inline = true`, `agent_args = ["x"]`},
		job: {`on_change = "hold"`, `after = ["db"]`, `health = { argv = ["x"] }`, `match = { action = ["a"] }`, `exclude = { draft = [true] }`, `group_by = ["repo"]`, `max_iterations = 2`,
			`worktree_at = "head"`, `worktree = true`, `max_tokens = 1`, `max_cost_usd = 1`, `quota_group = "g"`, `restart_delay = 1`, `max_restarts = 1`, `operating_hours = "09:00-10:00"`},
		claude:                               {`model = "m"`, `auto_accept = true`, `max_turns = 3`, `quiet = true`, `agent_args = ["x"]`},
		generic:                              {`model = "m"`, `quiet = true`, `transcripts = "pi"`},
		command + `triggers = ["manual"] | `: {`operating_hours = "09:00-10:00"`, `catch_up = true`},
		command + `triggers = ["webhook.a"] | operating_hours = "09:00-10:00" | `:   {`hours_shutdown = "graceful"`, `match = { outcome = ["failed"] }`, `group_by = ["meta.id"]`},
		command + `triggers = ["run.a"] | workdir = "." | worktree = true | `:       {`worktree_at = "event"`, `exclude = { sender = ["bot"] }`},
		command + `operating_hours = "9:00-9:30" | hours_shutdown = "immediate" | `: {`hours_shutdown_timeout = "1m"`},
	} {
		for _, line := range lines {
			key, _, _ := strings.Cut(line, " ")
			cases[base+line] = refused(base+line, key, key, "; ")
		}
	}
	refuse(t, Global, cases)
}

func TestWrongValuesSayWhatIsWanted(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"no kind":                   refused(`argv = ["x"]`, "", "harness is missing", "command, generic"),
		"a short kind":              refused(`harness = "claude" | prompt = "p"`, "harness", `did you mean "claude-code"?`),
		"a misspelt key":            refused(command+`schedul = "@daily" | timeout = 5`, "schedul", `did you mean "schedule"?`),
		"two letters swapped":       refused(`harness = "command" | agrv = ["x"]`, "agrv", `did you mean "argv"?`),
		"another tool's key":        refused(command+`cwd = "/"`, "cwd", `did you mean "workdir"?`),
		"a key of another table":    refused(command+`webhook_listen = ":1"`, "webhook_listen", "belongs under [server]"),
		"a dotted name":             refused(`[my-agent] | harness = "pi"`, "my-agent", `[harness."x.my-agent"]`),
		"a quoted boolean":          refused(command+`enabled = "true"`, "enabled", "found a string", "without quotes"),
		"a boolean for a choice":    refused(command+`restart = true`, "restart", `one of "no", "on-failure"`),
		"env as a list":             refused(command+`env = ["A=b"]`, "env", "found a list", "a table"),
		"env with a number":         refused(command+`env = { PORT = 80 }`, "env.PORT", "env.PORT", "in quotes"),
		"a NUL":                     refused(`harness = "command" | argv = ["x", "\u0000"]`, "argv", "argv[1]", "NUL"),
		"a duration with no unit":   refused(job+`timeout = "30"`, "timeout", `"90s"`),
		"a negative duration":       refused(job+`timeout = -1`, "timeout", "negative"),
		"an endless duration":       refused(job+`timeout = inf`, "timeout", "too long"),
		"a fraction":                refused(job+`keep_runs = 1.5`, "keep_runs", "whole number"),
		"a cap of nothing":          refused(claude+`daily_cost_usd = 0`, "daily_cost_usd", "more than 0"),
		"a zone and no schedule":    refused(command+`schedule = "CRON_TZ=UTC" | catch_up = true`, "schedule", "write five"),
		"a schedule with no future": refused(command+`schedule = "0 0 30 2 *"`, "schedule", "never fire"),
		"a misspelt trigger":        refused(command+`triggers = ["webhooks.ci"]`, "triggers", `did you mean "webhook.ci"?`),
		"an unknown field":          refused(hooked+`prompt = "p" | match = { title = ["x"] }`, "match.title", "unknown event field"),
		"a filter with no list":     refused(hooked+`prompt = "p" | match = { action = "opened" }`, "match.action", "list"),
		"an unknown outcome":        refused(command+`triggers = ["run.a"] | match = { outcome = ["failure"] }`, "match.outcome", `did you mean "failed"?`),
		"a probe with no argv":      refused(command+`health = { interval = 1 }`, "health", "health: argv or url is missing"),
		"memory with no unit":       refused(command+`max_memory = 512`, "max_memory", "give it a unit"),
		"a probe of both kinds":     refused(command+`health = { argv = ["x"], url = "http://localhost" }`, "health.url", "keep one of them"),
		"a probe with a login":      refused(command+`health = { url = "http://a:b@localhost" }`, "health.url", "no credentials"),
		"a misspelt probe key":      refused(command+`health = { argv = ["x"], intervall = 1 }`, "health.intervall", `did you mean "interval"?`),
		"a broken env file":         refused(command+`env_file = "bad.env"`, "env_file", "/cfg/bad.env:2"),
		"a short pin":               refused(`source = "a/b@abc123"`, "source", "STABLE/NAME@SHA"),
		"a pin that climbs":         refused(`source = "../`+testPin[5:]+`"`, "source", "STABLE/NAME@SHA"),
		"a missing pin":             refused(`source = "other`+testPin+`" | schedule = "@daily"`, "source", "not installed"),
		"a clash with a package":    refused(`source = "`+testPin+`" | prompt_delivery = "stdin"`, "source", "from its package", "only for argv delivery"),
	})
}

func TestOtherTables(t *testing.T) {
	const hook = `[webhook.w] | secret = "${S}" | env_file = "e" | `
	for text, want := range map[string][]string{
		`harness = "claude-code"`:                    {"harness", "[harness.NAME]"},
		`[[harness]] | name = "x"`:                   {"harness", "double brackets"},
		`[harness] | a = 1`:                          {"harness.a", "[harness.NAME]"},
		`[harnesses.x]`:                              {"harnesses", `did you mean "harness"?`},
		`watch_config = false`:                       {"watch_config", "belongs under [daemon]"},
		`[project] | name = "p"`:                     {"project", "harness up"},
		`[harness."a/b"] | harness = "pi"`:           {"harness.a/b", "not a valid name"},
		`[daemon] | log_max_size = "big"`:            {"daemon.log_max_size", "8MiB"},
		`[server] | webhook_listen = "8080"`:         {"server.webhook_listen", "HOST:PORT"},
		`[server] | metrics_listen = ":9100"`:        {"server.metrics_listen", "metrics_token_file"},
		`[server] | metrics_token_file = "good.env"`: {"server.metrics_token_file", "metrics_listen"},
		`[server] | webhook_listen = ":1" | webhook_tls_key_file = "good.env"`:   {"server.webhook_tls_key_file", "both or neither"},
		`[webhook.w] | verify = "github" | env_file = "e" | secret = "hunter2"`:  {"webhook.w.secret", `"${VAR}"`},
		`[webhook.w] | verify = "github" | secret = "${S}"`:                      {"webhook.w", "env_file is missing"},
		hook + `verify = "hmac-sha256"`:                                          {"webhook.w.verify", "signature_header"},
		hook + `verify = "github" | event_header = "X"`:                          {"webhook.w.event_header", "only for"},
		hook + `verify = "bearer" | events = ["push"]`:                           {"webhook.w.events", "event_header"},
		hook + `verify = "gitea" | max_body = "26MiB"`:                           {"webhook.w.max_body", "25MiB"},
		hook + `verify = "gitea" | trusted_actors = []`:                          {"webhook.w.trusted_actors", "non-empty"},
		`[channel.c] | url = "http://example.com/mcp"`:                           {"channel.c.url", "https"},
		`[channel.c] | url = "https://u:hunter2@example.com"`:                    {"channel.c.url", "no credentials"},
		`[channel.c] | url = "http://[::1]:1" | headers = { A = "${T}" }`:        {"channel.c.headers", "env_file"},
		`[channel.c] | url = "https://example.com" | trusted_actors = ["alice"]`: {"channel.c.trusted_actors", "[webhook.NAME]"},
		`[notify.n] | on = ["failed"]`:                                           {"notify.n", "argv or url"},
		`[notify.n] | argv = ["x"] | url = "https://example.com"`:                {"notify.n.url", "mutually exclusive"},
		`[notify.n] | argv = ["x"] | on = ["timeout"]`:                           {"notify.n.on", `did you mean "timed_out"?`},
		`[price."a/b.1"] | input = 1`:                                            {"price.a/b.1", "output is missing"},
	} {
		t.Run(text, func(t *testing.T) {
			_, problems := Decode(table(t, text), testContext(Global))
			one(t, problems, want[0], want[1:]...)
			if strings.Contains(problems[0].Message, "hunter2") {
				t.Errorf("a secret leaked: %v", problems[0])
			}
		})
	}
	_, problems := Decode(table(t, `[daemon] | watch_config = false`), testContext(DropIn))
	one(t, problems, "daemon", "global-only")
}

func TestEveryErrorOfAFileComesAtOnce(t *testing.T) {
	doc, problems := Decode(table(t, `[harness.a] | harness = "command" | argv = ["x", "{{a}}", "{{b}}"] | enabled = 1 | timout = 5
[harness.b] | harness = "pi" | [harness.c] | harness = "generic" | prompt = "p" | [server] | port = 1`), testContext(Global))
	if len(problems) != 6 || len(doc.Harnesses) != 1 || doc.Harnesses["b"] == nil {
		t.Errorf("got %v and %v", problems, doc.Harnesses)
	}
}

func TestDefaults(t *testing.T) {
	for _, c := range []struct {
		origin     Origin
		keys, want string
	}{
		{Global, command, `enabled = false | restart = "always" | restart_delay = "0s" | stop_grace = "10s" | on_change = "restart" | workdir = "/home/u"`},
		{Global, claude, `on_change = "hold" | workdir = "/home/u"`},
		{Global, claude + `prompt = "p"`, `restart = "no" | quiet = true | auto_accept = false | max_turns = 0 | workdir = "/state/work/x"`},
		{Global, job + `restart = "on-failure"`, `max_restarts = 3 | timeout = "1h" | keep_runs = 100 | max_queue = 1000 | on_overlap = "skip" | max_parallel = 1 | catch_up = false`},
		{Global, job + `triggers = ["manual"] | timeout = 0`, `on_overlap = "queue" | timeout = "0s"`},
		{Global, command + `operating_hours = "9:00-17:00"`, `hours_shutdown = "graceful" | hours_shutdown_timeout = "15m"`},
		{Global, command + `health.argv = ["~/ok"]`, `health = { argv = ["/home/u/ok"], interval = "10s", timeout = "5s", grace = "30s", failures = 3 }`},
		{Global, `source = "` + testPin + `"`, `harness = "command" | prompt_file = "/pkg/task.md" | description = "Watches"`},
		{Global, `source = "` + testPin + `" | prompt = "mine" | description = "Own"`, `prompt = "mine" | description = "Own"`},
		{Project, claude + `prompt = "p"`, `enabled = false | workdir = "/cfg"`},
		{Scratchpad, command, `restart = "no"`},
	} {
		got := valid(t, c.origin, c.keys).Values()
		for key, want := range table(t, c.want) {
			if !reflect.DeepEqual(viaJSON(t, got[key]), viaJSON(t, want)) {
				t.Errorf("%s: %s is %v, want %v", c.keys, key, got[key], want)
			}
		}
	}
	doc, _ := Decode(table(t, `[price.m] | input = 3 | output = 15 | cache_read = 0 | [notify.n] | argv = ["x"]`), testContext(Global))
	if doc.Daemon != (Daemon{WatchConfig: true, LogMaxSize: 8 << 20, RunLogMaxSize: 1 << 30, MaxStateSize: 10 << 30}) || doc.Server != (Server{MetricsMaxHarnesses: 50}) ||
		doc.Prices["m"] != (Price{3, 15, 0, 3}) || len(doc.Notifiers["n"].On) != 15 {
		t.Errorf("got %+v", doc)
	}
}

func TestDefinitionsOfEqualMeaningHaveEqualValues(t *testing.T) {
	a := valid(t, Global, command+`triggers = ["webhook.a", "channel.b"] | timeout = 5400 | workdir = "~/w/" | match = { number = [412, 7], meta.q = ["x"] } | env = {}`)
	b := valid(t, Global, command+`triggers = ["channel.b", "webhook.a"] | timeout = "90m" | workdir = "../home/u/w" | match = { number = ["7", "412"], "meta.q" = ["x"] } | keep_runs = 100`)
	if !reflect.DeepEqual(a.Values(), b.Values()) {
		t.Errorf("%v\ndiffers from\n%v", a.Values(), b.Values())
	}
}

// Whatever is thrown at the validator, it gives printable problems at keys that
// exist, or a harness whose effective values mean the same when read again.
func TestPropertyAnyTableIsRefusedOrRoundTrips(t *testing.T) {
	samples := table(t, `values = [true, false, 0, 3, -1, 0.5, "", "x", "\e[2J", "90s", "@daily", "Mon 09:00-10:00", "on-failure", "stdin", "event", "pi", "prompt.md", "good.env",
		"{{run.id}}", [], ["x"], ["x", "{{prompt}}"], ["manual"], ["run.a", "channel.b"], ["repo"], [1], {}, { argv = ["x"] }, { action = ["a"] }, { "\e" = 1 }, 1979-05-27]`)["values"].([]any)
	bases := []string{command, job, claude, hooked + `prompt_template = "p"`, `source = "` + testPin + `"`, ""}
	rapid.Check(t, func(rt *rapid.T) {
		base := table(t, rapid.SampledFrom(bases).Draw(rt, "base"))
		for _, k := range Keys(SectionHarness) {
			definition := maps.Clone(base)
			definition[k.Name] = rapid.SampledFrom(samples).Draw(rt, k.Name)
			h, problems := DecodeHarness("x", definition, testContext(Global))
			for _, p := range problems {
				if strings.ContainsFunc(p.Message, unicode.IsControl) || strings.Contains(p.Message, "%!") || len(p.Key) > 2 && definition[p.Key[2]] == nil {
					rt.Fatalf("%v: %q at %v", definition, p.Message, p.Key)
				}
			}
			if h == nil {
				continue
			}
			base = definition
			if again, problems := DecodeHarness("x", h.Values(), testContext(Global)); problems != nil || !reflect.DeepEqual(again.Values(), h.Values()) {
				rt.Fatalf("%v does not survive being read again: %v", h.Values(), problems)
			}
		}
	})
}

func TestEveryFieldHasAKey(t *testing.T) {
	for name, s := range sections() {
		for field := range s.target.Fields() {
			bound := !field.IsExported() || field.Name == "Name" || name == SectionPackage
			for _, k := range s.keys {
				bound = bound || k.field == field.Name
			}
			if !bound {
				t.Errorf("no key of %s sets %s", name, field.Name)
			}
		}
	}
}

func BenchmarkDecodeHarness(b *testing.B) {
	definition, ctx := table(b, `harness = "command" | argv = ["sleep", "1000"] | enabled = true`), testContext(DropIn)
	for b.Loop() {
		h, _ := DecodeHarness("x", definition, ctx)
		h.Values()
	}
}
