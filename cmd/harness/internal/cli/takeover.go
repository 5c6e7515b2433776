package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/runtime/launch"
	"harness/runtime/worktree"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

func init() { register(takeoverCommand) }

func takeoverCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "takeover NAME RUN",
		Short: "Open the agent's own screen on a run's conversation",
		Long: `Open the agent's own screen on a finished run's conversation, in its tree, with the job's
environment and model. Until you quit the agent, the tree is not pruned, and runs that would
use it or the conversation wait. The job's caps do not apply.`,
		Example:           "  harness takeover fixer 12",
		Args:              needs("NAME", "RUN"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, release := context.WithCancel(cmd.Context())
			defer release()
			ref, err := a.runNamed(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			h, err := a.inForce(spec.Load(a.places.SpecOptions(), nil), ref.Harness)
			if err != nil {
				return err
			}
			ref.Harness = h.Name
			run, err := a.client.TakeOver(ctx, ref)
			if errors.Is(err, api.ErrNoDaemon) {
				run, err = a.resumableRun(h, ref)
			}
			if err != nil {
				return err
			}
			if !term.IsTerminal(os.Stdin.Fd()) {
				return fmt.Errorf("takeover needs a terminal; without one, use `harness reply %s %d TEXT`", ref.Harness, ref.ID)
			}
			command, err := takeoverOf(ctx, h, &run)
			if err != nil {
				return err
			}
			return runInTerminal(command)
		},
	}
}

// resumableRun reads a run's record with no daemon.
func (a *app) resumableRun(h *spec.Harness, ref status.RunRef) (status.Record, error) {
	run, err := stored(a, func(r *store.Reader) (status.Record, error) { return r.Run(ref.Harness, ref.ID) })
	if err != nil {
		return run, err
	}
	return run, reconcile.CheckResumable(h, &run)
}

// takeoverOf readies the command that opens a run's conversation.
func takeoverOf(ctx context.Context, h *spec.Harness, run *status.Record) (*launch.Command, error) {
	request := launch.Request{
		Harness: h.Harness, PackageDir: h.PackageDir, Environ: os.Environ(), ReadFile: h.ReadFile, IsTakeover: true,
		Run: &launch.Run{ID: run.RunID, Trigger: string(run.Trigger), Source: run.Source, Resume: run.Session},
	}
	if run.Worktree != "" || h.Worktree && run.OutputPruned {
		if _, err := os.Stat(run.Worktree); err != nil {
			return nil, fmt.Errorf("the worktree of run %d of %q is gone; `harness reply %[2]s %[1]d TEXT` goes on in a new one", run.RunID, run.Harness)
		}
		request.Workdir = worktree.Git{Env: request.Environ}.Enter(ctx, h.Workdir, run.Worktree)
	}
	command, err := launch.Prepare(request)
	if err != nil {
		return nil, err
	}
	return command, command.FetchConversation(ctx, request, os.TempDir())
}

// runInTerminal runs a command in the caller's terminal, and passes its exit code on.
func runInTerminal(c *launch.Command) error {
	cmd := &exec.Cmd{Path: c.Path, Args: c.Argv, Dir: c.Dir, Env: c.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	// This process holds the tree, so it must not end before the agent. The terminal's own signals reach both.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	ending := make(chan os.Signal, 1)
	signal.Notify(ending, syscall.SIGTERM, syscall.SIGHUP)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for s := range ending {
			_ = cmd.Process.Signal(s) // it may have ended
		}
	}()
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitCode(max(exit.ExitCode(), 1))
	}
	return err
}
