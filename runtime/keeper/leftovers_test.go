package keeper

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
)

// session starts a script as an earlier keeper would have. It prints the pid of its one descendant, or its own.
func session(t *testing.T, script string, env ...string) (leader Identity, printed int, cmd *exec.Cmd) {
	cmd = exec.Command("sh", "-c", "trap '' TERM HUP; "+script)
	cmd.Env, cmd.SysProcAttr = append([]string{"PATH=" + os.Getenv("PATH")}, env...), &syscall.SysProcAttr{Setsid: true}
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	leader = identify(cmd.Process.Pid)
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
	return leader, printed, cmd
}

func runs(pid int) bool {
	return identify(pid).runs()
}

func TestLeftoversAreEndedAndNoStranger(t *testing.T) {
	const parent, leaver = "sleep 300 & echo $!; wait", "sleep 300 & echo $!"
	unsaved := rand.Text()
	orphaned := rand.Text()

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

	removed, removedChild, _ := session(t, parent)

	path := filepath.Join(t.TempDir(), "roster")
	open := func() *roster {
		r, err := openRoster(path, logr.Discard())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { r.file.Close() })
		return r
	}
	r := open()
	tended, _, _ := session(t, parent)
	r.record(r.allocate(), rosterEntry{Token: "its keeper lives", Identity: tended})
	r.self = dead
	// Tokens are random, because any process on the machine that carries one is ended, those of other tests too.
	identities := map[string]Identity{unsaved: {}, orphaned: dead}
	for _, identity := range []Identity{known, reused, rebooted, gone, removed} {
		identities[rand.Text()] = identity
	}
	for token, identity := range identities {
		slot := r.allocate()
		r.record(slot, rosterEntry{Token: token, Identity: identity, Grace: 20 * time.Millisecond})
		if identity == removed {
			r.remove(slot)
		}
	}
	open()
	if data, _ := os.ReadFile(path); len(bytes.TrimSpace(data)) > 0 {
		t.Errorf("the roster still holds %q", bytes.Fields(data))
	}
	for i, pid := range []int{known.PID, knownChild, marked.PID, markedChild, orphan} {
		if runs(pid) {
			t.Errorf("leftover %d survived", i)
		}
	}
	for i, pid := range []int{reused.PID, reusedChild, rebooted.PID, rebootedChild, strangersOrphan, removedChild, tended.PID} {
		if !runs(pid) {
			t.Errorf("stranger %d was ended", i)
		}
	}
}

func TestDescendantsAndTheWholeTableShowTheSameTree(t *testing.T) {
	leader, child, _ := session(t, "sleep 300 & echo $!; wait")
	entries, err := listProcesses()
	if err != nil {
		t.Fatal(err)
	}
	for name, view := range map[string]*processTable{"descendants": descendants(func(int) bool { return false }), "listProcesses": newProcessTable(entries)} {
		family := view.tree([]processInfo{{pid: leader.PID, start: leader.Start}})
		if len(family) != 2 || family[1].pid != child || family[1].session != leader.PID {
			t.Errorf("%s: %+v", name, family)
		}
	}
}
