package keeper

import (
	"fmt"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// maxDescriptorReserve bounds the part of RLIMIT_NOFILE that is kept for connections and the stores.
	maxDescriptorReserve = 256
	// spareThreads is how many threads are made ahead of need.
	spareThreads = 16
)

// checkDescriptorReserve returns an error if this process has too few descriptors left to take on a child.
func checkDescriptorReserve() error {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return nil
	}
	usable := limit.Cur - min(limit.Cur/4, maxDescriptorReserve)
	// Counting takes time. The lowest free number is given out first, so it can wait until the last usable one is taken.
	if _, err := unix.FcntlInt(uintptr(usable-1), unix.F_GETFD, 0); err != nil {
		return nil
	}
	open, err := numbersIn(descriptorDir)
	if err == nil && uint64(len(open)) < usable {
		return nil
	}
	return fmt.Errorf("%w: the daemon keeps the rest of its %d for answering requests; "+
		"raise `ulimit -n` or LimitNOFILE, then stop the daemon and start it again", syscall.EMFILE, limit.Cur)
}

// reserveThreads makes threads while that is still possible. Go keeps idle threads for good, and
// aborts if it needs a new one when the user or the cgroup is at its limit on processes.
func reserveThreads() {
	var locked sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}
