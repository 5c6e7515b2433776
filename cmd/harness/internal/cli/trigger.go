package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/status"
	"harness/status/store"
)

// The exit codes of `trigger --wait` that are not the run's own.
const (
	exitSkipped  = 75  // EX_TEMPFAIL
	exitTimedOut = 124 // as timeout(1) has it
	exitSignaled = 128 // plus the signal's number, as a shell has it
)

func init() {
	register(triggerCommand)
	register(retryCommand)
}

func triggerCommand(a *app) *cobra.Command {
	var wait bool
	var eventFile string
	cmd := &cobra.Command{
		Use:   "trigger NAME",
		Short: "Fire a job now",
		Long: `Fire a job now. The run joins the queue like any other.

With --wait, the run's output is shown and the exit code is the run's: 124 if it
timed out and 75 if it was skipped. Ctrl-C ends the wait, not the run.`,
		Example: `  harness trigger nightly --wait
  harness trigger review --event 12.event.json`,
		Args:              needs("NAME"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			var event io.Reader
			if cmd.Flags().Changed("event") {
				f, err := openEvent(eventFile)
				if err != nil {
					return err
				}
				event = f
			}
			trigger := a.client.Trigger
			if wait {
				trigger = a.client.TriggerAndKeep
			}
			run, err := trigger(ctx, a.resolve(ctx, args[0]), event)
			switch {
			case api.Transient(err):
				return fmt.Errorf("%w; `harness runs %s` shows whether it fired", err, args[0])
			case err != nil:
				return err
			}
			return a.followUp(ctx, run, wait)
		},
	}
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "show the run's output and exit with its code; with --json, print its final record")
	cmd.Flags().StringVar(&eventFile, "event", "", "replay the event in `FILE`, or in standard input for -")
	return cmd
}

// followUp prints a run that has just been queued, or waits for its end.
func (a *app) followUp(ctx context.Context, run status.Record, wait bool) error {
	if wait {
		a.sayWhyQueued(ctx, run)
		return a.awaitRun(ctx, run)
	}
	defer a.sayWhyQueued(ctx, run)
	return a.show(run, func() { printRun(a.out, &run) })
}

// openEvent refuses an empty file, which the daemon would take for no event.
func openEvent(path string) (io.Reader, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("--event: %w", err)
		}
	}
	// Read whole, it is sent with its length, and the daemon need not grow a buffer for it.
	data, err := io.ReadAll(io.LimitReader(f, api.MaxBody+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("--event: %w", err)
	case len(data) == 0:
		return nil, fmt.Errorf("--event: %s is empty; give it a run's ID.event.json", f.Name())
	case len(data) > api.MaxBody:
		return nil, fmt.Errorf("--event: %s is larger than the limit of %d MiB", f.Name(), api.MaxBody>>20)
	}
	return bytes.NewReader(data), nil
}

// sayWhyQueued tells what keeps a new run from starting, if anything does.
func (a *app) sayWhyQueued(ctx context.Context, run status.Record) {
	if run.Phase == status.PhaseAwaitingApproval {
		a.errs.Printf("It starts after `harness approve %s %d`.\n", run.Harness, run.RunID)
		return
	}
	d, err := a.client.Describe(ctx, run.Harness)
	isQueued := func(r status.Record) bool { return r.RunID == run.RunID && r.Phase == status.PhaseQueued }
	if err != nil || !slices.ContainsFunc(d.Runs, isQueued) {
		return
	}
	// A run by hand does not wait for operating hours.
	held := slices.ContainsFunc(d.Conditions, func(c status.Condition) bool {
		return c.Type == status.Ready && c.Reason != status.ReasonOffHours && (!c.Status || c.Reason == status.ReasonMaxParallel)
	})
	if held {
		a.errs.Printf("run %d is waiting: %v\n", run.RunID, text.Note(&d.Harness))
	} else if len(d.InFlight) > 0 && !slices.Contains(d.InFlight, run.RunID) {
		a.errs.Printf("run %d is waiting: run %d is in flight\n", run.RunID, d.InFlight[0])
	}
}

func (a *app) awaitRun(ctx context.Context, run status.Record) error {
	name, id := run.Harness, run.RunID
	var err error
	switch {
	case run.Outcome == status.RunSkipped:
	case a.json:
		run, err = a.client.WaitRun(ctx, name, id)
	default:
		run, err = a.streamRun(ctx, name, id)
	}
	if errors.Is(err, api.ErrNoDaemon) {
		run, err = stored(a, func(r *store.Reader) (status.Record, error) { return r.Run(name, id) })
	}
	if err != nil {
		return err
	}
	if !run.Finished() {
		return fmt.Errorf("the daemon has stopped, with run %d of %s still %s", id, name, run.Phase)
	}
	if err := a.show(run, func() { printRun(a.errs, &run) }); err != nil || run.Outcome == status.RunSuccess {
		return err
	}
	return failureCode(&run)
}

func failureCode(run *status.Record) exitCode {
	switch {
	case run.Outcome == status.RunSkipped:
		return exitSkipped
	case run.Outcome == status.RunTimedOut:
		return exitTimedOut
	case run.Outcome != status.RunFailed:
		return exitFailure
	case run.Signal != "":
		return exitCode(exitSignaled + int(unix.SignalNum(run.Signal)))
	case run.ExitCode != nil:
		return exitCode(cmp.Or(*run.ExitCode, exitFailure))
	}
	return exitFailure
}

func retryCommand(a *app) *cobra.Command {
	var retry api.Retry
	cmd := &cobra.Command{
		Use:   "retry NAME RUN|--failed|--from OLD",
		Short: "Run a job's earlier run again, with the same event",
		Long: `Run a job's earlier run again, as a new record with the same event and today's definition.

After a job has been renamed, --from gives the new one what the old one left undone.`,
		Example:           "  harness retry review 12\n  harness retry review --failed\n  harness retry review --from old-review",
		Args:              needs("NAME", "[RUN]"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			retry.Failed = retry.Failed || (retry.From != "" && len(args) == 1)
			if retry.Failed == (len(args) == 2) {
				return usagef("give either a run's id or --failed")
			}
			if !retry.Failed {
				run, err := a.runNamed(cmd.Context(), args[0], args[1])
				if err != nil {
					return err
				}
				retry.RunID = run.ID
			}
			runs, err := a.client.Retry(cmd.Context(), a.resolve(cmd.Context(), args[0]), retry)
			if err != nil {
				return err
			}
			if len(runs) > 0 {
				defer a.sayWhyQueued(cmd.Context(), runs[len(runs)-1])
			}
			return a.show(api.OrEmpty(runs), func() {
				queued := slices.DeleteFunc(slices.Clone(runs), func(r status.Record) bool { return r.Reason == status.ReasonQueueFull })
				for i := range queued {
					printRun(a.out, &queued[i])
				}
				if left := len(runs) - len(queued); left > 0 {
					a.out.Printf("The queue is full, with %s left to retry. Run this again once there is room.\n", text.Count(left, "run"))
				}
				if len(runs) == 0 {
					a.out.Printf("%s has no failed run to retry.\n", cmp.Or(retry.From, args[0]))
				}
			})
		},
	}
	cmd.Flags().BoolVar(&retry.Failed, "failed", false, "retry every run that failed, timed out, was interrupted or was cancelled by its job's removal, and has no retry yet")
	cmd.Flags().StringVar(&retry.From, "from", "", "take the runs of the job `OLD`; with no RUN this implies --failed")
	return cmd
}
