package daemon

import (
	"errors"
	"fmt"
	"os"

	"harness/cmd/harness/internal/server"
	"harness/reconcile"
	"harness/reconcile/notify"
	"harness/runtime/output"
	"harness/runtime/process"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
	"harness/status/store"
)

// components are the parts of the controller process.
type components struct {
	store      *store.Store
	statuses   status.Cache
	logs       *output.Logs
	alerts     *notify.Sender
	controller *reconcile.Controller
	loader     *spec.Loader
	processes  *process.Manager
	listeners  *listeners
	routes     *server.Server
}

// assemble opens the stores, builds the components, and recovers what an earlier controller left.
func (c *control) assemble() error {
	info, dir := c.keeper.Info(), c.places.State
	intent, err := c.readIntent()
	if err != nil {
		return err
	}
	if c.store, err = store.Open(dir, info.Fresh || info.Crashed, c.log); err != nil {
		return err
	}

	counters := metrics.New()
	c.logs, c.alerts = output.NewLogs(c.log), notify.New(dir.Outbox(), c.log)
	c.controller = reconcile.New(reconcile.Options{
		Dir: dir, Store: c.store, Intent: intent, Statuses: &c.statuses, Metrics: counters, Logs: c.logs, Alerts: c.alerts,
		Keeper: fmt.Sprint(info.PID, " ", info.StartedAt.UnixNano()), Environ: os.Environ(), Log: c.log,
	})
	scrape := counters.Handler(c.scrapeInput)
	c.listeners = newListeners(c.keeper, c.controller, scrape, c.log)
	options := c.places.SpecOptions()
	options.Projects, options.Restarted, options.Log = intent.Projects, !info.Fresh, c.log
	c.loader, err = spec.Open(options, func(s *spec.Snapshot) {
		c.alerts.Apply(s)
		c.controller.Apply(s)
		c.listeners.apply(s)
	})
	if err != nil {
		return err
	}

	var held []process.Held
	if c.processes, held, err = process.Adopt(c.keeper, c.logs, c.controller.Exited, c.log); err != nil {
		return err
	}
	if err := c.controller.Recover(c.processes, held); err != nil {
		return err
	}
	c.routes = &server.Server{
		Daemon: c, Controller: c.controller, Loader: c.loader, Statuses: &c.statuses, Store: &c.store.Reader,
		Dir: dir, Metrics: scrape, Closing: c.closing,
	}
	return nil
}

// readIntent reads state.json, and sets it aside if it is damaged.
func (c *control) readIntent() (*status.Intent, error) {
	dir := c.places.State
	intent, err := status.ReadIntent(dir)
	if !errors.Is(err, status.ErrDamaged) {
		return intent, err
	}
	aside, asideErr := status.SetAside(dir.Intent())
	if asideErr != nil {
		return nil, asideErr
	}
	c.log.Error(err, "state.json is set aside: starts, stops, pauses and projects are forgotten", "kept", aside)
	return status.ReadIntent(dir)
}

// handOver leaves the running processes to the next controller.
func (c *control) handOver() error {
	c.alerts.Close()
	// The store stays open: closing would delete its journal, which a full disk could not replace.
	return c.processes.Handover()
}

// closeStores is the last step of a daemon that has stopped.
func (c *control) closeStores() error {
	c.alerts.Close()
	return c.store.Close()
}

// afterExit sets the run store aside if err says that it is damaged.
func (c *control) afterExit(err error) error {
	if errors.Is(err, status.ErrDamaged) && c.store != nil {
		return c.store.SetAside(err, c.log)
	}
	return err
}
