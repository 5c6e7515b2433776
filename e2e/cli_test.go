package e2e

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/creack/pty"

	"harness/e2e/rig"
)

// printedOnTerminal runs a command on a terminal of that width, and returns all that it wrote.
func printedOnTerminal(r *rig.Rig, cols uint16, cmd *exec.Cmd) string {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: cols, Rows: 24})
	r.Check(err)
	defer terminal.Close()
	out, _ := io.ReadAll(terminal) // a terminal ends with EIO
	_ = cmd.Wait()
	return strings.ReplaceAll(string(out), "\r\n", "\n")
}

// printingTo starts a command whose output goes to a file, until the test ends.
func printingTo(t *testing.T, r *rig.Rig, file string, args ...string) *exec.Cmd {
	t.Helper()
	stdout, err := os.Create(r.Path(file))
	r.Check(err)
	defer stdout.Close()
	stderr, err := os.Create(r.Path(file + ".err"))
	r.Check(err)
	defer stderr.Close()
	cmd := r.Command(args...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	r.Check(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

func TestTablesFitTheTerminalAndPassNoControlCodes(t *testing.T) {
	const hostile = `\u001b]0;title\u0007\u001b[2J\u009b2J\u202e\r`
	r := startQueue(t, `
[harness.a-harness-with-quite-a-long-name]
harness = "command"
argv = ["missing`+hostile+`program", "`+hostile+`"]
description = "before`+hostile+`after"
schedule = "@yearly"
triggers = ["manual"]`)
	const name = "a-harness-with-quite-a-long-name"
	r.Run("trigger", name, "--wait")
	r.Env = append(r.Env, "TERM=xterm")
	if out := printedOnTerminal(r, 80, r.Command("list")); !strings.Contains(out, "\x1b[36midle") {
		t.Errorf("list has no colour on a terminal:\n%q", out)
	}

	r.Env = append(r.Env, "NO_COLOR=1")
	queries := [][]string{{"list"}, {"describe", name}, {"runs"}, {"usage"}, {"doctor"}, {"daemon", "status"}}
	for _, args := range queries {
		out := printedOnTerminal(r, 60, r.Command(args...))
		for line := range strings.Lines(out) {
			if utf8.RuneCountInString(line) > 61 {
				t.Errorf("%v is wider than 60 columns: %s", args, line)
			}
		}
		wantNoControls(t, args, out)
	}
	r.Write(r.DropIns+"/odd\x1b[2J.toml", `"`+hostile+`" = 1`)
	r.WaitDaemon("the error", func(d rig.Daemon) bool { return len(d.ConfigErrors) > 0 })
	for _, args := range append(queries, []string{"describe", "\x1b[2J"}, []string{"__complete", "describe", "a"}) {
		res := r.Run(args...)
		wantNoControls(t, args, strings.ReplaceAll(res.Stdout+res.Stderr, "\t", ""))
	}
	for _, args := range queries {
		out := r.Run(append(args, "--json")...).Stdout
		if !json.Valid([]byte(out)) {
			t.Errorf("%v --json printed %q", args, out)
		}
		wantNoControls(t, args, out)
	}
}

func wantNoControls(t *testing.T, args []string, out string) {
	t.Helper()
	if out == "" || strings.ContainsFunc(out, func(c rune) bool { return c != '\n' && unicode.In(c, unicode.Cc, unicode.Bidi_Control) }) {
		t.Errorf("%q printed %q", args, out)
	}
}

func TestEventsAndWatchFollowChangesAcrossARestart(t *testing.T) {
	r := startQueue(t, gatedJob)
	events := printingTo(t, r, "events", "events")
	printingTo(t, r, "json", "events", "job", "nope", "--json")
	printingTo(t, r, "watch", "list", "--watch")
	r.WaitFile("events.err", "Following")
	r.WaitFile("json.err", "Following")
	r.WaitFile("json.err", `warning: no harness is named "nope"`)
	r.WaitFile("watch", "idle")

	fireJob(t, r, 1, "")
	r.WaitFile("events", "job: run 1 running")
	r.OK("daemon", "restart")
	r.WaitFile("events.err", "Reconnected")
	r.WaitFile("json.err", "Reconnected")
	r.Save(gatedJob + "[harness.late]\nharness = 'command'\nargv = ['probe', 'hang']\nenabled = true\n")
	r.WaitFile("events", "late: running, pid")
	r.WaitFile("watch", "late")
	openGates(r, 1)
	for line := range strings.Lines(r.WaitFile("json", `"outcome":"success"`)) {
		var change struct{ Harness string }
		if err := json.Unmarshal([]byte(line), &change); strings.HasSuffix(line, "\n") && (err != nil || change.Harness != "job") {
			t.Errorf("events job --json printed %s", line)
		}
	}
	r.Stop()
	if _ = events.Wait(); events.ProcessState.ExitCode() != 1 {
		t.Errorf("events ended with %v when the daemon stopped", events.ProcessState)
	}
}

func TestShortNamesWorkInsideAProject(t *testing.T) {
	const web = "[harness.web]\nharness = 'command'\nargv = ['probe', 'hang']\n"
	r := startQueue(t, web+gatedJob)
	r.Write("shop/harness.toml", web)
	r.Dir = filepath.Dir(r.Write("shop/src/main.c", ""))
	r.OK("up")
	described := func(name string) string {
		var h rig.Harness
		r.JSON(&h, "describe", name)
		return h.Name
	}
	if web, job := described("web"), described("job"); web != "shop/web" || job != "job" {
		t.Errorf("inside the project, web is %s and job is %s", web, job)
	}
	r.Dir = filepath.Dir(r.Write("shopping/list", ""))
	if web := described("web"); web != "web" {
		t.Errorf("outside the project, web is %s", web)
	}
}

func TestServiceUnitPassesSystemdAnalyze(t *testing.T) {
	t.Parallel()
	analyze := rig.Need(t, "systemd-analyze")
	r := rig.New(t)
	link := r.Path("my 100% tools/harness")
	r.Check(os.Mkdir(filepath.Dir(link), 0o755))
	r.Check(os.Symlink(rig.Bin(t)+"/harness", link))
	cmd := r.Program(link, "service", "print", "--manager", "systemd")
	cmd.Env = append(cmd.Env, `PATH=/opt/50%h "odd" \path/$bin/é:/usr/bin`)
	unit := r.Exec(cmd).Stdout
	path := r.Write("harness.service", unit)
	r.Check(os.Chmod(path, 0o644))

	if res := r.Exec(r.Program(analyze, "--user", "verify", path)); res.Code != 0 || strings.Contains(res.Stderr, "harness.service") {
		t.Fatalf("%v\n%s", res, unit)
	}
	// At this level it prints the unit as it understood it.
	cmd = r.Program(analyze, "--user", "verify", path)
	cmd.Env = append(cmd.Env, "SYSTEMD_LOG_LEVEL=debug")
	if dump := r.Exec(cmd).Stdout; !strings.Contains(dump, `Environment: PATH=/opt/50%h "odd" \path/$bin/é:/usr/bin`) || !strings.Contains(dump, link) {
		t.Errorf("systemd reads another PATH or executable from\n%s\n%s", unit, dump)
	}
}

func TestServicePlistCarriesThePath(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const path = `/opt/<a> & "b":/usr/bin`
	r.Env = append(r.Env, "PATH="+path)
	var plist struct {
		Program []string `xml:"dict>array>string"`
		Env     []string `xml:"dict>dict>string"`
	}
	r.Check(xml.Unmarshal([]byte(r.OK("service", "print", "--manager", "launchd")), &plist))
	if !slices.Equal(plist.Program, []string{rig.Bin(t) + "/harness", "daemon"}) || !slices.Contains(plist.Env, path) {
		t.Errorf("the agent is %+v", plist)
	}
}

// demoRig has a short TMPDIR of its own, in which the demo makes its directory.
func demoRig(t *testing.T) (r *rig.Rig, tmp string) {
	t.Parallel()
	r = rig.New(t)
	tmp = r.Path("t")
	r.Check(os.Mkdir(tmp, 0o700))
	r.Env = append(r.Env, "TMPDIR="+tmp)
	return r, tmp
}

func wantDemoGone(t *testing.T, r *rig.Rig, tmp, out string) {
	t.Helper()
	var keeper int
	_, err := fmt.Sscanf(regexp.MustCompile(`\(pid \d+\)`).FindString(out), "(pid %d)", &keeper)
	r.Check(err)
	if left, _ := os.ReadDir(tmp); len(left) > 0 || rig.Alive(keeper) || r.Exists(r.State) {
		t.Errorf("the demo left %v, its daemon, or state in the real home", left)
	}
}

func TestDemoTellsItsStoryAndLeavesNothing(t *testing.T) {
	r, tmp := demoRig(t)
	out := r.OK("demo")
	for _, want := range []string{`did you mean "enabled"`, "Run 1: write the report for 2", "Review example/shop#412.", "has taken over", "clock still has pid"} {
		if !strings.Contains(out, want) {
			t.Errorf("the demo lacks %q:\n%s", want, out)
		}
	}
	wantDemoGone(t, r, tmp, out)
}

func TestDemoCleansUpWhenInterrupted(t *testing.T) {
	r, tmp := demoRig(t)
	demo := printingTo(t, r, "out", "demo")
	out := r.WaitFile("out", "2. Save")
	r.Check(demo.Process.Signal(syscall.SIGINT))
	_ = demo.Wait()
	wantDemoGone(t, r, tmp, out)
}

func TestDemoKeepLeavesADaemonToPlayWith(t *testing.T) {
	r, _ := demoRig(t)
	exports := regexp.MustCompile(`(?m)^  export .*\n`).FindAllString(r.OK("demo", "--keep"), -1)
	res := r.Exec(r.Program("sh", "-c", strings.Join(exports, "")+"harness list; harness daemon stop"))
	if !regexp.MustCompile(`(?s)clock +command +running.*The daemon has stopped`).MatchString(res.Stdout) {
		t.Errorf("after pasting %q: %v", exports, res)
	}
}

// The examples run in the page's order, against the config that it shows.
func TestDocsAPIExamplesRun(t *testing.T) {
	t.Parallel()
	rig.Need(t, "curl")
	r := rig.New(t)
	const page = "docs/api.md"
	r.Start(rig.Examples(t, page, "toml")[0])
	r.WaitState("web", "running")

	// The first block defines the function that the others call.
	calls, replies := rig.Examples(t, page, "sh"), rig.Examples(t, page, "json")
	for i, call := range calls[1:] {
		res := r.Exec(r.Program("sh", "-c", calls[0]+call))
		var shown, got any
		r.Check(json.Unmarshal([]byte(replies[i]), &shown))
		if err := json.NewDecoder(strings.NewReader(res.Stdout)).Decode(&got); err != nil || !abridges(shown, got) {
			t.Errorf("%sgave %v\nand the page shows %s", call, res, replies[i])
		}
	}
}

func TestDocsRunsAndMetricsExamplesWork(t *testing.T) {
	r := startQueue(t, rig.Examples(t, "docs/runs.md", "toml")[0])
	r.Write("notes/today", "")
	r.Write("backups/.keep", "")
	if r.OK("trigger", "backup", "--wait"); !r.Exists("backups/notes.tar.gz") {
		t.Error("the backup made no archive")
	}
	r.OK("check", r.Write("metrics.toml", rig.Examples(t, "docs/metrics.md", "toml")[0]))
}

// abridges reports whether shown is got, less some fields and last items.
func abridges(shown, got any) bool {
	switch shown := shown.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for key, value := range shown {
			if !abridges(value, fields[key]) {
				return false
			}
		}
		return true
	case []any:
		items, ok := got.([]any)
		return ok && len(items) >= len(shown) && slices.EqualFunc(shown, items[:len(shown)], abridges)
	}
	return shown == got
}
