package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
)

const (
	// daemonTimeout allows for a start that must first end the processes of a daemon that was killed.
	daemonTimeout = 2 * time.Minute
	pollInterval  = 2 * time.Millisecond
)

// detach starts the daemon in a session of its own and waits until it answers.
func (a *app) detach(ctx context.Context) (api.Daemon, error) {
	var none api.Daemon
	executable, err := places.Executable()
	if err != nil {
		return none, err
	}
	if err := os.MkdirAll(string(a.places.State), 0o700); err != nil {
		return none, fmt.Errorf(
			"cannot make the state directory: %w; set XDG_STATE_HOME to a place that you can write to", err)
	}
	log, err := os.OpenFile(a.places.State.DaemonLog(), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return none, err
	}
	defer log.Close()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return none, err
	}
	child := exec.Command(executable, "daemon", "--config", a.places.Config, "--socket", a.places.Socket)
	// From the root, the daemon keeps no directory in use.
	child.Dir = "/"
	child.Stdout = log
	child.Stderr = log
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		return none, err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		ended := child.Wait()
		output, _ := io.ReadAll(io.NewSectionReader(log, logStart, 16<<10))
		fail(fmt.Errorf("the daemon did not start: %s", finalError(string(output), ended)))
	}()
	timeout := time.AfterFunc(daemonTimeout, func() {
		fail(fmt.Errorf("the daemon (pid %d) does not answer yet; see %s", child.Process.Pid, log.Name()))
	})
	defer timeout.Stop()

	client := api.NewClient(a.places.Socket)
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		// Another daemon may answer, until ours has found the lock taken.
		if d, err := client.Daemon(ctx); err == nil && d.KeeperPID == child.Process.Pid {
			return d, nil
		}
	}
	return none, context.Cause(ctx)
}

// finalError picks out of a daemon's log the error that it ended with.
func finalError(log string, ended error) string {
	const prefix = "\nharness: "
	if i := strings.LastIndex("\n"+log, prefix); i >= 0 {
		return log[i+len(prefix)-1:]
	}
	return fmt.Sprintf("%v\n%s", cmp.Or(ended, errors.New("it was stopped")), log)
}

// alive reports whether a process exists and is no zombie.
// It stays a zombie where nothing reaps it, as in some containers.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// While other threads are still ending, they hold the process's files.
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return pid > 0 && syscall.Kill(pid, 0) == nil && (!bytes.Contains(stat, []byte(") Z ")) || len(threads) > 1)
}
