package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"harness/e2e/rig"
)

// The torture test's faults of the daemon's own processes.

func (x *torture) killController() {
	x.sender.disrupt(x.r.KillController)
}

func (x *torture) killControllers() {
	x.sender.disrupt(func() {
		for range 3 {
			x.pause(150 * time.Millisecond)
			killControllerNow(x.keeper)
		}
		x.r.WaitDaemon("a controller", func(rig.Daemon) bool { return true })
	})
}

// hangController leaves it to the watchdog.
func (x *torture) hangController() {
	x.sender.disrupt(func() {
		controller := x.r.Daemon().ControllerPID
		x.freeze(controller)
		x.r.Eventually("the controller to be killed", func() bool { return !rig.Alive(controller) })
		x.awaitControllerAfter(controller)
	})
}

func (x *torture) swapBinary() {
	binary, version := nextRelease(x.T), "next"
	if x.r.Daemon().Version == version {
		binary, version = filepath.Join(rig.Bin(x.T), "harness"), "dev"
	}
	if res := installBinary(x.r, binary, "daemon", "restart"); res.Code != 0 || x.r.Daemon().Version != version {
		x.Errorf("not on version %s: %v", version, res)
	}
}

func (x *torture) badUpgrade(script string) {
	res := x.r.Exec(commandReplacedBy(x.T, x.r, answersVersion+script, "daemon", "restart"))
	if res.Code != 1 || !strings.Contains(res.Stderr, "went back") {
		x.Errorf("daemon restart: %v", res)
	}
	x.r.Check(os.Remove(x.r.Path("replaced")))
}

// descriptorLimit leaves the keeper too few descriptors to start anything.
func (x *torture) descriptorLimit() {
	x.awaitSave()
	var limit int
	for _, line := range linesOf(x.r, fmt.Sprintf("/proc/%d/limits", x.keeper)) {
		fmt.Sscanf(line, "Max open files %d", &limit)
	}
	x.run("prlimit", fmt.Sprint("--pid=", x.keeper), "--nofile=8:")
	x.awaitHold()
	x.run("prlimit", fmt.Sprint("--pid=", x.keeper), fmt.Sprintf("--nofile=%d:", limit))
	x.endHolds()
}

// stalledReaders follow the events, and read none.
func (x *torture) stalledReaders() {
	for range 5 {
		conn, err := net.Dial("unix", x.r.Socket)
		x.r.Check(err)
		defer conn.Close()
		fmt.Fprint(conn, "GET /v1/events HTTP/1.1\r\nHost: harness\r\n\r\n")
	}
	x.sender.allow(60)
	x.audit()
}

func (x *torture) killKeeper() { x.outage(x.r.KillKeeper) }

func (x *torture) stopDaemon() {
	x.outage(func() {
		x.r.Stop()
		if res := x.r.Run("daemon", "--detach", "--config", "typo.toml"); res.Code != 1 {
			x.Fatalf("a start on a mistyped config: %v", res)
		}
	})
}

func (x *torture) outage(end func()) {
	x.wantSteady()
	x.sender.disrupt(func() {
		x.sender.aim("")
		end()
		x.outages++
		x.start()
	})
}
