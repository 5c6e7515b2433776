package cli

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/demo"
)

func init() { register(demoCommand) }

func demoCommand(a *app) *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Take a short tour that needs no config, key or network",
		Long: `Take a short tour of the real daemon, in a scratch directory: a save that starts a
resident, a mistake that changes nothing, a schedule, a signed webhook and a restart.`,
		Example: "  harness demo\n  harness demo --keep",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.json {
				return usagef("the demo is for reading, and has no JSON")
			}
			// Catch the signals, so that the demo's daemon is stopped even after Ctrl-C or `| head`.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return demo.Run(ctx, a.out, keep)
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the daemon running, to play with")
	return cmd
}
