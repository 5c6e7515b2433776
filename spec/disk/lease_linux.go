package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// lease asks for a read lease, which the kernel grants only while no one has
// the file open for writing. A writer that comes meanwhile waits for release.
func lease(fd int) leaseState {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	switch {
	case err == nil:
		return leased
	case errors.Is(err, unix.EAGAIN) && !remote(fd):
		return openForWriting
	}
	return noLease
}

// release does not leave the lease to close, because a child that is between
// fork and exec may hold a copy of the descriptor.
func release(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) }

// remote reports a file system that also answers EAGAIN when the server has
// not delegated the file to this machine.
func remote(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return true
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return true
	}
	return false
}
