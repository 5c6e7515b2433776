package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"harness/e2e/rig"
)

// eventRig is a daemon with a hook, a notifier, and a program that notes each event that it is run for.
type eventRig struct {
	*rig.Rig
	t *testing.T
}

// notingProgram fails while the file "fail" exists.
const notingProgram = "#!/bin/sh\necho \"$1\" >> \"$HOME/$2.ran\"\necho output\ntest ! -e \"$HOME/fail\"\n"

func notingJob(name, keys string) string {
	return commandTable(name, "triggers = [\"webhook.in\"]\nworkdir = \"~/work\"\n"+keys, "./note", "{{event.id}}", name)
}

func newEventRig(t *testing.T) eventRig {
	r := eventRig{Rig: faultRig(t), t: t}
	r.Write("work/note", notingProgram)
	return r
}

func startEventRig(t *testing.T, tables ...string) eventRig {
	r := newEventRig(t)
	r.Start(eventConfig(tables...))
	return r
}

func eventConfig(tables ...string) string { return faultHook + alertsToFile + strings.Join(tables, "") }

func eventIDs(from, to int) (ids []string) {
	for i := from; i <= to; i++ {
		ids = append(ids, fmt.Sprint("e", i))
	}
	return ids
}

func (r eventRig) post(id string) faultReply {
	r.t.Helper()
	reply, err := postFaultHook(r.Listener("webhook"), id)
	r.Check(err)
	return reply
}

// queue pauses a job and delivers events to it.
func (r eventRig) queue(job string, ids []string) {
	r.t.Helper()
	r.OK("pause", job)
	for _, id := range ids {
		if reply := r.post(id); reply.Decision != "fired" {
			r.t.Fatalf("%s got %+v", id, reply)
		}
	}
}

// wantRan waits until a job is at rest, and compares the events that its program was run for.
func (r eventRig) wantRan(job string, want ...string) {
	r.t.Helper()
	r.Wait(job, "its queue to drain", func(h rig.Harness) bool { return h.Queued == 0 && len(h.InFlight) == 0 })
	if got := linesOf(r.Rig, job+".ran"); !slices.Equal(got, want) {
		r.t.Fatalf("%s ran for %q, want %q", job, got, want)
	}
}

func (r eventRig) wantDoctor(text string) {
	r.t.Helper()
	r.Eventually("doctor to say "+text, func() bool { return strings.Contains(r.Run("doctor", "--json").Stdout, text) })
}

func TestARunThatCannotStartKeepsItsEventAndHoldsTheJob(t *testing.T) {
	t.Parallel()
	for cause, c := range map[string]struct{ path, keys string }{
		"not found":   {"work/note", ""},
		"workdir":     {"work", ""},
		"cannot read": {"prompt.md", "prompt_file = \"~/prompt.md\"\nprompt_delivery = \"stdin\""},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := newEventRig(t)
			r.Write("prompt.md", "a prompt")
			r.Start(eventConfig(notingJob("job", "keep_runs = 3\n"+c.keys)))
			events := eventIDs(1, 20)
			r.queue("job", events)
			r.Check(os.Rename(r.Path(c.path), r.Path("away")))
			r.OK("resume", "job")

			r.WaitRun("job", 1, "failed")
			held := r.Wait("job", "to be held", func(h rig.Harness) bool { return h.Condition("Ready").Reason == "spawn_failed" && h.Queued == 20 })
			if !strings.Contains(held.Note, cause) {
				t.Errorf("its note is %q", held.Note)
			}
			waitAlert(r.Rig, "failed", "job")
			r.wantDoctor("Its events stay queued")
			r.KillController()
			r.Check(os.Rename(r.Path("away"), r.Path(c.path)))
			r.wantRan("job", events...)
			if out := r.OK("retry", "job", "--failed"); !strings.Contains(out, "no failed run") {
				t.Errorf("an event that has run is retried: %s", out)
			}
		})
	}
}

func TestAVariableThatIsTooLongIsNoFaultOfTheEvent(t *testing.T) {
	t.Parallel()
	r := newEventRig(t)
	r.Write("job.env", "HUGE="+strings.Repeat("x", 3<<20))
	r.Start(eventConfig(notingJob("job", `env_file = "~/job.env"`)))
	r.queue("job", eventIDs(1, 3))
	r.OK("resume", "job")
	r.Wait("job", "to be held", func(h rig.Harness) bool { return strings.Contains(h.Note, "variable HUGE") })
	r.Write("job.env", "HUGE=no")
	r.wantRan("job", eventIDs(1, 3)...)
}

func TestFailedEventsOutliveKeepRunsUntilTheyAreRetried(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("job", "keep_runs = 2"))
	events := eventIDs(1, 15)
	r.Write("fail", "")
	r.queue("job", events)
	r.OK("resume", "job")
	r.wantRan("job", events...)
	r.wantDoctor("job has 15 events that no run has dealt with")
	if res := r.Run("logs", "job", "--run", "1"); res.Stdout != "" || !strings.Contains(res.Stderr, "pruned") {
		t.Errorf("the output of a run past keep_runs: %v", res)
	}

	r.Stop()
	r.Start("")
	r.Check(os.Remove(r.Path("fail")))
	r.OK("retry", "job", "--failed")
	r.wantRan("job", slices.Concat(events, events)...)
	r.Eventually("all but two runs to be pruned", func() bool {
		files, _ := os.ReadDir(r.State + "/jobs/job")
		return len(r.Runs("job")) == 2 && len(files) == 6 // an event, a log and its times each
	})
}

func TestRetryFromFollowsARename(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("old", ""))
	r.queue("old", eventIDs(1, 3))
	r.Save(eventConfig(notingJob("new", "")))
	waitAlert(r.Rig, "skipped", "old")
	r.wantDoctor("harness retry NEW --from old")
	r.OK("retry", "new", "2", "--from", "old")
	r.wantRan("new", "e2")
	r.OK("retry", "new", "--from", "old")
	r.wantRan("new", "e2", "e1", "e3")
	if res := r.Run("retry", "new", "--from", "olf"); res.Code != 1 || !strings.Contains(res.Stderr, `"olf"`) {
		t.Errorf("a mistyped name: %v", res)
	}
}

func TestARedeliveryFiresTheJobsThatMissedIt(t *testing.T) {
	t.Parallel()
	needsNumber := strings.Replace(notingJob("picky", ""), `"picky"]`, `"picky", "{{event.number}}"]`, 1)
	r := startEventRig(t, notingJob("roomy", ""), notingJob("tight", "max_queue = 1"), needsNumber)
	r.queue("tight", eventIDs(1, 2))
	for job, reason := range map[string]string{"tight": "queue_full", "picky": "template_unresolved"} {
		waitAlert(r.Rig, "skipped", job)
		r.wantDoctor(reason)
	}
	r.OK("resume", "tight")
	r.wantRan("tight", "e1")
	r.wantRan("picky")

	r.Save(eventConfig(notingJob("roomy", ""), notingJob("tight", "max_queue = 1"), notingJob("picky", "")))
	r.OK("reload")
	if reply := r.post("e2"); len(reply.Firings) != 2 {
		t.Fatalf("the redelivery got %+v", reply)
	}
	if reply := r.post("e2"); reply.Decision != "duplicate" {
		t.Errorf("the third delivery got %+v", reply)
	}
	r.wantRan("tight", "e1", "e2")
	r.wantRan("picky", "e2")
	r.wantRan("roomy", "e1", "e2")
}

func TestARedeliveryGoesByTheSendersIDAndNotByALaterRetry(t *testing.T) {
	t.Parallel()
	const id = "{no/event=id}"
	needsNumber := strings.Replace(notingJob("job", ""), `"job"]`, `"job", "{{event.number}}"]`, 1)
	r := startEventRig(t, needsNumber)
	save := func(table string) {
		r.Save(eventConfig(table))
		r.OK("reload")
	}
	r.post(id)
	r.WaitRun("job", 1, "skipped")
	save(notingJob("job", ""))
	r.post(id)
	r.WaitRun("job", 2, "success")

	save(needsNumber)
	r.OK("retry", "job", "2")
	r.WaitRun("job", 3, "skipped")
	if reply := r.post(id); reply.Decision != "duplicate" {
		t.Errorf("an event that has run got %+v", reply)
	}
}

func TestEveryTriggerWaitFindsItsRunWhateverKeepRunsSays(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(manualJob("job", "print=hello", "keep_runs = 1\nmax_parallel = 4"))
	var waiters sync.WaitGroup
	for range 4 {
		waiters.Go(func() {
			for range 10 {
				if out, err := r.Command("trigger", "job", "--wait").Output(); err != nil || string(out) != "hello\n" {
					t.Errorf("it printed %q: %v", out, err)
				}
			}
		})
	}
	waiters.Wait()
	r.WaitRuns("job", "all but one to be pruned", func(runs []rig.Record) bool { return len(runs) == 1 })
}

func TestAStartOnAMistypedConfigIsRefused(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("job", ""))
	r.queue("job", eventIDs(1, 3))
	r.Stop()
	res := r.Run("daemon", "--detach", "--config", "typo.toml")
	if res.Code != 1 || !strings.Contains(res.Stderr, "typo.toml does not exist") || !strings.Contains(res.Stderr, r.Config) {
		t.Fatalf("%v", res)
	}

	for _, neverValid := range []string{filepath.Dir(r.Config), r.Write("new.toml", "no_such_key = 1\n"+r.Read(r.Config))} {
		res := r.Run("daemon", "--detach", "--config", neverValid)
		if res.Code != 1 || !strings.Contains(res.Stderr, "would remove the harnesses") {
			t.Fatalf("%v", res)
		}
	}

	// The same mistake the other way round: the file has been moved, and the flag is forgotten.
	r.Check(os.Rename(r.Config, r.Path("mine.toml")))
	r.OK("daemon", "--detach", "--config", "mine.toml")
	r.Stop()
	if res := r.Run("daemon", "--detach"); res.Code != 1 {
		t.Fatalf("%v", res)
	}
	r.OK("daemon", "--detach", "--config", "mine.toml")
	if h := r.Get("job"); !h.Paused || h.Queued != 3 {
		t.Errorf("%+v", h)
	}
}

func TestANamedConfigThatHasAlwaysBeenAbsentIsNoMistake(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("etc/harness_d/job.toml", manualJob("job", "print=hello", ""))
	for range 2 {
		r.OK("daemon", "--detach", "--config", "etc/harness.toml")
		r.OK("trigger", "job", "--wait")
		r.Stop()
	}
}

func TestADeletedStateDirectoryIsMadeAgainAndNothingRunsTwice(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("job", ""), notingJob("paused", ""), residentTable("web", "", "probe", "record=webs", "hang"))
	web := r.WaitState("web", "running").PID
	r.queue("paused", eventIDs(1, 2))
	r.wantRan("job", "e1", "e2")
	r.Check(os.Rename(r.State, r.Path("deleted")))
	r.Check(os.RemoveAll(r.Path("deleted")))

	listener := r.Listener("webhook")
	for _, id := range eventIDs(3, 5) {
		r.Eventually(id+" to be accepted", func() bool {
			reply, _ := postFaultHook(listener, id)
			return reply.Status == http.StatusAccepted
		})
	}
	waitAlert(r.Rig, "storage", "")
	r.wantDoctor("the run store was deleted")
	r.wantRan("job", eventIDs(1, 5)...)
	if h := r.Get("paused"); !h.Paused || r.Get("web").PID != web || len(r.Runs("job")) != 5 {
		t.Fatalf("%+v", r.List())
	}

	// The files of the first two events went with the directory, and their sender can replace them.
	r.OK("resume", "paused")
	r.wantRan("paused", eventIDs(3, 5)...)
	r.post("e1")
	r.wantRan("paused", "e3", "e4", "e5", "e1")
	r.wantRan("job", eventIDs(1, 5)...)
}

func TestAFlippedBitInTheWriteAheadLogRunsNothingAgain(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("job", ""))
	events := eventIDs(1, 10)
	r.queue("job", events)
	wal := r.State + "/runs.db-wal"
	queued := len(r.Read(wal))
	r.OK("resume", "job")
	r.wantRan("job", events...)
	r.KillKeeper()

	damaged := []byte(r.Read(wal))
	damaged[queued+100] ^= 1
	r.Check(os.WriteFile(wal, damaged, 0o600))
	r.Start("")
	waitAlert(r.Rig, "storage", "")
	r.wantDoctor("had lost records of job")
	r.OK("retry", "job", "--failed")
	r.post("e11")
	r.wantRan("job", eventIDs(1, 11)...)
}

func TestAnUnwritableStateDirectoryIsShownAndUsesNoTimeout(t *testing.T) {
	t.Parallel()
	r := startEventRig(t, notingJob("job", "timeout = \"30s\""))
	r.queue("job", eventIDs(1, 3))
	// A file in the directory's place stops root too.
	jobs := r.State + "/jobs"
	r.Check(os.Rename(jobs, r.Path("jobs")))
	r.Write(jobs, "")
	r.OK("resume", "job")
	if reply := r.post("e4"); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("a delivery got %+v", reply)
	}
	waitAlert(r.Rig, "storage", "")
	r.wantDoctor("the daemon cannot write")
	r.WaitRun("job", 1, "failed")

	r.OK("pause", "job")
	r.Wait("job", "no try in flight", func(h rig.Harness) bool { return len(h.InFlight) == 0 })
	r.Check(os.Remove(jobs))
	r.Check(os.Rename(r.Path("jobs"), jobs))
	r.OK("resume", "job")
	r.wantRan("job", eventIDs(1, 3)...)
	r.WaitDaemon("storage to work", func(d rig.Daemon) bool { return d.StorageError == "" })
}

func TestWorkdirsOnADeadMountHoldUpNoOtherStartAndNoStop(t *testing.T) {
	t.Parallel()
	r := newEventRig(t)
	tables := []string{manualJob("fine", "print=hello", ""), strings.Replace(notingJob("stuck", "max_parallel = 8"), "~/work", "~/dead/work", 1)}
	r.StartWithDeadMount(t, "dead", eventConfig(tables...))
	for _, id := range eventIDs(1, 8) {
		r.post(id)
	}
	r.OK("trigger", "fine", "--wait")
	if h := r.Get("stuck"); len(h.InFlight) != 8 && h.Condition("Ready").Reason != "spawn_failed" {
		t.Errorf("%+v", h)
	}
	held := r.Wait("stuck", "to be held", func(h rig.Harness) bool { return h.Queued == 8 })
	if !strings.Contains(held.Note, "has not answered") {
		t.Errorf("its note is %q", held.Note)
	}
	r.OK("resume", "stuck")
	r.Stop()
	var runs []rig.Record
	r.JSON(&runs, "runs", "stuck")
	if queued := slices.DeleteFunc(runs, rig.Record.Finished); len(queued) != 8 {
		t.Errorf("%d events are still queued", len(queued))
	}
}

func TestAChainCrossesFileSystemsAndLeavesTheEarlierLogAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// Where there is a /dev/shm, it is another file system than the home's.
	if elsewhere, err := os.MkdirTemp("/dev/shm", "harness-test-"); err == nil {
		t.Cleanup(func() { os.RemoveAll(elsewhere) })
		r.Check(os.MkdirAll(r.State+"/jobs", 0o700))
		r.Check(os.Symlink(elsewhere, r.State+"/jobs/first"))
	}
	const script = `input=${HARNESS_EVENT_FILE%.event.json}.input; cat "$input"; echo scribble >> "$input"`
	r.Start(manualJob("first", "print=hello", "") + commandTable("second", `triggers = ["run.first"]`, "sh", "-c", script))
	r.OK("trigger", "first")
	r.WaitRun("second", 1, "success")
	for _, job := range []string{"first", "second"} {
		if log := r.OK("logs", job, "--run", "1"); log != "hello\n" {
			t.Errorf("the log of %s is %q", job, log)
		}
	}
}

func TestMaxStateSizeRemovesOldOutputButNoWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("big", strings.Repeat(strings.Repeat("x ", 50)+"\n", 20_000))
	work := r.Write(filepath.Join(r.State, "work/agent/notes"), "unsaved")
	r.Start("[daemon]\nmax_state_size = \"12MiB\"\nlog_max_size = \"2MiB\"\n" + manualJob("job", "cat=big", ""))
	for range 8 {
		r.OK("trigger", "job", "--wait", "--json")
	}
	r.Eventually("the oldest output to go", func() bool { return r.Read(r.State+"/jobs/job/2.log") == "" })
	if r.Exists(r.State + "/logs/job.log.4") {
		t.Error("the second copy of that output is still there")
	}
	if len(r.Runs("job")) != 8 || r.Read(r.State+"/jobs/job/7.log") == "" || !r.Exists(work) {
		t.Error("more than the oldest output has gone")
	}
}
