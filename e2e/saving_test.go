package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/e2e/rig"
)

// serving is a resident that records each of its starts, with its argument, in NAME.starts.
func serving(name, argument string) string {
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = [\"probe\", \"record=$HOME/%[1]s.starts\", \"hang\", \"--\", %q]\nenabled = true\n", name, argument)
}

// wantStarts waits for a serving harness to have started with each argument in turn, and no more often.
func wantStarts(t *testing.T, r *rig.Rig, name string, want ...string) {
	t.Helper()
	var got []string
	for _, p := range r.Probes(name+".starts", len(want)) {
		got = append(got, p.Argv[len(p.Argv)-1])
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s started with %q, want %q", name, got, want)
	}
}

// caughtUp returns once the daemon has acted on every save so far.
func caughtUp(r *rig.Rig, marker string) {
	r.Write(filepath.Join(r.DropIns, marker+".toml"), serving(marker, ""))
	r.WaitState(marker, "running")
}

func wantSaid(t *testing.T, got rig.Result, code int, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(got.Stdout+got.Stderr, phrase) {
			t.Fatalf("no %q in %v", phrase, got)
		}
	}
	if got.Code != code {
		t.Fatalf("want exit code %d: %v", code, got)
	}
}

func repoint(r *rig.Rig, target, link string) {
	r.Check(os.Symlink(target, link+".new"))
	r.Check(os.Rename(link+".new", link))
}

func TestEveryKindOfSaveRestartsAResidentOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("web", "first") + serving("db", "same"))
	want := []string{"first"}
	wantStarts(t, r, "web", want...)
	inPlace := func(path, text string) { r.Check(os.WriteFile(r.Path(path), []byte(text), 0o600)) }
	for _, step := range []struct {
		name string
		save func(text string)
	}{
		{"in place", func(text string) { inPlace(r.Config, text) }},
		{"renamed", r.Save},
		{"renamed again", r.Save},
		{"recreated", func(text string) { r.Check(os.Remove(r.Config)); inPlace(r.Config, text) }},
		{"from Windows", func(text string) { r.Save("\ufeff" + strings.ReplaceAll(text, "\n", " \r\n")) }},
		{"linked", func(text string) { repoint(r, r.Write("dotfiles/a", text), r.Config) }},
		{"behind the link", func(text string) { inPlace("dotfiles/a", text) }},
		{"repointed", func(text string) { repoint(r, r.Write("store/b", text), r.Config) }},
		{"behind the new link", func(text string) { r.Write("store/b", text) }},
	} {
		step.save(serving("web", step.name) + serving("db", "same"))
		want = append(want, step.name)
		wantStarts(t, r, "web", want...)
	}
	wantStarts(t, r, "db", "same")
	if log := r.DaemonLog(); strings.Contains(log, "config error") {
		t.Errorf("a save was seen half done:\n%s", log)
	}
}

func TestASaveFromVim(t *testing.T) {
	t.Parallel()
	vim := rig.Need(t, "vim")
	r := rig.New(t)
	r.Start(serving("web", "v0") + serving("db", "same"))
	want := []string{"v0"}
	for i, backupcopy := range []string{"yes", "no"} {
		wantStarts(t, r, "web", want...)
		edit := fmt.Sprintf("%%s/v%d/v%d/", i, i+1)
		wantSaid(t, r.Exec(r.Program(vim, "-Nes", "-u", "NONE", "-c", "set writebackup backupskip= backupcopy="+backupcopy, "-c", edit, "-c", "wq", r.Config)), 0)
		want = append(want, fmt.Sprint("v", i+1))
	}
	wantStarts(t, r, "web", want...)
	wantStarts(t, r, "db", "same")
}

func TestUserReportAnUnrelatedEditRestartsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const job = "[harness.tick]\nharness = \"command\"\nargv = [\"probe\"]\nschedule = \"@every 1h\"\n"
	r.Start(serving("db", "same") + job)
	before := r.WaitState("db", "running")
	next := r.Wait("tick", "a next run", func(h rig.Harness) bool { return !h.NextRun.IsZero() }).NextRun

	lines := strings.Split(serving("db", "same"), "\n")
	slices.Reverse(lines[1:])
	r.Save("# reordered\n" + strings.Join(lines, "\n") + "\nrestart = 'always'\n" + job)
	caughtUp(r, "added")
	moved := r.Write(filepath.Join(r.DropIns, "moved.toml"), job+serving("db", "same"))
	r.Check(os.Remove(r.Config))
	after := r.Wait("db", "its new file", func(h rig.Harness) bool { return h.File == moved })
	if after.PID != before.PID || after.Generation != before.Generation || !r.Get("tick").NextRun.Equal(next) || len(r.Runs("tick")) > 0 {
		t.Errorf("db went from %+v to %+v, and tick from %v to %v", before, after, next, r.Get("tick").NextRun)
	}
	r.WaitDaemon("no errors", func(d rig.Daemon) bool { return len(d.ConfigErrors) == 0 })
}

func TestUserReportAnErrorHasItsLineEverywhereAndChangesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const server = "[server]\nmetrics_listen = \"127.0.0.1:0\"\n"
	r.Start(server + serving("web", "good"))
	wantStarts(t, r, "web", "good")
	r.Save(server + serving("web", "bad") + "[harness.ask]\nharness = \"codex\"\nprompt = \"\"\"\none\ntwo\n\"\"\"\nmodell = \"x\"\nschedule = \"CRON_TZ=UTC\"\n")
	errs := r.WaitDaemon("the errors", func(d rig.Daemon) bool { return len(d.ConfigErrors) > 0 }).ConfigErrors
	if len(errs) != 2 || errs[0].File != r.Config || errs[0].Line != 13 || errs[1].Line != 14 {
		t.Fatalf("errors: %+v", errs)
	}
	const said = `harness.toml:13:1: harness "ask": unknown key`
	for command, code := range map[string]int{"check": 1, "reload": 1, "diff": 1, "list": 0, "daemon status": 0} {
		wantSaid(t, r.Run(strings.Fields(command)...), code, said, `did you mean "model"?`)
	}
	if got := r.Metric("harness_config_errors"); got != "2" || strings.Count(r.DaemonLog(), "harness.toml:13:1") != 1 {
		t.Errorf("the metric is %q, and the log:\n%s", got, r.DaemonLog())
	}
	caughtUp(r, "other")
	r.KillController()
	wantStarts(t, r, "web", "good")
	r.Stop()
	r.Start("")
	wantStarts(t, r, "web", "good", "good")
}

func TestAHalfWrittenFileChangesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("web", "1") + serving("db", "same"))
	wantStarts(t, r, "web", "1")
	wantStarts(t, r, "db", "same")
	f, err := os.OpenFile(r.Config, os.O_WRONLY|os.O_TRUNC, 0)
	r.Check(err)
	_, err = f.WriteString(serving("web", "2"))
	r.Check(err)
	if runtime.GOOS == "linux" {
		// The marker's removal shows that more than the grace has passed.
		caughtUp(r, "marker")
		r.Check(os.Remove(filepath.Join(r.DropIns, "marker.toml")))
		r.Eventually("the marker goes", func() bool { return !rig.Alive(r.Probes("marker.starts", 1)[0].PID) })
		r.KillController()
		wantStarts(t, r, "web", "1")
	}
	_, err = f.WriteString(serving("db", "same"))
	r.Check(errors.Join(err, f.Close()))
	wantStarts(t, r, "web", "1", "2")
	wantStarts(t, r, "db", "same")
}

func TestAnEnvFileAndAPromptFileAreFollowed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("web.env", "COLOUR=red\n")
	r.Write("ask.md", "Run {{run.id}}")
	r.Start(serving("web", "") + "env_file = \"~/web.env\"\n" + serving("held", "") + "env_file = \"~/web.env\"\non_change = \"hold\"\n" +
		"[harness.ask]\nharness = \"command\"\nargv = [\"probe\", \"--\", \"{{prompt}}\"]\nprompt_template_file = \"~/ask.md\"\ntriggers = [\"manual\"]\n")
	r.Probes("web.starts", 1)
	r.Probes("held.starts", 1)
	r.Write("web.env", "# only a comment is new\r\nexport COLOUR=\"red\"")
	caughtUp(r, "marker")
	r.Write("web.env", "\n# a new value\nCOLOUR=blue\n")
	if starts := r.Probes("web.starts", 2); len(starts) != 2 || starts[1].Env["COLOUR"] != "blue" {
		t.Errorf("starts: %+v", starts)
	}
	r.Wait("held", "restart to apply", func(h rig.Harness) bool { return strings.Contains(h.Note, "restart to apply") })

	r.Write("ask.md", "Run {{run.idd}}")
	r.WaitDaemon("the template's error", func(d rig.Daemon) bool { return len(d.ConfigErrors) == 1 })
	r.Write("ask.md", "Run {{run.id}}!")
	r.WaitDaemon("no errors", func(d rig.Daemon) bool { return len(d.ConfigErrors) == 0 })
}

func TestWithoutWatchConfigDiffShowsWhatAReloadWouldDo(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	off := rig.Examples(t, "docs/saving.md", "toml")[2]
	r.Start(off + serving("web", "1") + "env = { API_TOKEN = \"first-secret\", PIN_KEY = \"12\" }\n" + serving("old", ""))
	wantStarts(t, r, "web", "1")
	old := r.WaitState("old", "running")
	wantSaid(t, r.Run("diff", "--exit-code"), 0, "no changes")

	r.Save(off + serving("web", "2") + "env = { API_TOKEN = \"second-secret\", PIN_KEY = \"34\" }\n" + serving("new", ""))
	diff := r.Run("diff", "--exit-code")
	wantSaid(t, diff, 1, "+ [harness.new]", "- [harness.old]", "~ [harness.web]", `"--", "2"]`, "+ env.API_TOKEN", "would restart web", "would start new", "would stop old")
	if strings.Contains(diff.Stdout, "-secret") || strings.Contains(diff.Stdout, `"34"`) {
		t.Errorf("a secret shows: %v", diff)
	}
	wantStarts(t, r, "web", "1")
	r.OK("reload", "--wait")
	if wantStarts(t, r, "web", "1", "2"); rig.Alive(old.PID) {
		t.Error("old still runs after reload --wait")
	}

	r.Save(off + serving("web", "3"))
	r.Check(syscall.Kill(r.Daemon().KeeperPID, syscall.SIGHUP))
	wantStarts(t, r, "web", "1", "2", "3")

	r.Stop()
	wantSaid(t, r.Run("diff", "--exit-code"), 0, "no changes")
	wantSaid(t, r.Run("diff", "--as", r.Config, r.Write("draft", off+serving("web", "4"))), 0, `"--", "3"]`, `"--", "4"]`)
}

func TestReloadWaitFailsOnAFailedStartAndOnItsTimeout(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("")
	r.Save("[harness.gone]\nharness = \"command\"\nargv = [\"no-such-program\"]\nenabled = true\n")
	wantSaid(t, r.Run("reload", "--wait"), 1, "gone failed to start", "no-such-program")
	r.Save(serving("slow", "") + "health = { argv = [\"probe\", \"need=ready\"], grace = \"1h\" }\n")
	wantSaid(t, r.Run("reload", "--wait", "--timeout", "100ms"), 1, "slow is still starting")
	r.Write("ready", "")
	wantSaid(t, r.Run("reload", "--wait"), 0, "1 harness in force")
	wantSaid(t, r.Run("reload", "--timeout", "1s"), 2, "goes with --wait")
}

func TestProfilesDecideWhichResidentsRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, name := range []string{"db", "game"} {
		r.Write(name, "#!/bin/sh\nexec probe hang\n")
	}
	r.Start(rig.Examples(t, "docs/saving.md", "toml")[3] + serving("always", ""))
	r.WaitState("db", "running")
	r.WaitState("game", "stopped")
	wantSaid(t, r.Run("use-profile", "nope"), 1, "nope")
	r.OK("use-profile", "evening")
	r.WaitState("game", "running")
	r.WaitState("db", "stopped")
	wantStarts(t, r, "always", "")

	r.Stop()
	r.Start("")
	r.WaitState("game", "running")
	var profiles []struct {
		Name   string
		Active bool
	}
	if r.JSON(&profiles, "profiles"); fmt.Sprint(profiles) != "[{evening true} {work false}]" || r.Get("db").State != "stopped" {
		t.Errorf("profiles: %v; db is %s", profiles, r.Get("db").State)
	}
}

func TestTheSavingPageIsTrue(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	examples := rig.Examples(t, "docs/saving.md", "toml")
	r.Write(filepath.Join(filepath.Dir(r.Config), "web.env"), "")
	r.Save(examples[0])
	wantSaid(t, r.Run("check"), 0, "ok: 1 harness")
	r.Save(examples[1])
	wantSaid(t, r.Run("check"), 1, strings.Split(strings.TrimSpace(rig.Examples(t, "docs/saving.md", "text")[0]), "\n")...)
}
