package keeper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The keeper does not use syscall.ForkExec on Linux. That calls vfork, which holds its thread until
// the child has reached its program. If the child blocks on a mount that never answers, the next
// garbage collection waits for that thread, and the whole keeper stands still. cloneChild returns
// at once, and the result of the exec comes through a pipe, which can be read with a deadline.

const (
	// execSeconds is how long a child may take from its fork to its exec.
	execSeconds = 5
	// maxProcessReserve bounds the part of RLIMIT_NPROC that is kept for the daemon's own threads.
	maxProcessReserve = 128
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
	pid, err = forkAndWait(r)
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

func forkAndWait(r forkRequest) (pid int, err error) {
	result, resultWriter, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer result.Close()
	args, err := newChildArgs(r, resultWriter.Fd())
	if err == nil {
		pid, err = fork(args)
	}
	resultWriter.Close()
	if err != nil {
		return 0, err
	}
	defer runtime.KeepAlive(args) // the child may be using this very memory
	return pid, waitForExec(pid, result)
}

// waitForExec reads the result pipe to its end. An exec closes it empty, and a child that fails writes its errno first.
func waitForExec(pid int, result *os.File) error {
	var errno []byte
	// With a deadline for each second, a keeper that was stopped for a while still looks before it gives up.
	for range execSeconds {
		_ = result.SetReadDeadline(time.Now().Add(time.Second))
		data, err := io.ReadAll(result)
		errno = append(errno, data...)
		switch {
		case err != nil:
		case len(errno) == 0:
			return nil
		default:
			return syscall.Errno(binary.NativeEndian.Uint64(errno))
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
	return syscall.ETIMEDOUT
}

// forking is held while the keeper's own RLIMIT_NPROC may be lowered.
var forking sync.Mutex

func fork(a *childArgs) (int, error) {
	forking.Lock()
	defer forking.Unlock()
	if !a.controller {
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
	pid, errno := cloneChild(a)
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
