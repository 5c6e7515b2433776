// Package daemon wires the two processes of `harness daemon` together: the
// keeper, which holds the children, and the controller, which does the rest.
package daemon

import (
	"errors"
	"sync"

	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/version"
	"harness/reconcile"
	"harness/runtime/keeper"
	"harness/runtime/output"
)

// Run is the keeper. It returns once the daemon has stopped.
func Run(p places.Places) (err error) {
	// The keeper reads no config, so it knows only the secrets of its environment.
	log := openLog(p.State.DaemonLog(), sync.OnceValue(func() *output.Masker { return reconcile.Masker() }))
	defer func() { log.close(err) }()
	lock, err := lockDaemon(p.State)
	if err != nil {
		return err
	}
	defer lock.close()
	executable, err := places.Executable()
	if err != nil {
		return err
	}
	return keeper.Run(keeper.Options{
		Executable: executable,
		Args:       []string{"daemon", "controller", "--config", p.Config, "--socket", p.Socket},
		Version:    version.String(),
		Roster:     p.State.Roster(),
		Log:        log.Logger,
		RestoreState: func() error {
			err := lock.lockFile()
			if errors.Is(err, errAlreadyRunning) {
				return err
			}
			// Any other failure is no reason to stop the processes.
			if err := errors.Join(err, log.restore()); err != nil {
				log.Error(err, "cannot restore the state directory")
			}
			return nil
		},
	})
}
