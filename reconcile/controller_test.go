package reconcile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"harness/runtime/runner"
	"harness/status"
)

func TestARunPassesThroughItsPhases(t *testing.T) {
	withDaemon(t, []string{"job: timeout = '2s'"}, func(d *daemon) {
		gate := make(chan struct{})
		d.runner.set(func() { d.runner.gate = gate })
		d.deliver("a", "b")
		d.pass(time.Minute)
		d.wantRuns("job", "1:preparing", "2:queued")
		close(gate)
		d.pass(time.Second)
		d.wantRuns("job", "1:running", "2:queued")
		d.pass(time.Second)
		d.drain(0)
		d.wantRuns("job", "1:timed_out/timeout", "2:success")
		d.wantFiles("job", "1.event.json", "1.log", "2.event.json", "2.log")
	})
}

func TestAStartThatFailsKeepsItsEventThroughPruningAndARestart(t *testing.T) {
	withDaemon(t, []string{"job: keep_runs = 1"}, func(d *daemon) {
		d.runner.set(func() { d.runner.startErr = errors.New("no such program") })
		d.deliver("a", "b", "c")
		d.pass(time.Hour)
		d.restartController()
		d.wantRuns("job", "1:failed/spawn_failed", "2:queued/spawn_failed", "3:queued", "4:queued")
		d.wantAlert("failed: job (run 1) could not start")
		if note := d.statuses.Get("job").Note; note != "cannot start: no such program" {
			t.Errorf("its note is %q", note)
		}
		d.runner.set(func() { d.runner.startErr = nil })
		d.pass(5 * time.Minute)
		d.drain(0)
		d.wantRan("a", "b", "c")
		d.wantFiles("job", "4.event.json", "4.log")
	})
}

func TestAnEventAtFaultDoesNotHoldTheQueue(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.runner.set(func() { d.runner.startErr = runner.Mark(errors.New("too long"), runner.ErrEvent) })
		d.deliver("a", "b")
		d.wantRuns("job", "1:failed/spawn_failed", "2:failed/spawn_failed")
	})
}

func TestANewControllerTakesOnWhatTheRunnerHolds(t *testing.T) {
	withDaemon(t, []string{"job: max_parallel = 3"}, func(d *daemon) {
		d.deliver("runs on", "ends unseen")
		d.runner.set(func() { d.runner.gate = make(chan struct{}) })
		d.deliver("never starts")
		d.check(d.endController())
		d.runner.exit(d.runner.running()[1], 7)
		d.runner.set(func() { d.runner.gate = nil })
		d.startController()
		d.wantRuns("job", "1:running", "2:failed", "3:running")
		d.wantRan("runs on", "ends unseen", "never starts")
	})
}

func TestARunThatOutlivesTheDaemonIsNotStartedTwiceAndKeepsItsTimeout(t *testing.T) {
	withDaemon(t, []string{"job: timeout = '10m'"}, func(d *daemon) {
		d.deliver("a")
		d.check(d.endController())
		d.pass(9 * time.Minute)
		booted := time.Now().Add(-time.Second)
		d.runner.awake = func() time.Duration { return time.Since(booted) }
		d.starts++
		d.startController()
		d.pass(59 * time.Second)
		d.wantRuns("job", "1:running")
		d.pass(time.Second)
		d.wantRuns("job", "1:timed_out/timeout")
		d.wantRan("a")
	})
}

func TestARunThatTheRunnerHasLostIsNotRepeatedUnasked(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.deliver("a", "b")
		d.check(d.endController())
		d.runner.loseProcesses()
		d.starts++
		d.startController()
		d.drain(0)
		d.wantRuns("job", "1:interrupted/daemon_lost", "2:success")
		d.wantRan("a", "b")
		d.retry("job", "")
		d.wantRan("a")
	})
}

func TestUnhandledEventsOutliveKeepRuns(t *testing.T) {
	withDaemon(t, []string{"job: keep_runs = 1\nmax_queue = 3"}, func(d *daemon) {
		for _, id := range []string{"a", "b", "c", "d"} {
			d.deliver(id)
			d.drain(1)
		}
		d.wantFiles("job", "2.event.json", "2.log", "3.event.json", "3.log", "4.event.json", "4.log")
		d.wantEmptyLog("job", 2)
		d.wantAlert("skipped: job (run 1) was never retried")
		d.wantRan("a", "b", "c", "d")

		d.retry("job", "")
		d.retry("job", "")
		d.drain(0)
		d.wantRan("b", "c", "d")
		d.wantFiles("job", "7.event.json", "7.log")
	})
}

func TestAnUnhandledEventIsKeptForThirtyDays(t *testing.T) {
	withDaemon(t, []string{"job: keep_runs = 1"}, func(d *daemon) {
		d.deliver("a", "b")
		d.drain(1)
		for _, c := range []struct {
			down time.Duration
			want []string
		}{{retainFor - time.Minute, []string{"1:failed", "2:failed"}}, {2 * time.Minute, []string{"2:failed"}}} {
			d.check(d.endController())
			d.pass(c.down)
			d.startController()
			d.wantRuns("job", c.want...)
		}
	})
}

func TestARenamedJobTakesOverWhatWasQueued(t *testing.T) {
	withDaemon(t, []string{"old:"}, func(d *daemon) {
		d.check(d.Pause("old"))
		d.deliver("a", "b")
		d.save("new:")
		d.wantAlert("`harness retry NEW --from old`")
		d.retry("new", "old")
		d.retry("new", "old")
		d.check(d.Forget("old"))
		d.drain(0)
		d.wantRan("a", "b")
		d.wantRuns("old")
	})
}

func TestARedeliveryFiresOnlyTheJobsThatMissedIt(t *testing.T) {
	withDaemon(t, []string{"roomy:", "tight: max_queue = 1"}, func(d *daemon) {
		d.deliver("a", "b", "c")
		d.wantAlert("skipped: tight (run 3) was skipped: its queue is full")
		d.drain(0)
		d.restartController()
		again, err := d.try("c")
		if err != nil || len(again.Firings) != 1 || again.Firings[0].Harness != "tight" {
			t.Fatalf("the redelivery gives %+v, %v", again, err)
		}
		if third, _ := d.try("c"); third.Decision != status.Duplicate {
			t.Fatalf("the third delivery gives %+v", third)
		}
		d.wantFiles("roomy", "1.event.json", "1.log", "2.event.json", "2.log", "3.event.json", "3.log")
	})
}

func TestPruningSparesARunThatSomeoneWaitsOn(t *testing.T) {
	withDaemon(t, []string{"job: keep_runs = 1"}, func(d *daemon) {
		done := make(chan struct{})
		_, err := d.Trigger("job", nil, done)
		d.check(err)
		d.deliver("b", "c")
		d.drain(0)
		d.restartController()
		d.wantRuns("job", "1:success", "3:success")
		d.check(d.Keep(status.RunRef{Harness: "job", ID: 1}, done))
		d.pass(time.Minute)
		d.wantRuns("job", "1:success", "3:success")
		close(done)
		d.wantRuns("job", "3:success")
	})
}

func TestAChainedRunHasItsOwnCopyOfTheOutputAndSoHasItsRetry(t *testing.T) {
	withDaemon(t, []string{"first: keep_runs = 1", "second: triggers = ['run.first']\nkeep_runs = 1"}, func(d *daemon) {
		d.check(d.Pause("second"))
		d.deliver("a", "b")
		d.drain(0)
		d.check(os.WriteFile(d.dir.Run("second", 2, status.InputFile), []byte("changed"), 0o600))
		if log, _ := os.ReadFile(d.dir.RunLog("first", 2)); string(log) != "output of b" {
			t.Errorf("the earlier run's log is now %q", log)
		}
		d.check(d.Resume("second"))
		d.drain(1)
		d.retry("second", "")
		d.drain(0)
		d.wantRan("a", "b", "output of a", "changed", "output of a", "changed")
	})
}

func TestACrashBeforeAnEventHasItsNameLosesNothing(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.check(d.Pause("job"))
		d.deliver("a")
		r, err := d.store.Run("job", 1)
		d.check(err)
		d.check(d.endController())
		d.check(os.Rename(d.dir.RunEvent("job", 1), filepath.Join(d.dir.Job("job"), r.StagedEvent)))
		d.check(os.WriteFile(filepath.Join(d.dir.Job("job"), ".new-unacknowledged"), nil, 0o600))
		d.startController()
		d.check(d.Resume("job"))
		d.wantRan("a")
		d.wantFiles("job", "1.event.json", "1.log")
	})
}

func TestTheOldestOutputGoesPastMaxStateSize(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		const mib = 1 << 20
		for i, code := range []int{1, 0, 0, 0} {
			d.deliver(strings.Repeat("x", i+1))
			d.check(os.Truncate(d.dir.RunLog("job", int64(i+1)), 100*mib))
			d.drain(code)
		}
		limit := func(size int64) {
			d.snapshot = d.snapshotOf([]string{"job:"})
			d.snapshot.Daemon.MaxStateSize = size
			d.Apply(d.snapshot)
			d.pass(time.Minute)
		}
		limit(250 * mib)
		d.wantFiles("job", "1.event.json", "1.log", "2.log", "3.event.json", "3.log", "4.event.json", "4.log")
		d.wantEmptyLog("job", 1)
		d.check(d.StorageWarning())
		limit(mib)
		d.wantFiles("job", "1.event.json", "1.log", "2.log", "3.log", "4.event.json", "4.log")
		d.wantRuns("job", "1:failed", "2:success", "3:success", "4:success")
		d.wantAlert("over max_state_size")
	})
}
