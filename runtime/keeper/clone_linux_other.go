//go:build linux && (!amd64 || race)

package keeper

import "syscall"

// cloneChild forks a process that calls runChild. This is slower than the version in assembly, which
// the race detector cannot use: it instruments the call from assembly into Go.
//
//go:norace
//go:nosplit
func cloneChild(a *childArgs) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		runChild(a)
	}
	return pid, errno
}
