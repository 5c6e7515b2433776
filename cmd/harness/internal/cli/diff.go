package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/server"
	"harness/cmd/harness/internal/text"
	"harness/reconcile"
	"harness/spec"
	"harness/status"
)

func init() { register(diffCommand) }

func diffCommand(a *app) *cobra.Command {
	var as string
	var failOnChange bool
	cmd := &cobra.Command{
		Use:        "diff [--as DEST FILE]",
		SuggestFor: []string{"plan"},
		Short:      "Show what the files would change, and the actions that would follow",
		Long: `Show how the files differ from what is in force, and the actions that would follow.
Saves apply at once, so this is for a draft (--as), for a project's changes that wait
for ` + "`harness up`" + `, and for watch_config = false. With no daemon, the files are compared
with what was last in force. It fails if a file would be rejected.`,
		Example: `  harness diff
  harness diff --as ~/.config/harness/harness.toml draft.toml
  harness diff --exit-code || echo "there are changes"`,
		Args: needs("[FILE]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var overlay *spec.Overlay
			if as != "" || len(args) > 0 {
				if as == "" {
					return usagef("say with --as DEST where %s would stand", args[0])
				}
				var err error
				overlay, err = readOverlay(as, args)
				if err != nil {
					return err
				}
			}
			d, err := a.diff(cmd.Context(), overlay)
			if err != nil {
				return err
			}
			err = a.show(d, func() {
				a.printDiff(d)
				if len(d.Changes)+len(d.Actions)+len(d.ConfigErrors) == 0 {
					a.out.Printf("no changes\n")
				}
				a.printProblems(d.ConfigErrors, nil)
			})
			if err == nil && (len(d.ConfigErrors) > 0 || failOnChange && len(d.Changes) > 0) {
				return exitCode(exitFailure)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "compare as if FILE stood at `DEST`")
	cmd.Flags().BoolVar(&failOnChange, "exit-code", false, "exit with 1 if there are changes")
	return cmd
}

func (a *app) diff(ctx context.Context, overlay *spec.Overlay) (api.Diff, error) {
	if err := a.sameConfig(ctx); err != nil {
		return api.Diff{}, err
	}
	var request api.Overlay
	if overlay != nil {
		request = api.Overlay(*overlay)
	}
	d, err := a.client.Diff(ctx, request)
	if !errors.Is(err, api.ErrNoDaemon) {
		return d, err
	}
	o := a.places.SpecOptions()
	intent, err := status.ReadIntent(a.places.State)
	if err != nil {
		return d, err
	}
	return server.Diff(reconcile.AtRest(spec.LastGood(o), intent), spec.Preview(o, overlay), ""), nil
}

func (a *app) printDiff(d api.Diff) {
	a.printChanges(a.out, d.Changes)
	if len(d.Changes) > 0 && len(d.Actions) > 0 {
		a.out.Printf("\n")
	}
	for _, action := range d.Actions {
		a.out.Printf("would %s %v %v\n", action.Action, text.Bold.Of(action.Harness),
			text.Dim.Of("("+action.Reason.Words()+")"))
	}
}
