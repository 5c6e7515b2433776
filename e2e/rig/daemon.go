package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Start saves config, unless it is "", and starts the daemon. It returns once that answers.
func (r *Rig) Start(config string) {
	r.t.Helper()
	if config != "" {
		r.Save(config)
	}
	r.OK("daemon", "--detach")
}

// Stop stops the daemon and returns once it has gone.
func (r *Rig) Stop() {
	r.t.Helper()
	r.OK("daemon", "stop")
}

// DaemonLog returns what the daemon has logged.
func (r *Rig) DaemonLog() string {
	log, _ := os.ReadFile(filepath.Join(r.State, "daemon.log"))
	return string(log)
}

// KillController kills the controller and waits until another answers.
func (r *Rig) KillController() {
	r.t.Helper()
	pid := r.Daemon().ControllerPID
	r.Check(kill(pid, syscall.SIGKILL))
	r.Eventually("a new controller", func() bool {
		var d Daemon
		return r.query("/v1/daemon", &d) == nil && d.ControllerPID != pid
	})
}

// KillKeeper kills the keeper and waits until the controller has gone too.
func (r *Rig) KillKeeper() {
	r.t.Helper()
	d := r.Daemon()
	r.orphans = true
	r.Check(kill(d.KeeperPID, syscall.SIGKILL))
	r.Eventually("the daemon to go", func() bool { return !Alive(d.KeeperPID) && !Alive(d.ControllerPID) })
}

// kill refuses the numbers that stand for many processes.
func kill(pid int, sig syscall.Signal) error {
	if pid <= 1 {
		return fmt.Errorf("%d is not the pid of a child", pid)
	}
	return syscall.Kill(pid, sig)
}

// Alive reports whether a process exists and is no zombie.
func Alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// A process whose first thread has ended reads as a zombie while the others still hold its files.
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return kill(pid, 0) == nil && (!bytes.Contains(stat, []byte(") Z ")) || len(threads) > 1)
}

// close ends the daemon, and returns its log and what it did wrong.
func (r *Rig) close() (log string, err error) {
	var d Daemon
	if r.orphans && r.query("/v1/daemon", &d) != nil {
		_ = r.Command("daemon", "--detach").Run()
	}
	if r.query("/v1/daemon", &d) == nil && kill(d.KeeperPID, syscall.SIGTERM) == nil {
		if !poll(func() bool { return !Alive(d.KeeperPID) }) {
			err = errors.Join(errors.New("the daemon did not stop at SIGTERM"), kill(d.KeeperPID, syscall.SIGKILL))
		}
	}
	log = r.DaemonLog()
	if strings.Contains(log, "\ngoroutine ") {
		err = errors.Join(err, errors.New("the daemon panicked"))
	}
	reports, _ := filepath.Glob(filepath.Join(r.runtime, "race.*"))
	for _, path := range reports {
		report, _ := os.ReadFile(path)
		err = errors.Join(err, errors.New(string(report)))
	}
	return log[max(0, len(log)-16<<10):], err
}

// HTTP returns a client that sends every request, such as one for http://harness/v1/daemon, to the control socket.
func (r *Rig) HTTP() *http.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", r.Socket)
	}
	return &http.Client{Timeout: Patience, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

func (r *Rig) request(method, path, body string) (int, string, error) {
	req, err := http.NewRequest(method, "http://harness"+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	resp, err := r.HTTP().Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(reply), err
}

// API calls the control API and returns the reply, whatever its status.
func (r *Rig) API(method, path, body string) (status int, reply string) {
	r.t.Helper()
	status, reply, err := r.request(method, path, body)
	r.Check(err)
	return status, reply
}

func (r *Rig) query(path string, v any) error {
	status, reply, err := r.request(http.MethodGet, path, "")
	if err != nil {
		return err
	}
	if status != http.StatusOK {
		return fmt.Errorf("GET %s: %d %s", path, status, reply)
	}
	return json.Unmarshal([]byte(reply), v)
}

func get[V any](r *Rig, path string) (v V) {
	r.t.Helper()
	r.Check(r.query(path, &v))
	return v
}

// await asks for path until done accepts the reply. Errors, such as a 404 or a restart, only prolong the wait.
func await[V any](r *Rig, path, what string, done func(V) bool) (v V) {
	r.t.Helper()
	var err error
	if !poll(func() bool { v = *new(V); err = r.query(path, &v); return err == nil && done(v) }) {
		last, _ := json.Marshal(v)
		r.t.Fatalf("gave up waiting for %s; last error %v, last reply %s", what, err, last)
	}
	return v
}

func harnessPath(name string) string { return "/v1/harnesses/" + url.PathEscape(name) }

// Daemon returns the daemon's status.
func (r *Rig) Daemon() Daemon {
	r.t.Helper()
	return get[Daemon](r, "/v1/daemon")
}

// WaitDaemon waits until the daemon's status satisfies done.
func (r *Rig) WaitDaemon(what string, done func(Daemon) bool) Daemon {
	r.t.Helper()
	return await(r, "/v1/daemon", what, done)
}

// Listener waits for the "webhook" or "metrics" listener, and returns its URL. Configure port 0.
func (r *Rig) Listener(name string) (address string) {
	r.t.Helper()
	r.WaitDaemon("the "+name+" listener", func(d Daemon) bool {
		for _, l := range d.Listeners {
			if l.Name == name {
				address = l.URL
			}
		}
		return address != ""
	})
	return address
}

// List returns every harness.
func (r *Rig) List() []Harness {
	r.t.Helper()
	return get[[]Harness](r, "/v1/harnesses")
}

// Get returns one harness.
func (r *Rig) Get(name string) Harness {
	r.t.Helper()
	return get[Harness](r, harnessPath(name))
}

// Wait waits until a harness exists and satisfies done.
func (r *Rig) Wait(name, what string, done func(Harness) bool) Harness {
	r.t.Helper()
	return await(r, harnessPath(name), name+": "+what, done)
}

// WaitState waits until a harness is in a state.
func (r *Rig) WaitState(name, state string) Harness {
	r.t.Helper()
	return r.Wait(name, state, func(h Harness) bool { return h.State == state })
}

func runsPath(name string) string { return "/v1/runs?limit=1000000&harness=" + url.QueryEscape(name) }

// Runs returns the records of a harness, or of all when name is "", newest first.
func (r *Rig) Runs(name string) []Record {
	r.t.Helper()
	return get[[]Record](r, runsPath(name))
}

// WaitRuns waits until Runs satisfies done.
func (r *Rig) WaitRuns(name, what string, done func([]Record) bool) []Record {
	r.t.Helper()
	return await(r, runsPath(name), name+": "+what, done)
}

// WaitRun waits until a run has an outcome, and fails at once if it finishes with another.
func (r *Rig) WaitRun(name string, id int, outcome string) Record {
	r.t.Helper()
	what := fmt.Sprintf("run %d of %s to be %s", id, name, outcome)
	rec := await(r, fmt.Sprintf("%s/runs/%d", harnessPath(name), id), what, func(rec Record) bool {
		return rec.Outcome == outcome || rec.Finished()
	})
	if rec.Outcome != outcome {
		r.t.Fatalf("wanted %s, got %+v", what, rec)
	}
	return rec
}

// Metric returns the value of a series as /metrics spells it, such as
// `harness_runs_total{harness="a",outcome="success"}`, or "" if there is none.
func (r *Rig) Metric(series string) string {
	r.t.Helper()
	_, page := r.API(http.MethodGet, "/metrics", "")
	_, rest, _ := strings.Cut(page, "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
