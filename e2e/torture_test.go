package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"harness/e2e/rig"
)

var (
	tortureFor  = flag.Duration("torture", 0, "how long TestTorture goes on, beyond trying each quick fault once")
	tortureSeed = flag.Uint64("torture.seed", 1, "the seed that orders and times the faults")
)

// torture is a daemon under steady work. Its children keep their own accounts, in files outside the state.
//
// Each delivery fires two jobs. The records of "hook" are held against what its runs did.
// The other, the target, keeps next to no history, and is the one that most faults are aimed at.
type torture struct {
	*testing.T
	r      *rig.Rig
	random *rand.Rand
	sender *tortureSender

	keeper int
	// version is that of the last good save, and steady the pid that only a new keeper may change.
	version, steady int
	// outages counts the keepers lost since the last audit, each of which may interrupt one run of a job.
	outages int
	// audited is the highest run id of each job that has been checked.
	audited map[string]int
	windows map[time.Time]bool

	// targets lists the target's names since the last audit, ending with the present one.
	targets []string
	// owed holds the acknowledged events that the target has not yet been seen to run for.
	owed             map[string]bool
	renames, retries int
}

type tortureFault struct {
	name string
	do   func(*torture)
	// slow faults mostly wait for a timer of the daemon. They come once in a phase, and only with -torture.
	slow bool
}

// TestTorture has three phases. Each spares more of the daemon than the one before, so that a leak has time to show.
func TestTorture(t *testing.T) {
	t.Parallel()
	rig.Need(t, "flock")
	rig.Need(t, "prlimit")
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		t.Skip("needs Linux's /proc, with its lists of children")
	}
	r, mayMount := smallDiskRig(t)
	x := &torture{
		T: t, r: r, random: rand.New(rand.NewPCG(*tortureSeed, 0)), targets: []string{"target0"},
		audited: map[string]int{}, windows: map[time.Time]bool{}, owed: map[string]bool{},
	}
	mild := []tortureFault{
		{name: "good save", do: (*torture).saveGood},
		{name: "broken save", do: (*torture).saveBroken},
		{name: "half-written save", do: (*torture).saveHalf},
		{name: "save and typo", do: (*torture).saveThenTypo, slow: true},
		{name: "broken env file", do: (*torture).breakEnvFile},
		{name: "rename", do: (*torture).renameTarget},
		{name: "full queue", do: (*torture).fullQueue},
		{name: "no program", do: func(x *torture) { x.moveAway("work/note") }},
		{name: "no workdir", do: func(x *torture) { x.moveAway("work") }},
		{name: "no descriptors", do: (*torture).descriptorLimit},
		{name: "stalled readers", do: (*torture).stalledReaders},
	}
	if mayMount {
		mild = append(mild,
			tortureFault{name: "full disk", do: (*torture).fullDisk},
			tortureFault{name: "read-only disk", do: (*torture).readOnlyDisk},
			tortureFault{name: "dead mount", do: (*torture).deadMount})
	} else {
		t.Log("this user may not mount, so no disk is ever full, read-only or dead")
	}
	controllers := append(slices.Clone(mild),
		tortureFault{name: "controller kill", do: (*torture).killController},
		tortureFault{name: "controller kills", do: (*torture).killControllers},
		tortureFault{name: "controller hang", do: (*torture).hangController, slow: true},
		tortureFault{name: "new binary", do: (*torture).swapBinary},
		tortureFault{name: "upgrade that exits", do: func(x *torture) { x.badUpgrade("exit 3") }},
		tortureFault{name: "upgrade that hangs", do: func(x *torture) { x.badUpgrade("exec sleep 600") }, slow: true},
		tortureFault{name: "damaged runs.db", do: (*torture).damageRuns},
		tortureFault{name: "damaged state.json", do: (*torture).damageIntent},
		tortureFault{name: "deleted state", do: (*torture).deleteState})
	keepers := append(slices.Clone(controllers),
		tortureFault{name: "keeper kill", do: (*torture).killKeeper},
		tortureFault{name: "flipped bit", do: (*torture).flipBit},
		tortureFault{name: "stop and mistyped config", do: (*torture).stopDaemon})

	nextRelease(t)
	r.Write("work/note", targetProgram)
	r.Write("target.env", targetEnv)
	r.Save(tortureConfig())
	x.saveTarget("")
	x.saveGood()
	x.sender = newTortureSender(t)
	defer x.sender.close()
	x.start()
	x.phase("every fault", keepers)
	x.phase("one keeper", controllers, "keeper")
	x.phase("one controller", mild, "keeper", "controller")
	t.Logf("seed %d: %d deliveries, %d of them retried; %d scheduled runs; %d saves",
		*tortureSeed, x.sender.total(), x.retries, len(x.windows), x.version)
}

func (x *torture) phase(name string, faults []tortureFault, spared ...string) {
	var first map[string]footprint
	if len(spared) > 0 {
		x.saveGood()
		x.audit()
		first = x.footprints()
	}
	counts := map[string]int{}
	began := time.Now()
	for round := 0; round == 0 || time.Since(began) < *tortureFor/3; round++ {
		x.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, fault := range faults {
			if fault.slow && (round > 0 || *tortureFor == 0) {
				continue
			}
			x.try(fault, fmt.Sprintf("phase %q, round %d", name, round))
			counts[fault.name]++
		}
		x.try(tortureFault{name: "audit", do: (*torture).audit}, fmt.Sprintf("phase %q, round %d", name, round))
	}
	x.Logf("%s: %v in %v", name, counts, time.Since(began).Round(time.Second))
	for _, process := range spared {
		x.wantFlat(process, first[process])
	}
}

// try brings on a fault while deliveries are on their way.
func (x *torture) try(fault tortureFault, when string) {
	defer func() {
		if x.Failed() {
			x.Fatalf("seed %d, %s, at %q", *tortureSeed, when, fault.name)
		}
	}()
	x.sender.allow(12)
	x.pause(80 * time.Millisecond)
	fault.do(x)
}

func (x *torture) pause(most time.Duration) { time.Sleep(time.Duration(x.random.Int64N(int64(most)))) }

// tortureTable declares a child that holds a lock for as long as any of its tree lives, and tells of a second copy.
func tortureTable(name, keys, script string, args ...string) string {
	guard := fmt.Sprintf("exec 9> %[1]s.lock; flock -n 9 || echo %[1]s >> doubles; ", name)
	return commandTable(name, "stop_grace = \"100ms\"\n"+keys, append([]string{"sh", "-c", guard + script}, args...)...)
}

func tortureConfig() string {
	const run = "; echo working; sleep 0.0$((HARNESS_RUN_ID % 2)); exit $((HARNESS_RUN_ID % 5))"
	// No state is as small as max_state_size, so whatever may be removed for it is.
	return "[daemon]\nlog_max_size = \"128KiB\"\nmax_state_size = \"4MiB\"\n" + faultHook +
		tortureTable("steady", "enabled = true", "trap '' HUP TERM; sleep 9999 & echo $$ >> steady; while :; do echo tick; sleep 0.2; done") +
		tortureTable("hook", "triggers = [\"webhook.in\"]\nkeep_runs = 800", `echo "$HARNESS_RUN_ID $0" >> hook.ran`+run, "{{event.id}}") +
		tortureTable("cron", "schedule = \"@every 1s\"\nkeep_runs = 800", `echo "$HARNESS_RUN_ID -" >> cron.ran`+run) +
		commandTable("stuck", "triggers = [\"manual\"]\nworkdir = \"~/dead/work\"\nmax_parallel = 5\nkeep_runs = 1", "true")
}

// targetProgram notes its event, and a value that only its env file gives it.
const (
	targetProgram = "#!/bin/sh\necho \"$1 $FROM_ENV_FILE\" >> \"$HOME/target.ran\"\n"
	targetEnv     = "FROM_ENV_FILE=yes\n"
)

func (x *torture) target() string { return x.targets[len(x.targets)-1] }

func (x *torture) saveTarget(keys string) {
	const common = "triggers = [\"webhook.in\"]\nworkdir = \"~/work\"\nenv_file = \"~/target.env\"\nkeep_runs = 2\n"
	x.r.Write(x.r.DropIns+"/target.toml", commandTable(x.target(), common+keys, "./note", "{{event.id}}"))
}

func (x *torture) start() {
	starts := len(linesOf(x.r, "steady"))
	x.r.Start("")
	x.keeper = x.r.Daemon().KeeperPID
	x.steady = x.r.WaitState("steady", "running").PID
	x.sender.aim(x.r.Listener("webhook"))
	x.r.Eventually("the resident to note its start", func() bool { return len(linesOf(x.r, "steady")) == starts+1 })
}
