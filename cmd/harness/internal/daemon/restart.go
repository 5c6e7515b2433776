package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"syscall"
	"time"

	"harness/cmd/harness/internal/places"
	"harness/reconcile"
	"harness/runtime/helper"
)

// checkTimeout is how long a new binary gets to say what it is.
const checkTimeout = 30 * time.Second

// Stop goes by way of the keeper, which sees it through even if this controller is killed.
func (c *control) Stop() error { return syscall.Kill(c.keeper.Info().PID, syscall.SIGTERM) }

// Restart hands over to executable, once that has shown itself to be a Harness that runs here.
func (c *control) Restart(ctx context.Context, executable string) error {
	if executable == "" {
		var err error
		executable, err = places.Executable()
		if err != nil {
			return err
		}
	}
	if err := checkBinary(ctx, executable); err != nil {
		return reconcile.Refuse(reconcile.ErrInvalid,
			"%s cannot take over, so this controller goes on: %v", executable, err)
	}
	if err := c.keeper.Replace(executable); err != nil {
		return err
	}
	c.requestHandover()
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
	var reply struct {
		Version string `json:"version"`
	}
	if json.Unmarshal(out, &reply) != nil || reply.Version == "" {
		return errors.New("it does not answer `version --json` as Harness does")
	}
	return nil
}
