package e2e

import (
	"os"
	"strings"
	"testing"

	"harness/e2e/rig"
)

const upQuestion = "Run it? [y/N]"

func upOnTerminal(t *testing.T, r *rig.Rig, flags ...string) *rig.Terminal {
	return rig.NewTerminal(t, r.Command(append([]string{"up"}, flags...)...), 200, 60)
}

func answerUp(t *testing.T, term *rig.Terminal, answer string, wantCode int) {
	t.Helper()
	term.Shows(upQuestion)
	term.Type(answer)
	if code := term.Wait(); code != wantCode {
		t.Fatalf("exit %d after %q:\n%s", code, answer, term.Screen())
	}
}

func wantUpUnasked(t *testing.T, r *rig.Rig, flags ...string) {
	t.Helper()
	term := upOnTerminal(t, r, flags...)
	if code := term.Wait(); code != 0 || strings.Contains(term.Raw(), upQuestion) {
		t.Fatalf("exit %d:\n%s", code, term.Screen())
	}
}

func TestUpAsksTheFirstTimeAndAfterGitBringsAChange(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("origin", "harness.toml", serving("web", "cloned"))
	r.Git(".", "clone", "-q", "origin", "shop")
	r.Start("")
	r.Dir = r.Path("shop")

	for _, no := range []string{"\r", "n\r", "\x04"} {
		answerUp(t, upOnTerminal(t, r), no, 1)
	}
	if len(r.List()) > 0 {
		t.Fatal("it runs after a no")
	}
	term := upOnTerminal(t, r)
	term.Shows(`"--", "cloned"]`)
	answerUp(t, term, "y\r", 0)
	wantStarts(t, r, "web", "cloned")
	wantUpUnasked(t, r)

	r.Commit("origin", "harness.toml", serving("web", "pulled"))
	r.Git("shop", "pull", "-q")
	term = upOnTerminal(t, r)
	term.Shows("~ [harness.shop/web]")
	answerUp(t, term, "n\r", 1)
	r.Wait("shop/web", "the wait", waitsForUp)
	wantUpUnasked(t, r, "--yes")
	wantStarts(t, r, "web", "cloned", "pulled")

	r.Write("shop/harness.toml", serving("web", "typed"))
	wantStarts(t, r, "web", "cloned", "pulled", "typed")
	wantUpUnasked(t, r)
}

const projectWithFiles = `[harness.ask]
harness = "command"
argv = ["probe", "--", "a\u001b]0;in a title\u0007\u202eb", "{{prompt}}"]
prompt_file = "ask.md"
env_file = ".env"
env = { API_KEY = "written-in-the-table" }

[harness.other]
harness = "command"
argv = ["probe", "--", "kept-in-the-env-file"]
`

func startedInProjectWithFiles(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Commit("shop", "harness.toml", projectWithFiles,
		"ask.md", "Tidy up.\x1b[8m Unseen\rwords. Use kept-in-the-env-file.\r\n",
		".env", "DEPLOY_TOKEN=kept-in-the-env-file\nNODE_OPTIONS=--require=./hook.js\n")
	r.Start("")
	r.Dir = r.Path("shop")
	return r
}

func TestUpShowsEverythingAsPlainTextWithSecretsMasked(t *testing.T) {
	t.Parallel()
	term := upOnTerminal(t, startedInProjectWithFiles(t))
	screen := term.Shows(upQuestion)
	for _, want := range []string{
		`"a\u001b]0;in a title\u0007\u202eb"`, `Tidy up.\x1b[8m Unseen\rwords. Use [REDACTED].`,
		`NODE_OPTIONS="--require=./hook.js"`, `DEPLOY_TOKEN="[REDACTED]"`, `env.API_KEY = "[REDACTED]"`,
	} {
		if !strings.Contains(screen, want) {
			t.Errorf("no %s in:\n%s", want, screen)
		}
	}
	for _, unwanted := range []string{"kept-in-the-env-file", "written-in-the-table", "\x1b]", "\x1b[8m"} {
		if strings.Contains(term.Raw(), unwanted) {
			t.Errorf("%q reached the terminal", unwanted)
		}
	}
}

func TestAProjectCannotHideItsCommandAsASecret(t *testing.T) {
	t.Parallel()
	r := startedWith(t)
	r.Write("shop/harness.toml", commandTable("web", `env = { CACHE_KEY = "touch hidden" }`, "sh", "-c", "echo starting; touch hidden"))
	r.Dir = r.Path("shop")
	term := rig.NewTerminal(t, r.Command("up"), 120, 40)
	if screen := term.Shows("Run it?"); !strings.Contains(screen, "echo starting; touch hidden") || !strings.Contains(screen, "is hidden above") {
		t.Errorf("it shows:\n%s", screen)
	}
}

func TestUpRefusesFilesThatChangedAfterTheyWereShown(t *testing.T) {
	t.Parallel()
	r := startedInProjectWithFiles(t)
	for file, text := range map[string]string{
		"harness.toml": projectWithFiles + serving("web", "late"), "ask.md": "Something else.", ".env": "A=late\n",
	} {
		term := upOnTerminal(t, r)
		term.Shows(upQuestion)
		r.Write("shop/"+file, text)
		answerUp(t, term, "y\r", 1)
		if term.Shows("changed after they were shown"); len(r.List()) > 0 {
			t.Fatalf("it is up after a change of %s", file)
		}
	}
}

func TestTheSearchForAProjectStopsAtTheRepositorysRoot(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("outer/harness.toml", serving("web", "outer"))
	r.Commit("outer/clone", "src/main.c", "")
	r.Check(os.Symlink("clone/src", r.Path("outer/shortcut")))
	r.Start("")
	r.Dir = r.Path("outer")
	r.OK("up")
	for _, dir := range []string{"outer/clone", "outer/clone/src", "outer/shortcut"} {
		r.Dir = r.Path(dir)
		r.Env = append(r.Env, "PWD="+r.Dir)
		wantSaid(t, r.Run("up"), 1, "there is no harness.toml", "within the repository")
		wantSaid(t, r.Run("stop", "web"), 1)
		wantSaid(t, r.Run("down"), 1, "no project is up")
	}
}

func TestUpRefusesAFileThatOthersControl(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	file := r.Write("shared/shop/harness.toml", serving("web", "theirs"))
	r.Start("")
	r.Dir = r.Path("shared/shop")
	r.Check(os.Chmod(r.Path("shared"), 0o777))
	wantSaid(t, r.Run("up", "--yes"), 1, "chmod o-w ", "/shared`")
	r.Check(os.Chmod(r.Path("shared"), 0o755))
	if os.Geteuid() != 0 {
		t.Skip("the rest needs root, to give a file away")
	}
	r.Check(os.Chown(file, 65534, 65534))
	wantSaid(t, r.Run("up", "--yes"), 1, "harness.toml belongs to another user")
}

func TestAChmodAloneRefusesAFileAndTheAdvisedOneMendsIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("web", "ours"))
	wantStarts(t, r, "web", "ours")
	r.Check(os.Chmod(r.Config, 0o666))
	r.Eventually("the error", func() bool { return strings.Contains(r.Run("daemon", "status").Stdout, "chmod o-w") })
	r.Check(os.WriteFile(r.Config, []byte(serving("web", "edited")), 0o600))
	for _, command := range [][]string{{"reload"}, {"check"}, {"check", r.Config}, {"doctor"}, {"config", "set", "web", "description", "x"}} {
		wantSaid(t, r.Run(command...), 1, "anyone can write to ", "chmod o-w ")
	}
	wantStarts(t, r, "web", "ours")

	advice := strings.Split(r.Run("check").Stderr, "`")[1]
	wantSaid(t, r.Exec(r.Program("sh", "-c", advice)), 0)
	wantStarts(t, r, "web", "ours", "edited")
}

// The kubelet makes such a directory with mode 0777, and mounts it read-only.
func TestAConfigMapMountIsAccepted(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("volume/..2027_01_01/harness.toml", serving("web", "mounted"))
	r.Check(os.Symlink("..2027_01_01", r.Path("volume/..data")))
	r.Check(os.Symlink("..data/harness.toml", r.Path("volume/harness.toml")))
	r.Check(os.Chmod(r.Path("volume"), os.ModeSetgid|0o777))
	const check = "harness check --config volume/harness.toml"
	wantSaid(t, r.Exec(r.Program("sh", "-c", check)), 1, "chmod o-w ")

	const mount = "mount --bind volume volume && mount -o remount,bind,ro volume && echo mounted && "
	got := r.Exec(r.Program(rig.Need(t, "unshare"), "--map-root-user", "--mount", "sh", "-c", mount+check))
	if !strings.Contains(got.Stdout, "mounted") {
		t.Skipf("cannot mount here: %v", got)
	}
	wantSaid(t, got, 0, "ok: 1 harness")
}
