package keeper

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxProcessReserve bounds the part of RLIMIT_NPROC that is kept for the daemon's own threads.
const maxProcessReserve = 128

// forkExec starts a process with no signal blocked, whatever mask the daemon was started with.
func forkExec(r forkRequest) (pid int, err error) {
	attributes := r.attributes()
	if !r.controller {
		defer reserveProcesses()()
		defer setMark(r.mark)()
	}
	if r.ignoresHangUp {
		// It would not notice that the keeper has been killed, and its terminal closed.
		attributes.Sys.Pdeathsig = syscall.SIGTERM
	}
	if r.cgroup != "" {
		fd, err := unix.Open(r.cgroup, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		defer unix.Close(fd)
		attributes.Sys.UseCgroupFD = true
		attributes.Sys.CgroupFD = fd
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return 0, err
	}
	return syscall.ForkExec(r.path, r.argv, attributes)
}

// reserveProcesses lowers the soft RLIMIT_NPROC for a fork and for the child, which inherits it. The
// limit counts all of a user's threads, and Go aborts a program that cannot make one. With a lower
// limit than the daemon's, a run that forks without end fails before the keeper or the controller does.
func reserveProcesses() (restore func()) {
	return changeLimit(unix.RLIMIT_NPROC, func(soft uint64) uint64 {
		if soft == unix.RLIM_INFINITY {
			return soft
		}
		return soft - min(soft/4, maxProcessReserve)
	})
}

// setMark has a child inherit a mark as its RLIMIT_LOCKS, which Linux does not enforce. Unlike
// a variable, it stays readable when a server clears its environment or overwrites it with its title.
func setMark(m mark) (restore func()) {
	return changeLimit(unix.RLIMIT_LOCKS, func(uint64) uint64 { return uint64(m) })
}

// changeLimit changes one of the keeper's soft limits, if the hard one allows that.
func changeLimit(resource int, change func(soft uint64) uint64) (restore func()) {
	var old unix.Rlimit
	if unix.Getrlimit(resource, &old) != nil {
		return func() {}
	}
	_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: change(old.Cur), Max: old.Max})
	return func() { _ = unix.Setrlimit(resource, &old) }
}
