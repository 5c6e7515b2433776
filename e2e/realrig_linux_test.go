package e2e

import (
	"flag"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"harness/e2e/mock"
	"harness/e2e/rig"
)

// rerunIsolated runs this test again in a network namespace of its own.
func rerunIsolated(t *testing.T) {
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.parallel=2", "-test.timeout=9m", "-test.run=^"+t.Name()+"$/"+subtests)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	t.Logf("in a network namespace:\n%s", out)
	if err != nil {
		t.Fatal(err)
	}
}

// raiseLoopback also makes sure that there is no other network.
func raiseLoopback(t *testing.T) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	interfaces, err := net.Interfaces()
	must(err)
	if i := slices.IndexFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }); i >= 0 {
		t.Fatalf("this is no fresh network namespace: %s is up", interfaces[i].Name)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(err)
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	must(err)
	lo.SetUint16(unix.IFF_UP)
	must(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo))
}

// realRig is a home in which the CLIs know only a mock that answers as script says.
func realRig(t *testing.T, executable string, script func(mock.Request) mock.Reply) (*rig.Rig, *mock.Server) {
	t.Helper()
	bin := filepath.Join(os.Getenv(agentsVariable), "bin")
	if _, err := os.Stat(filepath.Join(bin, executable)); err != nil {
		t.Skipf("needs %s: %v", executable, err)
	}
	t.Parallel()
	model := &mock.Server{Script: script}
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	r := rig.New(t)
	files, env := mock.Settings(server.URL)
	for path, content := range files {
		r.Write(path, content)
	}
	// The namespace's user is root, whom claude lets skip permissions only in a sandbox.
	r.Env = slices.Concat(r.Env, env, []string{"IS_SANDBOX=1", "PATH=" + bin + ":" + rig.Bin(t) + ":" + os.Getenv("PATH")})
	t.Cleanup(func() {
		logs, _ := filepath.Glob(r.State + "/logs/*.log")
		for _, path := range logs {
			if t.Failed() {
				t.Logf("%s:\n%s", filepath.Base(path), r.Read(path))
			}
		}
	})
	return r, model
}

// wantMarksDropped starts a daemon with the variables of its own that an agent gave to a tool.
func wantMarksDropped(t *testing.T, agent *rig.Rig, toolEnv []string) {
	ownName := regexp.MustCompile(`^(CLAUDE|CODEX|OPENCODE|CRUSH|OMP|PI_CODING|AI_AGENT|AGENT)`)
	marks := slices.DeleteFunc(toolEnv, func(v string) bool { return !ownName.MatchString(v) || slices.Contains(agent.Env, v) })
	r := rig.New(t)
	r.Env = append(r.Env, marks...)
	r.Start(residentTable("web", "", "probe", "record=webs", "hang"))
	for name := range r.Probes("webs", 1)[0].Env {
		if ownName.MatchString(name) {
			t.Errorf("a child inherits %s", name)
		}
	}
}
