package webhook

import "golang.org/x/sys/unix"

// avoidHugePages keeps the first byte of a body from costing 2 MiB.
func avoidHugePages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_NOHUGEPAGE) }
