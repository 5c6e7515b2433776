package e2e

import (
	"bufio"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"harness/e2e/rig"
)

var hookedJob = commandTable("hooked", `triggers = ["webhook.in"]`, "true")

// deliverAtOnce sends deliveries concurrently, and returns how many were accepted.
func deliverAtOnce(listener, prefix string, n int) int {
	accepted := make(chan struct{}, n)
	var senders sync.WaitGroup
	for i := range n {
		senders.Go(func() {
			if reply, _ := postFaultHook(listener, fmt.Sprint(prefix, i)); reply.Decision == "fired" {
				accepted <- struct{}{}
			}
		})
	}
	senders.Wait()
	return len(accepted)
}

func TestUnreadStderrCostsOnlyLogLines(t *testing.T) {
	t.Parallel()
	r := faultRig(t)
	r.Save(faultHook + hookedJob + commandTable("batch", `triggers = ["manual"]`+"\nmax_queue = 2000", "true"))
	stderr, daemonEnd, err := os.Pipe()
	r.Check(err)
	defer stderr.Close()
	// The pipe is full from the start, so the first line of either process blocks.
	size, err := unix.FcntlInt(daemonEnd.Fd(), unix.F_GETPIPE_SZ, 0)
	r.Check(err)
	_, err = daemonEnd.WriteString(strings.Repeat("\n", size))
	r.Check(err)
	daemon := r.Command("daemon")
	daemon.Stderr = daemonEnd
	r.Check(daemon.Start())
	daemonEnd.Close()
	listener := r.Listener("webhook")

	r.KillController()
	const runs = 700 // each logs two lines, and together more than can wait
	for range runs {
		r.API("POST", "/v1/harnesses/batch/trigger", "")
	}
	r.WaitRun("batch", runs, "success")
	if deliverAtOnce(listener, "d", 1) != 1 {
		t.Error("a delivery was refused")
	}

	r.Check(stderr.SetReadDeadline(time.Now().Add(rig.Patience)))
	lines := bufio.NewScanner(stderr)
	for !strings.Contains(lines.Text(), "dropped log lines") {
		if !lines.Scan() {
			t.Fatalf("the log does not tell of the dropped lines: %v", lines.Err())
		}
	}
	// Unread again, it must not hold up the stop either.
	for range runs {
		r.API("POST", "/v1/harnesses/batch/trigger", "")
	}
	r.WaitRun("batch", 2*runs, "success")
	r.Stop()
	r.Check(daemon.Wait())
}

func TestDescriptorLimitRefusesSpawnsAndKeepsAnswering(t *testing.T) {
	t.Parallel()
	r := faultRig(t)
	config := faultHook + hookedJob
	for i := range 140 {
		config += residentTable(fmt.Sprint("r", i), "", "sh", "-c", "echo up; exec sleep 600")
	}
	r.Save(config)
	if res := r.Exec(r.Program("sh", "-c", "ulimit -n 256 && exec harness daemon --detach")); res.Code != 0 {
		t.Fatal(res)
	}
	r.Eventually("a refusal that names the fix", func() bool { return strings.Contains(r.OK("list", "--json"), "ulimit -n") })
	running := func() (pids []int) {
		for _, h := range r.List() {
			if h.PID != 0 {
				pids = append(pids, h.PID)
			}
		}
		return pids
	}
	before := running()
	if len(before) < 50 {
		t.Errorf("only %d residents run", len(before))
	}
	if accepted := deliverAtOnce(r.Listener("webhook"), "d", 10); accepted != 10 {
		t.Errorf("%d of 10 deliveries were accepted", accepted)
	}
	r.OK("daemon", "restart")
	after := running()
	if slices.ContainsFunc(before, func(pid int) bool { return !slices.Contains(after, pid) }) {
		t.Errorf("of %v, these run: %v", before, after)
	}
}

func TestProcessesGetTheSoftDescriptorLimitThatTheDaemonWasGiven(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Save(residentTable("web", "", "sh", "-c", "ulimit -n > limit; exec sleep 600"))
	if res := r.Exec(r.Program("sh", "-c", "ulimit -S -n 200 && exec harness daemon --detach")); res.Code != 0 {
		t.Fatal(res)
	}
	if limit := r.WaitFile("limit", "\n"); limit != "200\n" {
		t.Errorf("its limit is %s", limit)
	}
}

func TestProcessLimitCostsNoResident(t *testing.T) {
	t.Parallel()
	const limit = "--nproc=240"
	// The inner shell exits when it cannot fork, and what it started stays.
	const forkMany = `echo $$ > hog.pid; sh -c 'for i in $(seq 300); do sleep 600 & done'; : > full; exec sleep 600`
	for name, c := range map[string]struct {
		argv            []string
		controllerLasts bool
	}{
		"a run forks up to its limit":       {[]string{"sh", "-c", forkMany}, true},
		"a run takes the daemon's part too": {[]string{"prlimit", limit, "sh", "-c", forkMany}, false},
	} {
		t.Run(name, func(t *testing.T) {
			prlimit := rig.Need(t, "prlimit")
			r := faultRig(t)
			r.Save(faultHook + hookedJob + "max_parallel = 8\n" + residentTable("web", "", "sleep", "600") +
				commandTable("hog", `triggers = ["manual"]`, c.argv...))
			startAsOwnUser(t, r, r.Program(prlimit, limit, "harness", "daemon", "--detach"))
			web := r.WaitState("web", "running").PID
			before := r.Daemon()
			listener := r.Listener("webhook")
			r.OK("trigger", "hog")
			r.WaitFile("full", "")

			accepted := make(chan int, 1)
			go func() { accepted <- deliverAtOnce(listener, "d", 60) }()
			if c.controllerLasts {
				if n := <-accepted; n != 60 {
					t.Errorf("%d of 60 deliveries were accepted", n)
				}
			} else {
				time.Sleep(3 * time.Second) // if the controller dies, no other can start until the run ends
			}
			r.Check(syscall.Kill(-pidIn(r, "hog.pid"), syscall.SIGKILL))

			after := r.WaitDaemon("an answer", func(rig.Daemon) bool { return true })
			replaced := after.ControllerPID != before.ControllerPID
			if after.KeeperPID != before.KeeperPID || r.Get("web").PID != web || c.controllerLasts && replaced {
				t.Errorf("%+v became %+v, and the resident %+v", before, after, r.Get("web"))
			}
			if replaced {
				r.Check(os.Truncate(filepath.Join(r.State, "daemon.log"), 0)) // clean-up would take its abort for a bug
			}
		})
	}
}

// startAsOwnUser runs a command that starts the daemon, such that its processes are counted apart from all others.
func startAsOwnUser(t *testing.T, r *rig.Rig, cmd *exec.Cmd) {
	if os.Getuid() == 0 {
		// The limit does not apply to root.
		uid := 1<<24 + os.Getpid()
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
		err := filepath.WalkDir(filepath.Dir(r.Home), func(path string, _ fs.DirEntry, _ error) error {
			return os.Chown(path, uid, uid)
		})
		if err != nil {
			t.Skipf("needs a user id of its own: %v", err)
		}
	} else {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
		}
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Skipf("needs a user or a user namespace of its own: %v", err)
	}
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// The scripts' interpreter is on the mount, where only the exec itself would look.
func TestExecOnADeadMountHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	stuck := r.Write("stuck", "#!"+r.Path("mnt/sh")+"\n")
	// The large argument makes the keeper collect garbage, which a blocked vfork would not let finish.
	config := commandTable("job", `triggers = ["manual"]`, "true", strings.Repeat("x", 100_000))
	for i := range 3 {
		config += commandTable(fmt.Sprint("stuck", i), "", stuck)
	}
	r.StartWithDeadMount(t, "mnt", config+residentTable("web", "", "probe", "hang"))
	web := r.WaitState("web", "running").PID
	block := func(name string) {
		r.API(http.MethodPost, "/v1/harnesses/"+name+"/start", `{"no_wait": true}`)
		r.WaitState(name, "starting")
	}

	block("stuck0")
	for id := 1; id <= 20; id++ {
		r.OK("trigger", "job")
		r.WaitRun("job", id, "success")
	}
	r.Wait("stuck0", "the reason", func(h rig.Harness) bool { return h.LastExit != nil && strings.Contains(h.LastExit.Error, "mounts") })

	block("stuck1")
	r.OK("daemon", "restart")
	r.KillController()
	if r.Get("web").PID != web {
		t.Errorf("the resident has changed: %+v", r.Get("web"))
	}
	block("stuck2")
	r.Stop()
}

func TestHealthCheckOnADeadMountFailsAndHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	check := r.Write("check", "#!"+r.Path("mnt/sh")+"\n")
	health := fmt.Sprintf(`health = { argv = [%q], interval = "1s", timeout = "1s" }`, check)
	r.StartWithDeadMount(t, "mnt", residentTable("web", health, "probe", "hang"))
	controller := r.Daemon().ControllerPID
	r.Eventually("the check to fail", func() bool { return strings.Contains(r.OK("describe", "web", "--json"), "no answer") })
	if r.Daemon().ControllerPID != controller {
		t.Error("the controller was replaced")
	}
	r.OK("daemon", "restart")
	r.Stop()
}
