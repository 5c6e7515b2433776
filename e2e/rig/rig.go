// Package rig runs the real binary in a scratch home, and imports nothing of the product.
//
//	func TestResidentRuns(t *testing.T) {
//		t.Parallel()
//		r := rig.New(t)
//		r.Start(`
//	[harness.web]
//	harness = "command"
//	argv = ["probe", "record=seen", "hang"]
//	enabled = true`)
//		pid := r.WaitState("web", "running").PID
//		r.OK("daemon", "restart")
//		...
//	}
//
// harness and probe (see its package comment) are on the rig's PATH. Relative paths
// start at Home, which is also a command harness's default workdir. Clean-up stops the
// daemon, fails the test on a data race or a panic in it, and shows its log if the test failed.
// Scripts has the same for txtar files.
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is for a loaded machine, and no measure of speed.
const Patience = 60 * time.Second

// T is the part of testing.TB that a script can offer too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Rig is one user's machine.
type Rig struct {
	// Config is the global file, DropIns its default harness_d, and State the state directory.
	Home, Config, DropIns, State, Socket string
	// Env is the whole environment of commands, and so of the daemon. Append to it.
	Env []string
	// Dir is where commands run; it starts as Home.
	Dir string

	t       T
	runtime string
	// orphans is true once a keeper was killed: only another daemon ends what it left.
	orphans bool
}

// New returns a rig with an empty home and no daemon.
func New(t testing.TB) *Rig {
	t.Helper()
	r := newRig(t, "")
	t.Cleanup(func() {
		log, err := r.close()
		if err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("daemon log:\n%s", log)
		}
	})
	return r
}

func newRig(t T, home string) *Rig {
	t.Helper()
	bin := Bin(t)
	dir, err := os.MkdirTemp(scratch, "")
	if home == "" {
		home = filepath.Join(dir, "home")
	}
	r := &Rig{
		Home: home, Dir: home, t: t, runtime: dir,
		Config:  filepath.Join(home, ".config/harness/harness.toml"),
		DropIns: filepath.Join(home, ".config/harness/harness_d"),
		State:   filepath.Join(home, ".local/state/harness"),
		Socket:  filepath.Join(dir, "harness.sock"),
		Env: []string{
			"HOME=" + home, "USER=tester", "XDG_RUNTIME_DIR=" + dir, "TZ=UTC", "LANG=C.UTF-8",
			"PATH=" + bin + ":" + os.Getenv("PATH"),
			"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(dir, "race"),
		},
	}
	r.Check(err)
	r.Check(os.MkdirAll(filepath.Dir(r.Config), 0o755))
	return r
}

// Check fails the test on an error.
func (r *Rig) Check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

// Path makes a path absolute from Home.
func (r *Rig) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Home, path)
}

// Write renames a 0600 file into place, making its directory, and returns its path.
// Content that starts with "#!" is executable.
func (r *Rig) Write(path, content string) string {
	r.t.Helper()
	path = r.Path(path)
	r.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	mode := os.FileMode(0o600)
	if strings.HasPrefix(content, "#!") {
		mode = 0o700
	}
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	// A fork meanwhile would hold the file open for writing, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	err := os.WriteFile(temp, []byte(content), mode)
	syscall.ForkLock.RUnlock()
	r.Check(err)
	r.Check(os.Rename(temp, path))
	return path
}

// Save writes the global file.
func (r *Rig) Save(config string) {
	r.t.Helper()
	r.Write(r.Config, config)
}

// Read returns a file's content, or "" if it does not exist.
func (r *Rig) Read(path string) string {
	r.t.Helper()
	data, err := os.ReadFile(r.Path(path))
	if !errors.Is(err, os.ErrNotExist) {
		r.Check(err)
	}
	return string(data)
}

// Exists reports whether a file does.
func (r *Rig) Exists(path string) bool {
	_, err := os.Lstat(r.Path(path))
	return err == nil
}

// Command returns `harness args...`, not yet started. It is killed after five times Patience.
func (r *Rig) Command(args ...string) *exec.Cmd {
	return r.Program(filepath.Join(Bin(r.t), "harness"), args...)
}

// Program is Command for any other program.
func (r *Rig) Program(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(5*Patience, cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Dir = r.Env, r.Dir
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\n[stdout]\n%s[stderr]\n%s", r.Code, r.Stdout, r.Stderr)
}

// Exec runs cmd to its end, whatever its exit code.
func (r *Rig) Exec(cmd *exec.Cmd) Result {
	r.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		r.Check(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs `harness args...`, whatever its exit code.
func (r *Rig) Run(args ...string) Result {
	r.t.Helper()
	return r.Exec(r.Command(args...))
}

// OK runs `harness args...`, which must succeed, and returns its standard output.
func (r *Rig) OK(args ...string) string {
	r.t.Helper()
	res := r.Run(args...)
	if res.Code != 0 {
		r.t.Fatalf("harness %s: %v", strings.Join(args, " "), res)
	}
	return res.Stdout
}

// JSON decodes the output of `harness --json args...` into v.
func (r *Rig) JSON(v any, args ...string) {
	r.t.Helper()
	r.Check(json.Unmarshal([]byte(r.OK(append([]string{"--json"}, args...)...)), v))
}

// Eventually waits until done is true.
func (r *Rig) Eventually(what string, done func() bool) {
	r.t.Helper()
	if !poll(done) {
		r.t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// WaitFile waits until a file exists and holds text, and returns its content.
func (r *Rig) WaitFile(path, text string) (content string) {
	r.t.Helper()
	if !poll(func() bool { content = r.Read(path); return r.Exists(path) && strings.Contains(content, text) }) {
		r.t.Fatalf("gave up waiting for %q in %s, which holds %q", text, path, content)
	}
	return content
}

// Probe is a line of the probe's record step.
type Probe struct {
	PID   int
	Argv  []string
	Env   map[string]string
	Dir   string
	Stdin string
	// TTY is true when it had a controlling terminal.
	TTY  bool
	Time time.Time
}

// Probes waits until a record file has at least n lines, and returns all that it has.
func (r *Rig) Probes(path string, n int) []Probe {
	r.t.Helper()
	var lines []string
	if !poll(func() bool { lines = strings.Split(r.Read(path), "\n"); return len(lines) > n }) {
		r.t.Fatalf("gave up waiting for %d probes in %s, which has %d", n, path, len(lines)-1)
	}
	probes := make([]Probe, len(lines)-1)
	for i := range probes {
		r.Check(json.Unmarshal([]byte(lines[i]), &probes[i]))
	}
	return probes
}
