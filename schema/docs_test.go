package schema

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"harness/schema/template"
)

var update = flag.Bool("update", false, "rewrite the generated parts of docs/")

const caution = "> [!CAUTION]\n" +
	"> `untrusted_inline = true` puts text that an outside party wrote (titles, bodies, comments, refs, channel content) into the\n" +
	"> model's prompt. The fence delimits that text but does not neutralise prompt injection, and some CLIs attach any `@file` named\n" +
	"> in a prompt.\n>\n" +
	"> The key is off by default and refused in project files and on the wire. It logs a WARN at load and on every rendering, is\n" +
	"> counted in `harness_template_untrusted_renders_total`, and keeps a `harness doctor` warn row for as long as it is set.\n>\n" +
	"> The recommended way to give an agent the event is `{{event.file}}`, with an instruction to read that file as data.\n"

func reference() string {
	var b strings.Builder
	for _, s := range []struct {
		section      Section
		title, intro string
	}{
		{SectionHarness, "`[harness.NAME]`", "Keys marked † are refused in a project and in a scratchpad."},
		{SectionHealth, "`[harness.NAME.health]`", "See [residents](residents.md)."},
		{SectionWebhook, "`[webhook.NAME]`", "Serves `POST /hooks/NAME`. See [triggers](triggers.md)."},
		{SectionChannel, "`[channel.NAME]`", "Listens to an MCP server. See [triggers](triggers.md)."},
		{SectionNotify, "`[notify.NAME]`", "See [alerts](alerts.md)."},
		{SectionProfile, "`[profile.NAME]`", "A set of residents that `harness use-profile` turns on together."},
		{SectionPrice, "`[price.\"MODEL\"]`", "Prices a model whose CLI reports no cost."},
		{SectionDaemon, "`[daemon]`", ""},
		{SectionServer, "`[server]`", "No port is opened unless it is named here."},
		{SectionProject, "`[project]`", "See [projects](projects.md)."},
		{SectionPackage, "`[package]`", "See [packages](packages.md)."},
	} {
		b.WriteString(strings.TrimSpace("## "+s.title+"\n\n"+s.intro) + "\n")
		for i, k := range Keys(s.section) {
			if i == 0 || k.Group != Keys(s.section)[i-1].Group {
				if k.Group != "" {
					b.WriteString("\n### " + k.Group + "\n")
				}
				b.WriteString("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n")
			}
			b.WriteString(referenceRow(k))
			if k.Name == "untrusted_inline" {
				b.WriteString("\n" + caution)
			}
		}
		b.WriteString("\n")
	}
	return b.String()
}

func referenceRow(k *Key) string {
	value, help := k.DefaultNote, k.Help
	if k.Required {
		value = "required"
	} else if value == "" && k.Default != nil {
		value = fmt.Sprintf("`%#v`", k.Default)
	}
	if k.Enum != nil {
		help += choose(k.Type == TypeList, " Any of `", " One of `") + strings.Join(k.Enum, "`, `") + "`."
	}
	return fmt.Sprintf("| `%s`%s | %s | %s | %s |\n", k.Name, choose(k.Allowed(Project), "", " †"), k.Type, value, help)
}

func contextTable() string {
	rows := "| Path | Tier | Value |\n|---|---|---|\n"
	for _, p := range template.Paths {
		rows += fmt.Sprintf("| `%s` | %s | %s |\n", p.Name, p.Tier, p.Help)
	}
	return rows + "\n"
}

func readDoc(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestGeneratedDocsAreCurrent(t *testing.T) {
	for _, part := range []struct{ page, name, want string }{
		{"configuration.md", "keys", reference()},
		{"templates.md", "context", contextTable()},
		{"templates.md", "caution", caution + "\n"},
	} {
		path := filepath.Join("..", "docs", part.page)
		begin, end := "<!-- generated "+part.name+": go test ./schema -update -->\n\n", "<!-- end -->"
		before, rest, found := strings.Cut(readDoc(t, path), begin)
		got, after, closed := strings.Cut(rest, end)
		switch {
		case !found || !closed:
			t.Errorf("%s lacks the markers for %s", path, part.name)
		case *update:
			if err := os.WriteFile(path, []byte(before+begin+part.want+end+after), 0o644); err != nil {
				t.Fatal(err)
			}
		case got != part.want:
			t.Errorf("%s is out of date; run go test ./schema -update", path)
		}
	}
}

func TestREQ10TheDocsCallOutTheFence(t *testing.T) {
	for _, page := range []string{"configuration.md", "templates.md"} {
		block := regexp.MustCompile(`(?m)^> \[!CAUTION\]\n(>.*\n)+`).FindString(readDoc(t, filepath.Join("..", "docs", page)))
		for _, words := range []string{"untrusted_inline", "outside party", "prompt injection", "off by default", "on the wire", "WARN", "harness doctor", "{{event.file}}", "@file"} {
			if !strings.Contains(block, words) {
				t.Errorf("the caution in %s lacks %q", page, words)
			}
		}
	}
}

func viaJSON(t *testing.T, v any) any {
	t.Helper()
	data, err := json.Marshal(v)
	if err == nil {
		v, err = jsonschema.UnmarshalJSON(bytes.NewReader(data))
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func compile(t *testing.T, o Origin) *jsonschema.Schema {
	t.Helper()
	c := jsonschema.NewCompiler()
	if err := c.AddResource("harness.json", viaJSON(t, JSONSchemaFor(o))); err != nil {
		t.Fatal(err)
	}
	return c.MustCompile("harness.json")
}

// Every ```toml block is a whole file. One with [project] is a project's, and
// one with [package] a manifest. One that shows a mistake is followed by a block
// with the cause of each error.
func TestDocumentedExamplesAreValid(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	readme, _ := filepath.Glob("../README.md")
	schemas := map[Origin]*jsonschema.Schema{Global: compile(t, Global), Project: compile(t, Project), Manifest: compile(t, Manifest)}
	blocks, count := regexp.MustCompile("(?ms)^ *```toml.*?\n(.*?)^ *```"), 0
	for _, page := range append(pages, readme...) {
		text := readDoc(t, page)
		for _, at := range blocks.FindAllStringSubmatchIndex(text, -1) {
			count++
			where := fmt.Sprintf("%s:%d", page, strings.Count(text[:at[2]], "\n"))
			var root Table
			if _, err := toml.Decode(text[at[2]:at[3]], &root); err != nil {
				t.Errorf("%s: %v", where, err)
				continue
			}
			ctx := testContext(choose(root["package"] != nil, Manifest, choose(root["project"] != nil, Project, Global)))
			ctx.ReadFile = nil
			ctx.Package = func(string) (*Package, error) {
				return &Package{Harness: Table{"harness": "claude-code", "prompt": "p"}}, nil
			}
			_, problems := Decode(root, ctx)
			if ctx.Origin == Manifest {
				_, problems = DecodeManifest(root, ctx)
			}
			shown, _, _ := strings.Cut(strings.SplitN(text[at[1]:]+"```", "```", 2)[1], "```")
			unshown := func(p Problem) bool {
				cause, _, _ := strings.Cut(p.Message, ";")
				return !strings.Contains(shown, cause)
			}
			if problems != nil && !slices.ContainsFunc(problems, unshown) {
				continue
			}
			if err := schemas[ctx.Origin].Validate(viaJSON(t, root)); err != nil || problems != nil {
				t.Errorf("%s: the validator says %v, and the JSON Schema %v", where, problems, err)
			}
		}
	}
	if count == 0 {
		t.Error("found no example")
	}
}

func TestTheJSONSchemaRefusesWhatAnEditorShould(t *testing.T) {
	global := compile(t, Global)
	for _, keys := range []string{`argv = ["x"]`, `harness = "claude"`, command + `enabeld = true`, command + `enabled = "yes"`, job + `timeout = "soon"`, job + `keep_runs = 0`,
		command + `env = { A = 1 }`, command + `health = {}`, hooked + `match = { title = ["x"] }`, `harness = "command" | argv = []`} {
		if global.Validate(viaJSON(t, table(t, harnessTable("x", keys)))) == nil {
			t.Errorf("it accepts %s", keys)
		}
	}
	if root := viaJSON(t, table(t, harnessTable("x", job))); global.Validate(root) != nil || compile(t, Project).Validate(root) == nil {
		t.Error("a schedule is for the global file, and not for a project")
	}
}
