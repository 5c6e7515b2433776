package schema

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestREQ1GenericRejectsPrompts(t *testing.T) {
	words := []string{"generic", "runs sh", "no prompt synthesis", "claude-code, codex, crush, pi, omp, opencode", `harness = "command"`}
	for _, o := range []Origin{Global, DropIn, Project, Scratchpad} {
		refuse(t, o, map[string]refusal{
			"Generic with a prompt fails the load":      refused(`harness = "generic" | prompt = "triage the queue"`, "prompt", words...),
			"Generic with a prompt file fails the load": refused(`harness = "generic" | prompt_file = "prompt.md"`, "prompt_file", words...),
			"with args and a template":                  refused(`harness = "generic" | args = ["-c", "x"] | prompt_template = "x"`, "prompt_template", words...),
		})
	}
}

func TestREQ2CommandKind(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"A placeholder cannot choose the executable": refused(`harness = "command" | argv = ["{{event.repo}}", "x"]`, "argv", "argv[0]"),
		"args on a command harness":                  refused(command+`args = ["x"]`, "args", "in argv"),
		"args in place of argv":                      refused(`harness = "command" | args = ["x"]`, "args", "in argv"),
		"argv on another kind":                       refused(claude+`argv = ["x"]`, "argv", "argv is only for"),
		"Missing argv":                               refused(`harness = "command"`, "", "needs argv"),
		"Missing argv, as an empty list":             refused(`harness = "command" | argv = []`, "argv", "non-empty"),
		"a blank program":                            refused(`harness = "command" | argv = [" "]`, "argv", "argv[0] is blank"),
		"a command line as one string":               refused(`harness = "command" | argv = "ls -l"`, "argv", "a list of strings"),
	})
}

func TestREQ3CommandModes(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"One-shot exclusions still apply": refused(job+`enabled = true`, "enabled", "one-shot", "schedule"),
		"nor restart always":              refused(job+`restart = "unless-stopped"`, "restart", `"unless-stopped"`, "one-shot"),
		"Adapter flags are rejected":      refused(command+`auto_accept = true`, "auto_accept", "a command harness owns its argv"),
		"max_turns too":                   refused(command+`max_turns = 0`, "max_turns", "owns its argv"),
		"quiet too":                       refused(command+`quiet = false`, "quiet", "owns its argv"),
		"model without a placeholder":     refused(command+`model = "x/y"`, "model", "model is unused"),
		"an agent job needs a prompt":     refused(claude+`schedule = "@daily"`, "schedule", "requires a prompt source", `harness = "command"`),
		"generic cannot be a job":         refused(`harness = "generic" | triggers = ["manual"]`, "triggers", `harness = "command"`),
	})
	valid(t, Global, `harness = "command" | argv = ["tool", "--model={{ model }}"] | model = "x/y"`)
	if h := valid(t, Global, job+`enabled = false`); !h.IsOneShot() || h.Restart != RestartNo {
		t.Errorf("a scheduled command is %+v", h)
	}
}

func TestREQ4TranscriptBinding(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"Unknown transcript source":      refused(command+`transcripts = "gemini"`, "transcripts", "claude-code, codex, crush, pi, omp, opencode"),
		"transcripts on an adapter kind": refused(`harness = "crush" | transcripts = "crush"`, "transcripts", "binds its own source"),
	})
	if bound, unbound := valid(t, Global, command+`transcripts = "pi"`), valid(t, Global, command); bound.Observed() != "pi" || unbound.Observed() != "" {
		t.Errorf("observed as %q and %q", bound.Observed(), unbound.Observed())
	}
}

func TestREQ5PromptKeys(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"Both kinds of prompt key":           refused(claude+`prompt = "a" | prompt_template = "b"`, "prompt_template", "prompt and prompt_template"),
		"A grammar error in a template file": refused(hooked+`prompt_template_file = "typo.md"`, "prompt_template_file", "/cfg/typo.md:3", `"event.nubmer"`, "did you mean {{event.number}}?"),
		"a template with args":               refused(claude+`prompt_template = "a" | args = ["x"]`, "args", "agent_args"),
		"a missing file":                     refused(claude+`prompt_template_file = "~/gone.md"`, "prompt_template_file", "/home/u/gone.md", "does not exist"),
		"an empty file":                      refused(claude+`prompt_file = "blank.md"`, "prompt_file", "is empty"),
		"a UTF-16 file":                      refused(claude+`prompt_file = "utf16.md"`, "prompt_file", "UTF-8"),
		"an empty prompt":                    refused(claude+`prompt = "" | model = "m"`, "prompt", "is empty"),
	})
	if h := valid(t, Global, claude+`prompt_file = "typo.md" | model = "m"`); h.PromptFile != "/cfg/typo.md" {
		t.Errorf("stored as %q", h.PromptFile)
	}
}

func TestREQ6Grammar(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"Placeholders are not accepted elsewhere": refused(command+`workdir = "~/work/{{event.repo}}"`, "workdir", "workdir", "takes no template"),
		"nor in env":                    refused(command+`env = { A = "{{run.id?}}" }`, "env.A", "takes no template"),
		"nor in args":                   refused(`harness = "generic" | args = ["-c", "{{harness.name}}"]`, "args", "args[1]", "takes no template"),
		"No functions":                  refused(claude+`prompt_template = '{{printf "%s" event.repo}}'`, "prompt_template", "malformed placeholder"),
		"another tool's braces in argv": refused(`harness = "command" | argv = ["docker", "{{.Names}}"]`, "argv", "argv[1]", "{{literal_open}}"),
	})
	valid(t, Global, `harness = "generic" | args = ["-c", "docker ps --format {{.Names}} {{end}}"]`)
}

func TestREQ7Context(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"Required event field on a scheduled harness":       refused(hooked+`schedule = "@daily" | prompt_template = "{{event.number}} {{event.number}}"`, "prompt_template", "{{event.number?}}"),
		"run.source on a scheduled harness":                 refused(hooked+`schedule = "@daily" | prompt_template = "{{run.source}}"`, "prompt_template", "{{run.source?}}"),
		"run.id on a resident harness":                      refused(`harness = "command" | argv = ["tool", "{{run.id}}"]`, "argv", "has no run records"),
		"Required package.dir on a harness with no package": refused(`harness = "command" | argv = ["bash", "{{package.dir}}/w.sh"]`, "argv", "source", "{{package.dir?}}"),
		"a prompt template cannot hold the prompt":          refused(claude+`prompt_template = "{{prompt_file}}"`, "prompt_template", "cannot refer to {{prompt_file}}"),
	})
}

func TestREQ9TrustedActorsOnAnOpaqueSource(t *testing.T) {
	_, problems := Decode(table(t, `[webhook.w] | verify = "bearer" | secret = "${S}" | env_file = "e" | trusted_actors = ["alice"]`), testContext(Global))
	one(t, problems, "webhook.w.trusted_actors", `webhook "w"`, "no sender")
}

func TestREQ10UntrustedText(t *testing.T) {
	refuse(t, Global, map[string]refusal{
		"A title never reaches argv": refused(`harness = "command" | argv = ["tool", "{{untrusted event.title}}"] | prompt_template = "x" | prompt_delivery = "stdin" | untrusted_inline = true`,
			"argv", "untrusted text", "never permitted in argv"),
		"Opt-in required":            refused(hooked+`prompt_template = "{{untrusted event.body}}"`, "prompt_template", "untrusted_inline"),
		"Bare form rejected":         refused(hooked+`untrusted_inline = true | prompt_template = "{{event.title}}"`, "prompt_template", "{{untrusted event.title}}"),
		"the optional form is bare":  refused(hooked+`untrusted_inline = true | prompt_template = "{{event.ref?}}"`, "prompt_template", "{{untrusted event.ref}}"),
		"another case opens nothing": refused(hooked+`Untrusted_Inline = true | prompt_template = "x"`, "Untrusted_Inline", `did you mean "untrusted_inline"?`),
	})
	t.Run("Off by default", func(t *testing.T) {
		if got := valid(t, Global, command).Values()["untrusted_inline"]; got != false {
			t.Errorf("untrusted_inline is %v", got)
		}
	})
	t.Run("one warning at load", func(t *testing.T) {
		doc, _ := Decode(table(t, `[harness.x] | `+hooked+`untrusted_inline = true | prompt_template = "{{untrusted event.body}}"`), testContext(DropIn))
		one(t, doc.Warnings, "harness.x.untrusted_inline", `harness "x"`, "{{event.file}}")
	})
}

func TestREQ12PromptDelivery(t *testing.T) {
	with := func(arg string) string { return `harness = "command" | argv = ["tool", "` + arg + `"] | ` }
	refuse(t, Global, map[string]refusal{
		"A prompt nothing delivers":          refused(command+`prompt = "p"`, "argv", "the prompt would be dropped"),
		"argv delivery with no placeholder":  refused(command+`prompt = "p" | prompt_delivery = "argv"`, "argv", "would be dropped"),
		"prompt outside argv delivery":       refused(with("{{prompt}}")+`prompt = "p" | prompt_delivery = "stdin"`, "argv", "only for argv delivery"),
		"prompt_file outside file delivery":  refused(with("{{prompt_file}}")+`prompt = "p"`, "argv", `prompt_delivery = "file"`),
		"a placeholder with no prompt":       refused(with("{{prompt?}}"), "argv", "has no prompt"),
		"prompt_delivery with no prompt":     refused(command+`prompt_delivery = "file"`, "prompt_delivery", "prompt source"),
		"prompt_delivery on an adapter kind": refused(claude+`prompt = "p" | prompt_delivery = "argv"`, "prompt_delivery", `only for harness = "command"`),
	})
	if h := valid(t, Global, with("--msg={{prompt}}")+`prompt = "p"`); h.PromptDelivery != DeliverArgv {
		t.Errorf("delivery is %q", h.PromptDelivery)
	}
}

func TestREQ14ProjectsAndTheWire(t *testing.T) {
	for _, o := range []Origin{Project, Scratchpad} {
		refuse(t, o, map[string]refusal{
			"A cloned repository cannot open the fence": refused(claude+`untrusted_inline = true | prompt_template = "{{untrusted event.body}}"`, "untrusted_inline", "global-only"),
			"schedule": refused(job, "schedule", "global-only"),
			"triggers": refused(command+`triggers = ["manual"]`, "triggers", "global-only"),
			"hours":    refused(command+`operating_hours = "09:00-17:00"`, "operating_hours", "global-only"),
			"caps":     refused(claude+`daily_cost_usd = 5`, "daily_cost_usd", "global-only"),
		})
	}
	var wire Table
	if err := json.Unmarshal([]byte(`{"harness": "command", "argv": ["tool"], "max_restarts": 2, "stop_grace": 1.5, "after": ["db"], "health": {"argv": ["ok"], "failures": 1}}`), &wire); err != nil {
		t.Fatal(err)
	}
	ctx := testContext(Project)
	ctx.Project = "shop"
	h, problems := DecodeHarness("web", wire, ctx)
	if problems != nil || h.Name != "shop/web" || !slices.Equal(h.After, []string{"shop/db"}) || h.MaxRestarts != 2 || h.StopGrace.Milliseconds() != 1500 || h.Health.Failures != 1 || !h.Enabled || h.Workdir != "/cfg" {
		t.Errorf("got %+v, %v", h, problems)
	}
}
