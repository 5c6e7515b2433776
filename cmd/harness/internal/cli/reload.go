package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/spec"
	"harness/status"
)

func init() { register(reloadCommand) }

func reloadCommand(a *app) *cobra.Command {
	var wait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:        "reload",
		SuggestFor: []string{"apply", "update"},
		Short:      "Read every config file now, and say whether all of it applied",
		Long: `Read every config file now. A save applies without this; reload is for scripts that
need the answer, and for watch_config = false. It fails if a file is rejected, and
with --wait also if a resident cannot start or the time runs out.`,
		Example: `  harness reload
  harness reload --wait --timeout 2m    # as the last step of a deployment`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request := api.Reload{Wait: wait}
			if cmd.Flags().Changed("timeout") {
				if !wait || timeout <= 0 {
					return usagef("--timeout goes with --wait, and takes a duration above zero")
				}
				request.Timeout = timeout.String()
			}
			if err := a.sameConfig(cmd.Context()); err != nil {
				return err
			}
			r, err := a.client.Reload(cmd.Context(), request)
			if err != nil {
				return err
			}
			ok := len(r.ConfigErrors)+len(r.Failed)+len(r.Pending) == 0
			err = a.show(r, func() { a.printReloaded(r, ok) })
			if err == nil && !ok {
				return exitCode(exitFailure)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "return once every resident has started or stopped as the config says")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "give up waiting after this `DURATION`")
	return cmd
}

// sameConfig refuses a config that was asked for by name and that the running
// daemon does not read, since its answer would be about another file.
func (a *app) sameConfig(ctx context.Context) error {
	if a.configFlag == "" && os.Getenv("HARNESS_CONFIG") == "" {
		return nil
	}
	if d, err := a.client.Daemon(ctx); err == nil && !spec.SameFile(d.Config, a.places.Config) {
		return fmt.Errorf("the daemon reads %s, not %s; leave out --config and HARNESS_CONFIG, or stop the daemon and start it on that file",
			a.places.Short(d.Config), a.places.Short(a.places.Config))
	}
	return nil
}

func (a *app) printReloaded(r api.Reloaded, ok bool) {
	a.printProblems(r.ConfigErrors, r.ConfigWarnings)
	if len(r.ConfigErrors) > 0 {
		a.errs.Printf("%v; a rejected file's last good version stays in force\n",
			text.Bad.Of(text.Count(len(r.ConfigErrors), "error")))
	}
	for i := range r.Failed {
		a.printNotReady(&r.Failed[i], "failed to start")
	}
	for i := range r.Pending {
		a.printNotReady(&r.Pending[i], "is still "+string(r.Pending[i].State))
	}
	if ok {
		a.out.Printf("%v: %s in force\n", text.Good.Of("reloaded"), text.Count(r.Harnesses, "harness"))
	}
}

func (a *app) printNotReady(h *status.Harness, what string) {
	if h.Note != "" {
		what += ": " + h.Note
	}
	a.errs.Printf("%v %s\n", text.Bad.Of(h.Name), what)
}
