package e2e

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func wrapperJob(name, kind, script, more string) string {
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = [\"sh\", \"-c\", %q]\ntranscripts = %q\ntriggers = [\"manual\"]\n%s\n", name, script, kind, more)
}

func TestSpendIsCountedWhereAScriptMovesAndNowhereElse(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs the working directories in /proc")
	}
	r := spendRig(t)
	r.Write("moved/README", "")
	r.Write("mine/README", "")
	r.Start(wrapperJob("a", "pi", "cd ~/moved && pi 'call 1; probe await=$HOME/more; call 1; probe hang'", "max_cost_usd = 1.5"))
	r.OK("trigger", "a")
	waitCalls(r, "a", 1)
	person := exec.Command(r.Path("stubs/pi"), "call 50")
	person.Dir = r.Path("mine")
	person.Env = r.Env
	if res := r.Exec(person); res.Code != 0 {
		t.Fatal(res)
	}
	r.KillController()
	r.Write("more", "")
	wantCost(t, usageOf(t, r.WaitRun("a", 1, "budget_exceeded")).CostUSD, 2)
}

func TestSpendOfTheStepsCounts(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", "call 2", "max_cost_usd = 6\npre_run = [\"pi\", \"call 1\"]\nsuccess_check = [\"sh\", \"-c\", \"mkdir x; cd x; pi 'call 4'\"]"))
	r.OK("trigger", "a")
	wantCost(t, usageOf(t, r.WaitRun("a", 1, "budget_exceeded")).CostUSD, 7)
}

func TestSpendWithNoTranscriptHoldsTheJob(t *testing.T) {
	r := spendRig(t)
	r.Start(wrapperJob("a", "pi", "[ $HARNESS_RUN_ID = 1 ] || pi true", "max_cost_usd = 1"))
	r.OK("trigger", "a")
	if run := r.WaitRun("a", 1, "budget_exceeded"); run.Reason != "cost_unknown" {
		t.Errorf("the record is %+v", run)
	}
	r.OK("trigger", "a")
	waitHeld(r, "a", "transcript was not found")
	wantShown(t, r.Run("doctor").Stdout, "transcript was not found")
	r.OK("resume", "a")
	r.WaitRun("a", 2, "success")
}

func TestSpendAgentThatNeverGotToACallHoldsNothing(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\necho unknown option; exit 2\n", "pi")
	r.Start(agentJob("refused", "pi", "go", "max_cost_usd = 1") + wrapperJob("unprepared", "pi", "pi go", "max_cost_usd = 1\npre_run = [\"false\"]"))
	for id := 1; id <= 2; id++ {
		for _, name := range []string{"refused", "unprepared"} {
			r.OK("trigger", name)
			r.WaitRun(name, id, "failed")
		}
	}
}

func TestDoctorNamesAJobThatADailyCapHolds(t *testing.T) {
	r := spendRig(t)
	r.Start(agentJob("a", "pi", "call 2", "daily_cost_usd = 1"))
	r.Run("trigger", "a", "--wait")
	r.OK("trigger", "a")
	waitHeld(r, "a", "daily_cost_usd")
	wantShown(t, r.Run("doctor").Stdout, "daily_cost_usd ($1) is spent", "raise the cap")
}

func TestSpendClaudeIsToldOfTheCapUnlessItsModelHasAPrice(t *testing.T) {
	r := stubRig(t, "#!/bin/sh\necho \"$*\" >~/args-$HARNESS_RUN_ID-$MODEL; exit 1\n", "claude")
	job := func(model string) string {
		return agentJob(model, "claude-code", "go", fmt.Sprintf("model = %q\nmax_cost_usd = 1\nenv = { MODEL = %[1]q }", model))
	}
	r.Start("[price.priced]\ninput = 1\noutput = 1\n" + job("priced") + job("fable"))
	for model, want := range map[string]bool{"priced": false, "fable": true} {
		r.OK("trigger", model)
		r.WaitRun(model, 1, "failed")
		for _, argv := range []string{r.Read("args-1-" + model), r.OK("render", model)} {
			if strings.Contains(argv, "--max-budget-usd") != want {
				t.Errorf("%s runs %s", model, argv)
			}
		}
	}
}
