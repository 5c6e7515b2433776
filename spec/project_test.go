package spec

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"harness/schema"
)

const (
	projectText = "[harness.web]\nharness = \"command\"\nargv = [\"serve\", \"1\"]\nenv_file = \".env\"\n" +
		"[harness.ask]\nharness = \"codex\"\nprompt_file = \"prompt.md\"\n"
	shopFile = "../shop/harness.toml"
)

// shop is a registered project in a git repository that has a branch "other".
// Its loader does not watch: the test says when it looks.
type shop struct {
	*site
	l *Loader
}

func (s shop) git(args ...string) {
	s.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = s.path("../shop"), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (s shop) edit(n string) {
	s.write(shopFile, strings.Replace(projectText, `"1"`, `"`+n+`"`, 1))
}

func (s shop) up() {
	s.Helper()
	content, err := ReadFile(s.path(shopFile))
	s.must(err)
	p := ReadProject(s.Options, s.path(shopFile), content)
	s.must(s.l.Up(p.Name, p.Root, p.Harnesses, ""))
}

func (s shop) holds(wantArg, wantPrompt string, waiting bool) {
	s.Helper()
	now := s.l.Reload()
	s.expect(now, "shop/ask shop/web")
	ask := now.Harnesses["shop/ask"]
	prompt, err := ask.ReadFile(ask.PromptFile)
	if s.must(err); arg(now, "shop/web") != wantArg || string(prompt) != wantPrompt || ask.Waiting != waiting {
		s.Fatalf("in force: %s, %q, waiting %v; want %s, %q, %v; %v", arg(now, "shop/web"), prompt, ask.Waiting, wantArg, wantPrompt, waiting, now.Warnings)
	}
}

func newShop(t *testing.T, onOther func(shop)) shop {
	t.Parallel()
	s := shop{site: newSite(t)}
	s.write("harness.toml", "[daemon]\nwatch_config = false\n")
	s.edit("1")
	s.write("../shop/prompt.md", "ours")
	s.git("init", "-q")
	s.git("add", ".")
	s.git("commit", "-qm", "first")
	s.git("checkout", "-qb", "other")
	onOther(s)
	s.git("add", ".")
	s.git("commit", "-qm", "second", "--allow-empty")
	s.git("checkout", "-q", "-")
	s.write("../shop/.env", "A=1\n")
	s.write("../shop/.git/info/exclude", ".env\n")
	s.Projects = map[string]string{}
	s.l = s.open()
	s.up()
	s.Projects["shop"] = s.path("../shop")
	return s
}

func TestWhateverACheckoutBringsWaits(t *testing.T) {
	for name, change := range map[string]func(shop){
		"the file":            func(s shop) { s.edit("theirs") },
		"a broken file":       func(s shop) { s.write(shopFile, broken) },
		"no file":             func(s shop) { s.remove(shopFile) },
		"a prompt":            func(s shop) { s.write("../shop/prompt.md", "theirs") },
		"no prompt":           func(s shop) { s.remove("../shop/prompt.md") },
		"an ignored env file": func(s shop) { s.write("../shop/.env", "A=theirs\n") },
		"a link for a prompt": func(s shop) {
			s.write("../secret", "theirs")
			s.link("../secret", "../shop/prompt.md")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, change)
			first := s.latest.Load().Harnesses["shop/web"].Digest
			s.git("checkout", "-q", "other")
			s.holds("1", "ours", true)
			s.l.Close()
			s.l = s.open()
			s.holds("1", "ours", true)
			if s.latest.Load().Harnesses["shop/web"].Digest != first {
				t.Error("the environment changed")
			}
			s.git("checkout", "-q", "-")
			s.write("../shop/.env", "A=1\n")
			s.holds("1", "ours", false)
			s.edit("2")
			s.holds("2", "ours", false)
		})
	}
}

func TestAWaitLastsThroughLaterEditsUntilUp(t *testing.T) {
	s := newShop(t, func(s shop) { s.edit("theirs") })
	s.git("merge", "-q", "other")
	s.edit("mine")
	s.holds("1", "ours", true)
	changes := Diff(s.latest.Load(), s.l.Preview(nil))
	if len(changes) != 1 || !changes[0].Waiting || changes[0].Table != "harness.shop/web" || changes[0].Keys[0].Key != "argv" {
		t.Errorf("diff: %+v", changes)
	}
	s.up()
	s.holds("mine", "ours", false)
}

func TestTypedChangesApplyAroundCommits(t *testing.T) {
	s := newShop(t, func(shop) {})
	s.write(shopFile, "\ufeff"+strings.ReplaceAll(strings.Replace(projectText, `"1"`, `"2"`, 1), "\n", "\r\n"))
	s.write("../shop/prompt.md", "typed")
	s.holds("2", "typed", false)
	s.git("commit", "-qam", "mine")
	s.edit("3")
	s.holds("3", "typed", false)
	s.git("add", ".")
	s.git("reset", "-q")
	s.edit("4")
	s.holds("4", "typed", false)

	// Git writes the committed content back without moving the entry.
	s.git("checkout", "-q", "--", ".")
	s.holds("4", "typed", true)
}

func TestNothingIsJudgedWhileGitHoldsItsLock(t *testing.T) {
	s := newShop(t, func(shop) {})
	s.write("../shop/.git/index.lock", "")
	s.edit("2")
	s.holds("1", "ours", true)
	s.remove("../shop/.git/index.lock")
	s.awaitArg("shop/web", "2")
	s.holds("2", "ours", false)
}

func TestAChangeWaitsWhenGitCannotAnswer(t *testing.T) {
	s := newShop(t, func(shop) {})
	s.write("../shop/.git/index", "damaged")
	s.edit("2")
	s.holds("1", "ours", true)
	s.up()
	s.holds("2", "ours", false)
	s.edit("3")
	s.holds("2", "ours", true)
}

func TestABrieflyMissingProjectFileStartsNoWait(t *testing.T) {
	s := newShop(t, func(shop) {})
	s.l.Close()
	s.look()
	s.remove(shopFile)
	s.look()
	s.after(time.Second)
	s.edit("2")
	if now := s.look(); arg(now, "shop/web") != "2" {
		t.Fatalf("the edit waits: %v", now.Warnings)
	}
}

func TestAWaitingProjectSaysWhetherItsFileIsGone(t *testing.T) {
	s := newShop(t, func(shop) {})
	s.remove(shopFile)
	if h := s.l.Reload().Harnesses["shop/web"]; !h.Waiting || !h.FileGone {
		t.Errorf("without the file: waiting %v, gone %v", h.Waiting, h.FileGone)
	}
	s.edit("2")
	if h := s.l.Reload().Harnesses["shop/web"]; !h.Waiting || h.FileGone {
		t.Errorf("with another file: waiting %v, gone %v", h.Waiting, h.FileGone)
	}
}

func TestARefusedUpChangesNothing(t *testing.T) {
	s := newShop(t, func(shop) {})
	root, good := s.path("../shop"), harnessTables([]byte(resident("web", "wire")))
	s.write("../second/shop/x", "")
	for want, err := range map[string]error{
		`project "shop" is up from ` + root: s.l.Up("shop", s.path("../second/shop"), good, ""),
		`is up as project "shop"`:           s.l.Up("renamed", root, good, ""),
	} {
		if !errors.Is(err, ErrTaken) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	for want, err := range map[string]error{
		"is not the absolute path": s.l.Up("p", "shop", good, ""),
		`project "../p"`:           s.l.Up("../p", root, good, ""),
		"is the global file":       s.l.Up("p", s.dir, good, ""),
		`harness "web": argv`:      s.l.Up("shop", root, map[string]schema.Table{"web": {"harness": "command", "argv": nil}}, ""),
		`no harness "shop/db"`:     s.l.Up("shop", root, harnessTables([]byte(resident("web", "1")+"after = [\"db\"]\n")), ""),
	} {
		if !errors.Is(err, schema.ErrInvalidProjectDef) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	s.edit("2")
	s.holds("2", "ours", false)

	// Definitions that are not the file's are in force, and the file is not followed.
	s.must(s.l.Up("shop", root, good, ""))
	if now := s.l.Reload(); arg(now, "shop/web") != "wire" || !now.Harnesses["shop/web"].Waiting {
		t.Errorf("in force: %s", arg(now, "shop/web"))
	}
	s.must(s.l.Down("shop"))
	if s.expect(s.latest.Load(), ""); !errors.Is(s.l.Down("shop"), ErrUnknown) {
		t.Error("it went down twice")
	}
}
