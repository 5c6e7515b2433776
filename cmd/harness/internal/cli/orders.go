package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/schema/when"
	"harness/status"
)

func init() {
	register(func(a *app) *cobra.Command {
		return a.orderCommand(api.Start, "Start a resident or a one-shot, or fire a job",
			`For a resident this outranks "enabled" across reloads and restarts, until you
change that key. Outside operating hours it runs for an hour, or as --for says.`,
			"  harness start web\n  harness start reviewer --for 2h")
	})
	register(func(a *app) *cobra.Command {
		return a.orderCommand(api.Stop, "Stop a resident, or cancel a job's runs",
			`A resident stays stopped until you start it or change its "enabled" key. A job
loses its run in flight and its queued runs, and fires again as usual; to hold it, pause it.`,
			"  harness stop web worker\n  harness stop review --run 12")
	})
	register(func(a *app) *cobra.Command {
		return a.orderCommand(api.Restart, "Restart a harness now, with its saved definition",
			"This also applies a change that is being held, and ends a back-off.", "  harness restart web")
	})
	register(func(a *app) *cobra.Command {
		return a.orderCommand(api.Pause, "Hold a job",
			"Events go on queueing, schedule windows are skipped, and a run in flight finishes.", "  harness pause review")
	})
	register(func(a *app) *cobra.Command {
		return a.orderCommand(api.Resume, "Release a paused job", "This also ends a wait for a usage limit or a login, and tries a job that could not start again at once.", "  harness resume review")
	})
	register(rmCommand)
}

func (a *app) orderCommand(verb api.Verb, short, more, example string) *cobra.Command {
	var order api.Order
	var run string
	cmd := &cobra.Command{
		Use:               string(verb) + " NAME...",
		Short:             short,
		Long:              short + ".\n\n" + more,
		Example:           example,
		Args:              needs("NAME..."),
		ValidArgsFunction: a.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			if cmd.Flags().Changed("for") {
				if d, err := when.ParseDuration(order.For); err != nil || d <= 0 {
					return usagef("--for takes a duration such as 90m, 2h or 1d, not %q", order.For)
				}
			}
			if cmd.Flags().Changed("run") {
				if len(names) > 1 {
					return usagef("--run takes the run of one job")
				}
				return a.orderRun(cmd.Context(), verb, names[0], run)
			}
			return a.order(cmd.Context(), verb, names, order)
		},
	}
	if verb == api.Stop {
		cmd.Flags().StringVar(&run, "run", "", "cancel only the job's run with this `ID`")
	}
	if verb == api.Start {
		cmd.Flags().StringVar(&order.For, "for", "", "run outside operating hours for this `DURATION` (default 1h)")
	}
	return cmd
}

// order sends the orders side by side, so that grace periods do not add up.
func (a *app) order(ctx context.Context, verb api.Verb, names []string, order api.Order) error {
	replies, errs := make([]status.Harness, len(names)), make([]error, len(names))
	for _, wave := range a.waves(ctx, verb, names) {
		var group errgroup.Group
		group.SetLimit(64)
		for _, i := range wave {
			group.Go(func() error {
				replies[i], errs[i] = a.client.Order(ctx, a.resolve(ctx, names[i]), verb, order)
				if errors.Is(errs[i], api.ErrNoDaemon) {
					return errs[i]
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	var result error
	answered := []status.Harness{}
	for i, h := range replies {
		if errs[i] != nil {
			a.complain(errs[i])
			result = exitCode(exitFailure)
			continue
		}
		answered = append(answered, h)
		if !a.json {
			a.out.Printf("%s: %v%s\n", h.Name, text.State(h.State), aside(&h))
		}
		if (verb == api.Start || verb == api.Restart) && failedToStart(&h) {
			a.errs.Printf("%v %s did not start; see `harness logs %[2]s`\n", text.Bad.Of("harness:"), h.Name)
			result = exitCode(exitFailure)
		}
	}
	switch {
	case a.json && len(names) > 1:
		return cmp.Or(a.out.JSON(answered), result)
	case a.json && len(answered) == 1:
		return cmp.Or(a.out.JSON(answered[0]), result)
	}
	return result
}

// waves groups the indexes of names so that a stop reaches each resident before those in its "after".
func (a *app) waves(ctx context.Context, verb api.Verb, names []string) (waves [][]int) {
	// dependents counts, for each harness, those in no wave yet that have it in "after".
	dependents := map[string]int{}
	described := make([]api.Description, len(names))
	var left []int
	for i, name := range names {
		left = append(left, i)
		if verb == api.Stop && len(names) > 1 {
			described[i], _ = a.client.Describe(ctx, a.resolve(ctx, name)) // the order itself reports an error
		}
		for _, dependency := range described[i].After {
			dependents[dependency]++
		}
	}
	for len(left) > 0 {
		mustWait := func(i int) bool { return dependents[described[i].Name] > 0 }
		wave := slices.DeleteFunc(slices.Clone(left), mustWait)
		if len(wave) == 0 {
			return append(waves, left) // an edit came between two of the descriptions
		}
		left = slices.DeleteFunc(left, func(i int) bool { return !mustWait(i) })
		for _, i := range wave {
			for _, dependency := range described[i].After {
				dependents[dependency]--
			}
		}
		waves = append(waves, wave)
	}
	return waves
}

func failedToStart(h *status.Harness) bool {
	if h.Job || h.PID != 0 {
		return false
	}
	return h.State == status.Failed || h.State == status.Flapping ||
		slices.ContainsFunc(h.Conditions, func(c status.Condition) bool { return c.Reason == status.ReasonSpawnFailed })
}

// aside is what follows a state on its line.
func aside(h *status.Harness) string {
	s := ""
	if h.PID != 0 {
		s = ", pid " + strconv.Itoa(h.PID)
	}
	if h.Queued > 0 {
		s += ", " + strconv.Itoa(h.Queued) + " queued"
	}
	if h.Note != "" {
		s += " (" + text.Note(h).Text + ")"
	}
	return s
}

func rmCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove a scratchpad, or the history of a deleted harness",
		Long: `Remove a scratchpad, or the runs and logs of a harness that is no longer declared.

To delete a declared harness, take it out of its file or use "harness config remove".`,
		Example:           "  harness rm old-nightly",
		Args:              needs("NAME..."),
		ValidArgsFunction: a.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			var failure error
			removed := []string{}
			for _, name := range names {
				name = a.resolve(cmd.Context(), name)
				if failure = a.client.Remove(cmd.Context(), name); failure != nil {
					break
				}
				removed = append(removed, name)
			}
			return cmp.Or(failure, a.show(map[string][]string{"removed": removed}, func() {
				for _, name := range removed {
					a.out.Printf("%s: removed\n", name)
				}
			}))
		},
	}
}
