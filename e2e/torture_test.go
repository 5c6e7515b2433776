package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"harness/e2e/rig"
)

var (
	tortureFor  = flag.Duration("torture", 0, "how long TestTorture goes on, beyond trying each fault once")
	tortureSeed = flag.Uint64("torture.seed", 1, "the seed that orders and times the faults")
)

// torture is a daemon under steady work. Its children keep their own accounts, in files outside the state.
type torture struct {
	*testing.T
	r       *rig.Rig
	random  *rand.Rand
	mounted bool
	sender  *tortureSender

	keeper int
	// version is that of the last good save, and steady the pid that only a new keeper may change.
	version, steady int
	// outages counts the keepers lost since the last audit, each of which may interrupt one run of a job.
	outages int
	// audited is the highest run id of each job that has been checked.
	audited map[string]int
	windows map[time.Time]bool
}

type tortureFault struct {
	name string
	do   func(*torture)
}

// TestTorture has three phases. Each spares more of the daemon than the one before, so that a leak has time to show.
func TestTorture(t *testing.T) {
	t.Parallel()
	rig.Need(t, "flock")
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		t.Skip("needs Linux's /proc, with its lists of children")
	}
	x := &torture{T: t, random: rand.New(rand.NewPCG(*tortureSeed, 0)), audited: map[string]int{}, windows: map[time.Time]bool{}}
	x.r, x.mounted = smallDiskRig(t)
	mild := []tortureFault{{"good save", (*torture).saveGood}, {"broken save", (*torture).saveBroken}, {"half-written save", (*torture).saveHalf}}
	if x.mounted {
		mild = append(mild, tortureFault{"full disk", (*torture).fullDisk})
	} else {
		t.Log("no tmpfs can be mounted, so the disk is never full")
	}
	controllers := append(slices.Clone(mild),
		tortureFault{"controller kill", (*torture).killController}, tortureFault{"controller kills", (*torture).killControllers},
		tortureFault{"new binary", (*torture).swapBinary}, tortureFault{"damaged store", (*torture).damage})
	keepers := append(slices.Clone(controllers), tortureFault{"keeper kill", (*torture).killKeeper}, tortureFault{"stop", (*torture).stopDaemon})

	nextRelease(t)
	x.r.Save(tortureConfig())
	x.saveGood()
	x.sender = newTortureSender(t)
	defer x.sender.close()
	x.start()
	x.phase("every fault", keepers)
	x.phase("one keeper", controllers, "keeper")
	x.phase("one controller", mild, "keeper", "controller")
	t.Logf("seed %d: %d deliveries, %d scheduled runs, %d saves", *tortureSeed, x.sender.total(), len(x.windows), x.version)
}

func (x *torture) phase(name string, faults []tortureFault, spared ...string) {
	var first map[string]footprint
	counts := map[string]int{}
	began := time.Now()
	for rounds := 0; rounds == 0 || time.Since(began) < *tortureFor/3; rounds++ {
		if rounds == 0 && len(spared) > 0 {
			x.saveGood()
			x.audit()
			first = x.footprints()
		}
		x.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, fault := range faults {
			x.sender.allow(12)
			x.pause(80 * time.Millisecond)
			fault.do(x)
			if counts[fault.name]++; x.Failed() {
				x.Fatalf("seed %d, phase %q, round %d, at %q", *tortureSeed, name, rounds, fault.name)
			}
		}
		x.audit()
	}
	x.Logf("%s: %v in %v", name, counts, time.Since(began).Round(time.Second))
	for _, process := range spared {
		x.wantFlat(process, first[process])
	}
}

func (x *torture) pause(most time.Duration) { time.Sleep(time.Duration(x.random.Int64N(int64(most)))) }

// tortureTable declares a child that holds a lock for as long as any of its tree lives, and tells of a second copy.
func tortureTable(name, keys, script string, args ...string) string {
	guard := fmt.Sprintf("exec 9> %[1]s.lock; flock -n 9 || echo %[1]s >> doubles; ", name)
	return commandTable(name, "stop_grace = \"100ms\"\n"+keys, append([]string{"sh", "-c", guard + script}, args...)...)
}

func tortureConfig() string {
	const run = "; echo working; sleep 0.0$((HARNESS_RUN_ID % 2)); exit $((HARNESS_RUN_ID % 5))"
	return "[daemon]\nlog_max_size = \"128KiB\"\n" + faultHook +
		tortureTable("steady", "enabled = true", "trap '' HUP TERM; sleep 9999 & echo $$ >> steady; while :; do echo tick; sleep 0.2; done") +
		tortureTable("hook", "triggers = [\"webhook.in\"]\nkeep_runs = 400", `echo "$HARNESS_RUN_ID $0" >> hook.ran`+run, "{{event.id}}") +
		tortureTable("cron", "schedule = \"@every 1s\"\nkeep_runs = 400", `echo "$HARNESS_RUN_ID -" >> cron.ran`+run)
}

func (x *torture) dropIn() string { return filepath.Join(x.r.DropIns, "edited.toml") }

func editedTable(version any) string {
	return tortureTable("edited", "enabled = true", "echo $0 >> versions; exec sleep 9999", fmt.Sprint(version))
}

func (x *torture) saveGood() {
	x.version++
	x.r.Write(x.dropIn(), editedTable(x.version))
}

func (x *torture) saveBroken() {
	x.settleSave()
	x.r.Write(x.dropIn(), editedTable("broken")+"no_such_key = 1\n")
	x.r.WaitDaemon("the error", func(d rig.Daemon) bool { return len(d.ConfigErrors) > 0 })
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

func (x *torture) settleSave() {
	x.r.Eventually(fmt.Sprint("version ", x.version, " to run"), func() bool {
		versions := linesOf(x.r, "versions")
		return len(versions) > 0 && versions[len(versions)-1] == fmt.Sprint(x.version)
	})
}

func (x *torture) fullDisk() {
	refused := x.sender.refusals.Load()
	x.r.Eventually("a delivery to be refused", func() bool {
		fillDisk(x.r)
		x.sender.allow(1)
		return x.sender.refusals.Load() > refused
	})
	x.pause(100 * time.Millisecond)
	freeDisk(x.r)
	x.saveGood() // of one made meanwhile there may be no last-good copy yet
}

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

func (x *torture) swapBinary() {
	binary, version := nextRelease(x.T), "next"
	if x.r.Daemon().Version == version {
		binary, version = filepath.Join(rig.Bin(x.T), "harness"), "dev"
	}
	if res := installBinary(x.r, binary, "daemon", "restart"); res.Code != 0 || x.r.Daemon().Version != version {
		x.Errorf("not on version %s: %v", version, res)
	}
}

// damage comes after an audit, because the records go with the store.
func (x *torture) damage() {
	x.r.OK("pause", "cron")
	x.r.Wait("cron", "no run in flight", func(h rig.Harness) bool { return len(h.InFlight) == 0 })
	x.audit()
	controller := x.r.Daemon().ControllerPID
	x.r.Check(syscall.Kill(controller, syscall.SIGSTOP))
	x.r.Eventually("the controller to stand still", func() bool { return allThreadsStopped(controller) })
	garbage := damageStore(x.r)
	x.r.Check(syscall.Kill(controller, syscall.SIGKILL))
	x.r.WaitDaemon("a new controller", func(d rig.Daemon) bool { return d.ControllerPID != controller })
	x.r.OK("resume", "cron")
	if copiesSetAside(x.r, "runs.db", garbage) != 1 {
		x.Error("the damaged store was not kept")
	}
	aside, _ := filepath.Glob(x.r.State + "/*.damaged-*")
	for _, file := range aside {
		x.r.Check(os.Remove(file))
	}
	// What the lost records would have pruned.
	for job, last := range x.audited {
		files, _ := filepath.Glob(filepath.Join(x.r.State, "jobs", job, "*"))
		for _, file := range files {
			var id int
			if fmt.Sscanf(filepath.Base(file), "%d.", &id); id < last-100 {
				os.Remove(file)
			}
		}
	}
}

func (x *torture) killKeeper() { x.outage(x.r.KillKeeper) }

func (x *torture) stopDaemon() { x.outage(x.r.Stop) }

func (x *torture) outage(end func()) {
	x.wantSteady()
	x.sender.disrupt(func() {
		x.sender.aim("")
		end()
		x.outages++
		x.start()
	})
}

func (x *torture) start() {
	starts := len(linesOf(x.r, "steady"))
	x.r.Start("")
	x.keeper, x.steady = x.r.Daemon().KeeperPID, x.r.WaitState("steady", "running").PID
	x.sender.aim(x.r.Listener("webhook"))
	x.r.Eventually("the resident to note its start", func() bool { return len(linesOf(x.r, "steady")) == starts+1 })
}
