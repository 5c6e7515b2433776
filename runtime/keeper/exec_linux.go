package keeper

import (
	"errors"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file is what a child does between its fork and its exec. It has no working Go runtime there,
// so runChild and all that it calls must not allocate, grow the stack or write a pointer.

const (
	signalCount = 64
	sigsetSize  = signalCount / 8
)

// childArgs is a forkRequest in the form that system calls take.
type childArgs struct {
	// stack is for a child that shares the keeper's memory.
	// The linker keeps every chain of nosplit functions far below this size.
	stack     [4096]byte
	path, dir *byte
	argv, env []*byte
	// files ends with the pipe for the result.
	files                []uintptr
	terminal, controller bool
}

func newChildArgs(r forkRequest, resultFD uintptr) (*childArgs, error) {
	a := &childArgs{files: append(slices.Clone(r.files), resultFD), terminal: r.terminal, controller: r.controller}
	var errs [4]error
	a.path, errs[0] = syscall.BytePtrFromString(r.path)
	a.dir, errs[1] = syscall.BytePtrFromString(r.dir)
	a.argv, errs[2] = syscall.SlicePtrFromStrings(r.argv)
	a.env, errs[3] = syscall.SlicePtrFromStrings(r.env)
	if errors.Join(errs[:]...) != nil {
		return nil, syscall.EINVAL // a string holds a NUL
	}
	return a, nil
}

// runChild never returns.
//
//go:norace
//go:nosplit
func runChild(a *childArgs) {
	errno := uint64(execChild(a))
	result := a.files[len(a.files)-1]
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, result, uintptr(unsafe.Pointer(&errno)), unsafe.Sizeof(errno), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}

// execChild returns only if it fails.
//
//go:norace
//go:nosplit
func execChild(a *childArgs) (errno syscall.Errno) {
	if a.controller {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETPGID, 0, 0, 0, 0, 0, 0)
	} else {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETSID, 0, 0, 0, 0, 0, 0)
	}
	if errno == 0 {
		errno = arrangeDescriptors(a.files)
	}
	if errno == 0 && a.terminal {
		_, _, errno = syscall.RawSyscall6(unix.SYS_IOCTL, 1, unix.TIOCSCTTY, 0, 0, 0, 0)
	}
	if errno == 0 && *a.dir != 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_CHDIR, uintptr(unsafe.Pointer(a.dir)), 0, 0, 0, 0, 0)
	}
	if errno != 0 {
		return errno
	}
	fileLimit := uintptr(unsafe.Pointer(&originalFileLimit))
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, fileLimit, 0, 0, 0)
	resetSignals()
	_, _, errno = syscall.RawSyscall6(unix.SYS_EXECVE,
		uintptr(unsafe.Pointer(a.path)), uintptr(unsafe.Pointer(&a.argv[0])), uintptr(unsafe.Pointer(&a.env[0])), 0, 0, 0)
	return errno
}

// arrangeDescriptors makes files[i] descriptor i, and closes all others. The last stays close-on-exec.
//
//go:norace
//go:nosplit
func arrangeDescriptors(files []uintptr) syscall.Errno {
	count := uintptr(len(files))
	// First move each above the targets, so that none is overwritten before it has been copied.
	for i, fd := range files {
		moved, _, errno := syscall.RawSyscall6(unix.SYS_FCNTL, fd, unix.F_DUPFD_CLOEXEC, count, 0, 0, 0)
		if errno != 0 {
			return errno
		}
		files[i] = moved
	}
	for i, fd := range files {
		var flags uintptr
		if i == len(files)-1 {
			flags = unix.O_CLOEXEC
		}
		_, _, errno := syscall.RawSyscall6(unix.SYS_DUP3, fd, uintptr(i), flags, 0, 0, 0)
		if errno != 0 {
			return errno
		}
		files[i] = uintptr(i)
	}
	// A child that blocks before its exec must not hold the keeper's lock, sockets and pipes.
	// Before Linux 5.9 this call fails, and only the exec closes them.
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, count, uintptr(^uint32(0)), 0, 0, 0, 0)
	return 0
}

//go:norace
//go:nosplit
func resetSignals() {
	// All zeros is both the default action and the empty mask.
	var zeros [4]uint64
	for sig := uintptr(1); sig <= signalCount; sig++ {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&zeros)), 0, sigsetSize, 0, 0)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK,
		unix.SIG_SETMASK, uintptr(unsafe.Pointer(&zeros)), 0, sigsetSize, 0, 0)
}
