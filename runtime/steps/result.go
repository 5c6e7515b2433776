package steps

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"harness/schema/result"
)

// AsideSuffix names the place to which a result file is moved before success_check runs.
const AsideSuffix = ".aside"

// setResultAside leaves success_check only a copy of the result file, so that it cannot change the process's verdict.
func setResultAside(path string) {
	if os.Rename(path, path+AsideSuffix) != nil {
		return // the process wrote none
	}
	if data, err := ReadUntrusted(path + AsideSuffix); err == nil {
		_ = os.WriteFile(path, data, 0o600) // a check that needs the copy says so
	}
}

// ReadResult reads a run's result file as its process left it or, if that left none, as success_check did.
func ReadResult(path string) ([]byte, error) {
	data, err := ReadUntrusted(path + AsideSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return ReadUntrusted(path)
	}
	return data, err
}

// ReadUntrusted reads a file that a run wrote. It follows no link, and waits on no pipe.
func ReadUntrusted(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, errors.New("it is a link; write a regular file")
	} else if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is a directory, a pipe or a device; write a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, result.MaxSize+1))
	if len(data) > result.MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", result.MaxSize>>20)
	}
	return data, err
}
