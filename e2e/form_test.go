package e2e

import (
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// editInForm opens the form on the first harness.
func editInForm(t *testing.T, r *rig.Rig, name string) *rig.Terminal {
	t.Helper()
	term := openDashboard(t, r, 100, 60)
	term.Shows("▸ " + name)
	term.Type("e")
	term.Shows("Edit " + name)
	return term
}

// focusField tabs on until a field has the focus.
func focusField(term *rig.Terminal, label string) {
	focused := func(screen string) string {
		_, line, _ := strings.Cut(screen, "▸ ")
		label, _, _ := strings.Cut(line, " ")
		return label
	}
	now := focused(term.Shows("▸ "))
	for range 60 {
		if now == label {
			break
		}
		term.Type(keyTab)
		// The box below is titled for the field too, and is drawn later: the screen is whole when both agree.
		now = focused(term.Until("the next field", func(s string) bool {
			return focused(s) != now && strings.Contains(s, "╭─ "+focused(s)+" ")
		}))
	}
	term.Shows("▸ " + label + " ")
}

func TestREQ15EditingAnUnrelatedField(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write(".config/harness/secrets.env", "KEY=0123456789abcdef\n")
	before := "\ufeff" + strings.ReplaceAll(`# mine
[webhook.gh]
verify = "github"
secret = "${KEY}"
env_file = "secrets.env"
trusted_actors = [ 'Zed', "amy" ]

[harness.review]   # the reviewer
description   =   'old'  # say more
harness = 'command'
argv = [
	"probe", '--repo={{event.repo}}',  # where
	"", "it's",
]
prompt_template = """
Review	{{event.number?}}: {{untrusted event.title}}
"""
prompt_delivery = "stdin"
untrusted_inline = true
transcripts = "pi"
timeout = 90
exclude.draft = [true]
triggers = ["webhook.gh"]`, "\n", "\r\n")
	r.Start(before)
	term := editInForm(t, r, "review")
	// Passing through every field changes none.
	focusField(term, "timeout")
	focusField(term, "description")
	term.Type(keyClear + "néw" + keySave)
	term.Shows("q quit")
	if got, want := r.Read(r.Config), strings.Replace(before, "'old'", `"néw"`, 1); got != want {
		t.Errorf("the file is\n%q, not\n%q", got, want)
	}
	term.Shows("néw")
}

func TestREQ1TheFormRefusesGenericWithAPrompt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const before = "[harness.triage]\nharness = 'claude-code'\nprompt = 'triage the queue'\n"
	r.Start(before)
	term := editInForm(t, r, "triage")
	term.Type("\x1b[D" + keySave)
	term.Shows("Not saved")
	screen := screenMatches(term, `(?s)▸ prompt ✗.*harness "triage": prompt cannot be set on generic`)
	said := strings.Join(strings.Fields(strings.ReplaceAll(screen, "│", "")), " ")
	for _, want := range []string{"runs sh and has no prompt synthesis", "codex", `harness = "command"`} {
		if !strings.Contains(said, want) {
			t.Errorf("the refusal lacks %q:\n%s", want, screen)
		}
	}
	term.Type(keyEscape)
	term.Shows("Esc again")
	term.Type(keyEscape)
	term.Shows("q quit")
	if got := r.Read(r.Config); got != before {
		t.Errorf("the file is now %q", got)
	}
}

func TestREQ15TheFormOffersEveryKindAndOnlyItsKeys(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	term := openDashboard(t, r, 100, 60)
	term.Type("n" + "agent" + keyTab)
	for _, kind := range []string{"command", "generic", "claude-code", "codex", "crush", "pi", "omp", "opencode"} {
		term.Until("the keys of "+kind, func(s string) bool {
			has := func(key string) bool { return strings.Contains(s, "│   "+key+" ") }
			return strings.Contains(s, "← "+kind+" →") && !has("timeout") && has("argv") == (kind == "command") &&
				has("args") == (kind != "command") && has("prompt") == (kind != "generic")
		})
		term.Type(keyRight)
	}
	term.Type("\x1b[D\x1b[D\x1b[D")
	term.Shows("← pi →")
	focusField(term, "prompt")
	term.Type("one\ntwo")
	focusField(term, "schedule")
	term.Type("@daily")
	term.Shows("│   timeout ")
	term.Type(keySave)
	term.Shows("q quit")
	want := "[harness.agent]\nharness = \"pi\"\nprompt = \"\"\"\none\ntwo\"\"\"\nschedule = \"@daily\"\n"
	if got := r.Read(r.Config); got != want {
		t.Errorf("the file is %q, not %q", got, want)
	}
}

func TestFormMakesAResidentThatRuns(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("[harness.taken]\nharness = 'generic'\n")
	term := openDashboard(t, r, 80, 24)
	term.Type("n" + "taken" + keySave)
	screenMatches(term, `Not saved.*argv`)
	focusField(term, "argv")
	term.Type("\x1b[200~" + `probe record=seen hang 'a b' $(id) #;` + "\x1b[201~")
	focusField(term, "env")
	term.Type(`GREETING="hello there"`)
	focusField(term, "enabled")
	term.Type(keyRight + keySave)
	term.Shows("already declared")
	focusField(term, "name")
	term.Type(keyClear + "web" + keySave)
	screenMatches(term, `▸ web .*running`)
	seen := r.Probes("seen", 1)[0]
	if !slices.Equal(seen.Argv[len(seen.Argv)-3:], []string{"a b", "$(id)", "#;"}) || seen.Env["GREETING"] != "hello there" {
		t.Errorf("the process got %q and GREETING=%q", seen.Argv, seen.Env["GREETING"])
	}
}

func TestFormKeepsWhatTheEditorWroteByteForByte(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("[harness.agent]\nharness = 'pi'\nprompt = 'Run:'\n")
	r.Env = append(r.Env, "VISUAL='"+r.Write("my editor", "#!/bin/sh\nprintf '\\n\\tmake' >> \"$1\"\n")+"'")
	term := editInForm(t, r, "agent")
	focusField(term, "prompt")
	term.Type("\x05")
	term.Shows(`\tmake`)
	term.Type(keySave)
	term.Shows("q quit")
	if got := r.OK("config", "get", "agent", "prompt"); got != "Run:\n\tmake\n" {
		t.Errorf("the prompt is %q", got)
	}
}

func TestFormDoesNotUndoAnEditMadeMeanwhile(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const before = "[harness.web]\nharness = 'generic'\n"
	r.Start(before)
	term := editInForm(t, r, "web")
	r.Save(before + "stop_grace = 3\n")
	term.Type(keyTab + "mine" + keySave)
	term.Shows("has changed meanwhile")
	if got := r.Read(r.Config); strings.Contains(got, "mine") {
		t.Fatalf("it was written all the same: %q", got)
	}
	term.Type(keySave)
	term.Shows("q quit")
	if got, want := r.Read(r.Config), before+"stop_grace = 3\ndescription = \"mine\"\n"; got != want {
		t.Errorf("the file is %q, not %q", got, want)
	}
}
