package status

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Sync makes a file's content durable, or the names in a directory.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// InDir runs f, and again after making dir if that was missing.
func InDir(dir string, f func() error) error {
	err := f()
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			err = errors.Join(f(), Sync(filepath.Dir(dir)))
		}
	}
	return err
}

// Size returns the number of bytes in the files below a directory. It passes over what cannot be read.
func Size(dir string) (total int64) {
	// With the slash, a path that is a link to a directory is walked too.
	_ = filepath.WalkDir(dir+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// CheckWritable returns an error if new files cannot be made in the state directory. It writes nothing.
func (d Dir) CheckWritable() error {
	for _, dir := range []string{string(d), d.Jobs()} {
		if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "write to", Path: dir, Err: err}
		}
	}
	return nil
}
