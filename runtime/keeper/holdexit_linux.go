package keeper

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// When the leader of a session exits, the kernel sends SIGHUP to the foreground group of its terminal.
// A wrapper script that dies of the stop signal would so kill the server behind it, which is still
// cleaning up. The keeper therefore has ptrace hold the leader at its exit, before that SIGHUP.

// holdExit arranges for a call of traceStopped when the child exits. It does nothing where ptrace is forbidden.
func (c *child) holdExit() {
	if c.pipes || c.exit != nil || c.exitHeld || c.stopSignal == syscall.SIGKILL || len(c.exposedToHangUp()) == 0 {
		return
	}
	ptrace(unix.PTRACE_SEIZE, c.identity.PID, unix.PTRACE_O_TRACEEXIT)
}

// traceStopped handles a stop that only a tracer is told of.
func (k *keeper) traceStopped(c *child, status syscall.WaitStatus) {
	switch event := status >> 16; event {
	case unix.PTRACE_EVENT_EXIT:
		c.exitHeld = true
		k.awaitTree(c)
	case 0:
		ptrace(unix.PTRACE_CONT, c.identity.PID, uintptr(status.StopSignal())) // delivers the signal
	default:
		ptrace(unix.PTRACE_CONT, c.identity.PID, 0)
	}
}

// releaseExit lets a held child exit, unless its group still needs the time.
func (c *child) releaseExit() {
	if c.exitHeld && (c.stopSignal == syscall.SIGKILL || !c.groupNeedsHold()) {
		c.exitHeld = false
		ptrace(unix.PTRACE_DETACH, c.identity.PID, 0)
	}
}

// groupNeedsHold is false for a process that ignores the stop signal if the leader has a pipe open,
// because such a one commonly waits for that pipe to close, as Python's resource tracker does.
func (c *child) groupNeedsHold() bool {
	others := c.exposedToHangUp()
	heeds := func(p processInfo) bool { return !p.ignores(c.stopSignal) }
	return slices.ContainsFunc(others, heeds) || len(others) > 0 && !hasPipe(c.identity.PID)
}

// exposedToHangUp returns the processes that the leader's exit would send a SIGHUP which they do not ignore.
func (c *child) exposedToHangUp() []processInfo {
	leader := c.identity.PID
	return slices.DeleteFunc(slices.Clone(c.tree), func(p processInfo) bool {
		return p.group != leader || p.pid == leader || p.ignores(syscall.SIGHUP)
	})
}

func (p processInfo) ignores(sig syscall.Signal) bool { return p.ignored&(1<<(sig-1)) != 0 }

func hasPipe(pid int) bool {
	descriptors, _ := filepath.Glob(procDir(pid) + "/fd/*")
	return slices.ContainsFunc(descriptors, func(path string) bool {
		target, _ := os.Readlink(path)
		return strings.HasPrefix(target, "pipe:") || strings.HasPrefix(target, "socket:")
	})
}

// tracer runs calls on one thread, since only the thread that has seized a process may go on with it.
var tracer = sync.OnceValue(func() chan<- func() {
	calls := make(chan func())
	go func() {
		runtime.LockOSThread()
		for call := range calls {
			call()
		}
	}()
	return calls
})

// ptrace ignores a failure: the process has gone, or may not be traced and is then stopped without the hold.
func ptrace(request, pid int, data uintptr) {
	done := make(chan struct{})
	tracer() <- func() {
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, data, 0, 0)
		close(done)
	}
	<-done
}
