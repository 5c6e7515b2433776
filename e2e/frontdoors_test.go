package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// definition is keys and values in turn. Each value is written so that it is both JSON and TOML.
type definition []string

func (d definition) pairs(format string) (pairs []string) {
	for pair := range slices.Chunk(d, 2) {
		pairs = append(pairs, fmt.Sprintf(format, pair[0], pair[1]))
	}
	return pairs
}

func (d definition) toml(header string) string {
	return "[" + header + "]\n" + strings.Join(d.pairs("%s = %s\n"), "")
}

func (d definition) json() string { return "{" + strings.Join(d.pairs("%q: %s"), ", ") + "}" }

// frontDoors sends a definition of the harness "x" in each way that there is, and returns what the refusal says.
func frontDoors(t *testing.T, r *rig.Rig) map[string]func(definition) string {
	refused := func(got rig.Result) string {
		t.Helper()
		wantSaid(t, got, 1)
		return got.Stderr
	}
	saved := func(path string) func(definition) string {
		return func(d definition) string {
			defer r.Write(path, "")
			r.Write(path, d.toml("harness.x"))
			got := r.Run("reload")
			wantSaid(t, got, 1, path+":")
			return got.Stderr
		}
	}
	posted := func(route, body string) string {
		t.Helper()
		var e struct{ Code, Message string }
		code, reply := r.API(http.MethodPost, route, body)
		if r.Check(json.Unmarshal([]byte(reply), &e)); code/100 != 4 || e.Code != "invalid_project_def" {
			t.Fatalf("%s: %d %s", route, code, reply)
		}
		return e.Message
	}
	r.Dir = filepath.Dir(r.Write("shop/harness.toml", ""))
	return map[string]func(definition) string{
		"global file": saved(r.Config),
		"drop-in":     saved(filepath.Join(r.DropIns, "x.toml")),
		"check --as": func(d definition) string {
			return refused(r.Run("check", "--as", r.Config, r.Write("draft", d.toml("harness.x"))))
		},
		"config add": func(d definition) string {
			args := []string{"config", "add", "x", "--file", r.Config}
			for pair := range slices.Chunk(d, 2) {
				args = append(args, pair[0]+"="+strings.Trim(pair[1], `"`))
			}
			return refused(r.Run(args...))
		},
		"project file": func(d definition) string {
			r.Write("shop/harness.toml", serving("good", "")+d.toml("harness.x"))
			return refused(r.Run("up"))
		},
		"project wire": func(d definition) string {
			return posted("/v1/projects", fmt.Sprintf(`{"name": "shop", "root": %q, "harnesses": {"good": {"harness": "generic"}, "x": %s}}`, r.Dir, d.json()))
		},
		"scratchpad wire": func(d definition) string {
			return posted("/v1/scratchpads", `{"name": "x", "definition": `+d.json()+`}`)
		},
		"package manifest": func(d definition) string {
			r.Commit("stable", "packages/x/package.toml", "[package]\nname = \"x\"\nversion = \"1\"\ndescription = \"x\"\n"+d.toml("harness"))
			return refused(r.Run("package", "install", r.Path("stable"), "x", "--yes"))
		},
	}
}

func TestEveryFrontDoorGivesTheSameCause(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("")
	doors := frontDoors(t, r)
	command := func(more ...string) definition { return append(definition{"harness", `"command"`}, more...) }
	for name, c := range map[string]struct {
		def  definition
		want string
	}{
		"REQ-1 generic with a prompt, and the wire refuses it too": {definition{"harness", `"generic"`, "prompt", `"triage the queue"`}, `harness = "command"`},
		"REQ-14 the wire re-validates templates":                   {command("argv", `["{{event.repo}}", "x"]`), "argv[0]"},
		"an unknown placeholder":                                   {command("argv", `["probe", "{{run.idd}}"]`), "run.idd"},
		"args on a command":                                        {command("argv", `["probe"]`, "args", `["x"]`), "argv"},
		"an unknown kind":                                          {definition{"harness", `"claud-code"`}, `did you mean "claude-code"?`},
		"an item of the wrong type":                                {command("argv", `["probe", true]`), "argv[1]"},
	} {
		causes := map[string][]string{}
		for door, send := range doors {
			said := send(c.def)
			_, cause, _ := strings.Cut(said, `harness "x": `)
			if door == "package manifest" {
				_, cause, _ = strings.Cut(said, ": harness: ")
			}
			cause, _, _ = strings.Cut(cause, "\n")
			if causes[cause] = append(causes[cause], door); !strings.Contains(cause, c.want) {
				t.Errorf("%s, %s: no %s in %s", name, door, c.want, said)
			}
		}
		if len(causes) != 1 {
			t.Errorf("%s: the causes differ: %q", name, causes)
		}
	}
	if r.OK("reload"); len(r.List()) > 0 {
		t.Errorf("something was registered: %+v", r.List())
	}
}

func TestREQ14AClonedRepositoryCannotOpenTheFenceNorReachForOtherGlobalKeys(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("")
	doors := frontDoors(t, r)
	for key, value := range map[string]string{
		"untrusted_inline": "true", "schedule": `"@daily"`, "triggers": `["manual"]`, "operating_hours": `"09:00-18:00"`, "worktree": "true",
	} {
		def := definition{"harness", `"codex"`, "prompt_template", `"Hello"`, key, value}
		for _, door := range []string{"project file", "project wire", "scratchpad wire"} {
			if said := doors[door](def); !strings.Contains(said, `harness "x": `+key+" is global-only") {
				t.Errorf("%s, %s: %s", key, door, said)
			}
		}
	}
	r.Write("shop/harness.toml", serving("good", "")+"[webhook.ci]\n")
	wantSaid(t, r.Run("up"), 1, "[webhook.NAME] is global-only")
	if len(r.List()) > 0 {
		t.Errorf("something was registered: %+v", r.List())
	}
}
