package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"harness/e2e/rig"
)

// blockedOnFUSE counts the threads of a process that wait for a FUSE server.
func blockedOnFUSE(pid int) (n int) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/wchan", pid))
	for _, path := range threads {
		if wchan, _ := os.ReadFile(path); strings.Contains(string(wchan), "fuse") {
			n++
		}
	}
	return n
}

func TestConfigOnADeadMountStallsNothingElse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("dead/env", "COLOUR=red\n")
	r.Write("dead/shop/harness.toml", serving("shop", ""))
	r.Write("dead/linked.toml", serving("linked", ""))
	r.Write(filepath.Join(r.DropIns, "env.toml"), serving("painted", "")+"env_file = \"~/dead/env\"\n")
	r.Check(os.Symlink(r.Path("dead/linked.toml"), filepath.Join(r.DropIns, "linked.toml")))
	r.Start(serving("web", "1"))
	r.Dir = r.Path("dead/shop")
	r.OK("up")
	r.OK("stop", "shop") // its workdir is on the mount
	r.Dir = r.Home
	wantStarts(t, r, "web", "1")
	r.Probes("painted.starts", 1)
	r.Stop()

	r.StartWithDeadMount(t, "dead", "")
	wantStarts(t, r, "web", "1", "1")
	r.WaitState("linked", "running")
	if got := r.Probes("painted.starts", 2)[1].Env["COLOUR"]; got != "red" {
		t.Errorf("with its env file out of reach it has %q", got)
	}
	for _, problem := range waitConfigErrors(r, 3) {
		if !strings.Contains(problem.Message, "does not answer") {
			t.Errorf("the error is %+v", problem)
		}
	}

	r.Write(filepath.Join(r.DropIns, "new.toml"), "[harness.ask]\nharness = \"codex\"\nprompt_file = \"~/dead/ask.md\"\n")
	r.Save(serving("web", "2"))
	wantStarts(t, r, "web", "1", "1", "2")
	waitConfigErrors(r, 4)
	blocked := blockedOnFUSE(r.Daemon().ControllerPID)
	for range 5 {
		wantSaid(t, r.Run("reload"), 1, "does not answer")
	}
	if now := blockedOnFUSE(r.Daemon().ControllerPID); now > blocked {
		t.Errorf("the blocked threads grew from %d to %d", blocked, now)
	}
	r.OK("down", "shop")
	r.OK("daemon", "restart")
	wantStarts(t, r, "web", "1", "1", "2")
	r.Stop()
}
