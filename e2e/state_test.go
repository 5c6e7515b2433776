package e2e

import (
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// Each release leaves a state directory in testdata/state, which every later one must open:
//
//	go test ./e2e -run TestWriteStateFixture -args -release 0.2.0
var release = flag.String("release", "", "write testdata/state/`VERSION` with this build")

const (
	stateFixtures = "testdata/state"
	// homeMark stands for the home directory in a fixture's text files.
	homeMark    = "@HOME@"
	stateConfig = `
[webhook.forge]
verify = "github"
secret = "${SECRET}"
env_file = "~/hook.env"

[harness.up]
harness = "command"
argv = ["probe", "hang"]
enabled = true

[harness.stopped]
harness = "command"
argv = ["probe", "hang"]
enabled = true

[harness.job]
harness = "command"
argv = ["probe", "print=number {{event.number?}}", "need=pass"]
triggers = ["webhook.forge"]
`
)

// copyState copies a state directory, with from replaced by to in all but the database.
func copyState(r *rig.Rig, source, dest, from, to string) {
	r.Check(fs.WalkDir(os.DirFS(source), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || path == "daemon.log" || path == "socket-path" || path == "roster" {
			return err
		}
		content := r.Read(filepath.Join(source, path))
		if path != "runs.db" {
			content = strings.ReplaceAll(content, from, to)
		}
		r.Write(filepath.Join(dest, path), content)
		return nil
	}))
}

func TestWriteStateFixture(t *testing.T) {
	if *release == "" {
		t.Skip("it writes a fixture only with -release")
	}
	r := rig.New(t)
	r.Write("hook.env", "SECRET=a-secret-for-tests\n")
	r.Write("shop/harness.toml", "[harness.web]\nharness = 'command'\nargv = ['probe', 'hang']\n")
	r.Write("event.json", `{"version": 1, "kind": "webhook", "source": "webhook.forge", "webhook": {"event": "issues", "body": {"number": 412}}}`)
	r.Start(stateConfig)
	r.OK("stop", "stopped")
	r.Run("trigger", "job", "--wait")
	r.Write("pass", "")
	r.OK("trigger", "job", "--wait", "--event", "event.json")
	r.OK("pause", "job")
	r.OK("trigger", "job", "--event", "event.json")
	r.Dir = r.Path("shop")
	r.OK("up")
	r.Stop()

	dest := filepath.Join(rig.Root(), "e2e", stateFixtures, *release)
	r.Check(os.RemoveAll(dest))
	copyState(r, r.State, filepath.Join(dest, "harness"), r.Home, homeMark)
	r.Write(filepath.Join(dest, "runs.json"), r.OK("runs", "--json"))
}

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob(filepath.Join(rig.Root(), "e2e", stateFixtures, "*"))
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			r := rig.New(t)
			copyState(r, filepath.Join(fixture, "harness"), r.State, homeMark, r.Home)
			r.Write("hook.env", "SECRET=a-secret-for-tests\n")
			r.Write("pass", "")
			// With both files broken, all that runs comes from the stored last good versions.
			r.Write("shop/harness.toml", "broken")
			r.Start("broken")

			var want, got []map[string]any
			r.Check(json.Unmarshal([]byte(r.Read(filepath.Join(fixture, "runs.json"))), &want))
			if r.JSON(&got, "runs"); len(got) != len(want) || len(want) != 3 {
				t.Fatalf("it has the runs %v, want %v", got, want)
			}
			for i := range want {
				for field, value := range want[i] {
					if !reflect.DeepEqual(got[i][field], value) {
						t.Errorf("run %v has %s = %v, want %v", want[i]["run_id"], field, got[i][field], value)
					}
				}
			}
			r.WaitState("up", "running")
			r.WaitState("shop/web", "running")
			if stopped, job := r.Get("stopped"), r.Get("job"); stopped.State != "stopped" || !job.Paused || job.Queued != 1 {
				t.Errorf("the orders or the queue are lost: %+v, %+v", stopped, job)
			}
			r.OK("resume", "job")
			r.WaitRun("job", 3, "success")
			for _, id := range []string{"2", "3"} {
				if log := r.OK("logs", "job", "--run", id); log != "number 412\n" {
					t.Errorf("run %s printed %q", id, log)
				}
			}
			r.OK("trigger", "job")
			r.WaitRun("job", 4, "success")
			r.OK("trigger", "job", "--event", filepath.Join(fixture, "harness/jobs/job/2.event.json"))
			r.OK("retry", "job", "2")
			for _, id := range []int{5, 6} {
				r.WaitRun("job", id, "success")
				if log := r.OK("logs", "job", "--run", strconv.Itoa(id)); log != "number 412\n" {
					t.Errorf("run %d, of a stored event, printed %q", id, log)
				}
			}
			if usage := r.OK("usage", "--days", "36500", "--json"); !strings.Contains(usage, want[0]["queued_at"].(string)[:len("2006-01-02")]) {
				t.Errorf("the usage of its day is lost: %s", usage)
			}
		})
	}
}

// TestEventsAndAlertsThatTheFirstReleaseStillHeldAreTakenOver kills 0.1.0 while its journal and its outbox are in use.
func TestEventsAndAlertsThatTheFirstReleaseStillHeldAreTakenOver(t *testing.T) {
	t.Parallel()
	old := rig.FirstRelease(t)
	r := newEventRig(t)
	// The notifier fails until the gate exists.
	r.Save(faultHook + strings.Replace(alertsToFile, `"stdin"`, `"need=$HOME/gate", "stdin"`, 1) + notingJob("job", "") + manualJob("broken", "exit=3", ""))
	if res := installBinary(r.Rig, old, "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	r.Run("trigger", "broken", "--wait")
	r.WaitFile(r.State+"/outbox.json", "exited with code 3")
	// With a file in the place of the job's directory, events cannot leave the journal.
	obstacle := r.Write(r.State+"/jobs/job", "")
	events := eventIDs(1, 5)
	r.queue("job", events)
	r.KillKeeper()
	r.Check(os.Remove(obstacle))
	if journals := r.Read(r.State+"/incoming/journal-0") + r.Read(r.State+"/incoming/journal-1"); strings.Count(journals, "v1 job ") != 5 {
		t.Fatalf("the journal holds %q", journals)
	}

	r.Write("gate", "")
	r.Start("")
	waitAlert(r.Rig, "failed", "broken")
	if reply := r.post("e1"); reply.Decision != "duplicate" {
		t.Errorf("a redelivery got %+v", reply)
	}
	r.OK("resume", "job")
	r.wantRan("job", events...)
	if r.Exists(r.State+"/incoming") || r.Exists(r.State+"/outbox.json") || len(alertsSoFar(r.Rig)) != 1 {
		t.Errorf("the old stores are still there, or the alerts are %+v", alertsSoFar(r.Rig))
	}
}
