package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/status"
)

func init() {
	register(func(a *app) *cobra.Command {
		return a.runOrderCommand(api.Approve, "Let a run that awaits approval go on", "It lets exactly that run start.")
	})
	register(func(a *app) *cobra.Command {
		return a.runOrderCommand(api.Reject, "Cancel a run that awaits approval", "The run ends as cancelled, and never starts.")
	})
	register(func(a *app) *cobra.Command {
		return a.runOrderCommand(api.Dismiss, "Take a run off the list of what needs you",
			"Its outcome stays. From then on retry --failed passes over it, and keep_runs does not spare its event.")
	})
	register(replyCommand)
}

// runNamed takes a job's name and a run's id as they were typed.
func (a *app) runNamed(ctx context.Context, name, id string) (status.RunRef, error) {
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil || number < 1 {
		return status.RunRef{}, usagef("%q is not a run's id; `harness runs %s` lists them", id, name)
	}
	return status.RunRef{Harness: a.resolve(ctx, name), ID: number}, nil
}

func (a *app) runOrderCommand(verb api.Verb, short, more string) *cobra.Command {
	return &cobra.Command{
		Use:               string(verb) + " NAME RUN",
		Short:             short,
		Long:              short + ".\n\n" + more,
		Example:           "  harness " + string(verb) + " deploy 12",
		Args:              needs("NAME", "RUN"),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.orderRun(cmd.Context(), verb, args[0], args[1])
		},
	}
}

func (a *app) orderRun(ctx context.Context, verb api.Verb, name, id string) error {
	ref, err := a.runNamed(ctx, name, id)
	if err != nil {
		return err
	}
	run, err := a.client.OrderRun(ctx, ref, verb, api.Order{})
	if err != nil {
		return err
	}
	defer a.sayWhyQueued(ctx, run)
	return a.show(run, func() { printRun(a.out, &run) })
}

func replyCommand(a *app) *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "reply NAME RUN TEXT...",
		Short: "Answer an agent's run, and have it go on",
		Long: `Queue a run that resumes that run's conversation, in its tree, with TEXT as the prompt.
A TEXT of - is read from standard input. Put -- before a TEXT that starts with a dash.`,
		Example:           `  harness reply fixer 12 "Yes, drop the old column"`,
		Args:              needs("NAME", "RUN", "TEXT..."),
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			ref, err := a.runNamed(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			text := strings.Join(args[2:], " ")
			if text == "-" {
				typed, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<20)) // the daemon names the limit
				if err != nil {
					return err
				}
				text = string(typed)
			}
			reply := a.client.Reply
			if wait {
				reply = a.client.ReplyAndKeep
			}
			run, err := reply(ctx, ref, text)
			if err != nil {
				return err
			}
			return a.followUp(ctx, run, wait)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; put -- before a TEXT that starts with a dash", err)
	})
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "show the new run's output and exit as trigger --wait does")
	return cmd
}
