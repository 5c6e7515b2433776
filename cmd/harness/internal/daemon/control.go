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
	"harness/cmd/harness/internal/version"
	"harness/runtime/keeper"
	"harness/runtime/memory"
	"harness/status"
)

// control is the controller process.
type control struct {
	places places.Places
	log    logr.Logger
	keeper *keeper.Client

	components

	socket net.Listener
	api    *site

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
	return c.afterExit(err)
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
	if err := c.assemble(); err != nil {
		return err
	}
	if err := c.keeper.Ready(); err != nil {
		return err
	}
	if info.Crashed {
		c.log.Info("the last controller crashed; output that it had read and not yet written is lost", "level", "warn")
	}
	c.log.Info("ready", "version", version.String(), "config", c.places.Config, "socket", c.places.Socket)
	c.socket = ownerOnly{socket}
	return nil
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
			return errors.Join(err, c.handOver())
		case err := <-ended:
			c.closeDoors()
			if err != nil {
				return errors.Join(err, c.handOver())
			}
			c.log.Info("stopped")
			return errors.Join(c.closeStores(), c.keeper.Shutdown())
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
