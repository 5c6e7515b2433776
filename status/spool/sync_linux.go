package spool

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFileSystem makes many files durable with one flush of the disk, and not one each.
func syncFileSystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}
