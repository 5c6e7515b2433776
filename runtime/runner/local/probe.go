package local

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"harness/runtime/helper"
	"harness/runtime/launch"
	"harness/runtime/runner"
)

// probeClient checks as Kubernetes does: it follows no redirect, uses no proxy, and accepts any certificate.
var probeClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // a probe sends no secret
	},
}

// Probe runs a harness's health check.
func (r *Runner) Probe(ctx context.Context, d runner.Definition) error {
	ctx, cancel := context.WithTimeout(ctx, d.Health.Timeout)
	defer cancel()
	probe := r.probeProgram
	if d.Health.URL != "" {
		probe = probeURL
	}
	err := probe(ctx, d)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %s", d.Health.Timeout)
	}
	return err
}

func probeURL(ctx context.Context, d runner.Definition) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, d.Health.URL, nil)
	if err != nil {
		return err
	}
	resp, err := probeClient.Do(req)
	if err != nil {
		return errors.Unwrap(err) // the URL, which that leaves out, may hold a token
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusOK || resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("it answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

// probeProgram runs the check in the harness's workdir and environment.
func (r *Runner) probeProgram(ctx context.Context, d runner.Definition) error {
	cmd, err := lookUp(ctx, &r.lookups, d.Harness, func() (*helper.Cmd, error) { return r.healthCommand(ctx, d) })
	if err != nil {
		return err
	}
	return cmd.Run()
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
