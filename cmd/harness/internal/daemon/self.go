package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/version"
	"harness/reconcile"
	"harness/runtime/helper"
	"harness/runtime/terminal"
	"harness/status"
	"harness/status/metrics"
)

// checkTimeout is how long a new binary gets to say what it is.
const checkTimeout = 30 * time.Second

// Status describes the daemon.
func (c *control) Status() api.Daemon {
	info := c.keeper.Info()
	d := api.Daemon{
		KeeperPID: info.PID, ControllerPID: os.Getpid(), Version: version.String(), KeeperVersion: info.Version, StartedAt: info.StartedAt,
		Config: c.places.Config, StateDir: string(c.places.State), Socket: c.places.Socket, Path: os.Getenv("PATH"),
		Listeners: c.inlets.listeners(), Notifiers: c.alerts.Notifiers(),
	}
	if err := cmp.Or(c.controller.StorageError(), c.logs.Err()); err != nil {
		d.StorageError = err.Error()
	}
	return d
}

// Sources lists the webhooks and channels.
func (c *control) Sources() []status.Source { return c.inlets.sources() }

// Terminal returns the terminal of a live process.
func (c *control) Terminal(token string) (*terminal.Hub, bool) { return c.processes.Terminal(token) }

// Stop goes by way of the keeper, which sees it through even if this controller is killed.
func (c *control) Stop() error { return syscall.Kill(c.keeper.Info().PID, syscall.SIGTERM) }

// Restart hands over to executable, once that has shown itself to be a Harness that runs here.
func (c *control) Restart(ctx context.Context, executable string) error {
	if executable == "" {
		var err error
		if executable, err = places.Executable(); err != nil {
			return err
		}
	}
	if err := checkBinary(ctx, executable); err != nil {
		return reconcile.Refuse(reconcile.ErrInvalid, "%s cannot take over, so this controller goes on: %v", executable, err)
	}
	if err := c.keeper.Replace(executable); err != nil {
		return err
	}
	c.handingOver.Do(func() { close(c.handover) })
	return nil
}

func checkBinary(ctx context.Context, executable string) error {
	if !filepath.IsAbs(executable) {
		return errors.New("its path is not absolute")
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	out, err := helper.Command(ctx, executable, "version", "--json").Output()
	if err != nil {
		return err
	}
	var said struct {
		Version string `json:"version"`
	}
	if json.Unmarshal(out, &said) != nil || said.Version == "" {
		return errors.New("it does not answer `version --json` as Harness does")
	}
	return nil
}

func (c *control) scene() metrics.Scene {
	stats := c.controller.Observer().Stats()
	return metrics.Scene{
		Harnesses: c.board.List(), Sources: c.Sources(), ConfigErrors: len(c.controller.Snapshot().Errors),
		Ambiguous: stats.Ambiguous, Unreadable: stats.Unreadable,
	}
}
