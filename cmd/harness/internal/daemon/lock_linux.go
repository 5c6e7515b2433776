package daemon

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"harness/status"
)

// A keeper's marker is an open file that exists only in memory and is named after the state directory.
// It ends with the keeper, nobody can delete it, and only the user's own processes are searched for it.
// A name in /tmp or an abstract socket would not do, since another user could take that first.

// markerDescriptors is how many of a process's descriptors are searched. A keeper opens its lock and marker first.
const markerDescriptors = 64

func resolve(dir status.Dir) status.Dir {
	resolved, _ := filepath.EvalSymlinks(string(dir))
	return cmp.Or(status.Dir(resolved), dir)
}

func markerName(dir status.Dir) string {
	return fmt.Sprintf("harness-%x", sha256.Sum256([]byte(resolve(dir))))
}

// openMarker returns nil where a sandbox forbids the call, which leaves the lock file.
func openMarker(dir status.Dir) *os.File {
	fd, err := unix.MemfdCreate(markerName(dir), unix.MFD_CLOEXEC)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "marker")
}

// findKeeper returns the pid of this user's keeper for a state directory, or 0.
func findKeeper(dir status.Dir) int {
	targets := []string{
		"/memfd:" + markerName(dir) + " (deleted)",
		resolve(dir).Lock() + " (deleted)", // the keeper of 0.1.0 has no marker
	}
	processes, _ := os.ReadDir("/proc")
	for _, entry := range processes {
		pid, err := strconv.Atoi(entry.Name())
		proc := "/proc/" + entry.Name()
		if err == nil && isOwnProcess(proc) && hasOpen(proc, targets) && sharesRoot(proc) {
			return pid
		}
	}
	return 0
}

// isOwnProcess goes by the real uid, which a setuid program does not change.
func isOwnProcess(proc string) bool {
	fields, _ := os.ReadFile(proc + "/status")
	return strings.Contains(string(fields), fmt.Sprintf("\nUid:\t%d\t", os.Getuid()))
}

func hasOpen(proc string, targets []string) bool {
	dir, err := os.Open(proc + "/fd")
	if err != nil {
		return false
	}
	defer dir.Close()
	descriptors, _ := dir.Readdirnames(markerDescriptors)
	return slices.ContainsFunc(descriptors, func(fd string) bool {
		target, _ := os.Readlink(proc + "/fd/" + fd)
		return slices.Contains(targets, target)
	})
}

// sharesRoot is false for a process in a container, to which the same path means another directory.
func sharesRoot(proc string) bool {
	ours, _ := os.Stat("/")
	theirs, _ := os.Stat(proc + "/root")
	return os.SameFile(ours, theirs)
}
