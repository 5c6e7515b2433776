package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// eachWayToSave runs a test once with saves that rename and once with saves that write in place.
func eachWayToSave(t *testing.T, test func(t *testing.T, r *rig.Rig, save func(text string))) {
	t.Run("renamed", func(t *testing.T) {
		t.Parallel()
		r := faultRig(t)
		test(t, r, r.Save)
	})
	t.Run("in place", func(t *testing.T) {
		t.Parallel()
		r := faultRig(t)
		test(t, r, func(text string) { r.Check(os.WriteFile(r.Config, []byte(text), 0o600)) })
	})
}

func waitConfigErrors(r *rig.Rig, n int) []rig.Problem {
	return r.WaitDaemon(fmt.Sprint(n, " config errors"), func(d rig.Daemon) bool { return len(d.ConfigErrors) == n }).ConfigErrors
}

func TestARenamedJobFiresUnderOneNameAtATime(t *testing.T) {
	t.Parallel()
	eachWayToSave(t, func(t *testing.T, r *rig.Rig, save func(string)) {
		config := func(name string) string { return faultHook + commandTable(name, `triggers = ["webhook.in"]`, "probe") }
		r.Start(config("old"))
		listener := r.Listener("webhook")
		save(config("new"))
		sent := 0
		r.Eventually("a run of the new job", func() bool {
			sent++
			reply, err := postFaultHook(listener, fmt.Sprint(sent))
			if err != nil || len(reply.Firings) != 1 {
				t.Fatalf("delivery %d: %+v, %v", sent, reply, err)
			}
			return r.Run("describe", "new").Code == 0 && len(r.Runs("new")) > 0
		})
	})
}

func TestATypoLeavesTheSaveBeforeItInForce(t *testing.T) {
	t.Parallel()
	eachWayToSave(t, func(t *testing.T, r *rig.Rig, save func(string)) {
		r.Start(serving("a", ""))
		a := r.WaitState("a", "running")
		save(serving("b", ""))
		caughtUp(r, "marker")
		save(serving("b", "") + "enabeld = true\n")
		waitConfigErrors(r, 1)
		r.Eventually("a to stop", func() bool { return !rig.Alive(a.PID) })
		b := r.WaitState("b", "running")
		r.KillController()
		if after := r.Get("b"); after.PID != b.PID || len(r.Daemon().ConfigErrors) != 1 {
			t.Errorf("b went from %+v to %+v", b, after)
		}
	})
}

func TestARemovalThatIsRenamedIntoPlaceAppliesBeforeTheNextSave(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("web", "") + serving("db", ""))
	db := r.WaitState("db", "running")
	r.Save(serving("web", ""))
	caughtUp(r, "marker")
	// Had the removal been held back, this would cancel it.
	r.Save(serving("web", "") + serving("db", ""))
	r.Wait("db", "a new process", func(h rig.Harness) bool { return h.PID != 0 && h.PID != db.PID })
	wantStarts(t, r, "web", "")
}

func TestAFileThatIsWrittenInSeveralStepsStopsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("web", "1") + serving("db", "same"))
	wantStarts(t, r, "web", "1")
	wantStarts(t, r, "db", "same")
	r.Check(os.Remove(r.Config))
	for i, text := range []string{"", serving("web", "2"), serving("web", "2") + serving("db", "same")} {
		r.Check(os.WriteFile(r.Config, []byte(text), 0o600))
		caughtUp(r, fmt.Sprint("marker", i))
	}
	wantStarts(t, r, "web", "1", "2")
	wantStarts(t, r, "db", "same")
}

func TestWithoutWatchConfigANewControllerAppliesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const off, withEnv = "[daemon]\nwatch_config = false\n", "env_file = \"~/env\"\n"
	r.Write("env", "COLOUR=red\n")
	removed := r.Write(filepath.Join(r.DropIns, "removed.toml"), serving("removed", ""))
	r.Start(off + serving("edited", "1") + serving("painted", "") + withEnv)
	names := []string{"edited", "painted", "removed"}
	before := map[string]rig.Harness{}
	for _, name := range names {
		before[name] = r.WaitState(name, "running")
	}

	r.Save(off + serving("edited", "2") + serving("painted", "") + withEnv)
	r.Write("env", "COLOUR=blue\n")
	r.Write(filepath.Join(r.DropIns, "added.toml"), serving("added", ""))
	r.Check(os.Remove(removed))
	for _, event := range []func(){
		r.KillController,
		func() { r.OK("daemon", "restart") },
		func() { r.OK("run", "--name", "pad", "--detach", "probe", "hang") },
	} {
		event()
		wantSaid(t, r.Run("diff"), 0, "would restart edited", "would restart painted", "would stop removed", "would start added")
		for _, name := range names {
			if now := r.Get(name); now.PID != before[name].PID || now.Generation != before[name].Generation {
				t.Fatalf("%s went from %+v to %+v", name, before[name], now)
			}
		}
	}

	r.Stop()
	r.Start("")
	wantStarts(t, r, "edited", "1", "2")
	r.WaitState("added", "running")
}

func TestAnEnvFileHasALastGoodVersion(t *testing.T) {
	t.Parallel()
	r := faultRig(t)
	const good = "COLOUR=a-secret-shade\n"
	r.Write("job.env", good)
	job := func(keys string) string {
		return faultHook + commandTable("job", "triggers = [\"webhook.in\"]\n"+keys, "probe", "record=$HOME/job.starts")
	}
	r.Start(job(`env_file = "~/job.env"`))
	runs := 0
	deliver := func(want string) {
		t.Helper()
		runs++
		if reply, err := postFaultHook(r.Listener("webhook"), fmt.Sprint(runs)); err != nil || len(reply.Firings) != 1 {
			t.Fatalf("delivery %d: %+v, %v", runs, reply, err)
		}
		r.WaitRun("job", runs, "success")
		if got := r.Probes("job.starts", runs)[runs-1].Env["COLOUR"]; got != want {
			t.Fatalf("run %d has %q, want %q", runs, got, want)
		}
	}
	copiesWithIt := func() (n int) {
		files, _ := filepath.Glob(filepath.Join(r.State, "last-good", "*.toml"))
		for _, file := range files {
			if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("%s: %v, %v", file, info, err)
			}
			n += strings.Count(r.Read(file), base64.StdEncoding.EncodeToString([]byte(good)))
		}
		return n
	}

	r.Write("job.env", "COLOUR=\"unclosed\n")
	if problem := waitConfigErrors(r, 1)[0]; !strings.Contains(problem.Message, "job.env:1:") {
		t.Errorf("the error is %+v", problem)
	}
	deliver("a-secret-shade")
	r.KillController()
	deliver("a-secret-shade")
	r.Stop()
	r.Check(os.Remove(r.Path("job.env")))
	r.Check(os.Remove(r.Path("hook.env")))
	r.Start("")
	waitConfigErrors(r, 2)
	deliver("a-secret-shade")
	if copiesWithIt() != 1 {
		t.Error("the last good env file is not in one copy")
	}

	r.Write("hook.env", "TOKEN="+faultHookToken+"\n")
	r.Save(job(""))
	waitConfigErrors(r, 0)
	deliver("")
	if copiesWithIt() != 0 {
		t.Error("an env file that nothing names is still kept")
	}
}

func TestDeletedLastGoodCopiesAreWrittenAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start(serving("web", "good"))
	wantStarts(t, r, "web", "good")
	r.Save("broken")
	waitConfigErrors(r, 1)
	deleteCopies := func() { r.Check(os.RemoveAll(filepath.Join(r.State, "last-good"))) }

	deleteCopies()
	r.OK("daemon", "restart")
	r.WaitState("web", "running")
	deleteCopies()
	caughtUp(r, "marker")
	r.KillController()
	r.WaitState("web", "running")
	wantStarts(t, r, "web", "good")
}

func TestAControllerThatFindsNoCopiesLoadsTheFiles(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Start("[daemon]\nwatch_config = false\n" + serving("web", ""))
	before := r.WaitState("web", "running")
	r.Check(os.RemoveAll(filepath.Join(r.State, "last-good")))
	r.KillController()
	if after := r.WaitState("web", "running"); after.PID != before.PID {
		t.Errorf("web went from %+v to %+v", before, after)
	}
}
