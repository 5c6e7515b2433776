package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui"
)

func init() { register(dashboardCommand) }

func dashboardCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "dashboard",
		Short: "Watch and steer everything on one screen",
		Long: `Watch and steer everything on one screen: states, output, runs and config errors,
and a form for new and existing harnesses. Press ? there for the keys.

This is also what harness runs when it is given no command.`,
		Example: "  harness",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.json || !term.IsTerminal(os.Stdin.Fd()) || !term.IsTerminal(os.Stdout.Fd()) || os.Getenv("TERM") == "dumb" {
				return usageError{errors.New("the dashboard needs a terminal; `harness list` shows the same in a pipe or as JSON")}
			}
			return tui.Run(cmd.Context(), tui.Options{
				Places: a.places,
				Apply:  applySaved,
				StartDaemon: func(ctx context.Context) error {
					_, err := a.detach(ctx)
					return err
				},
				Attach: func(ctx context.Context, client *api.Client, name string, o api.AttachOptions) error {
					// attach's closing message would stay on the screen behind the dashboard.
					quiet := *a
					quiet.client, quiet.errs = client, &text.Printer{W: io.Discard}
					return quiet.attach(ctx, name, o)
				},
			})
		},
	}
}
