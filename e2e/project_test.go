package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

func waitsForUp(h rig.Harness) bool { return h.Condition("UpToDate").Reason == "waiting_for_up" }

func TestAProjectFromCloneToDown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const ask = "[harness.ask]\nharness = \"command\"\nargv = [\"probe\", \"record=$HOME/ask.starts\", \"--\", \"{{prompt}}\"]\nprompt_file = \"ask.md\"\n"
	r.Commit("origin", "harness.toml", serving("web", "cloned")+ask, "ask.md", "ours", "src/main.c", "")
	r.Git(".", "clone", "-q", "origin", "shop")
	r.Start("")
	r.Dir = r.Path("shop/src")
	if r.OK("reload"); len(r.List()) > 0 {
		t.Fatal("a clone ran something")
	}
	wantSaid(t, r.Run("up"), 0, "+ [harness.shop/web]", "running")
	if first := r.Probes("web.starts", 1)[0]; first.Dir != r.Path("shop") {
		t.Errorf("it runs in %s", first.Dir)
	}
	wantSaid(t, r.Run("up"), 0, "no changes")

	r.Write("shop/harness.toml", serving("web", "typed")+ask)
	wantStarts(t, r, "web", "cloned", "typed")
	r.Write("shop/harness.toml", serving("web", "cloned")+ask)
	wantStarts(t, r, "web", "cloned", "typed", "cloned")

	r.Commit("origin", "harness.toml", serving("web", "pulled")+ask, "ask.md", "theirs")
	r.Git("shop", "pull", "-q")
	r.Wait("shop/web", "the wait", waitsForUp)
	wantSaid(t, r.Run("list"), 0, "harness up")
	wantSaid(t, r.Run("diff"), 0, "waiting for `harness up`", `"pulled"`, "ask.md (new contents)", "would restart shop/web")
	r.Stop()
	r.Start("")
	wantStarts(t, r, "web", "cloned", "typed", "cloned", "cloned")
	r.OK("start", "ask")
	wantStarts(t, r, "ask", "ours")
	r.WaitState("shop/ask", "completed")

	up := r.Run("up")
	if wantSaid(t, up, 0, "~ [harness.shop/web]"); strings.Contains(up.Stdout, "waiting") {
		t.Errorf("it still waits: %v", up)
	}
	wantStarts(t, r, "web", "cloned", "typed", "cloned", "cloned", "pulled")
	r.OK("start", "ask")
	wantStarts(t, r, "ask", "ours", "theirs")

	pid := r.Get("shop/web").PID
	wantSaid(t, r.Run("down"), 0, "- [harness.shop/web]")
	if rig.Alive(pid) {
		t.Error("web outlived down")
	}
	wantSaid(t, r.Run("down"), 1, "no project is up")
	r.OK("daemon", "restart")
	if len(r.List()) > 0 {
		t.Errorf("it is back: %+v", r.List())
	}
}

// Git writes harness.toml early in such a checkout, and its index last.
func TestASwitchToABranchOf5000FilesWaits(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit("shop", "harness.toml", serving("web", "ours"))
	var stream strings.Builder
	theirs := serving("web", "theirs")
	fmt.Fprintf(&stream, "blob\nmark :1\ndata 1\nx\ncommit refs/heads/big\ncommitter t <t@example.com> 1 +0000\ndata 0\nM 644 inline harness.toml\ndata %d\n%s\n", len(theirs), theirs)
	for i := range 5000 {
		fmt.Fprintf(&stream, "M 644 :1 src/%d/%d\n", i/100, i)
	}
	r.Dir = r.Path("shop")
	cmd := r.Program("git", "fast-import", "--quiet")
	cmd.Stdin = strings.NewReader(stream.String())
	wantSaid(t, r.Exec(cmd), 0)
	r.Start("")
	r.OK("up")

	r.Git("shop", "switch", "-q", "big")
	r.Wait("shop/web", "the wait", waitsForUp)
	r.OK("reload")
	r.Git("shop", "switch", "-q", "-")
	r.Wait("shop/web", "the end of the wait", func(h rig.Harness) bool { return !waitsForUp(h) })
	r.Write("shop/harness.toml", serving("web", "typed"))
	wantStarts(t, r, "web", "ours", "typed")
}

func TestALinkedWorktreeIsGuardedAndNeedsItsOwnName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	first := r.Commit("shop", "harness.toml", serving("web", "first"))
	second := r.Commit("shop", "harness.toml", serving("web", "second"))
	r.Git("shop", "worktree", "add", "-q", "--detach", r.Path("trees/shop"), first)
	r.Start("")
	r.Dir = r.Path("trees/shop")
	r.OK("up")
	r.Write("trees/shop/harness.toml", serving("web", "typed"))
	wantStarts(t, r, "web", "first", "typed")
	r.Git("trees/shop", "checkout", "-qf", second)
	r.Wait("shop/web", "the wait", waitsForUp)

	r.Dir = r.Path("shop")
	wantSaid(t, r.Run("up"), 1, r.Path("trees/shop"), `[project] name = "..."`)
	r.Write("shop/harness.toml", "[project]\nname = \"main\"\n"+serving("other", ""))
	r.OK("up")
	r.WaitState("main/other", "running")
	r.Check(os.RemoveAll(r.Path("trees")))
	r.OK("down", "shop")
	wantStarts(t, r, "web", "first", "typed")
}

func TestREQ14CommandHarnessInAProjectThatIsNoRepository(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("global", ""))
	r.Dir = filepath.Dir(r.Config)
	wantSaid(t, r.Run("up"), 1, "there is no harness.toml")

	// An empty .git above it, as an agent's sandbox leaves, makes no repository.
	r.Check(os.Mkdir(r.Path(".git"), 0o700))
	r.Dir = filepath.Dir(r.Write("my app/harness.toml", serving("web", "a b; $(id)")))
	wantSaid(t, r.Run("up"), 1, `the directory's name "my app" cannot name a project`)
	const named = "[project]\nname = \"app\"\n"
	r.Write("my app/harness.toml", named+serving("web", "a b; $(id)"))
	r.OK("up")
	wantStarts(t, r, "web", "a b; $(id)")
	r.KillController()
	r.Write("my app/harness.toml", named+serving("web", "typed")+"schedule = \"@daily\"\n")
	r.WaitDaemon("the error", func(d rig.Daemon) bool { return len(d.ConfigErrors) > 0 })
	r.Write("my app/harness.toml", named+serving("web", "typed"))
	wantStarts(t, r, "web", "a b; $(id)", "typed")
}

func TestTheProjectOfTheDocsComesUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Dir = filepath.Dir(r.Write("clone/harness.toml", rig.Examples(t, "docs/projects.md", "toml")[0]))
	r.Write("clone/dev/web", "#!/bin/sh\necho \"on $PORT\"\nexec probe hang\n")
	r.Write("clone/.env", "PORT=8080\n")
	r.Write("clone/prompts/review.md", "Review this")
	wantSaid(t, r.Run("check", "harness.toml"), 0, "as a project")
	r.Start("")
	r.OK("up")
	r.Eventually("its output", func() bool { return strings.Contains(r.OK("logs", "web"), "on 8080") })
	r.OK("down")
}

func TestScratchpads(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("")
	r.Dir = filepath.Dir(r.Write("here/x", ""))
	name := strings.TrimSpace(r.OK("run", "probe", "record=$HOME/pad.starts", "hang", "--", "--name", "a b"))
	pad := r.Probes("pad.starts", 1)[0]
	if !strings.HasPrefix(name, "probe-") || pad.Dir != r.Dir || !slices.Equal(pad.Argv[len(pad.Argv)-2:], []string{"--name", "a b"}) {
		t.Errorf("%s ran as %+v", name, pad)
	}
	wantSaid(t, r.Run("run", "--name", name, "probe"), 1, "choose another name")
	r.OK("daemon", "restart")
	if r.Get(name).PID != pad.PID {
		t.Error("it did not survive a daemon restart")
	}
	if r.OK("rm", name); len(r.List()) > 0 {
		t.Errorf("after rm: %+v", r.List())
	}
	r.Eventually("its end", func() bool { return !rig.Alive(pad.PID) })

	r.OK("run", "--name", "ask", "--prompt", "a {{literal}} prompt", "--workdir", "..", "probe", "stdin", "record=asked")
	if asked := r.Probes("asked", 1)[0]; asked.Stdin != "a {{literal}} prompt" {
		t.Errorf("it got %+v", asked)
	}
	r.WaitState("ask", "completed")
	wantSaid(t, r.Run("run", "no-such-program"), 1, "could not start", "no-such-program")

	// The agent is looked up in the caller's PATH, which is not the daemon's.
	r.Write("bin/claude", "#!/bin/sh\nexec probe record=$HOME/claude.starts hang -- \"$@\"\n")
	cmd := r.Command("run", "--name", "chat", "claude", "--continue")
	cmd.Env = append(cmd.Env, "PATH="+r.Path("bin")+":"+rig.Bin(t))
	wantSaid(t, r.Exec(cmd), 0, "chat")
	if wantStarts(t, r, "claude", "--continue"); r.Get("chat").Kind != "claude-code" {
		t.Errorf("chat is %+v", r.Get("chat"))
	}
	r.Stop()
	if r.Start(""); len(r.List()) > 0 {
		t.Errorf("they outlived the daemon: %+v", r.List())
	}
}

func TestRunAttachesOnATerminal(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("")
	term := rig.NewTerminal(t, r.Command("run", "--name", "pad", "probe", "print=hello", "hang"), 80, 24)
	term.Shows("hello")
	term.Type("\x1d")
	if code := term.Wait(); code != 0 || r.Get("pad").State != "running" {
		t.Errorf("exit code %d, and pad is %s", code, r.Get("pad").State)
	}
	rig.NewTerminal(t, r.Command("run", "probe", "print=quick"), 80, 24).Shows("quick")
}
