package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	// pids.max counts threads, so it is set well above max_processes. It stops a fork bomb before the next look.
	threadsPerProcess = 16
	threadAllowance   = 256
)

// cgroups is the keeper's part of the cgroup v2 tree.
var cgroups struct {
	sync.Mutex
	// root is the delegated cgroup, once the daemon has moved out of it into a child.
	root string
	// unwanted holds the cgroups that still had a process when they were to be removed.
	unwanted []string
}

// newCgroup returns the directory of a cgroup with these limits, or "" if there are none or no cgroup is delegated.
func newCgroup(m mark, limits Limits) (string, error) {
	if limits == (Limits{}) {
		return "", nil
	}
	root := cgroupRoot()
	if root == "" {
		return "", nil
	}
	dir := filepath.Join(root, fmt.Sprintf("tree-%x", m))
	errs := []error{os.Mkdir(dir, 0o755)}
	if limits.Memory > 0 {
		errs = append(errs, writeCgroup(dir, "memory.max", limits.Memory), writeCgroup(dir, "memory.oom.group", 1))
		// A kernel without swap has no such file.
		if err := writeCgroup(dir, "memory.swap.max", 0); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	if limits.Processes > 0 {
		errs = append(errs, writeCgroup(dir, "pids.max", min(limits.Processes, 1<<17)*threadsPerProcess+threadAllowance))
	}
	return dir, errors.Join(errs...)
}

func writeCgroup[T int | int64 | string](dir, file string, value T) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return errors.Join(err, f.Close())
}

func wordsOfCgroup(dir, file string) []string {
	return strings.Fields(string(readProc(filepath.Join(dir, file), nil)))
}

// cgroupRoot returns the cgroup under which trees get theirs, or "".
func cgroupRoot() string {
	cgroups.Lock()
	defer cgroups.Unlock()
	if cgroups.root != "" {
		return cgroups.root
	}
	// With cgroup v2 alone, this file has one line.
	own, isV2 := strings.CutPrefix(strings.TrimSpace(string(readProc("/proc/self/cgroup", nil))), "0::")
	dir := filepath.Join(cgroupMount, own)
	if isV2 && isDelegated(dir) && enableControllers(dir) == nil {
		cgroups.root = dir
	}
	return cgroups.root
}

// isDelegated reports whether the keeper may make cgroups in dir, and nothing else runs there.
func isDelegated(dir string) bool {
	// A unit's cgroup can be writable and still be systemd's, which marks those that it gives away.
	isUnit := strings.HasSuffix(dir, ".service") || strings.HasSuffix(dir, ".scope")
	_, unmarked := unix.Getxattr(dir, "user.delegate", nil)
	controllers := wordsOfCgroup(dir, "cgroup.controllers")
	switch {
	case isUnit && unmarked != nil:
		return false
	case !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids"):
		return false
	}
	// A kernel that has cgroup.kill can also start a process in a cgroup.
	writable := unix.Access(filepath.Join(dir, "cgroup.subtree_control"), unix.W_OK) == nil
	recent := unix.Access(filepath.Join(dir, "cgroup.kill"), unix.F_OK) == nil
	return writable && recent && !slices.ContainsFunc(numbers(wordsOfCgroup(dir, "cgroup.procs")), isStranger)
}

// isStranger reports whether a process runs, and is neither the keeper nor one of its descendants.
func isStranger(pid int) bool {
	for pid != os.Getpid() {
		p, ok := readProcess(pid)
		if !ok {
			return pid == 0
		}
		pid = p.parent
	}
	return false
}

// enableControllers moves the daemon into a child of dir, because a cgroup that has processes cannot limit its children.
func enableControllers(dir string) (err error) {
	daemon := filepath.Join(dir, "daemon")
	if err := os.MkdirAll(daemon, 0o755); err != nil {
		return err
	}
	// A process may fork as it is being moved.
	for range 5 {
		for _, pid := range wordsOfCgroup(dir, "cgroup.procs") {
			_ = writeCgroup(daemon, "cgroup.procs", pid) // one that has gone needs no move
		}
		if err = writeCgroup(dir, "cgroup.subtree_control", "+memory +pids"); err == nil {
			break
		}
	}
	return err
}

func killedForMemory(cgroup string) bool {
	return cgroup != "" && numberAfter(readProc(filepath.Join(cgroup, "memory.events"), nil), "oom_kill ") > 0
}

// removeCgroup removes a cgroup, or if a run has left a process in it, tries again at each later call.
func removeCgroup(dir string) {
	if dir == "" {
		return
	}
	cgroups.Lock()
	defer cgroups.Unlock()
	cgroups.unwanted = slices.DeleteFunc(append(cgroups.unwanted, dir), func(dir string) bool {
		return !errors.Is(unix.Rmdir(dir), unix.EBUSY)
	})
}
