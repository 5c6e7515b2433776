package e2e

import (
	"fmt"
	"testing"
	"time"

	"harness/e2e/rig"
)

// hoursFromNow is a daily window that opens and closes so many hours from now.
func hoursFromNow(from, to int) string {
	now := time.Now().UTC()
	return fmt.Sprintf("operating_hours = \"TZ=UTC %s-%s\"\n", now.Add(time.Duration(from)*time.Hour).Format("15:04"), now.Add(time.Duration(to)*time.Hour).Format("15:04"))
}

func TestOperatingHoursOfAResident(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const resident = `
[harness.web]
harness = "command"
argv = ["probe", "record=seen", "hang"]
enabled = true
`
	r.Start(resident + hoursFromNow(2, 3))
	if h := r.WaitState("web", "off-hours"); r.Exists("seen") || h.Note == "" || time.Until(h.WaitingUntil).Round(time.Hour) != 2*time.Hour {
		t.Fatalf("outside its hours it is %+v", h)
	}

	r.Save(resident + hoursFromNow(-1, 1))
	pid := r.WaitState("web", "running").PID
	r.Save(resident + hoursFromNow(2, 3))
	r.WaitState("web", "off-hours")
	if rig.Alive(pid) {
		t.Error("it outlived its hours")
	}

	r.OK("start", "web")
	pid = r.WaitState("web", "running").PID
	r.KillController()
	if h := r.Get("web"); h.State != "running" || h.PID != pid {
		t.Errorf("a start outside its hours did not survive the controller: %+v", h)
	}
	r.OK("start", "web", "--for", "1s")
	r.WaitState("web", "off-hours")
}

func TestOperatingHoursLetAnAgentFinish(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	config := func(hours, timeout string) string {
		const agent = "harness = 'command'\nargv = ['probe', 'hang']\ntranscripts = 'claude-code'\nenabled = true\n"
		return "[harness.patient]\n" + agent + hours + "hours_shutdown_timeout = '" + timeout + "'\n[harness.abrupt]\n" + agent + hours + "hours_shutdown = 'immediate'\n"
	}
	r.Start(config(hoursFromNow(-1, 1), "1h"))
	pid := r.WaitState("patient", "running").PID
	r.WaitState("abrupt", "running")

	closed := hoursFromNow(2, 3)
	r.Save(config(closed, "1h"))
	r.WaitState("abrupt", "off-hours")
	if h := r.Get("patient"); h.PID != pid || h.State != "running" {
		t.Errorf("an agent that has not been quiet for two minutes is %+v", h)
	}
	r.Save(config(closed, "1s"))
	r.WaitState("patient", "off-hours")
}

func TestOperatingHoursHoldAJobsEvents(t *testing.T) {
	t.Parallel()
	f := newForge(t, "gitea")
	r := f.Rig
	job := forgeConfig("gitea") + `
[harness.deploy]
harness = "command"
argv = ["probe", "record=seen", "--", "{{run.trigger}}"]
triggers = ["webhook.ci"]
`
	f.start(job + hoursFromNow(2, 3))
	f.fire("pull_request", giteaPull)
	r.KillController()
	r.OK("trigger", "deploy", "--wait")
	wantArgv(t, recordedArgs(r, "seen"), "manual")
	if h := r.Get("deploy"); h.Queued != 1 {
		t.Fatalf("the event is not waiting: %+v", h)
	}
	r.Save(job + hoursFromNow(-1, 1))
	r.WaitRun("deploy", 1, "success")
}
