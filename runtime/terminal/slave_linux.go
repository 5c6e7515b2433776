package terminal

import "golang.org/x/sys/unix"

func openSlave(master int) (int, error) {
	const flags = unix.O_RDONLY | unix.O_NOCTTY | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

func discardInput(slave int) { _ = unix.IoctlSetInt(slave, unix.TCFLSH, unix.TCIFLUSH) }
