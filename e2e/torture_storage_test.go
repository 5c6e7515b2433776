package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"harness/e2e/rig"
)

// The torture test's faults of disks and stores.

func (x *torture) fullDisk() {
	x.untilRefused(func() { fillDisk(x.r) })
	freeDisk(x.r)
	x.saveGood() // of one made meanwhile there may be no last-good copy yet
	x.awaitStorage()
}

func (x *torture) untilRefused(keepUp func()) {
	refused := x.sender.refusals.Load()
	x.r.Eventually("a delivery to be refused", func() bool {
		keepUp()
		x.sender.allow(1)
		return x.sender.refusals.Load() > refused
	})
	x.pause(100 * time.Millisecond)
}

func (x *torture) awaitStorage() {
	x.r.WaitDaemon("storage to work", func(d rig.Daemon) bool { return d.StorageError == "" })
	x.endHolds()
}

func (x *torture) run(argv ...string) {
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		x.Fatalf("%q: %v: %s", argv, err, out)
	}
}

func (x *torture) readOnlyDisk() {
	x.r.OK("pause", x.target())
	x.awaitSave()
	func() {
		// A mount on which a file is open for writing cannot be made read-only, so this one is that from its start.
		aside := x.r.Path("read-only")
		x.r.Check(os.MkdirAll(aside, 0o700))
		x.run("mount", "--bind", "-o", "ro", x.r.State, aside)
		defer x.run("umount", "-l", aside)
		x.run("mount", "--bind", aside, x.r.State)
		defer x.run("umount", "-l", x.r.State)
		x.untilRefused(func() {})
		x.r.WaitDaemon("the fault to show", func(d rig.Daemon) bool { return d.StorageError != "" })
	}()
	x.awaitStorage()
}

// deadMount has more starts wait on a mount than there are spawn slots, while all other work goes on.
func (x *torture) deadMount() {
	fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		x.Logf("no mount can be dead: %v", err)
		return
	}
	defer fuse.Close()
	dir := x.r.Path("dead")
	x.r.Check(os.MkdirAll(dir, 0o700))
	mount := exec.Command("mount", "-i", "-n", "-c", "-t", "fuse", "-o", "fd=3,rootmode=40000,user_id=0,group_id=0", "dead", dir)
	mount.ExtraFiles = []*os.File{fuse}
	x.r.Check(mount.Run())
	defer x.run("umount", "-i", "-n", "-c", "-l", dir)
	for range 5 {
		x.r.OK("trigger", "stuck")
	}
	x.sender.allow(6)
	x.audit()
}

// damageRuns comes after an audit of the records, which go with the store. The target's queue must not.
func (x *torture) damageRuns() {
	x.pauseCron()
	x.audit()
	x.r.OK("pause", x.target())
	x.sender.allow(6)
	x.auditRecords()
	var garbage string
	x.behindController(func() { garbage = damageStore(x.r) })
	if copiesSetAside(x.r, "runs.db", garbage) != 1 {
		x.Error("the damaged store was not kept")
	}
	x.wantPausesAndRepair()
}

func (x *torture) damageIntent() {
	x.pauseCron()
	x.r.OK("pause", x.target())
	x.sender.disrupt(func() {
		x.behindController(func() { x.r.Write(x.r.State+"/state.json", "{half") })
	})
	x.wantPausesAndRepair()
}

// deleteState comes after an audit, because the events go with the directory.
func (x *torture) deleteState() {
	x.pauseCron()
	x.audit()
	x.r.OK("pause", x.target())
	if strings.Contains(x.r.DaemonLog(), "\ngoroutine ") {
		x.Fatal("the daemon panicked")
	}
	controller := x.r.Daemon().ControllerPID
	x.sender.disrupt(func() {
		x.freeze(controller)
		entries, _ := filepath.Glob(x.r.State + "/*")
		for _, entry := range entries {
			x.r.Check(os.RemoveAll(entry))
		}
		second := x.r.Run("daemon", "--detach", "--socket", x.r.Socket+"2")
		if second.Code != 1 || !strings.Contains(second.Stderr, "already running") {
			x.Errorf("a second daemon: %v", second)
		}
		x.sender.allow(6)
		x.r.Check(syscall.Kill(controller, syscall.SIGCONT))
		x.awaitControllerAfter(controller)
	})
	x.wantPausesAndRepair()
	// With no file left, damage to the store would next make the job count its runs from 1.
	runs := len(linesOf(x.r, "cron.ran"))
	x.r.Eventually("a scheduled run", func() bool { return len(linesOf(x.r, "cron.ran")) > runs })
}

// flipBit makes the store lose its last commits, whose runs have all been audited and must not start again.
func (x *torture) flipBit() {
	x.pauseCron()
	x.audit()
	x.r.OK("pause", x.target())
	x.outage(func() {
		x.r.KillKeeper()
		wal := x.r.State + "/runs.db-wal"
		if damaged := []byte(x.r.Read(wal)); len(damaged) > 0 {
			damaged[x.random.IntN(len(damaged))] ^= 1
			x.r.Check(os.WriteFile(wal, damaged, 0o600))
		}
	})
	x.wantPausesAndRepair()
}

func (x *torture) pauseCron() {
	x.r.OK("pause", "cron")
	x.r.Wait("cron", "no run in flight", func(h rig.Harness) bool { return len(h.InFlight) == 0 })
}

func (x *torture) freeze(controller int) {
	x.r.Check(syscall.Kill(controller, syscall.SIGSTOP))
	x.r.Eventually("the controller to stand still", func() bool { return allThreadsStopped(controller) })
}

// behindController makes a change that only the next controller sees.
func (x *torture) behindController(change func()) {
	controller := x.r.Daemon().ControllerPID
	x.freeze(controller)
	change()
	x.r.Check(syscall.Kill(controller, syscall.SIGKILL))
	x.awaitControllerAfter(controller)
}

func (x *torture) awaitControllerAfter(controller int) {
	x.r.WaitDaemon("a new controller", func(d rig.Daemon) bool { return d.ControllerPID != controller })
}

// wantPausesAndRepair follows damage to a store, and then clears up as an operator would.
func (x *torture) wantPausesAndRepair() {
	for _, job := range []string{"cron", x.target()} {
		if h := x.r.Get(job); !h.Paused {
			x.Errorf("a pause was forgotten: %+v", h)
		}
		x.r.OK("resume", job)
	}
	for _, pattern := range []string{"*.damaged-*", "incident-*.txt"} {
		files, _ := filepath.Glob(filepath.Join(x.r.State, pattern))
		for _, file := range files {
			x.r.Check(os.Remove(file))
		}
	}
}
