package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	"harness/reconcile"
	"harness/runtime/keeper"
	"harness/runtime/memory"
	"harness/runtime/output"
	"harness/status"
)

// control is the controller process.
type control struct {
	places places.Places
	log    logr.Logger
	logs   *output.Logs
	keeper *keeper.Client

	components

	socket net.Listener
	api    *httpServer

	// closing ends when the controller begins to exit, and endRequests ends it.
	closing     context.Context
	endRequests context.CancelFunc
	// handover is closed by requestHandover.
	handover        chan struct{}
	requestHandover func()
}

// Control is the controller. It returns when the daemon has stopped, or when it
// has handed over to the next controller.
func Control(p places.Places) (err error) {
	signals := make(chan os.Signal, 8)
	// With SIGPIPE caught, a closed standard error loses the log and not the daemon.
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	// Each needs the other: logs reports its failures to log, and knows the secrets to mask in it.
	var logs *output.Logs
	log := openLog(p.State.DaemonLog(), func() *output.Masker { return logs.Masker() })
	logs = output.NewLogs(log.Logger)
	defer func() { log.close(err) }()
	client, err := keeper.Connect()
	if err != nil {
		return err
	}
	c := &control{places: p, log: log.Logger, logs: logs, keeper: client, handover: make(chan struct{})}
	c.requestHandover = sync.OnceFunc(func() { close(c.handover) })
	c.closing, c.endRequests = context.WithCancel(context.Background())

	lock, err := lockController(p.State, client.Info().Fresh)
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
	// Listening first makes early clients wait, and not fail.
	socket, err := c.listenOnSocket()
	if err != nil {
		return fmt.Errorf("the control socket: %w", err)
	}
	c.socket = ownerOnly{socket}
	if err := c.assemble(); err != nil {
		return err
	}
	// With a heartbeat before Ready, the keeper goes back from an upgrade whose loop never makes a turn.
	c.keeper.Heartbeat()
	if err := c.keeper.Ready(); err != nil {
		return err
	}
	if c.keeper.Info().Crashed {
		c.log.Info("the last controller crashed; output that it had read and not yet written is lost", "level", "warn")
	}
	c.log.Info("ready", "version", version.String(), "config", c.places.Config, "socket", c.places.Socket)
	return nil
}

// listenOnSocket opens the control socket, and writes its path to the state directory for clients.
func (c *control) listenOnSocket() (net.Listener, error) {
	path := c.places.Socket
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	socket, err := c.keeper.Listen("control", "unix", path)
	if err != nil {
		return nil, err
	}
	// A file that is right is left alone, since a client may be reading it. Each start checks it, so it needs no fsync.
	pathFile := c.places.State.SocketNote()
	if written, _ := os.ReadFile(pathFile); string(written) != path+"\n" {
		if err := os.WriteFile(pathFile, []byte(path+"\n"), 0o600); err != nil {
			c.log.Error(err, "cannot write the socket's path for clients")
		}
	}
	return socket, nil
}

// run serves until the daemon stops or hands over.
func (c *control) run(signals <-chan os.Signal) error {
	ctx, endLoop := context.WithCancel(context.Background())
	defer endLoop()
	ended := make(chan error, 1)
	go func() { ended <- c.controller.Run(ctx) }()
	// The first turn publishes every status, and no client should see less.
	if !c.waitForTurn() {
		return c.afterLoop(<-ended)
	}
	c.keeper.Heartbeat()
	go c.sendHeartbeats()
	go memory.TrimAtRest()
	c.listeners.open()
	c.api = serve(&http.Server{Handler: c.routes.Handler(), ReadHeaderTimeout: time.Minute}, c.socket)
	for {
		select {
		case sig := <-signals:
			c.handleSignal(sig)
		case <-c.keeper.Gone():
			return errors.New("the keeper has gone; the next `harness daemon` ends what it left running")
		case <-c.handover:
			c.stopServing()
			endLoop()
			err := <-ended
			c.log.Info("handing over to the next controller")
			return errors.Join(err, c.handOver())
		case err := <-ended:
			c.stopServing()
			return c.afterLoop(err)
		}
	}
}

// afterLoop follows a loop that ended by itself: with an error for the next controller to mend, or after a stop.
func (c *control) afterLoop(err error) error {
	if err != nil {
		return errors.Join(err, c.handOver())
	}
	c.log.Info("stopped")
	return errors.Join(c.closeStores(), c.keeper.Shutdown())
}

// waitForTurn waits until the loop has made a turn, even one whose commit failed. It returns false if the loop has ended.
func (c *control) waitForTurn() bool { return !errors.Is(c.controller.Sync(), reconcile.ErrClosing) }

// sendHeartbeats tells the keeper each time that the loop has answered. It
// ends when the controller begins to exit, so that an exit which hangs is noticed too.
func (c *control) sendHeartbeats() {
	for range time.Tick(keeper.HeartbeatInterval) {
		if c.closing.Err() != nil || !c.waitForTurn() {
			return
		}
		c.keeper.Heartbeat()
		c.restoreSocket()
	}
}

// restoreSocket makes the control socket again if it has been deleted, and has the next controller serve it.
func (c *control) restoreSocket() {
	if _, err := os.Lstat(c.places.Socket); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	socket, err := c.listenOnSocket()
	if err != nil {
		return // no controller could start without it, so this one goes on
	}
	socket.Close()
	c.log.Info("the control socket was deleted, and has been made again", "level", "warn")
	c.requestHandover()
}

func (c *control) handleSignal(sig os.Signal) {
	switch sig {
	case syscall.SIGHUP:
		go c.loader.Reload()
	case syscall.SIGTERM, syscall.SIGINT:
		c.log.Info("stopping every process", "signal", sig.String())
		c.controller.Drain()
	}
}

// stopServing answers the requests in progress, and takes no more from anywhere.
func (c *control) stopServing() {
	c.api.stopAccepting()
	c.endRequests()
	var servers sync.WaitGroup
	servers.Go(c.api.close)
	servers.Go(c.listeners.close)
	servers.Wait()
	c.loader.Close()
	// What is left of the exit gets the watchdog's whole limit.
	c.keeper.Heartbeat()
}
