package keeper

import (
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	awakeClock    = unix.CLOCK_UPTIME_RAW
	descriptorDir = "/dev/fd"
	// zombieState is SZOMB of sys/proc.h.
	zombieState = 5
)

var bootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // without it, start times still differ between boots
	return id
})

// becomeSubreaper has nothing to do: orphans go to launchd, and listProcesses finds them by session.
func becomeSubreaper() {}

func forkExec(r forkRequest) (int, error) { return syscall.ForkExec(r.path, r.argv, r.attributes()) }

// readMark goes by the environment, which a process may have cleared.
func readMark(pid int) mark { return markOf(tokenOf(pid)) }

// A process's exit cannot be held here.
func (c *child) holdExit()                                {}
func (c *child) releaseExit()                             {}
func (k *keeper) traceStopped(*child, syscall.WaitStatus) {}

func newCgroup(_ mark, limits Limits) (string, error) {
	if limits.Memory > 0 {
		return "", errors.New("max_memory works only on Linux; remove it")
	}
	return "", nil
}

func removeCgroup(string)             {}
func killedForMemory(string) bool     { return false }
func privateMemory(processInfo) int64 { return 0 }

// pathOfOpen can only give the name, because macOS does not execute a descriptor.
func pathOfOpen(f *os.File) string { return f.Name() }

func peerUID(fd int) (int, error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return -1, err
	}
	return int(cred.Uid), nil
}

func descendants(func(pid int) bool) *processTable {
	entries, _ := listProcesses() // groups are signalled even so
	return newProcessTable(entries)
}

func listProcesses() ([]processInfo, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	entries := make([]processInfo, len(all))
	for i := range all {
		entries[i] = processInfoOf(&all[i])
	}
	return entries, err
}

func readProcess(pid int) (processInfo, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return processInfo{}, false
	}
	return processInfoOf(info), true
}

func processInfoOf(info *unix.KinfoProc) processInfo {
	pid := int(info.Proc.P_pid)
	session, _ := unix.Getsid(pid) // one that has gone is in none of ours
	return processInfo{
		pid: pid, parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid), session: session,
		start: uint64(info.Proc.P_starttime.Nano()), zombie: info.Proc.P_stat == zombieState,
	}
}

// environOf returns the executable and arguments too, which precede the environment.
func environOf(pid int) []string {
	data, _ := unix.SysctlRaw("kern.procargs2", pid) // another user's is not ours to end
	return strings.Split(string(data), "\x00")
}

func widenPipe(uintptr) {}

// OwnBinary returns a path by which the keeper can run this process's binary.
func OwnBinary() (string, error) { return os.Executable() }
