package keeper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The keeper does not use syscall.ForkExec on Linux. That calls vfork, which holds its thread until
// the child has reached its program. If the child blocks on a mount that never answers, the next
// garbage collection waits for that thread, and the whole keeper stands still. A plain fork returns
// at once, and the result of the exec comes through a pipe, which can be read with a deadline.

const (
	// execSeconds is how long a child may take from its fork to its exec.
	execSeconds = 5
	// maxProcessReserve bounds the part of RLIMIT_NPROC that is kept for the daemon's own threads.
	maxProcessReserve = 128

	signalCount = 64
	sigsetSize  = signalCount / 8
)

// originalFileLimit is RLIMIT_NOFILE as the daemon was given it. Children get it back, since
// programs that use select(2) fail under the higher limit that Go sets for itself.
var originalFileLimit unix.Rlimit

// prepareToFork finds originalFileLimit. Package syscall does not export it, but puts it back before
// an Exec, and leaves it so when the Exec fails.
func prepareToFork() error {
	var raised unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &raised); err != nil {
		return err
	}
	_ = syscall.Exec("", nil, nil)
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &originalFileLimit); err != nil {
		return err
	}
	return unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
}

// forkExec starts a process with every signal unblocked and at its default. The caller reaps it, also after an error.
func forkExec(r forkRequest) (pid int, err error) {
	result, resultWriter, err := os.Pipe()
	if err != nil {
		return 0, fmt.Errorf("open a pipe: %w", err)
	}
	defer result.Close()
	pid, err = fork(r, resultWriter.Fd())
	resultWriter.Close()
	if err == nil {
		err = awaitExec(pid, result)
	}
	switch {
	case err == nil:
		return pid, nil
	case errors.Is(err, syscall.EAGAIN):
		err = fmt.Errorf("%w: the limit on processes is reached; end some, or raise `ulimit -u` or TasksMax", err)
	case errors.Is(err, syscall.ETIMEDOUT):
		err = fmt.Errorf("%w after %ds; see that the file systems of the program and of %s answer", err, execSeconds, r.dir)
	}
	return 0, &os.PathError{Op: "exec", Path: r.path, Err: err}
}

// awaitExec reads the child's errno from a pipe that a successful exec closes.
func awaitExec(pid int, result *os.File) error {
	var errno [8]byte
	// With a deadline for each second, a keeper that was stopped for a while still looks before it gives up.
	for range execSeconds {
		_ = result.SetReadDeadline(time.Now().Add(time.Second))
		n, err := result.Read(errno[:])
		if n > 0 {
			return syscall.Errno(binary.NativeEndian.Uint64(errno[:]))
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
	return syscall.ETIMEDOUT
}

// childArgs is a forkRequest in the form that system calls take, since the child cannot allocate.
type childArgs struct {
	path, dir *byte
	argv, env []*byte
	// files ends with the pipe for the result.
	files                []uintptr
	terminal, controller bool
}

// forking is held while the keeper's own RLIMIT_NPROC may be lowered.
var forking sync.Mutex

func fork(r forkRequest, resultFD uintptr) (int, error) {
	a := &childArgs{files: append(slices.Clone(r.files), resultFD), terminal: r.terminal, controller: r.controller}
	var errs [4]error
	a.path, errs[0] = syscall.BytePtrFromString(r.path)
	a.dir, errs[1] = syscall.BytePtrFromString(r.dir)
	a.argv, errs[2] = syscall.SlicePtrFromStrings(r.argv)
	a.env, errs[3] = syscall.SlicePtrFromStrings(r.env)
	if errors.Join(errs[:]...) != nil {
		return 0, syscall.EINVAL // a string holds a NUL
	}

	forking.Lock()
	defer forking.Unlock()
	if !r.controller {
		restore := lowerProcessLimit()
		defer restore()
	}

	// The child must not run Go's signal handlers, so it is born with every signal blocked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	pid, errno := rawFork(a)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	if errno != 0 {
		return 0, errno
	}
	return int(pid), nil
}

// lowerProcessLimit lowers the soft RLIMIT_NPROC for a fork and for the child, which inherits it. The
// limit counts all of a user's threads, and Go aborts a program that cannot make one. With a lower
// limit than the daemon's, a run that forks without end fails before the keeper or the controller does.
func lowerProcessLimit() (restore func()) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return func() {}
	}
	lowered := limit
	lowered.Cur -= min(limit.Cur/4, maxProcessReserve)
	_ = unix.Setrlimit(unix.RLIMIT_NPROC, &lowered)
	return func() { _ = unix.Setrlimit(unix.RLIMIT_NPROC, &limit) }
}

// rawFork returns only in the parent. The child has one thread and no working Go runtime, so the
// functions that it runs must not allocate, grow the stack or write a pointer.
//
//go:norace
//go:nosplit
func rawFork(a *childArgs) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	result := uint64(execChild(a))
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, a.files[len(a.files)-1], uintptr(unsafe.Pointer(&result)), 8, 0, 0, 0)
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
