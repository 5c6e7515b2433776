package status

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Sync makes a file's content durable, or the names in a directory.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// SyncDirsOf makes the names of files durable, passing over a directory that has been removed.
func SyncDirsOf(files []string) error {
	dirs := make([]string, len(files))
	for i, file := range files {
		dirs[i] = filepath.Dir(file)
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		if err := Sync(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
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
