package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"harness/e2e/rig"
)

// waitDrained waits until a job has had its last run. It gives up only when the runs stop coming.
func waitDrained(r *rig.Rig, name string, last int) {
	for done := 0; done < last; {
		r.Wait(name, "to go on with its queue", func(h rig.Harness) bool {
			time.Sleep(100 * time.Millisecond)
			now := last - h.Queued - len(h.InFlight)
			progress := now > done
			done = max(done, now)
			return progress
		})
	}
}

func TestTwoHundredDeliveriesDuringOneSlowRunAllRunInOrder(t *testing.T) {
	t.Parallel()
	const n = 201
	f := startForge(t, "github", gatedForgeJob("job", "{{event.number}}"))
	f.fire("pull_request", pullRequest(1))
	f.WaitRun("job", 1, "running")
	for number := 2; number <= n; number++ {
		f.fire("pull_request", pullRequest(number))
	}
	if h := f.Get("job"); h.Queued != n-1 {
		t.Errorf("%d are queued", h.Queued)
	}
	f.Write("gate", "")
	waitDrained(f.Rig, "job", n)
	for i, p := range f.Probes("job", n) {
		if got := p.Args()[0]; got != fmt.Sprint(i+1) {
			t.Fatalf("start %d was for pull request %s", i+1, got)
		}
	}
}

func TestTwoThousandDeliveriesRunOnceThoughTheControllerIsKilled(t *testing.T) {
	t.Parallel()
	const senders, kills = 8, 6
	n := 2000
	if rig.Race() || testing.Short() {
		n = 300
	}
	// A shell starts faster than the probe.
	f := startForge(t, "github", `[harness.job]
harness = "command"
argv = ["sh", "-c", 'echo "$HARNESS_RUN_ID $0" >> ran', "{{event.number}}"]
triggers = ["webhook.ci"]
max_queue = 2000
keep_runs = 2000`)

	// Senders may go only so far ahead of the kills, so that each kill falls among deliveries.
	numbers := make(chan int, n)
	runIDs := make([]int, n+1)
	var acknowledged atomic.Int64
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			for number := range numbers {
				runIDs[number] = deliverUntilAcknowledged(f, number)
				acknowledged.Add(1)
			}
		})
	}
	stop := sync.OnceFunc(func() { close(numbers); sending.Wait() })
	defer stop()
	for kill, offered := 1, 0; kill <= kills; kill++ {
		pid, half := f.Daemon().ControllerPID, int64(offered+n/kills/2)
		for ; offered < n*kill/kills; offered++ {
			numbers <- offered + 1
		}
		for acknowledged.Load() < half {
			time.Sleep(time.Millisecond)
		}
		f.Check(syscall.Kill(pid, syscall.SIGKILL))
		f.WaitDaemon("another controller", func(d rig.Daemon) bool { return d.ControllerPID != pid })
	}
	stop()
	f.KillController()
	waitDrained(f.Rig, "job", n)

	ran := make([]int, n+1)
	for i, line := range slices.Collect(strings.Lines(f.Read("ran"))) {
		var runID, number int
		fmt.Sscan(line, &runID, &number)
		if runID != i+1 || (runIDs[number] != 0 && runIDs[number] != runID) {
			t.Fatalf("start %d was run %d for delivery %d, which was promised run %d", i+1, runID, number, runIDs[number])
		}
		ran[number]++
	}
	for number := 1; number <= n; number++ {
		if ran[number] != 1 {
			t.Errorf("delivery %d ran %d times", number, ran[number])
		}
	}
	var runs []rig.Record
	f.JSON(&runs, "runs", "job", "--limit", "5000")
	if i := slices.IndexFunc(runs, func(r rig.Record) bool { return r.Outcome != "success" }); i >= 0 || len(runs) != n {
		t.Errorf("of %d records, number %d from the end is no success", len(runs), i)
	}
}

// deliverUntilAcknowledged returns the promised run id, or 0 if the answer that had it was lost.
func deliverUntilAcknowledged(f *forge, number int) int {
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		reply, err := f.try(f.request("pull_request", fmt.Sprint("pr-", number), pullRequest(number)))
		switch {
		case errors.Is(err, syscall.ECONNREFUSED):
			f.t.Errorf("delivery %d: %v", number, err)
			return 0
		case err != nil || reply.Status != http.StatusAccepted:
		case reply.Decision == "duplicate":
			return 0
		default:
			return reply.Firings[0].RunID
		}
	}
	f.t.Errorf("delivery %d was never acknowledged", number)
	return 0
}
