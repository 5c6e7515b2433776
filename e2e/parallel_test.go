package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// reviewJob prints its pull request's number, and lasts until there is a file NAME-gate-RUN.
func reviewJob(name, more string) string {
	return fmt.Sprintf(`[harness.%s]
harness = "command"
argv = ["probe", "print=reviewing {{event.number?}}", "record=%[1]s", "await=%[1]s-gate-$HARNESS_RUN_ID"]
triggers = ["webhook.ci"]
%s
`, name, more)
}

func wantInFlight(r *rig.Rig, name string, queued int, ids ...int) {
	r.Wait(name, fmt.Sprintf("to have %v in flight and %d queued", ids, queued), func(h rig.Harness) bool {
		return h.Queued == queued && slices.Equal(slices.Sorted(slices.Values(h.InFlight)), ids)
	})
}

func TestMaxParallelHoldsAcrossAControllerKill(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", reviewJob("job", "max_parallel = 3"))
	for number := 101; number <= 105; number++ {
		f.fire("pull_request", pullRequest(number))
	}
	f.Probes("job", 3)
	wantInFlight(f.Rig, "job", 2, 1, 2, 3)
	f.Eventually("run 2 to have its own log", func() bool { return f.OK("logs", "job", "--run", "2") == "reviewing 102\n" })
	attached := rig.NewTerminal(t, f.Command("attach", "job", "--run", "3"), 80, 24)
	if screen := attached.Shows("reviewing 103"); strings.Count(screen, "reviewing") != 1 {
		t.Errorf("attach shows other runs:\n%s", screen)
	}

	f.KillController()
	wantInFlight(f.Rig, "job", 2, 1, 2, 3)
	f.Write("job-gate-2", "")
	wantInFlight(f.Rig, "job", 1, 1, 3, 4)
	for id := 1; id <= 5; id++ {
		f.Write(fmt.Sprint("job-gate-", id), "")
		f.WaitRun("job", id, "success")
	}
	if starts := f.Probes("job", 5); len(starts) != 5 {
		t.Errorf("%d starts for 5 deliveries", len(starts))
	}
}

func TestDaemonMaxParallelServesTheOldestFirstAcrossAControllerKill(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", "[daemon]\nmax_parallel = 1\n"+
		reviewJob("a", "max_parallel = 5\nmatch = { number = [1] }")+reviewJob("b", "match = { number = [2] }")+reviewJob("c", "match = { number = [3] }"))
	for _, number := range []int{1, 3, 1, 2} {
		f.fire("pull_request", pullRequest(number))
	}
	f.Probes("a", 1)
	f.KillController()
	for _, next := range []struct {
		name string
		id   int
	}{{"a", 1}, {"c", 1}, {"a", 2}, {"b", 1}} {
		f.WaitRun(next.name, next.id, "running")
		if running := slices.DeleteFunc(f.Runs(""), func(r rig.Record) bool { return r.Outcome != "running" }); len(running) != 1 {
			t.Fatalf("want only %v in flight, got %+v", next, running)
		}
		f.Write(fmt.Sprint(next.name, "-gate-", next.id), "")
		f.WaitRun(next.name, next.id, "success")
	}
}

func TestGroupByReplacesOnlyTheSamePullRequestAcrossAControllerKill(t *testing.T) {
	t.Parallel()
	f := startForge(t, "github", reviewJob("job", "max_parallel = 2\ngroup_by = [\"repo\", \"number\"]\non_overlap = \"replace\""))
	f.fire("pull_request", pullRequest(1))
	f.fire("pull_request", pullRequest(1, "stump.wtf", "elsewhere"))
	f.fire("pull_request", pullRequest(3))
	first := f.Probes("job", 2)
	wantInFlight(f.Rig, "job", 1, 1, 2)

	f.KillController()
	f.client.CloseIdleConnections()
	f.fire("pull_request", pullRequest(3))
	if r := f.WaitRun("job", 3, "replaced"); !r.StartedAt.IsZero() {
		t.Errorf("the queued run started: %+v", r)
	}
	wantInFlight(f.Rig, "job", 1, 1, 2)
	f.fire("pull_request", pullRequest(1))
	replaced := f.WaitRun("job", 1, "replaced")
	wantInFlight(f.Rig, "job", 1, 2, 4)
	for _, p := range first {
		if want := p.Env["HARNESS_RUN_ID"] == "2"; rig.Alive(p.PID) != want {
			t.Errorf("run %s should be alive: %v", p.Env["HARNESS_RUN_ID"], want)
		}
	}
	f.Write("job-gate-2", "")
	other, successor := f.WaitRun("job", 2, "success"), f.WaitRun("job", 5, "running")
	if replaced.Group == "" || replaced.Group != successor.Group || replaced.Group == other.Group {
		t.Errorf("the groups are %q, %q and %q", replaced.Group, successor.Group, other.Group)
	}
	wantUnrecorded(t, f.Rig, "job", "stump.wtf", "elsewhere")
}

func TestGroupByQueuesAndSkipsWithinAGroup(t *testing.T) {
	t.Parallel()
	const grouped = "max_parallel = 3\ngroup_by = [\"number\"]\n"
	f := startForge(t, "github", reviewJob("queues", grouped)+reviewJob("skips", grouped+`on_overlap = "skip"`))
	for _, number := range []int{1, 1, 2} {
		f.fire("pull_request", pullRequest(number))
	}
	wantInFlight(f.Rig, "queues", 1, 1, 3)
	wantInFlight(f.Rig, "skips", 0, 1, 3)
	if r := f.WaitRun("skips", 2, "skipped"); r.Reason != "overlap" {
		t.Errorf("the skip is %+v", r)
	}
	f.KillController()
	f.Write("queues-gate-1", "")
	wantInFlight(f.Rig, "queues", 0, 2, 3)
}
