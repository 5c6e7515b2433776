package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/e2e/rig"
)

// pastHangLimit is longer than the keeper lets a controller stay silent.
const pastHangLimit = 35 * time.Second

// slowToStop takes a second to clean up at SIGTERM.
var slowToStop = residentTable("web", `stop_grace = "5s"`,
	"sh", "-c", `trap 'sleep 1; : > cleaned; exit' TERM; echo $$ > web.pid; while :; do sleep 1; done`)

// The cases mostly wait for the watchdog, so they run all at once, whatever -parallel says.
func TestWatchdog(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"replaces a stopped controller":          stoppedControllerIsReplaced,
		"spares an idle controller":              idleControllerIsSpared,
		"spares a daemon that was stopped whole": daemonStoppedWholeIsSpared,
		"spares a controller of 0.1.0":           firstReleaseControllerIsSpared,
		"goes back from an upgrade that hangs":   hungUpgradeIsRolledBack,
		"SIGTERM during an upgrade that hangs":   sigtermOutlastsHungUpgrade,
		"SIGTERM when every controller hangs":    sigtermNeedsNoController,
		"a deleted control socket comes back":    deletedSocketComesBack,
	} {
		cases.Go(func() { t.Run(name, test) })
	}
	cases.Wait()
}

func stoppedControllerIsReplaced(t *testing.T) {
	r := startedWith(t, residentTable("web", "", "probe", "tick=1ms"),
		commandTable("job", `triggers = ["manual"]`+"\ntimeout = \"10s\"", "probe", "record=jobs", "hang"))
	web := r.WaitState("web", "running").PID
	r.OK("trigger", "job")
	job := r.Probes("jobs", 1)[0].PID
	r.Check(syscall.Kill(r.Daemon().ControllerPID, syscall.SIGSTOP))

	r.Eventually("the run to be timed out", func() bool { return !rig.Alive(job) })
	r.WaitRun("job", 1, "timed_out")
	if r.Get("web").PID != web || !strings.Contains(r.DaemonLog(), "did not respond") {
		t.Errorf("the resident has changed, or the log does not say what happened: %+v", r.Get("web"))
	}
}

func idleControllerIsSpared(t *testing.T) {
	wantControllerToLast(t, startedWith(t))
}

func wantControllerToLast(t *testing.T, r *rig.Rig) {
	before := r.Daemon().ControllerPID
	time.Sleep(pastHangLimit)
	if after := r.Daemon().ControllerPID; after != before {
		t.Errorf("controller %d was replaced by %d", before, after)
	}
}

func daemonStoppedWholeIsSpared(t *testing.T) {
	r := startedWith(t)
	d := r.Daemon()
	r.Check(syscall.Kill(d.KeeperPID, syscall.SIGSTOP))
	r.Check(syscall.Kill(d.ControllerPID, syscall.SIGSTOP))
	time.Sleep(pastHangLimit)
	r.Check(syscall.Kill(d.KeeperPID, syscall.SIGCONT))
	time.Sleep(3 * time.Second) // the keeper has time to act before any heartbeat can come
	r.Check(syscall.Kill(d.ControllerPID, syscall.SIGCONT))
	if after := r.Daemon().ControllerPID; after != d.ControllerPID {
		t.Errorf("controller %d was replaced by %d", d.ControllerPID, after)
	}
}

func firstReleaseControllerIsSpared(t *testing.T) {
	old := rig.FirstRelease(t)
	r := rig.New(t)
	startKeeperOf(t, r, "#!/bin/sh\nexec "+old+` "$@"`)
	if res := r.Exec(r.Program(old, "daemon", "restart")); res.Code != 0 || r.Daemon().Version != "0.1.0" {
		t.Fatal(res)
	}
	wantControllerToLast(t, r)
}

func hungUpgradeIsRolledBack(t *testing.T) {
	// It also asks for more replies than its socket holds, and reads none.
	const request = `\0\0\0\025\0\0\0\0{"op":"hello","id":1}`
	wantRollBack(t, "did not respond", "for i in $(seq 5000); do printf '"+request+"' >&3; done; sleep 600")
}

func TestUpgradeThatExitsAtOnceIsReportedAsRolledBack(t *testing.T) {
	t.Parallel()
	wantRollBack(t, "exited with code 3", "exit 3")
}

func TestUpgradeThatExitsUnderAKeeperOfTheFirstReleaseIsReportedAsRolledBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	if res := installBinary(r, rig.FirstRelease(t), "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	r.OK("daemon", "restart")
	res := r.Exec(commandReplacedBy(t, r, answersVersion+"exit 3", "daemon", "restart"))
	if res.Code != 1 || !strings.Contains(res.Stderr, "went back") {
		t.Errorf("daemon restart: %v", res)
	}
}

func wantRollBack(t *testing.T, reason, script string) {
	r := startedWith(t, residentTable("web", "", "probe", "hang"))
	web := r.WaitState("web", "running").PID
	res := r.Exec(commandReplacedBy(t, r, answersVersion+script, "daemon", "restart"))
	if res.Code != 1 || !strings.Contains(res.Stderr, "went back") || !strings.Contains(res.Stderr, reason) {
		t.Errorf("daemon restart: %v", res)
	}
	if r.Get("web").PID != web {
		t.Errorf("the resident has changed: %+v", r.Get("web"))
	}
	for _, out := range []string{r.OK("daemon", "status"), r.Run("doctor").Stdout} {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), reason) {
			t.Errorf("this does not say %q:\n%s", reason, out)
		}
	}
	r.OK("daemon", "restart")
	if d := r.Daemon(); d.UpgradeError != "" {
		t.Errorf("after an upgrade that worked: %+v", d)
	}
}

func sigtermOutlastsHungUpgrade(t *testing.T) {
	r := startedWith(t, slowToStop)
	pidIn(r, "web.pid")
	keeper := r.Daemon().KeeperPID
	hanging := r.Write("hanging", answersVersion+"echo $$ > ~/hanging.pid; exec sleep 600")
	r.API(http.MethodPost, "/v1/daemon/restart", fmt.Sprintf(`{"executable": %q}`, hanging))
	wantCleanStop(t, r, keeper, pidIn(r, "hanging.pid"))
}

func sigtermNeedsNoController(t *testing.T) {
	r := rig.New(t)
	r.Save(slowToStop)
	startKeeperOf(t, r, "#!/bin/sh\n[ -e ~/hang ] && echo $$ > ~/hanging.pid && exec sleep 600\n"+`exec harness "$@"`)
	pidIn(r, "web.pid")
	d := r.Daemon()
	r.Write("hang", "")
	r.Check(syscall.Kill(d.ControllerPID, syscall.SIGKILL))
	wantCleanStop(t, r, d.KeeperPID, pidIn(r, "hanging.pid"))
}

func TestSIGTERMEndsADaemonWhoseControllerIsStopped(t *testing.T) {
	t.Parallel()
	r := startedWith(t, slowToStop)
	pidIn(r, "web.pid")
	d := r.Daemon()
	r.Check(syscall.Kill(d.ControllerPID, syscall.SIGSTOP))
	wantCleanStop(t, r, d.KeeperPID, d.ControllerPID)
}

// wantCleanStop sends SIGTERM to a daemon that runs slowToStop.
func wantCleanStop(t *testing.T, r *rig.Rig, keeper, controller int) {
	r.Check(syscall.Kill(keeper, syscall.SIGTERM))
	r.WaitFile("cleaned", "")
	r.Eventually("the keeper to exit", func() bool { return !rig.Alive(keeper) })
	if rig.Alive(controller) || rig.Alive(pidIn(r, "web.pid")) {
		t.Error("the controller or the resident is left")
	}
}

func deletedSocketComesBack(t *testing.T) {
	r := startedWith(t, residentTable("web", "", "probe", "hang"))
	web := r.WaitState("web", "running").PID
	r.Check(os.Remove(r.Socket))
	r.Wait("web", "the same process", func(h rig.Harness) bool { return h.PID == web })
}

// startKeeperOf starts this release's keeper, with a script as its controller.
func startKeeperOf(t *testing.T, r *rig.Rig, script string) {
	cmd := commandReplacedBy(t, r, script, "daemon")
	r.Check(cmd.Start())
	go cmd.Wait()
	r.WaitDaemon("the daemon to answer", func(rig.Daemon) bool { return true })
}
