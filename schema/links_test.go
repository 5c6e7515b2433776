package schema

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func declared(t *testing.T, text string) (Declared, []Problem) {
	t.Helper()
	doc, problems := Decode(table(t, text), testContext(Global))
	if problems != nil {
		t.Fatal(problems)
	}
	find := func(name string) *Harness { return doc.Harnesses[name] }
	return Declared{maps.Values(doc.Harnesses), find, doc.Webhooks, doc.Channels, doc.Profiles}, doc.Warnings
}

func harnessTable(name, keys string) string { return "[harness." + name + "] | " + keys + "\n" }

func TestRulesAcrossTables(t *testing.T) {
	const (
		forge  = `[webhook.gh] | verify = "github" | secret = "${S}" | env_file = "e" | `
		opaque = `[webhook.gh] | verify = "bearer" | secret = "${S}" | env_file = "e" | `
	)
	a := func(keys string) string { return harnessTable("a", keys) }
	b := func(keys string) string { return harnessTable("b", keys) }
	for name, c := range map[string]struct {
		config         string
		errs, warnings []string
	}{
		"an unknown source":        {config: forge + a(command+`triggers = ["webhook.GH", "channel.x"]`), errs: []string{`no channel "x"`, `did you mean "gh"?`}},
		"after a stranger":         {config: a(command + `after = ["db"]`), errs: []string{`no harness "db"`}},
		"after a job":              {config: a(command+`after = ["b"]`) + b(job), errs: []string{"one-shot"}},
		"after itself":             {config: a(command + `after = ["a"]`), errs: []string{"a -> a"}},
		"after in a ring":          {config: a(command+`after = ["b"]`) + b(command+`after = ["a"]`) + harnessTable("c", command+`after = ["a"]`), errs: []string{`"a": after forms a cycle (a -> b -> a)`, `"b": after`}},
		"a diamond is no ring":     {config: a(command+`after = ["b", "c"]`) + b(command+`after = ["c"]`) + harnessTable("c", command+`after = ["d"]`) + harnessTable("d", command)},
		"a chain from a resident":  {config: a(command+`triggers = ["run.b"]`) + b(command), errs: []string{"not a job"}},
		"an endless loop":          {config: a(command+`triggers = ["run.b"]`) + b(command+`triggers = ["run.a"]`), errs: []string{"max_iterations", "max_iterations"}},
		"a bounded loop":           {config: a(command+`triggers = ["run.b"] | max_iterations = 3`) + b(command+`triggers = ["run.a"]`)},
		"a loop beside the bound":  {config: a(command+`triggers = ["run.b"] | max_iterations = 3`) + b(command+`triggers = ["run.a", "run.b"]`), errs: []string{"b -> b"}},
		"a profile's members":      {config: a(job) + `[profile.p] | harnesses = ["a", "zzz"]`, errs: []string{"one-shot", `no harness "zzz"`}},
		"channels alike":           {config: `[channel.a] | url = "https://Example.com:443/mcp/" | [channel.b] | url = "https://example.com/mcp"`, errs: []string{`channel "b"`, `channel "a"`}},
		"a path that none yields":  {config: opaque + a(hooked+`prompt_template = "{{event.repo}} {{event.sha?}} {{event.file}}"`), warnings: []string{"{{event.repo}}"}},
		"an actor with no list":    {config: forge + a(hooked+`prompt_template = "{{event.actor}}" | match.actor = ["al"]`), warnings: []string{"match.actor", "trusted_actors"}},
		"an actor that cannot be":  {config: forge + `trusted_actors = ["dependabot[bot]", "alice"]`, warnings: []string{"dependabot[bot]"}},
		"an event with no source":  {config: a(claude + `prompt_template = "{{event.file}} {{model}}"`), warnings: []string{"no event", "{{model?}}"}},
		"auto_accept open to all":  {config: forge + a(hooked+`prompt = "p" | auto_accept = true | exclude.sender = ["bot"]`), warnings: []string{"auto_accept"}},
		"auto_accept by sender":    {config: forge + a(hooked+`prompt = "p" | auto_accept = true | match.sender = ["al"]`)},
		"auto_accept by a pattern": {config: forge + a(hooked+`prompt = "p" | auto_accept = true | match.sender = ["al", "team-*"]`), warnings: []string{"auto_accept"}},
		"auto_accept by actor":     {config: forge + `trusted_actors = ["al"] | ` + a(hooked+`prompt_template = "{{event.actor}}" | auto_accept = true`)},
		"auto_accept and no forge": {config: opaque + a(hooked+`prompt = "p" | auto_accept = true`)},
	} {
		t.Run(name, func(t *testing.T) {
			config, own := declared(t, c.config)
			errs, warnings := CheckLinks(config)
			for _, p := range own {
				warnings = append(warnings, Conflict{Problem: p})
			}
			holds(t, errs, c.errs)
			holds(t, warnings, c.warnings)
		})
	}
}

func holds(t *testing.T, got []Conflict, want []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %v, want %q", got, want)
	}
	for i, c := range got {
		if !strings.Contains(c.Message, want[i]) {
			t.Errorf("%q lacks %q", c.Message, want[i])
		}
	}
}

func TestUnlinkedHarnessesCostNoAllocation(t *testing.T) {
	allocations := func(n int) float64 {
		var text strings.Builder
		for i := range n {
			text.WriteString(harnessTable(fmt.Sprint("h", i), job))
		}
		config, _ := declared(t, text.String())
		return testing.AllocsPerRun(5, func() { CheckLinks(config) })
	}
	if few, many := allocations(1), allocations(200); many > few {
		t.Errorf("%v allocations for one harness, and %v for 200", few, many)
	}
}

func TestOnlyTheFirstMissingNamesAreGuessedAt(t *testing.T) {
	var text strings.Builder
	for i := range 3000 {
		text.WriteString(harnessTable(fmt.Sprint("web", i), fmt.Sprintf(`%safter = ["wed%d"]`, command, i)))
	}
	config, _ := declared(t, text.String())
	errs, _ := CheckLinks(config)
	if guesses := strings.Count(fmt.Sprint(errs), "did you mean"); len(errs) != 3000 || guesses != maxGuesses {
		t.Errorf("%d errors, with %d guesses", len(errs), guesses)
	}
}

func TestManifestsStayWithinTheirPackage(t *testing.T) {
	ctx := testContext(Manifest)
	ctx.Dir = "/pkg"
	decode := func(keys string) (*Package, []Problem) {
		return DecodeManifest(table(t, `[package] | name = "w" | [harness] | `+keys), ctx)
	}
	for _, line := range []string{`env = { A = "b" }`, `env_file = "e"`, `workdir = "."`, `schedule = "@daily"`, `triggers = ["manual"]`, `enabled = true`, `untrusted_inline = true`, `source = "` + testPin + `"`} {
		key, _, _ := strings.Cut(line, " ")
		_, problems := decode(command + line)
		one(t, problems, "harness."+key, key+" is not allowed in a package manifest")
	}
	for keys, key := range map[string]string{
		claude + `prompt_file = "../cfg/prompt.md"`:                          "prompt_file",
		claude + `prompt_file = "/cfg/prompt.md"`:                            "prompt_file",
		claude + `prompt_template_file = "~/.ssh/id_ed25519"`:                "prompt_template_file",
		`harness = "command" | argv = ["sh", "{{ package.dir }}/a/../../x"]`: "argv",
	} {
		_, problems := decode(keys)
		one(t, problems, "harness."+key, "leaves the package")
	}
	p, problems := decode(`harness = "command" | argv = ["sh", "{{package.dir}}/w.sh", "{{run.id}}", "{{prompt}}"] | prompt_file = "task.md"`)
	if problems != nil || p.Dir != "/pkg" || p.Harness["prompt_file"] != "/pkg/task.md" {
		t.Errorf("got %+v, %v", p, problems)
	}
}
