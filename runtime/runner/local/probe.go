package local

import (
	"context"
	"errors"
	"fmt"
	"time"

	"harness/runtime/helper"
	"harness/runtime/launch"
	"harness/runtime/runner"
)

// Probe runs a harness's health check in its workdir and environment.
func (r *Runner) Probe(ctx context.Context, d runner.Definition) error {
	ctx, cancel := context.WithTimeout(ctx, d.Health.Timeout)
	defer cancel()
	cmd, err := lookUp(ctx, &r.lookups, d.Harness, func() (*helper.Cmd, error) { return r.healthCommand(ctx, d) })
	if err == nil {
		err = cmd.Run()
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %s", d.Health.Timeout)
	}
	return err
}

func (r *Runner) healthCommand(ctx context.Context, d runner.Definition) (*helper.Cmd, error) {
	env, err := launch.Environment(launch.Request{Harness: d.Harness, Environ: r.Environ, Now: time.Now(), ReadFile: d.ReadFile})
	if err != nil {
		return nil, err
	}
	path, err := launch.LookPath(d.Health.Argv[0], d.Workdir, env)
	if err != nil {
		return nil, err
	}
	cmd := helper.Command(ctx, path, d.Health.Argv[1:]...)
	cmd.Dir = d.Workdir
	cmd.Env = env
	return cmd, nil
}
