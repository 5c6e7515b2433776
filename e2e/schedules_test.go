package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"harness/e2e/rig"
)

// One of these panics the cron library, and the other spins a careless scheduler.
func TestScheduleThatIsBadKeepsTheLastGoodOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const job = "[harness.leap]\nharness = 'command'\nargv = ['probe']\nschedule = "
	r.Start(job + "'0 0 29 2 *'")
	next := r.WaitState("leap", "idle").NextRun
	for _, bad := range []string{"'CRON_TZ=UTC'", "'0 0 30 2 *'"} {
		r.Save(job + bad)
		r.Run("reload")
		if errs, h := r.Daemon().ConfigErrors, r.Get("leap"); len(errs) != 1 || errs[0].Line != 4 || next.IsZero() || !h.NextRun.Equal(next) || h.LastRun != nil {
			t.Errorf("%s gives %+v, and leaves %+v", bad, errs, h)
		}
	}
}

// fixedZoneFile is a TZif file with one offset and no transitions.
func fixedZoneFile(hours byte) string {
	seconds := int(hours) * 3600
	counts := string(make([]byte, 19)) + "\x01\x00\x00\x00\x04"
	return "TZif" + string(make([]byte, 16)) + counts + string([]byte{0, 0, byte(seconds >> 8), byte(seconds), 0, 0}) + "ZZZ\x00"
}

// TZ names a link of the test's own, which stands for /etc/localtime.
func TestScheduleFollowsTheMachinesZone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	setZone := func(hours byte) {
		r.Check(os.Symlink(r.Write(fmt.Sprint("zone", hours), fixedZoneFile(hours)), r.Path("new")))
		r.Check(os.Rename(r.Path("new"), r.Path("localtime")))
	}
	setZone(1)
	r.Env = append(r.Env, "TZ=:"+r.Path("localtime"))
	r.Start("[harness.leap]\nharness = 'command'\nargv = ['probe']\nschedule = '0 12 29 2 *'")
	before := r.WaitState("leap", "idle").NextRun
	if before.UTC().Hour() != 11 {
		t.Fatalf("the next run is at %v", before)
	}
	setZone(9)
	r.Wait("leap", "its window to move", func(h rig.Harness) bool { return h.NextRun.Equal(before.Add(-8 * time.Hour)) })
}

func TestScheduleAdviceOnRebootWorks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const once = "[harness.once]\nharness = 'command'\nargv = ['probe', 'record=$HOME/starts']\nenabled = true\nrestart = 'no'"
	for starts := 1; starts <= 2; starts++ {
		r.Start(once)
		r.Probes("starts", starts)
		r.Stop()
	}
}
