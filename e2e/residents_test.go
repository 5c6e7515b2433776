package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/e2e/rig"
)

// commandTable declares a command harness with further keys, one to a line.
func commandTable(name, keys string, argv ...string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		quoted[i] = strconv.Quote(arg)
	}
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = [%s]\n%s\n", name, strings.Join(quoted, ", "), keys)
}

func residentTable(name, keys string, argv ...string) string {
	return commandTable(name, "enabled = true\n"+keys, argv...)
}

func startedWith(t *testing.T, tables ...string) *rig.Rig {
	t.Helper()
	r := rig.New(t)
	r.Start(strings.Join(tables, ""))
	return r
}

// pidIn waits for a file that holds a pid.
func pidIn(r *rig.Rig, file string) int {
	pid, err := strconv.Atoi(strings.TrimSpace(r.WaitFile(file, "\n")))
	r.Check(err)
	return pid
}

func runningAnew(r *rig.Rig, name string, old int) rig.Harness {
	return r.Wait(name, "a new process", func(h rig.Harness) bool { return h.State == "running" && h.PID != old })
}

func TestResidentRestartPolicies(t *testing.T) {
	t.Parallel()
	cases := []struct {
		policy string
		code   int
		state  string
	}{
		{"always", 0, "flapping"}, {"unless-stopped", 0, "flapping"}, {"on-failure", 3, "flapping"},
		{"on-failure", 0, "completed"}, {"no", 0, "completed"}, {"no", 3, "failed"},
	}
	var tables []string
	for i, c := range cases {
		name := fmt.Sprint("p", i)
		tables = append(tables, residentTable(name, fmt.Sprintf("restart = %q", c.policy), "probe", "record="+name, fmt.Sprint("exit=", c.code)))
	}
	r := startedWith(t, tables...)
	for i, c := range cases {
		name := fmt.Sprint("p", i)
		h := r.WaitState(name, c.state)
		if starts := len(r.Probes(name, 1)); *h.LastExit.ExitCode != c.code || (c.state == "flapping") != (starts >= 3) {
			t.Errorf("%+v: started %d times, last exit %+v", c, starts, h.LastExit)
		}
	}
}

func TestResidentThatIsKilledComesBackAfterItsDelay(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", `restart_delay = "300ms"`, "probe", "record=starts", "hang"))
	first, killedAt := r.Probes("starts", 1)[0], time.Now()
	r.Check(syscall.Kill(first.PID, syscall.SIGKILL))
	h, second := runningAnew(r, "web", first.PID), r.Probes("starts", 2)[1]
	if h.Restarts != 1 || h.LastExit.Signal != "SIGKILL" || second.Time.Sub(killedAt) < 300*time.Millisecond {
		t.Errorf("%+v, back after %v", h, second.Time.Sub(killedAt))
	}
}

func TestUserReport1RetriesOutlastAnOutage(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", "", "probe", "record=starts", "need=network", "touch=up", "hang"))
	r.Wait("web", "the time of its next try", func(h rig.Harness) bool { return h.State == "flapping" && !h.WaitingUntil.IsZero() })
	r.Probes("starts", 4)
	r.Write("network", "")
	r.WaitFile("up", "")
}

func TestUserReport2CrashLoopReadsFlappingAndBacksOff(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("loop", `restart_delay = "0s"`, "probe", "record=starts", "exit=1"))
	h := r.WaitState("loop", "flapping")
	if ready := h.Condition("Ready"); ready.Status || ready.Reason != "flapping" || !strings.Contains(ready.Message, "code 1") {
		t.Errorf("%+v", ready)
	}
	// The back-off is not forgotten with the controller.
	r.KillController()
	starts := r.Probes("starts", 5)
	if first, second := starts[3].Time.Sub(starts[2].Time), starts[4].Time.Sub(starts[3].Time); first < time.Second || second < 2*time.Second {
		t.Errorf("waited %v and then %v", first, second)
	}
}

func TestResidentGivesUpAtMaxRestartsUntilRestartedOrEdited(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", "max_restarts = 2", "probe", "record=starts", "exit=1"))
	if h := r.WaitState("web", "failed"); h.Condition("Ready").Reason != "max_restarts" || len(r.Probes("starts", 3)) != 3 {
		t.Fatalf("%+v after %d starts", h, len(r.Probes("starts", 3)))
	}
	r.KillController()
	if h := r.Get("web"); h.State != "failed" {
		t.Errorf("a new controller made it %s", h.State)
	}
	r.Run("restart", "web")
	r.Probes("starts", 6)
	r.WaitState("web", "failed")
	r.Save(residentTable("web", "max_restarts = 2", "probe", "hang"))
	r.WaitState("web", "running")
}

func TestResidentEditOrRestartCutsADelayShort(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", `restart_delay = "1h"`, "probe", "record=starts", "exit=1"))
	waiting := func(h rig.Harness) bool { return h.PID == 0 && !h.WaitingUntil.IsZero() }
	r.Wait("web", "its delay", waiting)
	r.Run("restart", "web")
	r.Probes("starts", 2)
	r.Wait("web", "its delay", waiting)
	r.Save(residentTable("web", `restart_delay = "1h"`, "probe", "hang"))
	r.WaitState("web", "running")
}

func TestResidentStopAndStartOverrideEnabledUntilItChanges(t *testing.T) {
	t.Parallel()
	config := func(a, b bool, note string) string {
		keys := func(on bool) string { return fmt.Sprintf("enabled = %t\ndescription = %q", on, note) }
		return commandTable("a", keys(a), "probe", "hang") + commandTable("b", keys(b), "probe", "hang")
	}
	r := startedWith(t, config(true, false, "one"))
	want := func(when, a, b string) {
		t.Helper()
		t.Log(when)
		r.WaitState("a", a)
		r.WaitState("b", b)
	}
	save := func(config string) {
		r.Save(config)
		r.OK("reload", "--wait")
	}
	want("as declared", "running", "stopped")
	r.OK("stop", "a")
	r.OK("start", "b")
	save(config(true, false, "two"))
	want("after a save", "stopped", "running")
	r.Stop()
	r.Start("")
	want("after a stop of the daemon", "stopped", "running")
	if reason := r.Get("a").Condition("Ready").Reason; reason != "stopped_by_operator" {
		t.Errorf("reason %q", reason)
	}
	save(config(false, true, "two"))
	save(config(true, false, "two"))
	want("after enabled has changed", "running", "stopped")
}

func TestResidentOnChangeRestartsOrHolds(t *testing.T) {
	t.Parallel()
	const keys = `env_file = "~/env"` + "\n"
	r := rig.New(t)
	r.Write("env", "COLOUR=red\n")
	r.Start(residentTable("eager", keys, "probe", "record=eager", "hang") +
		residentTable("held", keys+`on_change = "hold"`, "probe", "record=held", "hang"))
	old, held := r.Probes("eager", 1)[0], r.Probes("held", 1)[0]

	r.Write("env", "COLOUR=blue\n")
	if now := r.Probes("eager", 2)[1]; now.Env["COLOUR"] != "blue" || rig.Alive(old.PID) {
		t.Errorf("COLOUR=%s, old process alive: %v", now.Env["COLOUR"], rig.Alive(old.PID))
	}
	r.KillController()
	h := r.Wait("held", "restart to apply", func(h rig.Harness) bool { return h.Condition("UpToDate").Reason == "restart_to_apply" })
	if h.PID != held.PID || h.ObservedGeneration >= h.Generation || !strings.Contains(r.OK("list"), "restart to apply") {
		t.Errorf("%+v", h)
	}
	r.OK("restart", "held")
	if now := r.Probes("held", 2)[1]; now.Env["COLOUR"] != "blue" || !r.Get("held").Condition("UpToDate").Status {
		t.Errorf("COLOUR=%s, %+v", now.Env["COLOUR"], r.Get("held"))
	}
}

func TestUserReport3UnrelatedEditsRestartNothing(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("db", `env = { A = "1", B = "2" }`, "probe", "hang"))
	pid := r.WaitState("db", "running").PID
	const reordered = "# The database.\n[harness.db]\nenv.B = '2'\nenv.A = '1'\nenabled = true\nargv = [\n  'probe', 'hang',\n]\nharness = 'command'\n"
	moved := filepath.Join(r.DropIns, "db.toml")
	for i, edit := range []func(){
		func() {
			r.Write(filepath.Join(r.DropIns, "job.toml"), commandTable("job", `schedule = "@daily"`, "true"))
		},
		func() { r.Save(reordered) },
		func() { r.Write(moved, reordered); r.Save("# Moved.\n") },
	} {
		edit()
		r.OK("reload", "--wait")
		if h := r.Get("db"); h.PID != pid || h.State != "running" {
			t.Fatalf("after edit %d: %+v", i, h)
		}
	}
	if h := r.Wait("db", "its new file", func(h rig.Harness) bool { return h.File == moved }); h.PID != pid {
		t.Errorf("%+v", h)
	}
}

func TestUserReport4EndlessOutputStaysWithinTheLogCap(t *testing.T) {
	t.Parallel()
	r := startedWith(t, "[daemon]\nlog_max_size = \"64KiB\"\n", residentTable("yes", "", "yes"))
	log := filepath.Join(r.State, "logs/yes.log")
	r.WaitFile(log+".5", "y\n")
	oldest, err := os.Stat(log + ".5")
	r.Check(err)
	r.Eventually("the oldest file to be dropped", func() bool {
		now, err := os.Stat(log + ".5")
		return err == nil && now.ModTime().After(oldest.ModTime())
	})
	r.OK("stop", "yes")
	files, _ := filepath.Glob(log + ".[0-9]")
	if size := len(r.Read(log + ".1")); len(files) != 5 || size > 64<<10 {
		t.Errorf("%d bytes in one of %v", size, files)
	}
}

func TestUserReport18LastWordsReachTheLog(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("brief", `restart = "no"`, "printf", "last"))
	h := r.WaitState("brief", "completed")
	if log := r.Read(filepath.Join(r.State, "logs/brief.log")); log != "last\n" || h.LastExit.Error != "" {
		t.Errorf("log %q, exit %+v", log, h.LastExit)
	}
}

func TestUserReport20StdinIsATerminalTheNullDeviceOrAPipeThatCloses(t *testing.T) {
	t.Parallel()
	const manual = "triggers = [\"manual\"]\n"
	r := rig.New(t)
	r.Write("bin/codex", "#!/bin/sh\ncat; echo '{\"type\":\"done\"}'\n")
	r.Start(commandTable("terminal", manual, "sh", "-c", `test -t 0 && test "$(stty size)" = "24 80" && test -n "$TERM"`) +
		commandTable("pipe", manual+"prompt = \"hi\"\nprompt_delivery = \"stdin\"", "sh", "-c", "cat; echo done") +
		fmt.Sprintf("[harness.null]\nharness = \"codex\"\nprompt = \"hi\"\nenv.PATH = %q\n%s", r.Path("bin")+":/usr/bin:/bin", manual))
	for _, name := range []string{"terminal", "pipe", "null"} {
		r.OK("trigger", name)
		r.WaitRun(name, 1, "success")
	}
}

func TestUserReport21RunThatNeverExitsTimesOutAndKeepsItsOutput(t *testing.T) {
	t.Parallel()
	r := startedWith(t, commandTable("agent", "triggers = [\"manual\"]\ntimeout = \"2s\"", "sh", "-c", "echo result; exec sleep 300"))
	r.OK("trigger", "agent")
	if rec := r.WaitRun("agent", 1, "timed_out"); rec.Signal != "SIGTERM" || !strings.Contains(r.OK("logs", "agent", "--run", "1"), "result") {
		t.Errorf("%+v", rec)
	}
}

func TestResidentStopEndsItsWholeTreeThroughAControllerKill(t *testing.T) {
	t.Parallel()
	rig.Need(t, "setsid")
	const tree = `setsid probe trap=polite record=members hang & setsid probe ignore record=members hang &
		(probe ignore record=members hang &); probe ignore record=members hang & wait`
	r := startedWith(t, residentTable("agent", `stop_grace = "3s"`, "sh", "-c", tree))
	members := r.Probes("members", 4)
	asked, stop := time.Now(), r.Command("stop", "agent")
	r.Check(stop.Start())
	defer stop.Wait()
	r.WaitFile("polite", "")
	r.KillController()
	r.WaitState("agent", "stopped")
	for _, member := range members {
		if rig.Alive(member.PID) {
			t.Errorf("%v survived", member.Argv)
		}
	}
	if took := time.Since(asked); took < 3*time.Second {
		t.Errorf("the grace was cut to %v", took)
	}
}

func TestResidentNamesAMissingExecutableOrWorkdir(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	bin, work := r.Path("bin"), r.Path("work")
	r.Write("plain", "echo no interpreter\n")
	r.Check(os.Chmod(r.Path("plain"), 0o700))
	r.Start(residentTable("tool", fmt.Sprintf("env.PATH = %q", bin+":/usr/bin:/bin"), "late-tool") +
		residentTable("place", fmt.Sprintf("workdir = %q", work), "probe", "record=started", "hang") +
		residentTable("script", "", "./plain"))
	for name, words := range map[string][]string{"tool": {"late-tool", bin + ":/usr/bin"}, "place": {"workdir", work}, "script": {"#!"}} {
		h := r.WaitState(name, "flapping")
		for _, word := range words {
			if !strings.Contains(h.LastExit.Error, word) || !strings.Contains(h.Note, word) {
				t.Errorf("%s does not mention %q: %q, %q", name, word, h.LastExit.Error, h.Note)
			}
		}
	}
	r.Write("bin/late-tool", "#!/bin/sh\necho $$ > tool; exec sleep 300\n")
	r.Check(os.Mkdir(work, 0o700))
	pidIn(r, "tool")
	r.Probes("work/started", 1)
}
