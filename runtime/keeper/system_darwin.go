package keeper

import (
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

// adoptOrphans has nothing to do: orphans go to launchd, and a census finds them by session.
func adoptOrphans() {}

func forkExec(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	return syscall.ForkExec(path, argv, attr)
}

// pathOfOpen can only give the name, because macOS does not execute a descriptor.
func pathOfOpen(f *os.File) string { return f.Name() }

func peerUID(fd int) (int, error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return -1, err
	}
	return int(cred.Uid), nil
}

func glance(func(pid int) bool) *table {
	entries, _ := census() // groups are signalled even so
	return tableOf(entries)
}

func census() ([]entry, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	entries := make([]entry, len(all))
	for i := range all {
		entries[i] = entryOf(&all[i])
	}
	return entries, err
}

func lookUp(pid int) (entry, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return entry{}, false
	}
	return entryOf(info), true
}

func entryOf(info *unix.KinfoProc) entry {
	pid := int(info.Proc.P_pid)
	session, _ := unix.Getsid(pid) // one that has gone is in none of ours
	return entry{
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
