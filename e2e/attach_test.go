package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/term"

	"harness/e2e/rig"
)

const detachKey = "\x1d"

// startResidentScript runs a shell script as the resident "app".
func startResidentScript(t *testing.T, script string) *rig.Rig {
	t.Helper()
	r := rig.New(t)
	r.Write("app.sh", "#!/bin/sh\n"+script)
	r.Start("[harness.app]\nharness = \"command\"\nargv = [\"./app.sh\"]\nenabled = true\nrestart = \"no\"\nstop_grace = \"1s\"\n")
	r.WaitState("app", "running")
	return r
}

func attachTo(t *testing.T, r *rig.Rig, args ...string) *rig.Terminal {
	t.Helper()
	return rig.NewTerminal(t, r.Command(append([]string{"attach"}, args...)...), 100, 30)
}

func TestAttachShowsTheScreenPassesKeysAndDetaches(t *testing.T) {
	t.Parallel()
	r := startResidentScript(t, `echo "earlier 日本語"; while read line; do echo "got $line at $(stty size)"; done`)
	pid := r.Get("app").PID
	one, two := attachTo(t, r, "app"), attachTo(t, r, "app", "--ro")
	one.Shows("earlier 日本語")
	two.Shows("earlier 日本語")
	two.Type("refused\r")
	two.Shows("attached read-only")
	one.Type("héllo 世界\r")
	one.Shows("got héllo 世界 at 30 100")
	two.Shows("got héllo 世界 at 30 100")

	one.Resize(60, 20)
	one.Until("the new size", func(screen string) bool {
		one.Type("\r")
		return strings.Contains(screen, "at 20 60")
	})
	one.Type("last\r" + detachKey)
	if code := one.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	one.Shows("detached; app keeps running")
	two.Shows("got last")
	if log := r.OK("logs", "app", "--lines", "-1"); strings.Contains(log, "refused") || r.Get("app").PID != pid {
		t.Errorf("a read-only viewer typed, or the process changed:\n%s", log)
	}
	r.OK("stop", "app")
	two.Shows("the process of app has ended")
	if got := r.Run("attach", "app"); got.Code != 1 || !strings.Contains(got.Stderr, "app") {
		t.Errorf("attaching to a stopped harness: %v", got)
	}
}

func TestAttachPassesPasteAndMouseAndRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	r := startResidentScript(t, `stty raw -echo; printf '\033[?1049h\033[?1000;1006;2004h\033[?25l\033[>1u\033[5;5Hready'; exec cat >keys`)
	r.WaitFile(r.State+"/logs/app.log", "ready")
	input := "\x1b[<0;3;4M\x1b[200~" + strings.Repeat("pasted\r", 20_000) + "\x1b[201~\x03"
	for i, leave := range []func(*rig.Terminal){
		func(tty *rig.Terminal) { tty.Type("\x1b[93;5u") },
		func(tty *rig.Terminal) { tty.Cmd.Process.Signal(syscall.SIGTERM) },
		func(*rig.Terminal) { r.KillKeeper() },
	} {
		tty := attachTo(t, r, "app")
		tty.Shows("ready")
		if i == 0 {
			tty.Type(input)
			r.WaitFile("keys", input)
		}
		raw, _ := term.GetState(tty.TTY.Fd())
		leave(tty)
		tty.Wait()
		tty.Until("every mode to be set and undone", func(string) bool {
			out := tty.Raw()
			for on, off := range map[string]string{"?1049h": "?1049l", "?1000h": "?1000l", "?1006h": "?1006l", "?2004h": "?2004l", "?25l": "?25h", ">1u": "<1u"} {
				if set := strings.LastIndex(out, "\x1b["+on); set < 0 || strings.LastIndex(out, "\x1b["+off) < set {
					return false
				}
			}
			return true
		})
		if after, err := term.GetState(tty.TTY.Fd()); err == nil && (raw.Lflag&syscall.ECHO != 0 || after.Lflag&syscall.ECHO == 0) {
			t.Errorf("way %d of leaving: the terminal was not raw, or is still", i)
		}
	}
}

func TestAnUnattendedProgramGetsAnswers(t *testing.T) {
	t.Parallel()
	r := startResidentScript(t, `stty raw -echo; printf '\033[7;9H\033[6n\033[c'; head -c 15 >answers; exec probe hang`)
	r.WaitFile("answers", "\x1b[7;9R\x1b[?62;22c")
}

func TestREQ12AttachDuringAStdinRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("job.sh", "#!/bin/sh\ncat >prompt; echo working; probe await=gate; stty -icanon min 0 time 0 </dev/tty; cat </dev/tty >typed; echo finished\n")
	r.Start(`
[harness.job]
harness = "command"
argv = ["./job.sh"]
prompt = "the prompt"
prompt_delivery = "stdin"
triggers = ["manual"]`)
	r.OK("trigger", "job")
	r.WaitRun("job", 1, "running")
	r.WaitFile("prompt", "the prompt")
	tty := attachTo(t, r, "job", "--run", "1")
	tty.Shows("working")
	tty.Type("keys\r")
	tty.Until("the reason, after typing too", func(screen string) bool { return strings.Count(screen, "stdin is the prompt") == 2 })
	r.Write("gate", "")
	tty.Shows("finished")
	r.WaitRun("job", 1, "success")
	if r.Read("prompt") != "the prompt" || strings.Contains(r.Read("typed"), "keys") || tty.Wait() != 0 {
		t.Errorf("the child read %q and %q", r.Read("prompt"), r.Read("typed"))
	}
}

func TestREQ18AttachShowsBothPipesAsLines(t *testing.T) {
	t.Parallel()
	r := startStructuredScript(t, `echo '{"n":1}'; probe await=gate; echo '{"h":"Authorization: token abc123"}'; printf '\033[31mwarning\n' >&2; exec probe hang`)
	r.OK("trigger", "agent")
	r.WaitFile(r.State+"/jobs/agent/1.stream.jsonl", `{"n":1}`)
	tty := attachTo(t, r, "agent")
	tty.Shows("\n{\"n\":1}\n")
	r.Write("gate", "")
	tty.Shows("\n{\"h\":\"Authorization: token [REDACTED]\"}")
	tty.Shows("\nwarning")
	if status, _ := r.API("GET", "/v1/harnesses/agent/screen", ""); status != 404 {
		t.Errorf("asking for its screen gave %d", status)
	}
	tty.Type("\x03")
	if tty.Wait() != 0 || r.Runs("agent")[0].Outcome != "running" {
		t.Error("Ctrl-C did more than detach")
	}
}

// attachAndOpenFile lets the program start once the size is settled: vim draws
// within the old size's margins if the size changes while it starts.
func attachAndOpenFile(t *testing.T, r *rig.Rig) *rig.Terminal {
	t.Helper()
	tty := attachTo(t, r, "app")
	tty.Shows("Ctrl-] detaches")
	var b strings.Builder
	for i := 1; i <= 200; i++ {
		fmt.Fprintf(&b, "row %d of the file 日本\n", i)
	}
	r.Write("file.txt", b.String())
	return tty
}

func TestVimAcrossADaemonRestart(t *testing.T) {
	t.Parallel()
	rig.Need(t, "vim")
	r := startResidentScript(t, "probe await=file.txt; exec vim --clean -n file.txt")
	tty := attachAndOpenFile(t, r)
	tty.Shows("row 29 of the file 日本")
	tty.Type("100Gofirst edit\x1b:echo 'settled'\r")
	tty.Shows("settled")

	// The viewer comes back by itself, and goes on typing.
	r.OK("daemon", "restart")
	tty.Until("the session to be back", func(screen string) bool {
		return strings.Contains(tty.Raw(), "reconnecting") && strings.Contains(screen, "first edit")
	})
	tty.Type("osecond edit\x1b\x05\x05:echo 'again'\r")
	before := tty.Shows("again")

	// One that attaches after another restart sees the same.
	r.OK("daemon", "restart")
	later := attachTo(t, r, "app")
	later.Until("the screen as it was:\n"+before, func(screen string) bool {
		return screen == tty.Screen() && strings.Contains(screen, "first edit\nsecond edit")
	})
	later.Type(":wq\r")
	later.Shows("the process of app has ended")
	r.WaitFile("file.txt", "row 100 of the file 日本\nfirst edit\nsecond edit\nrow 101")
	if log := r.OK("logs", "app"); strings.Count(log, "row 100 of the file 日本\n") != 1 || !strings.Contains(log, "\nsecond edit\n") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestLessAcrossARestartAndACrash(t *testing.T) {
	t.Parallel()
	rig.Need(t, "less")
	r := startResidentScript(t, "probe await=file.txt; exec less file.txt")
	tty := attachAndOpenFile(t, r)
	tty.Shows("row 29 of")
	tty.Type("50g")
	before := tty.Until("the page", func(screen string) bool {
		return strings.HasPrefix(screen, "row 50 ") && strings.HasSuffix(screen, "\n:")
	})
	tty.Type(detachKey)
	tty.Wait()
	for _, replace := range []func(){func() { r.OK("daemon", "restart") }, r.KillController} {
		replace()
		tty = attachTo(t, r, "app")
		tty.Until("the page as it was:\n"+before, func(screen string) bool { return screen == before })
		tty.Type(detachKey)
		tty.Wait()
	}
}
