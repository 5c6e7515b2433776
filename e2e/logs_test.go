package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// startStructuredScript runs a shell script in the place of Claude Code, as the job "agent".
func startStructuredScript(t *testing.T, script string) *rig.Rig {
	t.Helper()
	r := rig.New(t)
	r.Write("fake/claude", "#!/bin/sh\n"+script)
	r.Start(fmt.Sprintf(`
[harness.agent]
harness = "claude-code"
prompt = "go"
triggers = ["manual"]
workdir = "~"
env = { PATH = %[1]q }

[harness.once]
harness = "claude-code"
prompt = "go"
workdir = "~"
env = { PATH = %[1]q }`, r.Path("fake")+":"+rig.Bin(t)+":"+os.Getenv("PATH")))
	return r
}

// followLogs runs `harness logs args...` with its output in the file "followed".
func followLogs(t *testing.T, r *rig.Rig, args ...string) (wait func() error) {
	t.Helper()
	out, err := os.Create(r.Path("followed"))
	r.Check(err)
	cmd := r.Command(append([]string{"logs", "--follow"}, args...)...)
	cmd.Stdout = out
	r.Check(cmd.Start())
	out.Close()
	t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
	})
	return cmd.Wait
}

func TestLogsAreStrippedAndMaskedAcrossReadsAndRestarts(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("app.sh", `#!/bin/sh
printf '\033]0;title\007\033[32mgreen\033[m\n10%%\r100%%\nKey: hunter2-'
probe await=gate
printf 'hunter2\nContinue? '
exec probe hang`)
	r.Start(`
[harness.app]
harness = "command"
argv = ["./app.sh"]
env = { API_KEY = "hunter2-hunter2" }
enabled = true`)
	followLogs(t, r, "app")
	r.WaitFile("followed", "Key: ")
	r.OK("daemon", "restart")
	r.Write("gate", "")
	const want = "green\n100%\nKey: [REDACTED]\nContinue? "
	if got := r.WaitFile("followed", "Continue? "); got != want {
		t.Errorf("followed %q", got)
	}
	r.Stop()
	if got := r.OK("logs", "app"); got != want+"\n" {
		t.Errorf("with no daemon: %q", got)
	}
	var last struct{ Lines []string }
	if r.JSON(&last, "logs", "app", "--lines", "1"); len(last.Lines) != 1 || last.Lines[0] != "Continue? " {
		t.Errorf("as JSON: %q", last.Lines)
	}
	for _, args := range [][]string{{"nobody"}, {"../app"}, {"app", "--run", "7"}} {
		if got := r.Run(append([]string{"logs"}, args...)...); got.Code != 1 || !strings.Contains(got.Stderr, args[0]) {
			t.Errorf("logs %q: %v", args, got)
		}
	}
}

func TestUserReportLogsDoNotFillTheDisk(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(`
[daemon]
log_max_size = "64KiB"
run_log_max_size = "128KiB"

[harness.flood]
harness = "command"
argv = ["seq", "200000"]
triggers = ["manual"]`)
	r.OK("trigger", "flood")
	r.WaitRun("flood", 1, "success")
	files, _ := filepath.Glob(r.State + "/logs/flood.log*")
	for _, file := range files {
		if size := len(r.Read(file)); size > 64<<10 || len(files) != 12 {
			t.Errorf("%s, one of %d, has %d bytes", file, len(files), size)
		}
	}
	if got := strings.Fields(r.OK("logs", "flood", "--lines", "30000")); len(got) != 30000 || got[0] != "170001" {
		t.Errorf("the tail has %d lines", len(got))
	}
	log := r.OK("logs", "flood", "--run", "1")
	wantLogs(t, r, log, "flood", "--run", "1", "--since", "1h")
	wantLogs(t, r, r.OK("logs", "flood", "--lines", "-1"), "flood", "--since", "1h")
	if len(log) > 128<<10 || !strings.HasPrefix(log, "1\n2\n") || !strings.Contains(log, "run_log_max_size") || !strings.HasSuffix(log, "\n200000\n") {
		t.Errorf("the run log has %d bytes", len(log))
	}
}

const sayHello = `echo '{"type":"assistant","message":{"role":"assistant","content":[{"type":"text","text":"Hello \u001b[2Jthere"}]}}'; `

func TestREQ18RawLogsOfAStructuredRun(t *testing.T) {
	t.Parallel()
	r := startStructuredScript(t, sayHello+`echo warning >&2; probe await=gate; echo '{"n":2}'`)
	stream, log := r.State+"/jobs/agent/1.stream.jsonl", r.State+"/jobs/agent/1.log"
	if got := r.OK("logs", "agent", "--raw"); !strings.Contains(got, "stdout is in its stream file") {
		t.Errorf("before any run: %q", got)
	}
	r.OK("trigger", "agent")
	r.WaitFile(log, "warning")
	first := r.WaitFile(stream, "}\n")
	live := r.OK("logs", "agent", "--run", "1", "--raw")
	if live != "==> "+stream+" <==\n"+first {
		t.Errorf("while it runs: %q", live)
	}
	wait := followLogs(t, r, "agent", "--run", "1", "--raw")
	r.WaitFile("followed", first)
	r.OK("daemon", "restart")
	r.Write("gate", "")
	r.Check(wait())
	want := live + "{\"n\":2}\n==> " + log + " <==\nwarning\n"
	if got := r.OK("logs", "agent", "--run", "1", "--raw"); got != want || r.Read("followed") != want {
		t.Errorf("once it has ended: %q, and followed: %q", got, r.Read("followed"))
	}
	if got := r.OK("logs", "agent", "--raw"); !strings.Contains(got, "stdout is in its stream file") || !strings.HasSuffix(got, "\nwarning\n") {
		t.Errorf("the durable log: %q", got)
	}

	r.Run("start", "once")
	r.WaitState("once", "completed")
	r.Stop()
	for _, name := range []string{"agent", "once"} {
		if got := r.OK("logs", name); !strings.Contains(got, "Hello there\n") || !strings.Contains(got, "warning\n") || strings.Contains(got, "assistant") {
			t.Errorf("the readable form of %s: %q", name, got)
		}
	}
	if got := r.OK("logs", "once", "--raw"); !strings.Contains(got, first) {
		t.Errorf("a one-shot with no run log: %q", got)
	}
}

func TestREQ18RawLogsAreCut(t *testing.T) {
	t.Parallel()
	r := startStructuredScript(t, "cat lines")
	r.Write("lines", `"first"`+"\n"+strings.Repeat(`"`+strings.Repeat("x", 70_000)+"\"\n", 140)+`"last"`+"\n")
	r.OK("trigger", "agent")
	r.WaitRun("agent", 1, "success")
	got := r.OK("logs", "agent", "--run", "1", "--raw")
	if len(got) > 8<<20 || len(got) < 7<<20 || strings.Contains(got, `"first"`) || !strings.Contains(got, "\n\"last\"\n") ||
		!strings.Contains(got, "\n\""+strings.Repeat("x", 64<<10-1)+" [harness: line cut at 64 KiB; 4466 more bytes]\n") || !strings.Contains(got, "earlier lines are left out") {
		t.Errorf("%d bytes, which start %.300q", len(got), got)
	}
}
