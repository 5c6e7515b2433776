package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/daemon"
	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/version"
	"harness/runtime/steps"
)

func init() { register(daemonCommand) }

func daemonCommand(a *app) *cobra.Command {
	var detach bool
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Run the daemon, or stop, restart or inspect it",
		Long: `Run the daemon, which keeps what runs in step with the config.

It stays in the foreground and logs to standard error. With --detach it goes to the
background, logs to daemon.log in the state directory, and this command returns once it answers.`,
		Example: "  harness daemon --detach\n  harness daemon status",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runDaemon(cmd.Context(), detach)
		},
	}
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "run in the background")
	cmd.AddCommand(&cobra.Command{
		Use:     "status",
		Short:   "Show whether the daemon runs, and its config errors",
		Long:    "Show whether the daemon runs, and its config errors. It exits 1 when the daemon does not run.",
		Example: "  harness daemon status --json | jq .config_errors",
		Args:    needs(),
		RunE:    a.daemonStatus,
	}, &cobra.Command{
		Use:   "restart",
		Short: "Have this binary take over, while every process keeps running",
		Long: `Have this binary take over as the daemon's controller, as after an upgrade.
Every process keeps its pid, and no output, exit code or firing is lost.
If it exits or hangs as it starts, the daemon goes back to the binary that worked, and this command exits 1.`,
		Example: "  harness daemon restart",
		Args:    needs(),
		RunE:    a.restartDaemon,
	}, &cobra.Command{
		Use:   "stop",
		Short: "Stop every process, and then the daemon",
		Long: `Stop every process, and then the daemon. It returns once they have gone.
Runs in flight are recorded as interrupted; queued runs wait for the next start.`,
		Example: "  harness daemon stop",
		Args:    needs(),
		RunE:    a.stopDaemon,
	}, &cobra.Command{
		// Beside stop and restart, it is what people type.
		Use:    "start",
		Hidden: true,
		Args:   needs(),
		RunE: func(start *cobra.Command, _ []string) error {
			return a.runDaemon(start.Context(), true)
		},
	}, &cobra.Command{
		Use:    "controller",
		Hidden: true,
		Args:   needs(),
		RunE:   func(*cobra.Command, []string) error { return daemon.Control(a.places) },
	}, &cobra.Command{
		Use:    "steps",
		Hidden: true,
		Args:   cobra.ArbitraryArgs,
		// A run's environment need not say where Harness keeps anything.
		PersistentPreRunE: func(*cobra.Command, []string) error { return nil },
		RunE: func(_ *cobra.Command, argv []string) error {
			code, err := steps.Run(argv)
			if err != nil || code == 0 {
				return err
			}
			return exitCode(code)
		},
	})
	return cmd
}

func (a *app) runDaemon(ctx context.Context, detach bool) error {
	if err := api.CheckSocket(a.places.Socket); err != nil {
		return err
	}
	if !detach {
		return daemon.Run(a.places)
	}
	d, err := a.detach(ctx)
	if err != nil {
		return err
	}
	return a.show(d, func() {
		a.out.Printf("The daemon is running (pid %d).\nIt has %s from %s.\n",
			d.KeeperPID, text.Count(d.Harnesses, "harness"), a.places.Short(d.Config))
		a.configErrors(a.out, d.ConfigErrors)
	})
}

func (a *app) daemonStatus(cmd *cobra.Command, _ []string) error {
	d, err := a.client.Daemon(cmd.Context())
	if err != nil {
		return err
	}
	return a.show(d, func() {
		a.out.Printf("The daemon is %v.\n", text.Good.Of("running"))
		f := newFacts()
		f.plain("Since", moment(d.StartedAt, time.Now()))
		f.plain("Version", d.Version)
		if d.Version != version.String() {
			f.add("", text.Warn.Of("this binary is "+version.String()+"; `harness daemon restart` has it take over"))
		}
		f.add("Rolled back", text.Warn.Of(d.UpgradeError))
		if len(d.KeeperLacks) > 0 {
			f.add("Keeper", text.Warn.Of(d.KeeperVersion+"; until the daemon is stopped and started again, it cannot:"))
			for _, lack := range d.KeeperLacks {
				f.add("", text.Warn.Of("- "+lack))
			}
		}
		f.plain("PIDs", fmt.Sprintf("%d (keeper), %d (controller)", d.KeeperPID, d.ControllerPID))
		f.plain("Harnesses", fmt.Sprint(d.Harnesses))
		f.plain("Config", a.places.Short(d.Config))
		f.plain("State", a.places.Short(d.StateDir))
		f.plain("Socket", a.places.Short(d.Socket))
		for _, l := range d.Listeners {
			f.plain("Listener", l.URL)
			if l.Error != "" {
				f.add("Listener", text.Bad.Of(l.Name+": "+l.Error))
			}
		}
		f.add("Storage", text.Bad.Of(d.StorageError))
		f.add("Storage", text.Warn.Of(d.StorageWarning))
		for _, w := range d.ConfigWarnings {
			f.add("Warning", text.Warn.Of(a.places.Short(w.Error())))
		}
		a.out.Table(f.Table)
		a.configErrors(a.out, d.ConfigErrors)
	})
}

func (a *app) restartDaemon(cmd *cobra.Command, _ []string) error {
	executable, err := places.Executable()
	if err != nil {
		return err
	}
	timedOut := errors.New("no new controller has answered; see the daemon's log")
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), daemonTimeout, timedOut)
	defer cancel()
	old, err := a.client.Daemon(ctx)
	if err != nil {
		return err
	}
	// A hang-up means that the controller is being replaced already.
	err = a.client.RestartDaemon(ctx, api.Upgrade{Executable: executable})
	if err != nil && !errors.Is(err, api.ErrHungUp) {
		return err
	}
	d, err := a.waitForNextController(ctx, old.ControllerPID)
	if err != nil {
		return err
	}
	// A keeper of 0.1.0 reports no UpgradeError. There a controller of 0.1.0, or one that follows a crash, tells.
	wentBack := d.AfterCrash == nil || (*d.AfterCrash && len(d.KeeperLacks) > 0)
	if wentBack || d.UpgradeError != "" || d.Version != version.String() {
		return fmt.Errorf("%s\nThe daemon went back to version %s, and every process kept running; see its log",
			cmp.Or(d.UpgradeError, "version "+version.String()+" did not start"), d.Version)
	}
	return a.show(d, func() {
		a.out.Printf("Version %s has taken over. Every process kept running.\n", d.Version)
		a.configErrors(a.out, d.ConfigErrors)
	})
}

func (a *app) waitForNextController(ctx context.Context, oldPID int) (api.Daemon, error) {
	for {
		time.Sleep(pollInterval)
		d, err := a.client.Daemon(ctx)
		if !api.Transient(err) && (err != nil || d.ControllerPID != oldPID) {
			return d, err
		}
	}
}

func (a *app) stopDaemon(cmd *cobra.Command, _ []string) error {
	type result struct {
		WasRunning bool `json:"was_running"`
	}
	d, err := a.client.Daemon(cmd.Context())
	if errors.Is(err, api.ErrNoDaemon) {
		return a.show(result{}, func() { a.out.Printf("The daemon is not running.\n") })
	}
	if err != nil {
		return err
	}
	err = a.client.StopDaemon(cmd.Context())
	for api.Transient(err) {
		time.Sleep(pollInterval)
		err = a.client.StopDaemon(cmd.Context())
	}
	if err != nil && !errors.Is(err, api.ErrNoDaemon) {
		return err
	}
	slow := time.AfterFunc(2*time.Second, func() {
		a.errs.Printf("Waiting for processes to end; each has its stop_grace.\n")
	})
	for pause := pollInterval; alive(d.KeeperPID); pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
	}
	slow.Stop()
	return a.show(result{true}, func() { a.out.Printf("The daemon has stopped.\n") })
}
