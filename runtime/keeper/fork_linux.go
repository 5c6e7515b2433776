package keeper

import (
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxProcessReserve bounds the part of RLIMIT_NPROC that is kept for the daemon's own threads.
const maxProcessReserve = 128

// forkExec starts a process with no signal blocked, whatever mask the daemon was started with.
func forkExec(r forkRequest) (pid int, err error) {
	defer reserveProcesses(r)()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return 0, err
	}
	return syscall.ForkExec(r.path, r.argv, r.attributes())
}

// processLimit is RLIMIT_NPROC as the daemon was given it.
var processLimit = sync.OnceValue(func() (limit unix.Rlimit) {
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil {
		limit.Cur = unix.RLIM_INFINITY
	}
	return limit
})

// forking is held while the keeper's own RLIMIT_NPROC may be lowered.
var forking sync.Mutex

// reserveProcesses lowers the soft RLIMIT_NPROC for a fork and for the child, which inherits it. The
// limit counts all of a user's threads, and Go aborts a program that cannot make one. With a lower
// limit than the daemon's, a run that forks without end fails before the keeper or the controller does.
func reserveProcesses(r forkRequest) (restore func()) {
	limit := processLimit()
	if limit.Cur == unix.RLIM_INFINITY {
		return func() {}
	}
	forking.Lock()
	if !r.controller {
		lowered := limit
		lowered.Cur -= min(limit.Cur/4, maxProcessReserve)
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &lowered)
	}
	return func() {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &limit)
		forking.Unlock()
	}
}
