package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"

	"harness/runtime/keeper"
	"harness/runtime/output"
)

const patience = time.Minute

// TestMain lets the test binary be a keeper, whose controller is the same binary running one test.
func TestMain(m *testing.M) {
	switch os.Getenv("ROLE") {
	case "keeper":
		os.Setenv("ROLE", "controller")
		if err := keeper.Run(keeper.Options{Executable: os.Args[0], Args: os.Args[1:], Roster: filepath.Join(os.Getenv("DIR"), "roster"), Log: logr.Discard()}); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	default:
		os.Exit(m.Run())
	}
}

// controller is a test that runs under a real keeper.
type controller struct {
	*testing.T
	*Manager
	client *keeper.Client
	held   []Held
	dir    string
	exits  sync.Map
}

// underKeeper runs each life in a controller of its own. All but the last must end by crash or handOver.
func underKeeper(t *testing.T, prelude string, lives ...func(*controller)) {
	if os.Getenv("ROLE") == "controller" {
		live(t, lives)
		return
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", prelude+"\nexec \"$@\"", "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	dir := t.TempDir()
	cmd.Env = append(os.Environ(), "ROLE=keeper", "DIR="+dir, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if _, missing := os.Stat(filepath.Join(dir, "passed")); err != nil || missing != nil || strings.Contains(string(out), "DATA RACE") {
		t.Fatalf("keeper: %v\n%s", err, out)
	}
}

func live(t *testing.T, lives []func(*controller)) {
	c := &controller{T: t, dir: os.Getenv("DIR")}
	var err error
	c.client, err = keeper.Connect()
	c.check(err)
	defer c.client.Shutdown()
	life := len(c.file("lives"))
	c.write("lives", strings.Repeat("x", life+1))
	if life >= len(lives) {
		t.Fatal("a controller ended unexpectedly")
	}
	c.Manager, c.held, err = Adopt(c.client, output.NewLogs(logr.Discard()), func(e Exit) { c.exits.Store(e.Token, e) }, logr.Discard())
	c.check(err)
	c.check(c.client.Ready())
	lives[life](c)
	if !t.Failed() && life == len(lives)-1 {
		c.write("passed", "")
	}
}

func (c *controller) crash() {
	if c.Failed() {
		c.FailNow()
	}
	syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func (c *controller) handOver() {
	c.check(c.HandOver())
	c.crash()
}

func (c *controller) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *controller) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(data)
}

func (c *controller) write(name, content string) {
	c.check(os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
}

// Spec is the arguments of Start.
type Spec struct {
	keeper.Command
	Output     output.Config
	Checkpoint []byte
}

// shell describes a script whose log is TOKEN.log. In it, `await FILE` waits for a file.
func (c *controller) shell(token, script string) Spec {
	return Spec{
		Command: keeper.Command{
			Token: token, Path: "/bin/sh", Dir: c.dir, Env: []string{"PATH=" + os.Getenv("PATH")},
			Argv: []string{"sh", "-c", `await() { until [ -e "$1" ]; do sleep 0.02; done; }; ` + script},
		},
		Output: output.Config{Log: filepath.Join(c.dir, token+".log")},
	}
}

func (c *controller) start(s Spec) keeper.Identity {
	c.Helper()
	identity, err := c.Start(Command{Command: s.Command}, s.Output, s.Checkpoint)
	c.check(err)
	return identity
}

func (c *controller) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *controller) exit(token string) (e Exit) {
	c.Helper()
	c.eventually("the exit of "+token, func() (ok bool) {
		v, _ := c.exits.Load(token)
		e, ok = v.(Exit)
		return ok
	})
	return e
}

// pid waits for a file that holds one.
func (c *controller) pid(name string) (pid int) {
	c.Helper()
	c.eventually(name, func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(c.file(name)))
		return pid > 0
	})
	return pid
}

func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func needLinux(t *testing.T) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("needs Linux's /proc and setsid")
	}
}
