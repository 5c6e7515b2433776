package cli

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/service"
)

func init() { register(serviceCommand) }

func serviceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "service",
		Short: "Have systemd or launchd start the daemon at every login",
		Long: `Have systemd or launchd start the daemon at every login.

The service carries this shell's PATH, so that it finds the agents that you find.
It carries no API key: give those to a harness with env_file.`,
		Example: "  harness service install\n  harness service print --manager launchd",
	}
	name := cmd.PersistentFlags().String("manager", service.Native(),
		"use the service manager of this `NAME`: systemd or launchd")
	sub := func(use, short string, run func(*cobra.Command, service.Manager, service.Daemon) error) {
		cmd.AddCommand(&cobra.Command{
			Use: use, Short: short, Example: "  harness service " + use, Args: needs(),
			RunE: func(cmd *cobra.Command, _ []string) error {
				m, ok := service.For(*name, a.places)
				if !ok {
					return usagef("--manager is systemd or launchd, not %q", *name)
				}
				d, err := service.Here(a.places)
				if err != nil {
					return err
				}
				return run(cmd, m, d)
			},
		})
	}
	sub("install", "Write the service's file, enable it and start it", a.installService)
	sub("uninstall", "Stop the service and remove its file", a.uninstallService)
	sub("print", "Print the file that install would write", a.printService)
	return cmd
}

// serviceResult is the --json of the service commands.
type serviceResult struct {
	Path    string `json:"path"`
	Content string `json:"content,omitempty"`
	Started bool   `json:"started,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

func (a *app) installService(cmd *cobra.Command, m service.Manager, d service.Daemon) error {
	if err := m.Install(cmd.Context(), d); err != nil {
		return err
	}
	// A daemon that is up holds the lock, and stopping it would end its agents.
	_, err := a.client.Daemon(cmd.Context())
	start := errors.Is(err, api.ErrNoDaemon)
	if start {
		if err := m.Start(cmd.Context()); err != nil {
			return err
		}
	}
	return a.show(serviceResult{Path: m.Path, Started: start}, func() {
		if start {
			a.out.Printf("Installed %s and started the service.\n", a.places.Short(m.Path))
		} else {
			a.out.Printf("Installed %s. The daemon that is running was left alone.\n", a.places.Short(m.Path))
			a.out.Printf("To hand over now, run `harness daemon stop` and then this command again.\n")
		}
		a.out.Printf("%s\n", m.Advice)
		if held := service.HeldVariables(); len(held) > 0 {
			a.out.Printf("The file does not carry this shell's %s. `harness doctor` says if the daemon lacks any.\n", strings.Join(held, ", "))
		}
	})
}

func (a *app) uninstallService(cmd *cobra.Command, m service.Manager, _ service.Daemon) error {
	err := m.Uninstall(cmd.Context())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return a.show(serviceResult{Path: m.Path, Removed: err == nil}, func() {
		if err == nil {
			a.out.Printf("Stopped the service and removed %s.\n", a.places.Short(m.Path))
		} else {
			a.out.Printf("No service is installed at %s.\n", a.places.Short(m.Path))
		}
	})
}

func (a *app) printService(_ *cobra.Command, m service.Manager, d service.Daemon) error {
	content, err := m.Render(d)
	if err != nil {
		return err
	}
	return a.show(serviceResult{Path: m.Path, Content: content}, func() { a.out.Lines("", content) })
}
