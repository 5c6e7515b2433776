package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"harness/e2e/rig"
)

type alertSent struct {
	Alert, Harness, Text string
	RunID                int `json:"run_id"`
	Count                int
	At                   time.Time
}

// alertsToFile sends every alert to a probe. What is appended goes on in its table.
const alertsToFile = "[notify.file]\nargv = [\"probe\", \"stdin\", \"record=$HOME/alerts\"]\n"

func alertsSoFar(r *rig.Rig) (alerts []alertSent) {
	for _, p := range r.Probes("alerts", 0) {
		var a alertSent
		r.Check(json.Unmarshal([]byte(p.Stdin), &a))
		alerts = append(alerts, a)
	}
	return alerts
}

func waitAlert(r *rig.Rig, alert, harness string) (found alertSent) {
	r.Eventually("the alert "+alert+" of "+harness, func() bool {
		for _, found = range alertsSoFar(r) {
			if found.Alert == alert && found.Harness == harness {
				return true
			}
		}
		return false
	})
	return found
}

func manualJob(name, steps, more string) string {
	argv, _ := json.Marshal(strings.Fields("probe " + steps))
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = %s\ntriggers = [\"manual\"]\n%s\n", name, argv, more)
}

func waitAlertsPending(r *rig.Rig, n int) {
	r.Eventually(fmt.Sprint(n, " alerts to be pending"), func() bool {
		var d struct{ Notifiers []struct{ Pending int } }
		r.JSON(&d, "daemon", "status")
		return len(d.Notifiers) == 1 && d.Notifiers[0].Pending == n
	})
}

func TestAlertsFoldRepeatsAcrossAControllerKillAndReportRecovery(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("output", "canary-output\n")
	r.Start(alertsToFile + manualJob("job", "cat=output need=fixed", ""))
	r.OK("trigger", "job")
	if a := waitAlert(r, "failed", "job"); a.RunID != 1 || a.Count != 1 || a.At.IsZero() || !strings.Contains(a.Text, "job") {
		t.Errorf("the alert is %+v", a)
	}
	waitAlertsPending(r, 0)
	for range 3 {
		r.Run("trigger", "job", "--wait")
	}
	waitAlertsPending(r, 3)
	r.KillController()
	r.Run("trigger", "job", "--wait")
	r.Write("fixed", "")
	r.OK("trigger", "job", "--wait")
	waitAlert(r, "recovered", "job")
	var got []string
	for _, a := range alertsSoFar(r) {
		got = append(got, fmt.Sprint(a.Alert, " run ", a.RunID, " x", a.Count))
	}
	if want := []string{"failed run 1 x1", "failed run 5 x4", "recovered run 6 x1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if strings.Contains(r.Read("alerts"), "canary") {
		t.Error("an alert holds a run's output")
	}
}

func TestAlertToAURLIsRetriedAcrossAControllerKillAndShownByDoctor(t *testing.T) {
	t.Parallel()
	var (
		up       atomic.Bool
		mu       sync.Mutex
		received []alertSent
	)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var a alertSent
		if !up.Load() || req.URL.Path != "/services/canary-token" || req.Header.Get("Content-Type") != "application/json" || json.NewDecoder(req.Body).Decode(&a) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		received = append(received, a)
	}))
	t.Cleanup(chat.Close)
	r := rig.New(t)
	r.Write("chat.env", "CHAT_URL="+chat.URL+"/services/canary-token\n")
	r.Start("[notify.chat]\nurl = \"${CHAT_URL}\"\nenv_file = \"~/chat.env\"\non = [\"timed_out\"]\n" +
		manualJob("fails", "exit=1", "") + manualJob("slow", "hang", `timeout = "100ms"`))
	r.Run("trigger", "fails", "--wait")
	r.Run("trigger", "slow", "--wait")
	r.Eventually("doctor to show the failure", func() bool {
		out := r.Run("doctor").Stdout
		return strings.Contains(out, "notify.chat") && strings.Contains(out, "502")
	})
	r.KillController()
	up.Store(true)
	waitAlertsPending(r, 0)
	mu.Lock()
	defer mu.Unlock()
	if len(received) != 1 || received[0].Alert != "timed_out" || !strings.Contains(received[0].Text, "slow") {
		t.Errorf("the chat got %+v", received)
	}
	if out := r.Run("doctor").Stdout; strings.Contains(out, "502") {
		t.Errorf("doctor still shows the failure:\n%s", out)
	}
	wantUnrecorded(t, r, "slow", "canary-token")
}

func TestAlertsForFlappingBudgetConfigErrorAndInterrupted(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(alertsToFile + manualJob("capped", "exit=0", "max_runs_per_day = 1") + manualJob("long", "hang", "") + `[harness.crashy]
harness = "command"
argv = ["probe", "exit=1"]
enabled = true`)
	waitAlert(r, "flapping", "crashy")
	r.OK("stop", "crashy")
	r.OK("trigger", "capped")
	r.OK("trigger", "capped")
	waitAlert(r, "budget", "capped")

	r.Write(r.DropIns+"/broken.toml", "[harness.x]\ncanary_key = 1\n")
	if a := waitAlert(r, "config_error", ""); !strings.Contains(a.Text, "broken.toml") || strings.Contains(a.Text, "canary") {
		t.Errorf("the alert is %+v", a)
	}

	r.Write(r.DropIns+"/broken.toml", "# Mended.\n")
	r.OK("trigger", "long")
	r.WaitRun("long", 1, "running")
	r.KillKeeper()
	r.Start("")
	waitAlert(r, "interrupted", "long")
	waitAlertsPending(r, 0)
	// This one is raised as the daemon ends, and is held back as a repeat.
	r.OK("trigger", "long")
	r.WaitRun("long", 2, "running")
	r.Stop()
	r.Start("")
	r.WaitRun("long", 2, "interrupted")
	waitAlertsPending(r, 1)
}

func TestAlertForAMissedWindow(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(alertsToFile + scheduledJob("TZ=UTC "+dailyAt(time.Now().Add(-time.Hour)), ""))
	downSince(t, r, time.Now().Add(-2*time.Hour))
	r.Start("")
	waitAlert(r, "missed", "job")
}

func TestAlertsForAUsageLimitAndADeniedTool(t *testing.T) {
	r := stubRig(t, actor, "pi")
	r.PutOnPath("claude", `#!/bin/sh
echo '{"type":"result","subtype":"success","is_error":false,"permission_denials":[{"tool_use_id":"t1","tool_name":"Bash","tool_input":{"command":"canary"}}]}'`)
	r.Start(alertsToFile + agentJob("limited", "pi", `refuse '429 canary. Try again in 600s.'; exit 1`, "") + agentJob("fenced", "claude-code", "Go.", ""))
	r.OK("trigger", "limited")
	r.OK("trigger", "fenced")
	waitAlert(r, "quota", "limited")
	waitAlert(r, "denied", "fenced")
	if alerts := fmt.Sprint(alertsSoFar(r)); strings.Contains(alerts, "canary") || strings.Contains(alerts, "failed") {
		t.Errorf("the alerts are %s", alerts)
	}
}

func TestStallTimeoutCountsTranscriptActivity(t *testing.T) {
	r := stubRig(t, actor, "pi")
	r.Start(agentJob("quiet", "pi", `for i in 1 2 3 4 5 6 7 8 9 10; do call 0; sleep 0.5; done; exec probe hang`, `stall_timeout = "4s"`))
	r.OK("trigger", "quiet")
	if run := r.WaitRun("quiet", 1, "timed_out"); run.Reason != "stalled" || usageOf(t, run).ModelCalls != 10 {
		t.Errorf("the record is %+v, with the usage %+v", run, run.Usage)
	}
}

func TestStallTimeoutStopsOnlyASilentRunAcrossAControllerKill(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const stall = `stall_timeout = "3s"`
	r.Start(alertsToFile + manualJob("chatty", "tick=50ms", stall) + manualJob("silent", "print=hello record=silent hang", stall))
	r.OK("trigger", "chatty")
	r.WaitRun("chatty", 1, "running")
	r.OK("trigger", "silent")
	pid := r.Probes("silent", 1)[0].PID
	r.KillController()
	if run := r.WaitRun("silent", 1, "timed_out"); run.Reason != "stalled" || run.EndedAt.Sub(run.StartedAt) < 3*time.Second || rig.Alive(pid) {
		t.Errorf("the record is %+v", run)
	}
	waitAlert(r, "stalled", "silent")
	r.WaitRun("chatty", 1, "running")
}
