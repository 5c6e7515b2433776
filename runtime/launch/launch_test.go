package launch

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/runtime/keeper"
	"harness/schema"
	"harness/schema/template"
)

type fatal interface{ Fatalf(string, ...any) }

func request(t fatal, dir string, definition schema.Table) Request {
	h, problems := schema.DecodeHarness("x", definition, schema.Context{Dir: dir, Home: dir, WorkRoot: dir})
	if problems != nil {
		t.Fatalf("%v", problems)
	}
	return Request{Harness: h, Environ: []string{"PATH=" + os.Getenv("PATH")}, ReadFile: os.ReadFile, Now: time.Date(2027, 1, 2, 23, 30, 0, 0, time.FixedZone("", -5*3600))}
}

func command(argv ...string) schema.Table { return schema.Table{"harness": "command", "argv": argv} }

func with(t schema.Table, pairs ...any) schema.Table {
	for pair := range slices.Chunk(pairs, 2) {
		t[pair[0].(string)] = pair[1]
	}
	return t
}

func rendered(t fatal, r Request) *Command {
	c, err := Render(r)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return c
}

func write(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range append(words, `harness "x": `) {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func TestREQ1NoPathProducesCrushsArgv(t *testing.T) {
	c, err := Prepare(Request{Harness: &schema.Harness{Name: "x", Kind: schema.Generic, Prompt: "triage the queue"}})
	if fails(t, err, "generic"); c != nil {
		t.Errorf("it would run %q", c.Argv)
	}
}

func TestREQ5VerbatimPromptKeepsItsBraces(t *testing.T) {
	dir := t.TempDir()
	const prompt = "print {{run.id}} literally\r\n"
	write(t, dir+"/p.md", "\uFEFF"+prompt, 0o600)
	for key, value := range map[string]string{"prompt": prompt, "prompt_file": "p.md"} {
		if c := rendered(t, request(t, dir, schema.Table{"harness": "claude-code", key: value})); c.Argv[len(c.Argv)-1] != prompt || !c.Pipes {
			t.Errorf("%s: got %q", key, c.Argv)
		}
	}
}

func TestAPromptFileIsJudgedAgainAtSpawn(t *testing.T) {
	dir := t.TempDir()
	r := request(t, dir, schema.Table{"harness": "pi", "prompt_template_file": "p.md"})
	_, err := Render(r)
	fails(t, err, dir+"/p.md", "no such file")
	for content, want := range map[string]error{"one\n{{run.id": schema.ErrGrammar, "one\n{{untrusted event.body}}": schema.ErrGrammar, "{{event.repo}}": schema.ErrUnresolved, "a\x00": schema.ErrPromptDelivery} {
		write(t, dir+"/p.md", content, 0o600)
		if _, err = Render(r); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", content, err, want)
		} else if errors.Is(err, schema.ErrGrammar) {
			fails(t, err, dir+"/p.md: line 2")
		}
	}
	write(t, dir+"/p.md", "\n", 0o600)
	_, err = Render(r)
	fails(t, err, "is empty")
}

func TestREQ7Context(t *testing.T) {
	definition := command("x", "{{harness.name}}", "{{harness.workdir}}", "{{model}}", "{{package.dir?}}", "{{run.id}}", "{{run.trigger}}", "{{run.source?}}", "{{run.started_at}}", "{{event.file?}}")
	r := request(t, "/h", with(definition, "model", "m", "schedule", "@daily"))
	r.Run, r.Workdir = &Run{ID: 7, Trigger: "schedule"}, "/tree"
	want := []string{"x", "x", "/tree", "m", "", "7", "schedule", "", "2027-01-03T04:30:00Z", ""}
	if c := rendered(t, r); !slices.Equal(c.Argv, want) || c.Dir != "/tree" {
		t.Errorf("got %q in %s", c.Argv, c.Dir)
	}
}

func TestRunDateIsTheWindowsInTheSchedulesZone(t *testing.T) {
	window := time.Date(2027, 1, 1, 4, 55, 0, 0, time.UTC)
	for _, c := range []struct {
		schedule string
		window   time.Time
		want     string
	}{{"55 23 * * *", time.Time{}, "2027-01-02"}, {"TZ=Asia/Tokyo @daily", time.Time{}, "2027-01-03"}, {"55 23 * * *", window, "2026-12-31"}} {
		r := request(t, "/h", with(command("x", "{{run.date}}"), "schedule", c.schedule))
		r.Run = &Run{ID: 1, Window: c.window}
		if got := rendered(t, r).Argv[1]; got != c.want {
			t.Errorf("%s, window %v: got %s, want %s", c.schedule, c.window, got, c.want)
		}
	}
}

func TestREQ11AStartWithNoRecordNamesThePath(t *testing.T) {
	_, err := Render(request(t, "/h", command("x", "{{event.number}}")))
	if missing, ok := errors.AsType[*template.UnresolvedError](err); !ok || missing.Path != "event.number" {
		t.Errorf("got %v", err)
	}
	fails(t, err, "event.number")
}

func TestPropertyARenderedArgvKeepsItsLength(t *testing.T) {
	text := rapid.StringOf(rapid.SampledFrom([]rune(" \t\n\"'\\$*;-é}a")))
	rapid.Check(t, func(t *rapid.T) {
		prompt := text.Draw(t, "prompt") + "{{run.id}}"
		argv, want := []string{"tool", "{{prompt}}"}, []string{"tool", prompt}
		for range rapid.IntRange(0, 8).Draw(t, "elements") {
			before, after := text.Draw(t, "before"), text.Draw(t, "after")
			pair := rapid.SampledFrom([][2]string{{"", ""}, {"{{prompt}}", prompt}, {"{{event.number?}}", ""}, {"{{literal_open}}", "{{"}}).Draw(t, "placeholder")
			argv, want = append(argv, before+pair[0]+after), append(want, before+pair[1]+after)
		}
		if got := rendered(t, request(t, "/h", with(command(argv...), "prompt", prompt))).Argv; !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestEnvironmentOrder(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/e", "B=file\nC=file\nHARNESS_PROMPT_FILE=/stale\nHARNESS_EVENT_FILE=/stale\n", 0o600)
	r := request(t, dir, with(command("x"), "env_file", "e", "env", schema.Table{"C": "env", "HARNESS_RUN_ID": "0"},
		"prompt", "p", "prompt_delivery", "file", "triggers", []string{"manual"}, "interactive", true))
	r.Environ = []string{"A=daemon=1", "B=daemon", "HOME=/h", "USER=u", "PWD=/old", "TERM=dumb", "COLUMNS=7", "HARNESS_RUN_SOURCE=stale"}
	r.Run, r.PromptFile = &Run{ID: 5, Trigger: "manual"}, "/jobs/5.prompt"
	want := []string{"A=daemon=1", "B=file", "C=env", "HARNESS_PROMPT_FILE=/jobs/5.prompt", "HARNESS_RUN_ID=5", "HARNESS_RUN_TRIGGER=manual", "HOME=/h", "PATH=" + fallbackPath, "PWD=" + dir, "TERM=xterm-256color", "USER=u"}
	if got, err := Environment(r); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestADaemonWithNoEnvironmentStillPassesHomeAndUser(t *testing.T) {
	u, err := user.Current()
	if err != nil {
		t.Skipf("this user has no account: %v", err)
	}
	r := request(t, "/h", command("x"))
	r.Environ = nil
	if env := rendered(t, r).Env; !slices.Contains(env, "HOME="+u.HomeDir) || !slices.Contains(env, "USER="+u.Username) {
		t.Errorf("got %q", env)
	}
}

func TestREQ12FileDeliveryRewritesAPrivateFile(t *testing.T) {
	dir := t.TempDir()
	r := request(t, dir, with(command("sh", "{{prompt_file}}"), "prompt", "new", "prompt_delivery", "file"))
	r.PromptFile = dir + "/prompts/x.prompt"
	write(t, r.PromptFile, "an older and longer prompt", 0o644)
	c, err := Prepare(r)
	if err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile(r.PromptFile)
	if info, err := os.Stat(r.PromptFile); err != nil || info.Mode() != 0o600 || string(content) != "new" || c.Argv[1] != r.PromptFile || c.Stdin != nil {
		t.Errorf("got %q holding %q: %v, %v", c.Argv, content, info, err)
	}
	r.PromptFile += "/below"
	if _, err := Prepare(r); !errors.Is(err, schema.ErrPromptDelivery) {
		t.Errorf("got %v", err)
	}
}

func TestREQ12AnEmptyPromptStillClosesStdin(t *testing.T) {
	if c := rendered(t, request(t, "/h", with(command("x"), "prompt_template", "{{event.repo?}}", "prompt_delivery", "stdin"))); c.Stdin == nil {
		t.Error("stdin would be a terminal")
	}
}

func TestFindingTheExecutable(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/bin/tool", "#!/bin/sh\n", 0o700)
	write(t, dir+"/plain/tool", "", 0o600)
	write(t, dir+"/tool", "#!/bin/sh\n", 0o700)
	prepare := func(program, search string, pairs ...any) (*Command, error) {
		return Prepare(request(t, dir, with(command(program), append(pairs, "env", schema.Table{"PATH": search})...)))
	}
	for program, search := range map[string]string{"tool": ":" + dir + "/plain:bin", "./bin/tool": "", "~/bin/tool": ""} {
		if c, err := prepare(program, search); err != nil || c.Path != dir+"/bin/tool" {
			t.Errorf("%s: got %v, %v", program, c, err)
		}
	}
	for program, want := range map[string]string{"sh": `"sh" not found in PATH (/nowhere)`, "ls -l": "no shell splits it", "bin/gone": dir + "/bin/gone not found", "plain/tool": "chmod +x", "./bin": "not executable"} {
		_, err := prepare(program, "/nowhere")
		fails(t, err, want)
	}
	for workdir, want := range map[string]string{"gone": "no such file", "tool": "not a directory"} {
		_, err := prepare("/bin/sh", "", "workdir", workdir)
		fails(t, err, "workdir "+dir+"/"+workdir, want)
	}
	for _, c := range [][3]string{{"$HOME/tool", "", "."}, {"sh", "/x:$PATH", "."}, {"/bin/sh", "", "$HOME"}} {
		_, err := prepare(c[0], c[1], "workdir", c[2])
		fails(t, err, "no variable is expanded")
	}
}

func TestExplainKeepsTheCause(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{syscall.E2BIG: `"file" or "stdin"`, syscall.ENOEXEC: "#!/bin/sh", syscall.ENOENT: "CRLF", syscall.ENOMEM: "memory"} {
		c := Command{Command: keeper.Command{Argv: []string{"agent", "a long prompt"}, Env: []string{"A=b"}}}
		err := c.Explain("x", fmt.Errorf("exec: %w", errno))
		if fails(t, err, want); !errors.Is(err, errno) {
			t.Errorf("%v lost its cause", err)
		}
	}
}

func TestNeedsEvent(t *testing.T) {
	for arg, want := range map[string]bool{"{{run.id?}}": false, "{{event.file?}}": false, "{{event.file?}} {{ event.id? }}": true} {
		if got := NeedsEvent(request(t, "/h", command("x", arg)).Harness); got != want {
			t.Errorf("%s: got %v", arg, got)
		}
	}
}
