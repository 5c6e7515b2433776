package daemon

import (
	"os"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/service"
	"harness/cmd/harness/internal/version"
	"harness/reconcile/source"
	"harness/runtime/agent"
	"harness/runtime/terminal"
	"harness/status"
	"harness/status/metrics"
)

// Status describes the daemon.
func (c *control) Status() api.Daemon {
	info := c.keeper.Info()
	d := api.Daemon{
		KeeperPID: info.PID, ControllerPID: os.Getpid(), Version: version.String(), KeeperVersion: info.Version, StartedAt: info.StartedAt,
		Config: c.places.Config, StateDir: string(c.places.State), Socket: c.places.Socket, Path: os.Getenv("PATH"),
		Listeners: c.listeners.status(), Notifiers: c.controller.Notifiers(),
		KeeperLacks: info.Lacks(), UpgradeError: info.UpgradeError, AfterCrash: &info.Crashed, EnvLacks: service.LackedVariables(),
	}
	if err := c.controller.StorageError(); err != nil {
		d.StorageError = err.Error()
	}
	if err := c.controller.StorageWarning(); err != nil {
		d.StorageWarning = err.Error()
	}
	return d
}

// Sources lists the webhooks and channels.
func (c *control) Sources() []status.Source { return c.listeners.sources() }

// Terminal returns the terminal of a live process.
func (c *control) Terminal(token string) (*terminal.Hub, bool) { return c.runner.Terminal(token) }

func (c *control) scrapeInput() metrics.ScrapeInput {
	stats := c.runner.TranscriptStats()
	var classes []string
	for _, class := range agent.Classes {
		classes = append(classes, string(class))
	}
	return metrics.ScrapeInput{
		Harnesses: c.statuses.List(), Sources: c.Sources(), ConfigErrors: len(c.controller.Snapshot().Errors),
		Ambiguous: stats.Ambiguous, Unreadable: stats.Unreadable, EventOutcomes: source.EventOutcomes, ErrorClasses: classes,
	}
}
