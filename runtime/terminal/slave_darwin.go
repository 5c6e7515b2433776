package terminal

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// openSlave relies on the two ends of a PTY having one minor number.
func openSlave(master int) (int, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(master, &stat); err != nil {
		return -1, err
	}
	path := fmt.Sprintf("/dev/ttys%03d", unix.Minor(uint64(stat.Rdev)))
	return unix.Open(path, unix.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

func discardInput(slave int) { _ = unix.IoctlSetPointerInt(slave, unix.TIOCFLUSH, unix.TCIFLUSH) }
