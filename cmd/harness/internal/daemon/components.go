package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"harness/cmd/harness/internal/server"
	"harness/reconcile"
	"harness/runtime/keeper"
	"harness/runtime/runner/local"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
	"harness/status/store"
)

// components are the parts of the controller process.
type components struct {
	store      *store.Store
	statuses   status.Cache
	runner     *local.Runner
	controller *reconcile.Controller
	loader     *spec.Loader
	listeners  *listeners
	routes     *server.Server
}

// assemble opens the stores, builds the components, and recovers what an earlier controller left.
func (c *control) assemble() (err error) {
	info := c.keeper.Info()
	dir := c.places.State
	if c.store, err = store.Open(dir, info.Fresh || info.Crashed, c.log); err != nil {
		return err
	}
	intent, intentLost, err := c.store.LoadIntent()
	if err != nil {
		return err
	}
	if info.Fresh {
		if err := c.checkConfigPath(); err != nil {
			return err
		}
	}

	counters := metrics.New()
	self, err := keeper.OwnBinary()
	if err != nil {
		return err
	}
	c.runner = local.New(local.Options{
		Keeper: c.keeper, Layout: dir, Logs: c.logs, Environ: os.Environ(), Size: status.Size, Log: c.log,
		StepRunner: []string{self, "daemon", "steps", "--"},
	})
	c.controller = reconcile.New(reconcile.Options{
		Dir: dir, Store: c.store, Runner: c.runner, Intent: intent, IntentLost: intentLost,
		Statuses: &c.statuses, Metrics: counters, Logs: c.logs, Daemon: info.ID(), Awake: keeper.Awake, Log: c.log,
	})
	scrape := counters.Handler(c.scrapeInput)
	c.listeners = newListeners(c.keeper, c.controller, scrape, c.log)

	options := c.places.SpecOptions()
	options.Projects = intent.Projects
	options.Restarted = !info.Fresh
	options.Log = c.log
	c.loader, err = spec.Open(options, func(s *spec.Snapshot) {
		c.controller.Apply(s)
		c.listeners.apply(s)
	})
	if err != nil {
		return err
	}
	c.routes = &server.Server{
		Daemon: c, Controller: c.controller, Loader: c.loader, Statuses: &c.statuses, Store: &c.store.Reader,
		Dir: dir, Metrics: scrape, Closing: c.closing,
	}
	return c.controller.Recover()
}

// The settings that say which config file the daemon last started on, and whether that was absent.
const (
	configSetting       = "config"
	absentConfigSetting = "absent_config"
)

// checkConfigPath refuses to start on a config file that is missing or was never valid, if that looks like a
// mistake. Such a start would take every known harness for removed, and cancel its queue.
func (c *control) checkConfigPath() error {
	path := c.places.Config
	states, statesErr := c.store.States()
	last, lastErr := c.store.Setting(configSetting)
	lastAbsent, absentErr := c.store.Setting(absentConfigSetting)
	if err := cmp.Or(statesErr, lastErr, absentErr); err != nil {
		return err
	}
	var absent string
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		absent = path
	}
	changed := last != "" && last != path
	fix := "correct --config or HARNESS_CONFIG"
	if changed {
		fix += " (the last start used " + last + ")"
	}
	switch chosen := changed || path != c.places.DefaultConfig(); {
	case len(states) == 0 || !chosen:
	case absent != "" && absent != lastAbsent:
		return fmt.Errorf("the config file %s does not exist, and starting without it would remove the harnesses "+
			"that %s knows; %s, or create the file empty if you mean that", path, c.places.State, fix)
	case last != path:
		if problem := spec.NeverValid(c.places.SpecOptions()); problem != nil {
			return fmt.Errorf("%w\nStarting on that file would remove the harnesses that %s knows; mend it, or %s",
				problem, c.places.State, fix)
		}
	}
	tx := c.store.Begin(false)
	tx.PutSetting(configSetting, path)
	tx.PutSetting(absentConfigSetting, absent)
	_ = tx.Commit() // a full disk must not keep residents down
	return nil
}

// handOver leaves the running processes to the next controller. The store stays
// open: closing would delete its write-ahead log, which a full disk could not replace.
func (c *control) handOver() error { return c.runner.HandOver() }

// closeStores is the last step of a daemon that has stopped.
func (c *control) closeStores() error { return c.store.Close() }

// afterExit sets the run store aside if err says that it is damaged.
func (c *control) afterExit(err error) error {
	if errors.Is(err, status.ErrDamaged) && c.store != nil {
		return c.store.SetAside(err, c.log)
	}
	return err
}
