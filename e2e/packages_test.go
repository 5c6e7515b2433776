package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

const watcherManifest = `
[package]
name = "watcher"
version = "1.0"
description = "Watches things"

[harness]
harness = "command"
argv = ["sh", "{{package.dir}}/watch.sh"]
`

// publishWatcher commits a version of a package whose script records how it was run, and then hangs.
func publishWatcher(r *rig.Rig, version string) (sha string) {
	return strings.TrimSpace(r.Commit(r.Path("agents"), "packages/watcher/package.toml", watcherManifest,
		"packages/watcher/watch.sh", `exec probe record=seen hang -- "$0" `+version))
}

type installedPackage struct {
	Source, Version, Dir string
	UsedBy               []string `json:"used_by"`
}

func installedPackages(r *rig.Rig) (list []installedPackage) {
	r.JSON(&list, "package", "list")
	return list
}

func TestREQ7APackagesBundledScriptIsNamedByPackageDir(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	first, url := publishWatcher(r, "one"), "file://"+r.Path("agents")
	r.Start("# my own comment\n")

	if result := r.Run("package", "install", url, "watcher"); result.Code != 1 || !strings.Contains(result.Stdout, "{{package.dir}}/watch.sh") ||
		r.Read(r.Config) != "# my own comment\n" || len(installedPackages(r)) > 0 {
		t.Fatalf("with no --yes and no terminal: %v", result)
	}
	r.OK("package", "install", url, "watcher", "--yes")
	if h := r.Get("watcher"); h.State != "stopped" || !strings.HasPrefix(r.Read(r.Config), "# my own comment\n") {
		t.Fatalf("installing left %+v and:\n%s", h, r.Read(r.Config))
	}
	r.OK("config", "set", "watcher", "enabled", "true", "on_change", "hold")
	dir := r.State + "/packages/agents/watcher/" + first
	wantArgv(t, recordedArgs(r, "seen"), dir+"/watch.sh", "one")

	// The pin moves and the held process stays, so its folder has to stay too.
	second := publishWatcher(r, "two")
	r.OK("package", "install", url, "watcher", "--yes")
	r.OK("package", "prune")
	if list := installedPackages(r); len(list) != 2 || !strings.Contains(r.Read(r.Config), `on_change = "hold"`) {
		t.Fatalf("after an upgrade: %+v and:\n%s", list, r.Read(r.Config))
	}
	r.OK("restart", "watcher")
	if argv := r.Probes("seen", 2)[1].Argv; argv[len(argv)-1] != "two" {
		t.Errorf("the new version ran as %q", argv)
	}
	r.OK("package", "prune")
	if list := installedPackages(r); len(list) != 1 || list[0].Source != "agents/watcher@"+second || list[0].Version != "1.0" || !slices.Equal(list[0].UsedBy, []string{"watcher"}) || r.Exists(dir) {
		t.Errorf("after pruning: %+v", list)
	}
}

func TestPackagePinThatIsMissingIsALocatedErrorUntilInstalled(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	sha := publishWatcher(r, "one")
	publishWatcher(r, "two")
	config := "[harness.watcher]\nsource = 'acme/watcher@" + sha + "'\nenabled = true\n"
	r.Start(config)
	if errs := r.Daemon().ConfigErrors; len(errs) != 1 || errs[0].Line != 2 || !strings.Contains(errs[0].Message, "--stable acme --ref "+sha) {
		t.Fatalf("got %+v", errs)
	}
	if result := r.Run("package", "prune"); result.Code != 1 {
		t.Errorf("prune went ahead with a broken config: %v", result)
	}
	r.OK("package", "install", "agents", "watcher", "--stable", "acme", "--ref", sha, "--yes")
	if argv := recordedArgs(r, "seen"); argv[1] != "one" || r.Read(r.Config) != config {
		t.Errorf("it ran as %q, with:\n%s", argv, r.Read(r.Config))
	}
}

func TestPackageInstallRefusals(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const config = "[harness.watcher]\nharness = 'pi'\n"
	r.Save(config)
	refused := func(want string, args ...string) {
		t.Helper()
		result := r.Run(append([]string{"package", "install", "agents", "watcher", "--yes"}, args...)...)
		if left, _ := os.ReadDir(r.State + "/packages"); result.Code != 1 || !strings.Contains(result.Stderr, want) || r.Read(r.Config) != config || len(left) > 0 {
			t.Errorf("want %q; got %v, leaving %v", want, result, left)
		}
	}
	refused("cannot clone")
	publishWatcher(r, "one")
	refused("--as")
	r.Commit(r.Path("agents"), "packages/watcher/package.toml", watcherManifest+"schedule = '@daily'\n")
	refused("schedule is not allowed in a package manifest", "--as", "other")
}

func TestPackageInstallAsksOnATerminal(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	publishWatcher(r, "one")
	for answer, want := range [][2]string{{"\r", "nothing was installed"}, {"y\r", "pinned in"}} {
		terminal := rig.NewTerminal(t, r.Command("package", "install", "agents", "watcher"), 200, 40)
		terminal.Shows("Install it?")
		terminal.Type(want[0])
		terminal.Shows(want[1])
		if got := len(installedPackages(r)); got != answer {
			t.Errorf("%q installed %d packages", want[0], got)
		}
	}
}

func TestPackageFromTheDocsRuns(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	examples := rig.Examples(t, "docs/packages.md", "toml")
	r.Commit(r.Path("agents"), "packages/review/package.toml", examples[len(examples)-1],
		"packages/review/review.sh", "cat", "packages/review/prompt.md", "review number {{run.id}}")
	r.OK("package", "install", "agents", "review", "--yes")
	r.Start("")
	if out := r.OK("trigger", "review", "--wait"); !strings.Contains(out, "review number 1") {
		t.Errorf("it printed %q", out)
	}
}

func TestConfigSchemaPrintsTheKeyTable(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, c := range []struct {
		args []string
		want int
	}{{nil, 9}, {[]string{"--for", "drop-in"}, 3}} {
		var printed struct{ Properties map[string]json.RawMessage }
		r.Check(json.Unmarshal([]byte(r.OK(append([]string{"config", "schema"}, c.args...)...)), &printed))
		if len(printed.Properties) != c.want || !strings.Contains(string(printed.Properties["harness"]), `"schedule"`) {
			t.Errorf("%v describes %d tables", c.args, len(printed.Properties))
		}
	}
}
