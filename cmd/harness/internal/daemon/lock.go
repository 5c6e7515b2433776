package daemon

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"harness/runtime/keeper"
	"harness/status"
)

var errAlreadyRunning = errors.New("a daemon is already running")

// daemonLock keeps a second daemon off a state directory. It has two parts: a lock on the file
// daemon.lock, and on Linux a marker, which still counts when that file has been deleted or moved.
type daemonLock struct {
	dir    status.Dir
	file   *os.File
	marker *os.File
}

func lockDaemon(dir status.Dir) (*daemonLock, error) {
	if err := makeStateDir(dir); err != nil {
		return nil, err
	}
	if pid := findKeeper(dir); pid != 0 {
		return nil, fmt.Errorf("%w on %s (pid %d); `harness daemon status` shows it", errAlreadyRunning, dir, pid)
	}
	l := &daemonLock{dir: dir}
	if err := l.lockFile(); err != nil {
		return nil, err
	}
	l.marker = openMarker(dir)
	return l, nil
}

// lockFile locks daemon.lock, unless the file that is there is locked already by l.
func (l *daemonLock) lockFile() error {
	path := l.dir.Lock()
	if keeper.IsAt(l.file, path) {
		return nil
	}
	if err := makeStateDir(l.dir); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("%w on %s; `harness daemon status` shows it", errAlreadyRunning, l.dir)
		}
		return fmt.Errorf("locking %s: %w", path, err)
	}
	l.file.Close()
	l.file = file
	return nil
}

func (l *daemonLock) close() {
	l.marker.Close()
	l.file.Close()
}

// makeStateDir makes the state directory if need be, and makes it private.
func makeStateDir(dir status.Dir) error {
	if err := errors.Join(os.MkdirAll(string(dir), 0o700), os.Chmod(string(dir), 0o700)); err != nil {
		return fmt.Errorf("the state directory: %w", err)
	}
	return nil
}

// lockController locks the state directory for a controller. The first one of a keeper waits for the
// lock, because the controller of a killed keeper may still be at work. A later one does not: the one
// before it has exited, and only a child of that which is stuck before its exec can hold the lock.
func lockController(dir status.Dir, first bool) (*os.File, error) {
	// The keeper of 0.1.0 does not make a deleted directory again.
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(string(dir))
	if err != nil {
		return nil, err
	}
	how := syscall.LOCK_EX
	if !first {
		how |= syscall.LOCK_NB
	}
	if err := syscall.Flock(int(lock.Fd()), how); err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
		lock.Close()
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	return lock, nil
}
