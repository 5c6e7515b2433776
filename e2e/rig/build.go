package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// scratch holds the binaries and every rig's directory. Its path is short, since a socket's must be.
var scratch string

// sweep ends the daemons that a panic or a timeout of the test binary leaves behind.
const sweep = `cat; for s in "$0"/*/harness.sock; do HOME="$0" "$0/bin/harness" --socket "$s" daemon stop; done; chmod -R u+w "$0"; rm -rf "$0"`

// Main runs the tests of a package that uses rigs. Call it from TestMain.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("/tmp", "rig")
	if err == nil {
		scratch, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		// So that a test can run the binary as another user.
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		panic(err)
	}
	sweeper := exec.Command("sh", "-c", sweep, scratch)
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := sweeper.StdinPipe()
	if err == nil {
		err = sweeper.Start()
	}
	if err != nil {
		panic(err)
	}
	code := m.Run()
	_ = lifeline.Close()
	_ = sweeper.Wait()
	return code
}

// Root is the root of the repository.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
})

// Race reports whether the tests, and so the binary, have the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Bin returns the directory that holds harness and probe, which the first call builds.
func Bin(t T) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatalf("%v", err)
	}
	return filepath.Join(scratch, "bin")
}

var build = sync.OnceValue(func() error {
	// go test reuses a result until a file that the test looked at changes, and the tests import none of these.
	for _, room := range []string{"cmd", "reconcile", "runtime", "schema", "spec", "status", "e2e/rig/probe"} {
		_ = filepath.WalkDir(filepath.Join(Root(), room), func(path string, _ fs.DirEntry, _ error) error {
			_, _ = os.Stat(path)
			return nil
		})
	}
	for _, args := range [][]string{{fmt.Sprintf("-race=%t", Race()), "./cmd/harness"}, {"./e2e/rig/probe"}} {
		cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", scratch + "/bin/"}, args...)...)
		cmd.Dir = Root()
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("go build %s: %w\n%s", strings.Join(args, " "), err, out)
		}
	}
	return nil
})

// Need returns the path of a program, and skips the test where it is not installed.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s, which is not installed", program)
	}
	return path
}
