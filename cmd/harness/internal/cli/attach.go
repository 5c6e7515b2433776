package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/runtime/terminal"
)

func init() { register(attachCommand) }

func attachCommand(a *app) *cobra.Command {
	var o api.AttachOptions
	cmd := &cobra.Command{
		Use:   "attach NAME",
		Short: "Show a running harness's terminal and type into it",
		Long: `Show a running harness's terminal and type into it. Ctrl-] detaches and leaves
the process running. Several people may attach at once, and the session goes on
across a daemon restart.`,
		Example: `  harness attach claude
  harness attach review --run 12 --ro    # watch one of several parallel runs`,
		Args:              needs("NAME"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("run") && o.Run < 1 {
				return usagef("--run takes a run id, which starts at 1")
			}
			return a.attach(cmd.Context(), a.resolve(cmd.Context(), args[0]), o)
		},
	}
	cmd.Flags().BoolVar(&o.ReadOnly, "ro", false, "only watch: send no keys and leave the size alone")
	cmd.Flags().Int64Var(&o.Run, "run", 0, "attach to run `N` of a job")
	return cmd
}

// attach takes the terminal over until the person detaches or the process ends, and then says which.
// It fails with api.CodeConflict if there is no process to begin with.
func (a *app) attach(ctx context.Context, name string, o api.AttachOptions) error {
	attached := false
	client := terminal.Client{In: os.Stdin, Out: os.Stdout}
	client.Dial = func(ctx context.Context, cols, rows int) (io.ReadWriteCloser, error) {
		o.Cols, o.Rows = cols, rows
		for {
			if conn, err := a.client.Attach(ctx, name, o); !api.Transient(err) {
				attached = attached || err == nil
				return conn, err
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	ended, err := client.Run(ctx)
	switch gone := api.HasCode(err, api.CodeConflict) || api.HasCode(err, api.CodeNotFound); {
	case ended, attached && gone:
		a.errs.Printf("[harness] the process of %s has ended\n", name)
	case attached && err != nil:
		return fmt.Errorf("the session with %s broke off: %w", name, err)
	case err != nil:
		return err
	default:
		a.errs.Printf("[harness] detached; %s keeps running\n", name)
	}
	return nil
}
