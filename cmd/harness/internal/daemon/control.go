package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/server"
	"harness/cmd/harness/internal/version"
	"harness/reconcile"
	"harness/reconcile/notify"
	"harness/runtime/keeper"
	"harness/runtime/memory"
	"harness/runtime/output"
	"harness/runtime/process"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
	"harness/status/store"
)

// control is the controller process.
type control struct {
	places places.Places
	log    logr.Logger
	keeper *keeper.Client

	store      *store.Store
	board      status.Board
	logs       *output.Logs
	alerts     *notify.Sender
	controller *reconcile.Controller
	loader     *spec.Loader
	processes  *process.Manager
	inlets     *inlets
	routes     *server.Server
	socket     net.Listener
	api        *site

	// closing ends when the controller begins to go, and endRequests ends it.
	closing     context.Context
	endRequests context.CancelFunc
	handover    chan struct{}
	handingOver sync.Once
}

// Control is the controller. It returns when the daemon has stopped, or when it
// has handed over to the next controller.
func Control(p places.Places) error {
	signals := make(chan os.Signal, 8)
	// With SIGPIPE caught, a closed standard error loses the log and not the daemon.
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	client, err := keeper.Connect()
	if err != nil {
		return err
	}
	c := &control{places: p, log: newLogger(stderr(p.State.DaemonLog())), keeper: client, handover: make(chan struct{})}
	c.closing, c.endRequests = context.WithCancel(context.Background())
	lock, err := lockStore(p.State)
	if err == nil {
		defer lock.Close()
		err = c.start()
	}
	if err == nil {
		err = c.run(signals)
	} else if client.Info().Fresh && !errors.Is(err, status.ErrDamaged) {
		client.Fail(err.Error())
		return nil // the keeper reports it
	}
	if errors.Is(err, status.ErrDamaged) && c.store != nil {
		// The next controller begins a new store, and takes the processes on from the keeper's notes.
		return c.store.SetAside(err, c.log)
	}
	return err
}

func (c *control) start() error {
	info, dir := c.keeper.Info(), c.places.State
	if err := os.MkdirAll(filepath.Dir(c.places.Socket), 0o700); err != nil {
		return fmt.Errorf("the control socket: %w", err)
	}
	// Listening first makes early clients wait, and not fail.
	socket, err := c.keeper.Listen("control", "unix", c.places.Socket)
	if err != nil {
		return fmt.Errorf("the control socket: %w", err)
	}
	// Each start writes it afresh, so it needs no fsync, and a handover leaves it alone for the clients that are reading it.
	if info.Fresh {
		if err := os.WriteFile(dir.SocketNote(), []byte(c.places.Socket+"\n"), 0o600); err != nil {
			c.log.Error(err, "cannot note the socket's path")
		}
	}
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
		Dir: dir, Store: c.store, Intent: intent, Board: &c.board, Metrics: counters, Logs: c.logs, Alerts: c.alerts,
		Keeper: fmt.Sprint(info.PID, " ", info.StartedAt.UnixNano()), Environ: os.Environ(), Log: c.log,
	})
	scrape := counters.Handler(c.scene)
	c.inlets = newInlets(c.keeper, c.controller, scrape, c.log)
	options := c.places.SpecOptions()
	options.Projects, options.KeepScratchpads, options.Log = intent.Projects, !info.Fresh, c.log
	c.loader, err = spec.Open(options, func(s *spec.Snapshot) {
		c.alerts.Apply(s)
		c.controller.Apply(s)
		c.inlets.apply(s)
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
	if err := c.keeper.Ready(); err != nil {
		return err
	}
	if info.Crashed {
		c.log.Info("the last controller crashed; output that it had read and not yet written is lost", "level", "warn")
	}
	c.log.Info("ready", "version", version.String(), "config", c.places.Config, "socket", c.places.Socket, "processes", len(held))
	c.routes = &server.Server{
		Daemon: c, Controller: c.controller, Loader: c.loader, Board: &c.board, Store: &c.store.Reader,
		Dir: dir, Metrics: scrape, Closing: c.closing,
	}
	c.socket = ownerOnly{socket}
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

// run serves until the daemon stops or hands over.
func (c *control) run(signals <-chan os.Signal) error {
	ctx, endLoop := context.WithCancel(context.Background())
	defer endLoop()
	ended := make(chan error, 1)
	go func() { ended <- c.controller.Run(ctx) }()
	// The first turn publishes every status, and no client should see less.
	if c.controller.Sync() != nil {
		return <-ended
	}
	go memory.TrimAtRest()
	c.inlets.open()
	c.api = serve(&http.Server{Handler: c.routes.Handler(), ReadHeaderTimeout: time.Minute}, c.socket)
	for {
		select {
		case sig := <-signals:
			c.signalled(sig)
		case <-c.keeper.Gone():
			return errors.New("the keeper has gone; the next `harness daemon` ends what it left running")
		case <-c.handover:
			c.closeDoors()
			endLoop()
			err := <-ended
			c.log.Info("handing over to the next controller")
			c.alerts.Close()
			// The store stays open: closing would delete its journal, which a full disk could not replace.
			return errors.Join(err, c.processes.Handover())
		case err := <-ended:
			c.closeDoors()
			if err != nil {
				return errors.Join(err, c.processes.Handover())
			}
			c.log.Info("stopped")
			c.alerts.Close()
			return errors.Join(c.keeper.Shutdown(), c.store.Close())
		}
	}
}

func (c *control) signalled(sig os.Signal) {
	switch sig {
	case syscall.SIGHUP:
		go c.loader.Reload()
	case syscall.SIGTERM, syscall.SIGINT:
		c.log.Info("stopping every process", "signal", sig.String())
		c.controller.Drain()
	}
}

// closeDoors answers the requests in progress, and takes no more from anywhere.
func (c *control) closeDoors() {
	c.api.stopAccepting()
	c.endRequests()
	var doors sync.WaitGroup
	doors.Go(c.api.close)
	doors.Go(c.inlets.close)
	doors.Wait()
	c.loader.Close()
}
