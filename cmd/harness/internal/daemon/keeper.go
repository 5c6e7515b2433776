// Package daemon wires the two processes of `harness daemon` together: the
// keeper, which holds the children, and the controller, which does the rest.
package daemon

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/version"
	"harness/runtime/keeper"
	"harness/status"
)

// Run is the keeper. It returns once the daemon has stopped.
func Run(p places.Places) error {
	lock, err := lockState(p.State)
	if err != nil {
		return err
	}
	defer lock.Close()
	executable, err := places.Executable()
	if err != nil {
		return err
	}
	return keeper.Run(keeper.Options{
		Executable: executable,
		Args:       []string{"daemon", "controller", "--config", p.Config, "--socket", p.Socket},
		Version:    version.String(),
		Roster:     p.State.Roster(),
		Log:        newLogger(os.Stderr),
	})
}

// lockState makes the state directory private, and ours until the file is closed.
func lockState(dir status.Dir) (*os.File, error) {
	if err := errors.Join(os.MkdirAll(string(dir), 0o700), os.Chmod(string(dir), 0o700)); err != nil {
		return nil, fmt.Errorf("the state directory: %w", err)
	}
	lock, err := os.OpenFile(dir.Lock(), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("a daemon is already running on %s; `harness daemon status` shows it", dir)
		}
		return nil, fmt.Errorf("locking %s: %w", dir.Lock(), err)
	}
	return lock, nil
}

// lockStore waits until no other controller is at work. One whose keeper was
// killed may outlive it for a moment, and the keeper's lock with it.
func lockStore(dir status.Dir) (*os.File, error) {
	lock, err := os.Open(string(dir))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", dir, err), lock.Close())
	}
	return lock, nil
}
