package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// The bytes that a terminal sends for keys.
const (
	keyEnter, keyEscape, keyTab = "\r", "\x1b[27u", "\t"
	keyRight, keySave, keyClear = "\x1b[C", "\x13", "\x15"
)

func openDashboard(t *testing.T, r *rig.Rig, cols, rows int) *rig.Terminal {
	t.Helper()
	term := rig.NewTerminal(t, r.Command(), cols, rows)
	term.Shows("q quit")
	return term
}

func screenMatches(term *rig.Terminal, pattern string) string {
	return term.Until("a match of "+pattern, regexp.MustCompile(pattern).MatchString)
}

func screenLacks(term *rig.Terminal, text string) string {
	return term.Until("an end to "+text, func(screen string) bool { return !strings.Contains(screen, text) })
}

const dashboardResident = `
[harness.web]
harness = "generic"
description = "the front"
args = ["-c", "echo up as $$; while read line; do echo got $line; done"]
enabled = true
`

func TestDashboardSaysWhatToDoWithNoDaemonAndNoConfig(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	if res := r.Run(); res.Code != 2 || !strings.Contains(res.Stderr, "harness list") {
		t.Errorf("in a pipe: %v", res)
	}
	term := openDashboard(t, r, 80, 24)
	term.Shows("harness daemon --detach")
	term.Type("d")
	term.Shows("No harnesses yet")
	term.Shows(".config/harness/harness.toml")
	r.Save(dashboardResident)
	screenMatches(term, `web .*running`)
	term.Type("q")
	if code := term.Wait(); code != 0 || strings.Contains(term.Screen(), "running") {
		t.Errorf("exit code %d, and the screen is left as:\n%s", code, term.Screen())
	}
	r.WaitState("web", "running")
}

func TestDashboardSteersAResidentAndAttaches(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(dashboardResident)
	term := openDashboard(t, r, 80, 24)
	first := r.WaitState("web", "running").PID
	term.Shows(fmt.Sprint("up as ", first))

	term.Type("a")
	term.Until("the process's own screen", func(s string) bool { return strings.Contains(s, "up as") && !strings.Contains(s, "q quit") })
	term.Type("hello" + keyEnter)
	term.Shows("got hello")
	term.Type("\x1d")
	term.Shows("q quit")
	term.Shows("got hello")

	term.Type("x")
	term.Shows("stop web?")
	term.Type("nr")
	term.Shows("restart web?")
	if pid := r.Get("web").PID; pid != first {
		t.Fatalf("a no was taken for a yes: the pid is %d, not %d", pid, first)
	}
	term.Type("y")
	second := r.Wait("web", "a new process", func(h rig.Harness) bool { return h.PID != 0 && h.PID != first }).PID
	term.Shows(fmt.Sprint("up as ", second))
	term.Type("xy")
	screenMatches(term, `▸ web .*stopped`)
	term.Shows(r.Get("web").Note)
	term.Type("s")
	screenMatches(term, `▸ web .*running`)
}

func TestDashboardShowsAJobsRunsAndEachLog(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(`
[harness.job]
harness = "command"
argv = ["sh", "-c", "seq 100; echo output of run $HARNESS_RUN_ID; test $HARNESS_RUN_ID != 2"]
schedule = "0 0 29 2 *"
triggers = ["manual"]`)
	term := openDashboard(t, r, 80, 24)
	term.Shows("next Feb 29")
	for id := 1; id <= 3; id++ {
		term.Type("t")
		term.Shows(fmt.Sprint("output of run ", id))
	}
	term.Shows("✓✗✓")

	term.Type(keyEnter + "j")
	screenMatches(term, `▸ +#2 +✗ failed .*exit 1`)
	term.Shows("output of run 2")
	term.Type(keyEnter)
	term.Shows("following")
	term.Until("the whole log", func(s string) bool {
		term.Type("g")
		return strings.Contains(s, "│ 1 ")
	})
	term.Type("G")
	term.Shows("output of run 2")

	term.Type(keyEscape + keyEscape + "p")
	screenMatches(term, `▸ job .*paused`)
	term.Type("p")
	screenMatches(term, `▸ job .*idle`)

	term.Resize(200, 50)
	screenMatches(term, `(?s)Harnesses.*schedule +0 0 29 2 \*.*Runs of job.*#1 +✓ success`)
}

func TestDashboardPreviewsOutputAndScreensAsTheyChange(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(`
[harness.lines]
harness = "generic"
args = ["-c", "echo before; until test -e go; do sleep 0.05; done; echo after; read x"]
enabled = true

[harness.screen]
harness = "generic"
args = ["-c", 'printf "\033[?1049h\033[2;5Hframe one"; until test -e on; do sleep 0.05; done; printf "\033[2;11Htwo"; read x']
enabled = true`)
	term := openDashboard(t, r, 80, 24)
	term.Shows("before")
	r.Write("go", "")
	term.Shows("after")
	term.Type("j")
	term.Shows("│     frame one")
	r.Write("on", "")
	term.Shows("│     frame two")
}

func TestDashboardKeepsConfigErrorsInSightAndOutlivesTheDaemon(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(dashboardResident)
	term := openDashboard(t, r, 80, 24)
	screenMatches(term, `web .*running`)

	r.Save(dashboardResident + "workdri = '/'\n")
	term.Shows("1 config error")
	term.Shows("harness.toml:7:1")
	term.Type("c")
	term.Shows("last good version")
	term.Type("c")

	r.OK("daemon", "restart")
	r.Save(dashboardResident)
	screenLacks(term, "config error")
	r.KillController()
	r.OK("stop", "web")
	screenMatches(term, `web .*stopped`)

	r.Stop()
	term.Shows("The daemon is not running")
	r.Start("")
	r.OK("start", "web")
	screenMatches(term, `web .*running`)
}

func TestDashboardFiltersAThousandHarnesses(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	var config strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&config, "[harness.h%03d]\nharness = 'command'\nargv = ['true']\n", i)
	}
	r.Start(config.String() + "description = 'The Needle'\n")
	term := openDashboard(t, r, 80, 24)
	term.Shows("1 of 1000")
	term.Type("Gk")
	term.Shows("▸ h998")
	term.Type("/h12")
	term.Shows(" of 10 ")
	term.Type(keyClear + "needle" + keyEnter)
	screenMatches(term, `(?s)1 of 1 .*▸ h999`)
	term.Type(keyEscape)
	term.Shows("1000 of 1000")
	term.Type("?")
	term.Shows("pause or resume a job")
}

func TestDashboardLetsNoHostileEscapeReachTheTerminal(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// A title, the clipboard, a link, a device control string, a C1 title and the bell.
	const hostile = `\u001b]0;EVIL\u0007\u001b]52;c;RVZJTA==\u0007\u001b]8;;http://EVIL\u001b\\\u001bP+EVIL\u001b\\\u009d2;EVIL\u009c\u0007`
	config := strings.ReplaceAll(`
[harness.a-lines]
harness = "command"
description = "about$end"
argv = ["sh", "-c", "printf '%s\n' \"$0\"; read x", "said$end"]
enabled = true

[harness.b-screen]
harness = "command"
argv = ["sh", "-c", "printf '%s\n' \"$0\"; read x", "\u001b[?1049h\u001b[Hdrew$end"]
enabled = true

[harness.c-missing]
harness = "command"
argv = ["no$end"]
triggers = ["manual"]
`, "$end", hostile+"end")
	r.Start(config)
	r.Run("trigger", "c-missing", "--wait")
	r.Write(r.DropIns+"/bad\x1b]0;EVIL\x07.toml", `"`+hostile+`" = 1`)
	term := openDashboard(t, r, 200, 50)
	screenMatches(term, `(?s)config error.*about.*│ said.*end`)
	term.Type("l")
	term.Shows("following")
	term.Type(keyEscape + "e" + keyTab)
	screenMatches(term, `▸ description .*u0007end"`)
	term.Type(keyEscape + "j")
	screenMatches(term, `(?s)b-screen · screen.*│ drew`)
	term.Type("j")
	screenMatches(term, `#1 +✗ failed`)
	term.Type("c")
	term.Shows("last good version")
	term.Type("q")
	term.Wait()
	if found := regexp.MustCompile(`(\x1b[]P]|\x{9d})[^\x1b\x07]*(EVIL|RVZJTA)|\x{9d}|\x{9c}`).FindString(term.Raw()); found != "" {
		t.Errorf("the terminal was sent %q", found)
	}
}

func TestDashboardHonoursNoColor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(dashboardResident)
	colour := regexp.MustCompile(`\x1b\[([0-9]+;)*(3[0-8]|4[0-8]|9[0-7]|10[0-7])(;[0-9]+)*m`)
	for _, value := range []string{"", "1", "yes please"} {
		cmd := r.Command()
		cmd.Env = append(cmd.Env, "NO_COLOR="+value)
		term := rig.NewTerminal(t, cmd, 80, 24)
		screenMatches(term, `▸ web .*● running`)
		if coloured := colour.MatchString(term.Raw()); coloured != (value == "") {
			t.Errorf("with NO_COLOR=%q, colour is %v", value, coloured)
		}
	}
}
