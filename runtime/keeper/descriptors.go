package keeper

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// descriptorTableSize is how many descriptors there is room for from the start.
const descriptorTableSize = 2048

// closeInheritedOnExec keeps what the daemon inherited from reaching its children.
func closeInheritedOnExec() error {
	open, err := numbersIn(descriptorDir)
	if err != nil {
		return fmt.Errorf("list open descriptors: %w", err)
	}
	for _, fd := range open {
		if fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return nil
}

// numbersIn returns the names in a directory that are numbers.
func numbersIn(path string) ([]int, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return numbers(names), err
}

func numbers(words []string) []int {
	all := make([]int, 0, len(words))
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			all = append(all, n)
		}
	}
	return all
}

// growDescriptorTable grows the descriptor table in one step. In a process with
// threads, Linux stalls some ten milliseconds at each doubling.
func growDescriptorTable() {
	if fd, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, descriptorTableSize-1); err == nil {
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
	closedErr := raw.Control(func(fd uintptr) { err = do(int(fd)) })
	return cmp.Or(closedErr, err)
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

// unixConn takes f over.
func unixConn(f *os.File) (*net.UnixConn, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, syscall.EAFNOSUPPORT
	}
	return local, nil
}

// PeerUID returns the user at the other end of a connection.
func PeerUID(conn *net.UnixConn) (uid int, err error) {
	err = control(conn, func(fd int) (err error) {
		uid, err = peerUID(fd)
		return err
	})
	return uid, err
}
