package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/e2e/rig"
)

// outlivesKeeper is a resident that only the roster lets the next daemon end.
var outlivesKeeper = residentTable("web", `stop_grace = "200ms"`, "probe", "ignore", "record=webs", "hang")

func TestSecondDaemonIsRefusedWhenTheStateDirectoryHasGone(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*rig.Rig) error{
		"deleted":                 func(r *rig.Rig) error { return os.RemoveAll(r.State) },
		"deleted with its parent": func(r *rig.Rig) error { return os.RemoveAll(r.Path(".local")) },
		"moved":                   func(r *rig.Rig) error { return os.Rename(r.State, r.Path("moved")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startedWith(t, outlivesKeeper)
			web := r.Probes("webs", 1)[0].PID
			// Stopped, the controller cannot notice the loss before the second daemon tries.
			controller := r.Daemon().ControllerPID
			r.Check(syscall.Kill(controller, syscall.SIGSTOP))
			r.Eventually("the controller to stand still", func() bool { return allThreadsStopped(controller) })
			r.Check(remove(r))
			r.Check(os.Remove(r.Socket))
			wantSecondDaemonRefused(t, r)

			r.Check(syscall.Kill(controller, syscall.SIGKILL))
			r.Wait("web", "the same process", func(h rig.Harness) bool { return h.PID == web })
			r.WaitFile(filepath.Join(r.State, "socket-path"), r.Socket)
			r.WaitFile(filepath.Join(r.State, "daemon.log"), "ready")
			lock, err := os.Open(filepath.Join(r.State, "daemon.lock"))
			r.Check(err)
			defer lock.Close()
			if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
				t.Fatal("the keeper has not locked the new file")
			}

			r.KillKeeper()
			r.Start("")
			if rig.Alive(web) {
				t.Error("the roster was not written again, so two copies run")
			}
		})
	}
}

func TestSecondDaemonIsRefusedBesideTheFirstReleaseWithoutItsLockFile(t *testing.T) {
	t.Parallel()
	old := rig.FirstRelease(t)
	r := rig.New(t)
	if res := installBinary(r, old, "daemon", "--detach"); res.Code != 0 {
		t.Fatal(res)
	}
	r.Check(os.Remove(filepath.Join(r.State, "daemon.lock")))
	wantSecondDaemonRefused(t, r)
}

func wantSecondDaemonRefused(t *testing.T, r *rig.Rig) {
	t.Helper()
	res := r.Run("daemon", "--detach")
	if res.Code != 1 || !strings.Contains(res.Stderr, "already running") {
		t.Fatalf("a second daemon: %v", res)
	}
}

func TestKeeperStopsWhenAnotherDaemonHasTakenItsLockFile(t *testing.T) {
	t.Parallel()
	r := startedWith(t, outlivesKeeper)
	web := r.Probes("webs", 1)[0].PID
	d := r.Daemon()
	// A daemon of 0.1.0, or any on macOS, would take the file like this.
	taken, err := os.Create(filepath.Join(r.State, "taken"))
	r.Check(err)
	defer taken.Close()
	r.Check(syscall.Flock(int(taken.Fd()), syscall.LOCK_EX))
	r.Check(os.Rename(taken.Name(), filepath.Join(r.State, "daemon.lock")))

	r.Check(syscall.Kill(d.ControllerPID, syscall.SIGKILL))
	r.Eventually("the first daemon to stop", func() bool { return !slices.ContainsFunc([]int{d.KeeperPID, web}, rig.Alive) })
}

func TestAnotherUserCannotPoseAsTheKeeper(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("needs root, to run a process as another user")
	}
	r := rig.New(t)
	lock, err := os.Open(r.Write(filepath.Join(r.State, "daemon.lock"), ""))
	r.Check(err)
	r.Check(os.Remove(lock.Name()))
	other := r.Program("sleep", "600")
	other.Dir = "/"
	other.ExtraFiles = []*os.File{lock}
	other.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	err = other.Start()
	lock.Close()
	if err != nil {
		t.Skipf("needs the right to change user: %v", err)
	}
	defer other.Wait()
	defer other.Process.Kill()
	// A child that another test has just forked holds this process's copy of the file for a moment.
	r.Eventually("the daemon to start", func() bool { return r.Run("daemon", "--detach").Code == 0 })
}
