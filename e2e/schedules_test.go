package e2e

import (
	"testing"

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
