//go:build !race

package keeper

import (
	"syscall"
	"unsafe"
)

// cloneChild starts a process that calls runChild. Like a child of vfork, it shares the keeper's memory
// until its exec, since copying that would double the keeper's cost of a spawn. Unlike one, it has a
// stack of its own, so the keeper does not have to wait for it.
func cloneChild(a *childArgs) (pid uintptr, errno syscall.Errno) {
	result := cloneAndRunChild(syscall.CLONE_VM|uintptr(syscall.SIGCHLD), unsafe.Pointer(&a.stack[len(a.stack)-64]), a)
	if result < 0 {
		return 0, syscall.Errno(-result)
	}
	return uintptr(result), 0
}

// cloneAndRunChild returns the child's pid, or an errno negated. The child's stack grows down from stack.
func cloneAndRunChild(flags uintptr, stack unsafe.Pointer, a *childArgs) int

// Only the assembly calls it on this architecture.
var _ = runChild
