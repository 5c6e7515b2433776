package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/spec"
	"harness/status"
)

func init() {
	register(upCommand)
	register(downCommand)
}

func upCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the harnesses of the project in this directory",
		Long: `Register the nearest harness.toml at or above this directory, within its repository,
and start its harnesses as PROJECT/NAME. From then on your saves apply by themselves,
and a change that git brings waits for the next up.

On a terminal, up first shows what will run and asks, unless that is in force already.`,
		Example: `  harness up
  git pull && harness up    # shows what the pull brought, and asks
  harness up --yes`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := a.readProject()
			if err != nil {
				return err
			}
			request := api.Project{Name: p.Name, Root: p.Root, Harnesses: p.Harnesses}
			if !yes && canAsk() {
				if request.Digest, err = a.reviewProject(cmd.Context(), request); err != nil {
					return err
				}
			}
			d, err := a.client.Up(cmd.Context(), request)
			if err != nil {
				return err
			}
			if a.json {
				return a.out.JSON(d)
			}
			a.printChanges(a.out, d.Changes)
			if len(d.Changes) == 0 {
				a.out.Printf("no changes\n")
			}
			return a.printProject(cmd.Context(), p.Name)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) readProject() (*spec.Project, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	path, err := spec.FindProject(dir, a.places.Config)
	if err != nil {
		return nil, err
	}
	content, err := spec.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := spec.ReadProject(a.places.SpecOptions(), path, content)
	a.printProblems(p.Errors, p.Warnings)
	switch {
	case len(p.Errors) > 0:
		return nil, fmt.Errorf("%s; nothing was changed", text.Count(len(p.Errors), "error"))
	case len(p.Harnesses) == 0:
		return nil, fmt.Errorf("%s declares no harness; add a [harness.NAME] table", path)
	}
	return p, nil
}

func (a *app) printProject(ctx context.Context, name string) error {
	list, _, err := a.client.Harnesses(ctx)
	if err != nil {
		return err
	}
	list = slices.DeleteFunc(list, func(h status.Harness) bool { return h.Project != name })
	if len(list) > 0 {
		a.out.Printf("\n")
		a.printList(a.out, listing{harnesses: list})
	}
	return nil
}

func downCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "down [PROJECT]",
		Short: "Stop a project's harnesses and forget the project",
		Long: `Stop the harnesses of the project in this directory, or of the one named, and forget
the project. Logs are kept.`,
		Example: `  harness down
  harness down shop    # from anywhere, also once its directory is gone`,
		Args: needs("[PROJECT]"),
		ValidArgsFunction: func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if a.locate() == nil {
				for name := range a.places.Projects() {
					names = append(names, name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			name := a.currentProject()
			if len(args) > 0 {
				name = args[0]
			}
			if name == "" {
				return errors.New("no project is up in this directory; name one, as in `harness down PROJECT`")
			}
			d, err := a.client.Down(cmd.Context(), name)
			if err != nil {
				return err
			}
			return a.show(d, func() {
				a.printChanges(a.out, d.Changes)
				a.out.Printf("project %v is down\n", text.Bold.Of(name))
			})
		},
	}
}
