package keeper

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// reserved is how many descriptors there is room for from the start.
const reserved = 2047

// sealDescriptors keeps what the daemon inherited from reaching its children.
func sealDescriptors() error {
	dir, err := os.Open(descriptorDir)
	if err != nil {
		return fmt.Errorf("list open descriptors: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// reserveDescriptors grows the descriptor table in one step. In a process with
// threads, Linux stalls some ten milliseconds at each doubling.
func reserveDescriptors() {
	if fd, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, reserved); err == nil {
		unix.Close(fd)
	}
}

type closingConn interface {
	syscall.Conn
	io.Closer
}

// detach closes f and returns a non-blocking copy of its descriptor, which no poller watches.
func detach(f closingConn) (fd int, err error) {
	defer f.Close()
	err = control(f, func(original int) (err error) {
		if err := unix.SetNonblock(original, true); err != nil {
			return err
		}
		fd, err = unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return fd, err
}

func control(c syscall.Conn, do func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "controller"), os.NewFile(uintptr(fds[1]), "keeper"), nil
}

// PeerUID returns the user at the other end of a connection.
func PeerUID(conn *net.UnixConn) (uid int, err error) {
	err = control(conn, func(fd int) (err error) {
		uid, err = peerUID(fd)
		return err
	})
	return uid, err
}
