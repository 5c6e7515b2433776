package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/e2e/rig"
)

// slowServer needs a moment after SIGTERM, and dies at once of SIGHUP.
const slowServer = "#!/bin/sh\ntrap 'sleep 0.3; : > cleaned; exit' TERM\n: > up\nwhile :; do sleep 1 & wait; done\n"

func TestAServerBehindAWrapperGetsItsGrace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ shell, wrapper string }{
		"no exec":               {"sh", "./server; echo never"},
		"a trap that exits":     {"sh", `trap 'exit' TERM; ./server & wait`},
		"bash with an end trap": {"bash", `trap 'echo bye' EXIT; ./server`},
		"two wrappers":          {"sh", `sh -c './server; echo never'; echo never`},
		"one that ignores it":   {"sh", `(trap '' TERM; : > up; until [ -e stopping ]; do sleep 0.05; done; : > cleaned); echo never`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Need(t, c.shell)
			r := rig.New(t)
			r.Write("server", slowServer)
			r.Start(residentTable("web", `stop_grace = "1m"`, c.shell, "-c", c.wrapper))
			r.WaitFile("up", "")
			r.API("POST", "/v1/harnesses/web/stop", `{"no_wait": true}`)
			r.Write("stopping", "")
			if h := r.WaitState("web", "stopped"); !r.Exists("cleaned") {
				t.Errorf("the server was cut off: %+v", h.LastExit)
			}
		})
	}
}

func TestAHelperThatWaitsForItsParentsPipeDoesNotUseUpTheGrace(t *testing.T) {
	t.Parallel()
	rig.Need(t, "bash")
	r := startedWith(t, residentTable("web", `stop_grace = "10m"`, "bash", "-c", `exec 3> >(trap '' TERM; : > up; cat); exec probe hang`))
	r.WaitFile("up", "")
	r.API("POST", "/v1/harnesses/web/stop", `{"no_wait": true}`)
	r.WaitState("web", "stopped")
}

// detaching starts a daemon that has left its parent and its session, and has none of the variables that it was given.
const detaching = `setsid -f env -i "$(command -v probe)" record=daemons hang < /dev/null > /dev/null 2>&1; `

func TestWhatAResidentDetachedIsEndedOnAStopAndBeforeARestart(t *testing.T) {
	t.Parallel()
	rig.Need(t, "setsid")
	other := strings.Replace(detaching, "=daemons", "=others", 1)
	r := startedWith(t, residentTable("web", "", "sh", "-c", detaching+"exec probe hang"),
		residentTable("other", "", "sh", "-c", other+"exec probe hang"))
	first := r.Probes("daemons", 1)[0].PID
	r.Check(syscall.Kill(r.WaitState("web", "running").PID, syscall.SIGKILL))
	second := r.Probes("daemons", 2)[1].PID
	if rig.Alive(first) {
		t.Error("two copies run")
	}
	r.OK("stop", "web")
	spared := r.Probes("others", 1)[0].PID
	if rig.Alive(second) || !rig.Alive(spared) {
		t.Errorf("its own daemon runs: %v; another resident's: %v", rig.Alive(second), rig.Alive(spared))
	}
	r.Stop()
	if rig.Alive(spared) {
		t.Error("one outlived the daemon")
	}
}

func TestListSaysThatAResidentPutsItselfInTheBackground(t *testing.T) {
	t.Parallel()
	rig.Need(t, "setsid")
	r := startedWith(t, residentTable("web", "", "sh", "-c", detaching+"probe await=daemons"))
	r.Wait("web", "the reason", func(h rig.Harness) bool { return h.Condition("Ready").Reason == "went_to_background" })
	r.Eventually("list to say so", func() bool { return strings.Contains(r.OK("list"), "background") })
	r.OK("stop", "web")
	if slices.ContainsFunc(r.Probes("daemons", 1), func(p rig.Probe) bool { return rig.Alive(p.PID) }) {
		t.Error("a copy is left")
	}
}

func TestAStopEndsWhatARunDetached(t *testing.T) {
	t.Parallel()
	rig.Need(t, "setsid")
	r := startedWith(t, scriptJob("job", "", "sh", detaching+"exec probe hang"))
	r.OK("trigger", "job")
	detached := r.Probes("daemons", 1)[0].PID
	r.OK("stop", "job")
	if rig.Alive(detached) {
		t.Error("it is left")
	}
}

func TestStopSignalAndStopTarget(t *testing.T) {
	t.Parallel()
	// The master lets one worker finish its task, and leaves the other behind.
	const master = `trap 'touch drain; wait $busy; exit' USR1
		probe trap=busy-signalled touch=busy await=drain sleep=200ms touch=finished & busy=$!
		probe trap=idle-signalled touch=idle hang &
		wait`
	keys := "stop_signal = \"USR1\"\nstop_target = \"main\""
	for name, stop := range map[string]func(*rig.Rig){
		"harness stop": func(r *rig.Rig) { r.OK("stop", "web") },
		"daemon stop":  (*rig.Rig).Stop,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startedWith(t, residentTable("web", keys, "sh", "-c", master))
			r.WaitFile("busy", "")
			r.WaitFile("idle", "")
			stop(r)
			if !r.Exists("finished") || r.Exists("busy-signalled") || !r.Exists("idle-signalled") {
				t.Errorf("finished: %v; SIGTERM to the busy worker: %v, to the idle one: %v",
					r.Exists("finished"), r.Exists("busy-signalled"), r.Exists("idle-signalled"))
			}
		})
	}
}

func TestAJobCanBeStoppedWithSIGHUP(t *testing.T) {
	t.Parallel()
	r := startedWith(t, scriptJob("job", `stop_signal = "HUP"`, "sh", `trap ': > trapped; exit' HUP; : > up; sleep 600 & wait`))
	r.OK("trigger", "job")
	r.WaitFile("up", "")
	r.OK("stop", "job")
	if !r.Exists("trapped") {
		t.Error("its trap did not run")
	}
}

func TestMoreCalledByNamePrintsItsFile(t *testing.T) {
	t.Parallel()
	rig.Need(t, "more")
	r := startedWith(t, scriptJob("job", "", "sh", "seq 100 > f; more f"))
	if out := r.OK("trigger", "job", "--wait"); strings.Count(out, "\n") != 100 {
		t.Errorf("it printed %q", out)
	}
}

// grow holds about 200 MB in a grandchild.
const grow = `(x=$(head -c 200000000 /dev/zero | tr '\0' x); probe hang); echo never`

func TestATreeThatPassesALimitIsKilled(t *testing.T) {
	t.Parallel()
	const forks = `for i in $(seq 50); do sleep 600 & echo $! >> pids; done; wait`
	// Forks share the memory that their parent had filled, and it counts once.
	const shares = `x=$(head -c 10000000 /dev/zero | tr '\0' x); for i in $(seq 8); do (sleep 1; :) & done; wait`
	r := startedWith(t,
		scriptJob("memory", `max_memory = "50MiB"`, "sh", grow),
		scriptJob("forks", "max_processes = 10", "sh", forks),
		scriptJob("within", "max_processes = 20\nmax_memory = \"64MiB\"", "sh", shares),
		residentTable("web", `max_memory = "50MiB"`, "sh", "-c", "[ -e once ] && exec probe hang; : > once; "+grow))
	for job, limit := range map[string]string{"memory": "max_memory", "forks": "max_processes"} {
		r.OK("trigger", job)
		if rec := r.WaitRun(job, 1, "failed"); rec.Reason != limit || !strings.Contains(rec.Error, limit) {
			t.Errorf("%+v", rec)
		}
	}
	for _, line := range linesOf(r, "pids") {
		var pid int
		if fmt.Sscan(line, &pid); rig.Alive(pid) {
			t.Errorf("%d is left", pid)
		}
	}
	r.OK("trigger", "within", "--wait")
	h := r.Wait("web", "a restart", func(h rig.Harness) bool { return h.Restarts == 1 && h.State == "running" })
	if !strings.Contains(h.LastExit.Error, "max_memory") {
		t.Errorf("%+v", h.LastExit)
	}
}

func TestAKeeperOfTheFirstReleaseStartsNothingWithoutItsLimit(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	if res := installBinary(r, rig.FirstRelease(t), "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	r.OK("daemon", "restart")
	r.Save(residentTable("limited", `max_memory = "1GiB"`, "probe", "hang") + manualJob("plain", "print=hello", ""))
	r.Wait("limited", "the upgrade step", func(h rig.Harness) bool { return strings.Contains(h.Note, "stop the daemon and start it again") })
	r.OK("trigger", "plain", "--wait")
}
