package reconcile

import (
	"errors"
	"os"
	"testing"
	"time"

	"harness/status"
)

// takeOver waits for a controller that has replaced its store to end, and starts the next.
func (d *daemon) takeOver() {
	d.t.Helper()
	d.pass(monitorEvery)
	if err := d.endController(); !errors.Is(err, errStoreReplaced) {
		d.t.Fatalf("the controller ended with %v", err)
	}
	d.startController()
}

func TestADeletedStateDirectoryAcceptsNothingUntilItIsBack(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.deliver("done")
		d.drain(0)
		d.deliver("in flight", "queued")
		d.check(d.Pause("job"))
		d.check(os.RemoveAll(string(d.dir)))
		if _, err := d.try("refused"); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("a delivery gives %v", err)
		}
		d.takeOver()
		d.wantAlert("storage: the run store was deleted")
		d.wantRuns("job", "1:success", "2:running", "3:queued")
		if !d.statuses.Get("job").Paused {
			t.Error("the pause is forgotten")
		}

		d.check(d.Resume("job"))
		d.drain(0)
		d.wantRuns("job", "1:success", "2:success", "3:failed/event_lost")
		d.deliver("done", "in flight", "queued", "refused")
		d.drain(0)
		d.wantRan("done", "in flight", "queued", "refused")
	})
}

func TestDamageUnderARunningControllerLosesNoQueuedRun(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.deliver("done")
		d.drain(0)
		d.deliver("in flight", "queued")
		d.overwrite(d.dir.Database(), d.dir.Database()+"-wal")
		d.takeOver()
		d.wantAlert("storage: the run store was damaged")
		d.drain(0)
		d.retry("job", "")
		d.wantRuns("job", "1:interrupted/record_lost", "2:success", "3:success")
		d.wantRan("done", "in flight", "queued")
	})
}

func TestDamageUnderARunningControllerKeepsAQueuedRunThatHasNoFiles(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.deliver("done")
		d.drain(0)
		d.check(d.Pause("job"))
		_, err := d.Trigger("job", nil, nil)
		d.check(err)
		d.deliver("queued")
		d.overwrite(d.dir.Database(), d.dir.Database()+"-wal")
		d.takeOver()
		d.wantRuns("job", "1:interrupted/record_lost", "2:queued", "3:queued")
	})
}

func (d *daemon) overwrite(paths ...string) {
	for _, path := range paths {
		d.check(os.WriteFile(path, []byte("this is no store, although it is as long as the header of one"), 0o600))
		// File times are too coarse to tell this write from the last commit.
		d.check(os.Chtimes(path, time.Time{}, time.Unix(1e10, 0)))
	}
}

func TestTheQueueOfADamagedStoreIsThereToRetry(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.deliver("done")
		d.drain(0)
		d.check(d.Pause("job"))
		d.deliver("a", "b")
		d.check(d.endController())
		d.overwrite(d.dir.Database())
		d.startController()
		d.wantAlert("2 of them had no log")
		d.retry("job", "")
		d.wantRan("done")
		d.check(d.Resume("job"))
		d.drain(0)
		d.wantRan("a", "b")
	})
}

func TestAStoreThatHasLostItsLastCommitsStartsNothingAgain(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.check(d.Pause("job"))
		d.deliver("a", "b")
		d.check(d.endController())
		earlier, err := os.ReadFile(d.dir.Database())
		d.check(err)
		d.startController()
		d.check(d.Resume("job"))
		d.deliver("c")
		d.drain(0)
		d.deliver("in flight", "queued")
		d.check(d.endController())

		d.check(os.WriteFile(d.dir.Database(), earlier, 0o600))
		d.startController()
		const lost = ":interrupted/record_lost"
		d.wantRuns("job", "1"+lost, "2"+lost, "3"+lost, "4:running", "5"+lost)
		d.wantAlert("had lost records of job; those runs (4)")
		d.retry("job", "")
		d.drain(0)
		d.wantRan("a", "b", "c", "in flight", "queued")
	})
}

func TestRunsThatWerePrunedSinceTheLostCommitsDoNotStartAgain(t *testing.T) {
	withDaemon(t, []string{"job: keep_runs = 1"}, func(d *daemon) {
		d.check(d.Pause("job"))
		_, err := d.Trigger("job", nil, nil)
		d.check(err)
		d.deliver("a", "b")
		d.check(d.endController())
		earlier, err := os.ReadFile(d.dir.Database())
		d.check(err)
		d.startController()
		d.check(d.Resume("job"))
		d.drain(1)
		d.check(d.endController())
		d.runner.compared = len(d.runner.ran)

		d.check(os.WriteFile(d.dir.Database(), earlier, 0o600))
		d.startController()
		d.wantAlert("had lost records of job; those runs (3)")
		d.wantRan()
	})
}

func TestNoPauseIsForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		harm        func(*daemon)
		pausesOther bool
	}{
		"state.json is damaged": {harm: func(d *daemon) { d.overwrite(d.dir.Intent()) }},
		"state.json is deleted": {harm: func(d *daemon) { d.check(os.Remove(d.dir.Intent())) }},
		"runs.db is damaged":    {harm: func(d *daemon) { d.overwrite(d.dir.Database()) }},
		"both are damaged":      {harm: func(d *daemon) { d.overwrite(d.dir.Intent(), d.dir.Database()) }, pausesOther: true},
	} {
		t.Run(name, func(t *testing.T) {
			withDaemon(t, []string{"job:", "other:"}, func(d *daemon) {
				d.check(d.Pause("job"))
				d.check(d.endController())
				c.harm(d)
				d.startController()
				d.pass(monitorEvery)
				d.wantAlert("storage: ")
				onDisk, err := status.ReadIntent(d.dir)
				d.check(err)
				if !d.statuses.Get("job").Paused || !onDisk.Paused["job"] || d.statuses.Get("other").Paused != c.pausesOther {
					d.t.Errorf("state.json has %+v", onDisk)
				}
			})
		})
	}
}

func TestAnEventThatCannotBeWrittenIsRefusedShownAndAlerted(t *testing.T) {
	withDaemon(t, []string{"job:"}, func(d *daemon) {
		d.check(os.Mkdir(d.dir.Jobs(), 0o700))
		d.check(os.WriteFile(d.dir.Job("job"), nil, 0o600))
		if _, err := d.try("a"); !errors.Is(err, ErrUnavailable) || d.StorageError() == nil {
			t.Fatalf("a delivery gives %v, and the storage error is %v", err, d.StorageError())
		}
		d.wantAlert("storage: the daemon cannot write")
		d.check(os.Remove(d.dir.Job("job")))
		d.check(d.StorageError())
		d.deliver("a")
		d.wantRan("a")
	})
}
