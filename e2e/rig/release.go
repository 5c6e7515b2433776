package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// firstReleaseCommit is the source of 0.1.0.
const firstReleaseCommit = "e2b67dc"

// FirstRelease returns the binary of 0.1.0, which the first call builds from the repository's history.
// The test is skipped where that is absent, as in a shallow clone.
func FirstRelease(t testing.TB) string {
	t.Helper()
	if exec.Command("git", "-C", Root(), "cat-file", "-e", firstReleaseCommit+"^{commit}").Run() != nil {
		t.Skipf("needs commit %s, which this checkout does not have", firstReleaseCommit)
	}
	Need(t, "tar")
	path, err := buildFirstRelease()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildFirstRelease = sync.OnceValues(func() (string, error) {
	const script = `mkdir "$2" && git -C "$0" archive "$1" | tar -x -C "$2" && cd "$2" &&
		go build -buildvcs=false -ldflags="-w -X harness/cmd/harness/internal/version.release=0.1.0" ./cmd/harness`
	dir := filepath.Join(scratch, "release-0.1.0")
	if out, err := exec.Command("sh", "-c", script, Root(), firstReleaseCommit, dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build 0.1.0: %w\n%s", err, out)
	}
	return filepath.Join(dir, "harness"), nil
})
