package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"harness/e2e/rig"
)

// The torture test's faults of the config, and of the files that it names.

func (x *torture) dropIn() string { return filepath.Join(x.r.DropIns, "edited.toml") }

func editedTable(version any) string {
	return tortureTable("edited", "enabled = true", "echo $0 >> versions; exec sleep 9999", fmt.Sprint(version))
}

func (x *torture) saveGood() {
	x.version++
	x.r.Write(x.dropIn(), editedTable(x.version))
}

func (x *torture) saveBroken() {
	x.awaitSave()
	x.saveTypo()
}

func (x *torture) saveTypo() {
	x.r.Write(x.dropIn(), editedTable("broken")+"no_such_key = 1\n")
	x.awaitConfigError("no_such_key", true)
}

func (x *torture) awaitConfigError(text string, present bool) {
	x.r.WaitDaemon(fmt.Sprintf("an error about %s to be present: %t", text, present), func(d rig.Daemon) bool {
		return slices.ContainsFunc(d.ConfigErrors, func(p rig.Problem) bool { return strings.Contains(p.Message, text) }) == present
	})
}

// saveThenTypo breaks a file while its last save, which lost a table in place, still waits out its 2 s.
func (x *torture) saveThenTypo() {
	x.r.Write(x.dropIn(), editedTable(x.version)+commandTable("last", "", "true"))
	x.r.WaitState("last", "stopped")
	x.version++
	x.r.Check(os.WriteFile(x.dropIn(), []byte(editedTable(x.version)), 0o600))
	time.Sleep(time.Second)
	x.saveTypo()
	x.awaitSave()
}

// saveHalf writes in place. The first half is valid by itself.
func (x *torture) saveHalf() {
	x.version++
	f, err := os.OpenFile(x.dropIn(), os.O_WRONLY|os.O_TRUNC, 0)
	x.r.Check(err)
	defer f.Close()
	f.WriteString(tortureTable("edited", "enabled = true", `echo "${V:-half}" >> versions; exec sleep 9999`))
	x.pause(60 * time.Millisecond)
	fmt.Fprintf(f, "env.V = \"%d\"\n", x.version)
}

func (x *torture) awaitSave() {
	x.r.Eventually(fmt.Sprint("version ", x.version, " to run"), func() bool {
		versions := linesOf(x.r, "versions")
		return len(versions) > 0 && versions[len(versions)-1] == fmt.Sprint(x.version)
	})
}

func (x *torture) breakEnvFile() {
	x.r.Write("target.env", "FROM_ENV_FILE=\"unclosed\n")
	x.awaitConfigError("target.env", true)
	x.sender.allow(6)
	x.audit()
	x.r.Write("target.env", targetEnv)
	x.awaitConfigError("target.env", false)
}

// renameTarget cancels a queue, which the audit then has to retry under the new name.
func (x *torture) renameTarget() {
	x.r.OK("pause", x.target())
	x.sender.allow(6)
	x.pause(100 * time.Millisecond)
	x.renames++
	x.targets = append(x.targets, fmt.Sprint("target", x.renames))
	x.saveTarget("")
	x.r.Wait(x.target(), "to be declared", func(rig.Harness) bool { return true })
}

// fullQueue has the target miss events that "hook" gets, and then delivers them again.
func (x *torture) fullQueue() {
	x.audit() // max_queue also bounds the events that are kept for a retry
	x.saveTarget("max_queue = 1")
	x.r.Run("reload")
	x.r.OK("pause", x.target())
	x.sender.allow(6)
	x.auditRecords()
	x.saveTarget("")
	x.r.Run("reload")
	x.r.OK("resume", x.target())

	fired := 0
	for id := range x.owed {
		reply, err := postFaultHook(x.r.Listener("webhook"), id)
		x.r.Check(err)
		fired += len(reply.Firings)
	}
	if fired != 5 {
		x.Errorf("the redeliveries made %d runs, for 5 that were missed", fired)
	}
}

// moveAway takes a file or directory from the target until a run has failed to start.
func (x *torture) moveAway(path string) {
	x.r.Check(os.Rename(x.r.Path(path), x.r.Path("away")))
	x.awaitHold()
	x.r.Check(os.Rename(x.r.Path("away"), x.r.Path(path)))
	x.endHolds()
}

func (x *torture) awaitHold() {
	x.sender.allow(6)
	x.r.Wait(x.target(), "to be held", func(h rig.Harness) bool { return h.Condition("Ready").Reason == "spawn_failed" })
	x.pause(100 * time.Millisecond)
}

// endHolds spares the test the wait for a back-off.
func (x *torture) endHolds() {
	for _, job := range []string{x.target(), "hook", "cron"} {
		x.r.OK("resume", job)
	}
}
