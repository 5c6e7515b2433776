package e2e

import (
	"strings"
	"testing"

	"harness/e2e/rig"
)

func TestRestartFromTheFirstReleaseKeepsEveryPID(t *testing.T) {
	t.Parallel()
	old := rig.FirstRelease(t)
	r := faultRig(t)
	r.Save(faultHook + busyJob + residentTable("web", "", "probe", "record=webs", "tick=10ms"))
	if res := installBinary(r, old, "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	listener := r.Listener("webhook")
	deliver := func(id string) {
		if reply, err := postFaultHook(listener, id); err != nil || reply.Decision != "fired" {
			t.Fatalf("delivery %s got %+v, %v", id, reply, err)
		}
	}
	deliver("running")
	deliver("queued")
	web := r.WaitState("web", "running").PID
	job := r.Probes("jobs", 1)[0].PID
	before := r.Daemon()

	r.OK("daemon", "restart")
	after := r.Daemon()
	if after.KeeperPID != before.KeeperPID || after.Version == before.Version || r.Get("web").PID != web || !rig.Alive(job) {
		t.Fatalf("%+v became %+v, with %+v", before, after, r.List())
	}
	deliver("later")
	r.Write("gate", "")
	for id := 1; id <= 3; id++ {
		if rec := r.WaitRun("job", id, "failed"); rec.ExitCode == nil || *rec.ExitCode != 7 {
			t.Errorf("%+v", rec)
		}
	}
	if ran := r.Read("ran"); ran != "1\n2\n3\n" || len(r.Probes("webs", 1)) != 1 {
		t.Errorf("ran %q, or the resident started again", ran)
	}

	for _, out := range []string{r.OK("daemon", "status"), r.Run("doctor").Stdout} {
		if !strings.Contains(out, "watchdog") || !strings.Contains(out, "stop") {
			t.Errorf("this does not say what the keeper lacks, and what to do:\n%s", out)
		}
	}
	r.Stop()
	r.Start("")
	if lacks := r.Daemon().KeeperLacks; len(lacks) > 0 {
		t.Errorf("a new keeper lacks %q", lacks)
	}
}
