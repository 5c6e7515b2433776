package keeper

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// session starts a script as an earlier keeper would have. It prints the pid of its one descendant, or its own.
func session(t *testing.T, script string, env ...string) (leader Identity, printed int, cmd *exec.Cmd) {
	cmd = exec.Command("sh", "-c", "trap '' TERM HUP; "+script)
	cmd.Env, cmd.SysProcAttr = append(env, "PATH="+os.Getenv("PATH")), &syscall.SysProcAttr{Setsid: true}
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	e, _ := lookUp(cmd.Process.Pid)
	if _, err := fmt.Fscan(bufio.NewReader(out), &printed); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if runs(printed) {
			syscall.Kill(printed, syscall.SIGKILL)
		}
		cmd.Process.Kill()
		cmd.Wait()
	})
	return Identity{PID: e.pid, Start: e.start, Boot: bootID()}, printed, cmd
}

func runs(pid int) bool {
	e, ok := lookUp(pid)
	return ok && !e.zombie
}

func TestEndLeftoversEndsOursAndNoStranger(t *testing.T) {
	const parent, leaver = "sleep 300 & echo $!; wait", "sleep 300 & echo $!"
	unsaved, orphaned := rand.Text(), rand.Text()

	known, knownChild, _ := session(t, parent)
	marked, markedChild, _ := session(t, parent, tokenVariable+"="+unsaved)
	dead, orphan, cmd := session(t, leaver, tokenVariable+"="+orphaned)
	cmd.Wait()

	reused, reusedChild, _ := session(t, parent)
	reused.Start--
	rebooted, rebootedChild, _ := session(t, parent)
	rebooted.Boot = "another"
	gone, strangersOrphan, cmd := session(t, leaver, tokenVariable+"="+rand.Text())
	cmd.Wait()

	err := EndLeftovers([]Leftover{
		{"a", known}, {Token: unsaved}, {orphaned, dead}, {"b", reused}, {"c", rebooted}, {"d", gone},
	}, 20*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	for i, pid := range []int{known.PID, knownChild, marked.PID, markedChild, orphan} {
		if runs(pid) {
			t.Errorf("leftover %d survived", i)
		}
	}
	for i, pid := range []int{reused.PID, reusedChild, rebooted.PID, rebootedChild, strangersOrphan} {
		if !runs(pid) {
			t.Errorf("stranger %d was ended", i)
		}
	}
}

func TestGlanceAndCensusSeeTheSameFamily(t *testing.T) {
	leader, child, _ := session(t, "sleep 300 & echo $!; wait")
	entries, err := census()
	if err != nil {
		t.Fatal(err)
	}
	for name, view := range map[string]*table{"glance": glance(func(int) bool { return false }), "census": tableOf(entries)} {
		family := view.family([]entry{{pid: leader.PID, start: leader.Start}})
		if len(family) != 2 || family[1].pid != child || family[1].session != leader.PID {
			t.Errorf("%s: %+v", name, family)
		}
	}
}
