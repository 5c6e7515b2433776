package e2e

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"harness/e2e/rig"
)

// busyJob notes its run id, waits for the file "gate", and exits 7.
var busyJob = commandTable("job", `triggers = ["manual", "webhook.in"]`+"\nstop_grace = \"1s\"",
	"sh", "-c", "echo $HARNESS_RUN_ID >> ran; exec probe ignore record=jobs await=gate exit=7")

// stubbornResident outlives its terminal, and has a tool in a session of its own.
var stubbornResident = residentTable("web", `stop_grace = "200ms"`,
	"sh", "-c", "command -v setsid && setsid=setsid; $setsid probe ignore record=tools hang & exec probe ignore record=webs hang")

func TestDaemonRestartLosesNothing(t *testing.T) {
	t.Parallel()
	r := faultRig(t)
	r.Start(faultHook + busyJob + residentTable("ticker", "", "probe", "tick=1ms") +
		commandTable("hook", `triggers = ["webhook.in"]`+"\nkeep_runs = 1000", "sh", "-c", "echo $0 >> hooked", "{{event.id}}"))
	before, listener := r.Daemon(), r.Listener("webhook")
	ticker := r.WaitState("ticker", "running").PID
	r.OK("trigger", "job")
	r.Probes("jobs", 1)

	var sent []string
	var done atomic.Bool
	var clients sync.WaitGroup
	clients.Go(func() {
		for ; !done.Load() && len(sent) < 200; time.Sleep(10 * time.Millisecond) {
			sent = append(sent, fmt.Sprint("d", len(sent)))
			if reply, err := postFaultHook(listener, sent[len(sent)-1]); err != nil || reply.Decision != "fired" {
				t.Errorf("a delivery got %+v, %v", reply, err)
			}
		}
	})
	clients.Go(func() {
		for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
			if resp, err := r.HTTP().Get("http://harness/v1/harnesses"); err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
				t.Errorf("a query got %v, %v", resp, err)
			}
		}
	})
	for range 6 {
		r.OK("daemon", "restart")
	}
	done.Store(true)
	clients.Wait()

	if after := r.Daemon(); after.KeeperPID != before.KeeperPID || after.ControllerPID == before.ControllerPID || r.Get("ticker").PID != ticker {
		t.Errorf("%+v became %+v, and the resident %+v", before, after, r.Get("ticker"))
	}
	r.OK("pause", "job")
	r.Write("gate", "")
	if rec := r.WaitRun("job", 1, "failed"); *rec.ExitCode != 7 {
		t.Errorf("%+v", rec)
	}
	r.WaitRun("hook", len(sent), "success")
	if ran := linesOf(r, "hooked"); !slices.Equal(ran, sent) {
		t.Errorf("sent %v, ran %v", sent, ran)
	}
	r.OK("stop", "ticker")
	for i, line := range linesOf(r, r.Path(r.State+"/logs/ticker.log")) {
		if line != fmt.Sprint("tick ", i+1) {
			t.Fatalf("line %d of the log is %q", i+1, line)
		}
	}
}

func TestDaemonRestartTakesOnANewBinaryOnlyWhenAskedAndChecked(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Save(residentTable("web", "", "probe", "hang"))
	if res := installBinary(r, filepath.Join(rig.Bin(t), "harness"), "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	pid, old := r.WaitState("web", "running").PID, r.Daemon()
	restartOn := func(script string) int {
		status, _ := r.API(http.MethodPost, "/v1/daemon/restart", fmt.Sprintf(`{"executable": %q}`, r.Write("broken", "#!/bin/sh\n"+script)))
		return status
	}
	if status := restartOn("exit 1"); status < 400 || r.Daemon().ControllerPID != old.ControllerPID {
		t.Errorf("a binary that fails its check got %d", status)
	}
	if status := restartOn(`[ "$1" = version ] && echo '{"version": "bad"}'`); status >= 300 {
		t.Fatalf("a binary that passes its check got %d", status)
	}
	r.WaitDaemon("the old binary again", func(d rig.Daemon) bool { return d.ControllerPID != old.ControllerPID && d.Version == old.Version })

	installBinary(r, nextRelease(t), "version")
	if r.KillController(); r.Exists("/proc/self") && r.Daemon().Version != old.Version {
		t.Error("a crash took on a binary that nobody had checked")
	}
	installBinary(r, nextRelease(t), "daemon", "restart")
	r.KillController()
	if d := r.Daemon(); d.Version != "next" || d.KeeperPID != old.KeeperPID || r.Get("web").PID != pid {
		t.Errorf("%+v, resident %+v", d, r.Get("web"))
	}
}

func TestControllerKilledAtRandomRunsEachJobOnceWithItsExitCode(t *testing.T) {
	t.Parallel()
	const runs = 120
	r := startedWith(t, residentTable("a", "", "probe", "tick=2ms"), residentTable("b", "", "probe", "tick=3ms"),
		commandTable("job", `triggers = ["manual"]`+"\nkeep_runs = 1000",
			"sh", "-c", "echo $HARNESS_RUN_ID >> ran; echo working; sleep 0.0$((HARNESS_RUN_ID % 3)); exit $((HARNESS_RUN_ID % 7))"))
	a, b, keeper := r.WaitState("a", "running").PID, r.WaitState("b", "running").PID, r.Daemon().KeeperPID
	r.OK("pause", "job")
	for range runs {
		r.API(http.MethodPost, "/v1/harnesses/job/trigger", "")
	}
	r.OK("resume", "job")
	random := rand.New(rand.NewPCG(*tortureSeed, 0))
	for kills := 0; kills < 3 || kills < 15 && len(linesOf(r, "ran")) < runs; kills++ {
		time.Sleep(time.Duration(random.IntN(100_000)) * time.Microsecond)
		if kills%3 == 2 {
			killControllerNow(keeper)
			time.Sleep(time.Duration(random.IntN(150_000)) * time.Microsecond)
			killControllerNow(keeper)
			r.WaitDaemon("a controller", func(rig.Daemon) bool { return true })
		} else {
			r.KillController()
		}
	}

	records := r.WaitRuns("job", "every run", func(all []rig.Record) bool { return len(all) > 0 && all[0].Finished() })
	ran := linesOf(r, "ran")
	if len(records) != runs || len(ran) != runs {
		t.Fatalf("%d records, and these ran: %v", len(records), ran)
	}
	for _, rec := range records {
		if ran[rec.RunID-1] != fmt.Sprint(rec.RunID) || rec.ExitCode == nil || *rec.ExitCode != rec.RunID%7 {
			t.Errorf("in its place ran %s: %+v", ran[rec.RunID-1], rec)
		}
	}
	if r.Get("a").PID != a || r.Get("b").PID != b || !strings.Contains(r.Read(r.State+"/logs/a.log"), "crash") {
		t.Errorf("a resident has changed, or its log does not tell of the crash: %+v", r.List())
	}
}

func TestDaemonStopInterruptsRunsAndKeepsTheQueue(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*rig.Rig, int){
		"SIGTERM":     func(r *rig.Rig, keeper int) { r.Check(syscall.Kill(keeper, syscall.SIGTERM)) },
		"SIGINT":      func(r *rig.Rig, keeper int) { r.Check(syscall.Kill(keeper, syscall.SIGINT)) },
		"daemon stop": func(r *rig.Rig, _ int) { r.Stop() },
		"controller killed meanwhile": func(r *rig.Rig, keeper int) {
			r.Check(syscall.Kill(keeper, syscall.SIGTERM))
			killControllerNow(keeper)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, processes := startBusyDaemon(t)
			keeper := r.Daemon().KeeperPID
			stop(r, keeper)
			r.Eventually("the daemon to go", func() bool { return !rig.Alive(keeper) })
			var records []rig.Record
			r.JSON(&records, "runs", "job")
			if slices.ContainsFunc(processes, rig.Alive) || r.Exists(r.Socket) || records[0].Outcome != "queued" || records[1].Outcome != "interrupted" {
				t.Errorf("something is left, or these are wrong: %+v", records)
			}
			r.Start("")
			wantQueueRuns(t, r)
		})
	}
}

// startBusyDaemon returns once a resident, its tool and run 1 are up, with run 2 queued.
func startBusyDaemon(t *testing.T) (r *rig.Rig, pids []int) {
	r = faultRig(t)
	r.Start(faultHook + busyJob + stubbornResident)
	r.OK("trigger", "job")
	r.OK("trigger", "job")
	return r, []int{r.Probes("webs", 1)[0].PID, r.Probes("tools", 1)[0].PID, r.Probes("jobs", 1)[0].PID}
}

func wantQueueRuns(t *testing.T, r *rig.Rig) {
	t.Helper()
	r.Write("gate", "")
	r.WaitRun("job", 1, "interrupted")
	if r.WaitRun("job", 2, "failed"); r.Read("ran") != "1\n2\n" {
		t.Errorf("ran %q", r.Read("ran"))
	}
}

func TestUserReport5KeeperKilledLeavesNoSecondCopyAndNoStuckRun(t *testing.T) {
	t.Parallel()
	r, leftovers := startBusyDaemon(t)
	r.KillKeeper()
	if !rig.Alive(leftovers[0]) {
		t.Fatal("nothing was left over, so this shows nothing")
	}
	r.Start("")
	if slices.ContainsFunc(leftovers, rig.Alive) {
		t.Errorf("one of %v survived", leftovers)
	}
	r.Probes("webs", 2)
	wantQueueRuns(t, r)
}

func TestDamagedStoreIsSetAsideAndRunIDsGoOn(t *testing.T) {
	t.Parallel()
	r, leftovers := startBusyDaemon(t)
	r.WaitFile(r.State+"/jobs/job/1.log", "")
	r.KillKeeper()
	garbage := damageStore(r)
	r.Write(r.State+"/state.json", "{half")
	r.Start("")
	if slices.ContainsFunc(leftovers, rig.Alive) {
		t.Errorf("one of %v survived", leftovers)
	}
	doctor := r.Run("doctor").Stdout
	for name, content := range map[string]string{"runs.db": garbage, "state.json": "{half"} {
		if copiesSetAside(r, name, content) != 1 || !strings.Contains(doctor, name+".damaged") {
			t.Errorf("%s was not kept, or doctor does not say so:\n%s", name, doctor)
		}
	}
	var rec rig.Record
	if r.JSON(&rec, "trigger", "job"); rec.RunID < 2 {
		t.Errorf("run id %d is used again", rec.RunID)
	}
}

func TestStoreDamagedUnderALiveDaemonCostsNoProcess(t *testing.T) {
	t.Parallel()
	r, processes := startBusyDaemon(t)
	controller := r.Daemon().ControllerPID
	damageStore(r)
	r.Check(syscall.Kill(controller, syscall.SIGKILL))
	r.WaitDaemon("a new controller", func(d rig.Daemon) bool { return d.ControllerPID != controller })
	aside, _ := filepath.Glob(r.State + "/runs.db.damaged-*")
	if h := r.Get("web"); h.PID != processes[0] || len(aside) == 0 {
		t.Errorf("set aside %v, resident %+v", aside, h)
	}
	r.Write("gate", "")
	r.WaitRuns("job", "the exit of run 1", func(all []rig.Record) bool {
		return slices.ContainsFunc(all, func(rec rig.Record) bool { return rec.RunID == 1 && rec.ExitCode != nil && *rec.ExitCode == 7 })
	})
}

func TestStoreFromANewerVersionIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", "", "probe", "record=webs", "hang"))
	r.Probes("webs", 1)
	r.Stop()
	db := []byte(r.Read(r.State + "/runs.db"))
	binary.BigEndian.PutUint32(db[60:], 9999) // SQLite's user_version
	for name, content := range map[string]string{"runs.db": string(db), "state.json": `{"version": 9999}`} {
		path := r.Write(filepath.Join(r.State, name), content)
		res := r.Run("daemon", "--detach")
		if res.Code != 1 || !strings.Contains(res.Stderr, name) || !strings.Contains(res.Stderr, "newer") || r.Read(path) != content {
			t.Errorf("%s, untouched: %v: %v", name, r.Read(path) == content, res)
		}
		r.Check(os.Remove(path))
	}
	if len(r.Probes("webs", 1)) != 1 {
		t.Error("it started a process even so")
	}
}

func TestDiskFullRefusesFiringsAndStopsNothing(t *testing.T) {
	t.Parallel()
	r, mounted := smallDiskRig(t)
	if !mounted {
		t.Skip("needs the right to mount a tmpfs")
	}
	r.Start(faultHook + busyJob + residentTable("web", `stop_grace = "200ms"`, "probe", "ignore", "record=webs", "hang") +
		residentTable("talker", "", "sh", "-c", "probe await=speak; seq 100000; exec probe touch=spoken tick=10ms"))
	listener, talker := r.Listener("webhook"), r.WaitState("talker", "running").PID
	r.OK("trigger", "job")
	r.Probes("jobs", 1)
	fillDisk(r)

	r.Write("speak", "")
	r.WaitFile("spoken", "")
	r.WaitDaemon("the failure to be reported", func(d rig.Daemon) bool { return d.StorageError != "" })
	if reply, err := postFaultHook(listener, "refused"); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("a delivery got %+v, %v", reply, err)
	}
	r.Write("gate", "")
	r.Check(syscall.Kill(r.Probes("webs", 1)[0].PID, syscall.SIGKILL))
	web := r.Probes("webs", 2)[1].PID
	r.KillController()
	if r.Get("talker").PID != talker || r.Get("web").PID != web {
		t.Errorf("%+v", r.List())
	}

	freeDisk(r)
	if rec := r.WaitRun("job", 1, "failed"); *rec.ExitCode != 7 {
		t.Errorf("%+v", rec)
	}
	if reply, err := postFaultHook(listener, "refused"); reply.Decision != "fired" {
		t.Errorf("sent again, it got %+v, %v", reply, err)
	}
	r.WaitRun("job", 2, "failed")
	r.WaitDaemon("the failure to clear", func(d rig.Daemon) bool { return d.StorageError == "" })
	if aside, _ := filepath.Glob(r.State + "/*.damaged-*"); len(aside) > 0 || r.Read("ran") != "1\n2\n" {
		t.Errorf("set aside %v, ran %q", aside, r.Read("ran"))
	}

	// What starts while nothing can be stored is still known after the keeper.
	fillDisk(r)
	r.Check(syscall.Kill(web, syscall.SIGKILL))
	web = r.Probes("webs", 3)[2].PID
	r.KillKeeper()
	freeDisk(r)
	if r.Start(""); rig.Alive(web) {
		t.Error("two copies run")
	}
}

func TestControllerKilledJustAfterABrokenSaveKeepsTheLastGoodOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for i := range 4 {
		good := residentTable("web", "", "probe", "record=starts", "hang", "--", fmt.Sprint(i))
		if r.Save(good); i == 0 {
			r.Start("")
		}
		pid := r.Probes("starts", i+1)[i].PID
		r.Save(good + "no_such_key = 1\n")
		r.KillController()
		r.Run("reload")
		if h := r.Get("web"); h.PID != pid || h.State != "running" {
			t.Fatalf("save %d ran as %d, and is now %+v", i, pid, h)
		}
	}
}

func TestHungHealthCheckDoesNotOutliveAKilledController(t *testing.T) {
	t.Parallel()
	r := startedWith(t, residentTable("web", `health = { argv = ["probe", "record=checks", "hang"], interval = "1h", timeout = "1h" }`, "probe", "hang"))
	check, pid := r.Probes("checks", 1)[0].PID, r.Wait("web", "a process", func(h rig.Harness) bool { return h.PID != 0 }).PID
	r.KillController()
	r.Eventually("the check to be ended", func() bool { return !rig.Alive(check) })
	check = r.Probes("checks", 2)[1].PID
	if !rig.Alive(pid) {
		t.Error("the resident went with it")
	}
	r.KillKeeper()
	if r.Start(""); rig.Alive(check) {
		t.Error("a check outlived the keeper")
	}
}
