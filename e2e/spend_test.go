package e2e

import (
	"strings"
	"testing"
	"time"

	"harness/e2e/rig"
)

// spendRig has a day that is far from its end.
func spendRig(t *testing.T) *rig.Rig {
	t.Helper()
	r := stubRig(t, actor, "pi")
	if hour := time.Now().UTC().Hour(); hour >= 22 {
		r.Env = append(r.Env, "TZ=Etc/GMT+12")
	}
	return r
}

// waitHeld waits until a job with one queued run says why that does not start.
func waitHeld(r *rig.Rig, name, why string) rig.Harness {
	return r.Wait(name, "a hold for "+why, func(h rig.Harness) bool { return h.State == "idle" && h.Queued == 1 && strings.Contains(h.Note, why) })
}

func waitCalls(r *rig.Rig, name string, calls int) {
	r.Wait(name, "its calls", func(h rig.Harness) bool { return h.Usage != nil && h.Usage.ModelCalls == calls })
}

type dayUsage struct {
	Harness      string
	Runs, Tokens int
	CostUSD      *float64 `json:"cost_usd"`
}

func usageToday(t *testing.T, r *rig.Rig, name string) dayUsage {
	t.Helper()
	var days []dayUsage
	r.JSON(&days, "usage")
	for _, day := range days {
		if day.Harness == name {
			return day
		}
	}
	t.Fatalf("no usage of %s in %+v", name, days)
	return dayUsage{}
}

func TestSpendRunThatCrossesItsCapIsStopped(t *testing.T) {
	for key, limit := range map[string]string{"max_tokens": "200", "max_cost_usd": "1.5", "daily_cost_usd": "1.5"} {
		t.Run(key, func(t *testing.T) {
			r := spendRig(t)
			r.Start(agentJob("a", "pi", "call 1; probe await=$HOME/more; call 1; exec probe hang", key+" = "+limit))
			r.OK("trigger", "a")
			waitCalls(r, "a", 1)
			r.KillController()
			waitCalls(r, "a", 1)
			r.WaitRun("a", 1, "running")
			r.Write("more", "")
			run := r.WaitRun("a", 1, "budget_exceeded")
			wantShown(t, run.Error, key)
			wantCost(t, usageOf(t, run).CostUSD, 2)
			today := usageToday(t, r, "a")
			if wantCost(t, today.CostUSD, 2); today.Tokens != 300 || today.Runs != 1 {
				t.Errorf("today's usage is %+v", today)
			}
		})
	}
}

func TestSpendRunsPerDayHoldTheQueueUntilTomorrow(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", "true", "max_runs_per_day = 2\nkeep_runs = 1"))
	for range 3 {
		r.OK("trigger", "a")
	}
	until := waitHeld(r, "a", "max_runs_per_day").WaitingUntil
	if until.Hour() != 0 || until.Minute() != 0 || time.Until(until) > 24*time.Hour || time.Until(until) < 0 {
		t.Errorf("it waits until %v", until)
	}
	r.KillController()
	waitHeld(r, "a", "max_runs_per_day")
	r.Save(agentJob("a", "pi", "true", "max_runs_per_day = 3"))
	r.WaitRun("a", 3, "success")
}

func TestSpendDailyTotalSurvivesRestartsAndPruning(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", "call 1", "daily_cost_usd = 2.5\nkeep_runs = 1"))
	for _, upset := range []func(){r.KillController, func() { r.Stop(); r.Start("") }, func() {}} {
		r.Run("trigger", "a", "--wait")
		upset()
	}
	r.OK("trigger", "a")
	waitHeld(r, "a", "daily_cost_usd")
	wantCost(t, usageToday(t, r, "a").CostUSD, 3)
	wantShown(t, r.OK("usage"), "$3.00")
}

func TestSpendDaemonsCapCoversEveryAgent(t *testing.T) {
	r := spendRig(t)
	r.Start("[daemon]\ndaily_cost_usd = 5\n" + agentJob("a", "pi", "call 3; exec probe hang", "") + agentJob("b", "pi", "call 3; exec probe hang", "") +
		agentJob("later", "pi", "true", "") + "[harness.script]\nharness = \"command\"\nargv = [\"true\"]\ntriggers = [\"manual\"]")
	r.OK("trigger", "a")
	waitCalls(r, "a", 1)
	r.KillController()
	r.OK("trigger", "b")
	r.WaitRun("a", 1, "budget_exceeded")
	r.WaitRun("b", 1, "budget_exceeded")
	r.OK("trigger", "later")
	waitHeld(r, "later", "the daemon's daily_cost_usd")
	r.OK("trigger", "script", "--wait")
}

func TestSpendUnknownCostHoldsTheHarnessUntilItHasAPrice(t *testing.T) {
	r := spendRig(t)
	job := agentJob("a", "pi", "call 0; [ $HARNESS_RUN_ID = 2 ] || exec probe hang", "daily_cost_usd = 100")
	r.Start(job)
	r.OK("trigger", "a")
	if run := r.WaitRun("a", 1, "budget_exceeded"); run.Reason != "cost_unknown" || usageOf(t, run).CostUSD != nil {
		t.Errorf("the record is %+v", run)
	}
	r.OK("trigger", "a")
	r.KillController()
	waitHeld(r, "a", `[price."m1"]`)
	r.Save(job + "[price.\"m1\"]\ninput = 1000\noutput = 2000\n")
	wantCost(t, usageOf(t, r.WaitRun("a", 2, "success")).CostUSD, 0.2)
}

// Parallel runs of a CLI with no id in its output cannot be told apart in one directory.
func TestSpendCapIsNotEvadedByAmbiguousTranscripts(t *testing.T) {
	r := spendRig(t)
	r.Write("stubs/pi", strings.Replace(actor, "\n", "\nprobe touch=$HARNESS_RUN_ID await=1 await=2\n", 1))
	r.Start(agentJob("a", "pi", "call 9; exec probe hang", "daily_cost_usd = 5\nmax_parallel = 2"))
	r.OK("trigger", "a")
	r.OK("trigger", "a")
	for id := 1; id <= 2; id++ {
		if run := r.WaitRun("a", id, "budget_exceeded"); run.Reason != "cost_unknown" {
			t.Errorf("the record is %+v", run)
		}
	}
}

func TestQuotaPutsTheEventBackAtTheHeadUntilTheResetTime(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", `[ $HARNESS_RUN_ID != 1 ] || { probe await=$HOME/go; refuse '429 Try again in 8s.'; exit 1; }`, ""))
	r.OK("trigger", "a")
	r.OK("trigger", "a")
	before := time.Now()
	r.Write("go", "")
	if run := r.WaitRun("a", 1, "failed"); run.Reason != "quota" {
		t.Errorf("the record is %+v", run)
	}
	r.KillController()
	again, next := r.WaitRun("a", 3, "success"), r.WaitRun("a", 2, "success")
	if again.RetryOf != 1 || again.Attempt != 0 || again.StartedAt.Before(before.Add(7990*time.Millisecond)) || next.StartedAt.Before(again.StartedAt) {
		t.Errorf("after %v came %+v, and then %+v", before, again, next)
	}
}

func TestQuotaGroupWaitsTogetherUntilResumed(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", `[ -e ~/open ] || { refuse 'Usage limit reached. Try again in ~120 min.'; exit 1; }`, `quota_group = "plan"`) +
		agentJob("b", "pi", "true", `quota_group = "plan"`) + agentJob("other", "pi", "true", ""))
	r.OK("trigger", "a")
	failed := r.WaitRun("a", 1, "failed")
	r.OK("trigger", "b")
	r.KillController()
	for _, name := range []string{"a", "b"} {
		if wait := waitHeld(r, name, "usage limit").WaitingUntil.Sub(failed.EndedAt); wait < 118*time.Minute || wait > 121*time.Minute {
			t.Errorf("%s waits for %v", name, wait)
		}
	}
	wantShown(t, r.OK("list"), "usage limit", "until")
	r.OK("trigger", "other", "--wait")
	r.Write("open", "")
	r.OK("resume", "a")
	r.WaitRun("a", 2, "success")
	r.WaitRun("b", 1, "success")
}

func TestQuotaWithNoResetTimeBacksOffAndKeepsTheQueue(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", "refuse '429 slow down'; exit 1", ""))
	for range 5 {
		r.OK("trigger", "a")
	}
	failed := r.WaitRun("a", 1, "failed")
	r.KillController()
	h := r.Wait("a", "a wait", func(h rig.Harness) bool { return h.State == "idle" && !h.WaitingUntil.IsZero() })
	if wait := h.WaitingUntil.Sub(failed.EndedAt); h.Queued != 5 || wait < 59*time.Second || wait > 2*time.Minute {
		t.Errorf("%d runs wait for %v", h.Queued, wait)
	}
}
