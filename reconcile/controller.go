// Package reconcile is the control loop. It gathers what is desired and what is
// observed, asks package plan what to do, has a runner do it, and publishes the status.
//
// One goroutine owns all of the controller's state. Other goroutines reach it through
// the inbox. All that has arrived while it was busy is handled in one turn and committed
// in one transaction. Files, processes and the network are left to worker goroutines.
package reconcile

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"harness/reconcile/outbox"
	"harness/runtime/output"
	"harness/runtime/runner"
	"harness/runtime/zone"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
	"harness/status/runfiles"
	"harness/status/store"
)

// workerGrace bounds the wait for workers at the end. What they leave undone, the next controller does.
const workerGrace = 5 * time.Second

// Options is what a Controller works with.
type Options struct {
	Dir    status.Dir
	Store  *store.Store
	Runner runner.Runner
	Intent *status.Intent
	// IntentLost is true if the operator's pauses are not known. Every job is then paused.
	IntentLost bool
	Statuses   *status.Cache
	Metrics    *metrics.Metrics
	Logs       *output.Logs
	// Daemon tells this start of the daemon from any other. It stays the same from one controller to the next.
	Daemon string
	// Awake reads a clock that stands still in suspend, and that the runner shares.
	Awake func() time.Duration
	Log   logr.Logger
}

// Controller reconciles every harness. Its exported methods are safe for concurrent use.
type Controller struct {
	opts       Options
	log        logr.Logger
	runner     runner.Runner
	files      *runfiles.Files
	intentFile *status.IntentFile
	inbox      inbox
	hashKey    []byte
	epoch      string
	handle     runner.Handle

	// latest runs ahead of config by the time that a snapshot spends in the inbox.
	latest    atomic.Pointer[spec.Snapshot]
	notifiers atomic.Pointer[[]status.Notifier]
	faults    storageFaults
	// grown wakes the goroutine that keeps the state directory within max_state_size.
	grown chan struct{}
	// workRetained wakes reviewWork.
	workRetained chan struct{}

	// background is the context of the workers.
	background context.Context
	cancel     context.CancelFunc
	workers    sync.WaitGroup

	// The rest belongs to the loop.
	config    config
	harnesses map[string]*harness
	processes map[string]*process
	// due holds the harnesses to plan in this turn, and timers those to plan later.
	due     []*harness
	timers  timers
	clock   clock
	fleet   fleet
	outbox  *outbox.Outbox
	unsaved unsaved
	waiters []*waiter
	// sparing holds the harnesses whose pruning has passed over a run that is still needed.
	sparing map[*harness]struct{}
	// placing is true while a worker tries the event files that are still pending.
	placing bool
	// alertedIncidents lists the files of the incidents that have had an alert.
	alertedIncidents []string
	draining         bool
	// fatal ends the loop.
	fatal error
}

// New returns a controller that can be given snapshots, and acts on them once it runs.
func New(opts Options) *Controller {
	c := &Controller{
		opts: opts, log: opts.Log, runner: opts.Runner, handle: opts.Runner.Handle(), epoch: rand.Text()[:10],
		files:        runfiles.New(opts.Dir),
		intentFile:   status.NewIntentFile(opts.Dir, opts.Intent, opts.Log),
		inbox:        inbox{signal: make(chan struct{}, 1), closed: make(chan struct{})},
		grown:        make(chan struct{}, 1),
		workRetained: make(chan struct{}, 1),
		config:       newConfig(&spec.Snapshot{}, opts.Intent),
		harnesses:    map[string]*harness{},
		processes:    map[string]*process{},
		fleet:        newFleet(),
		unsaved:      unsaved{harnesses: map[*harness]struct{}{}, settings: map[string]string{}},
		sparing:      map[*harness]struct{}{},
	}
	c.background, c.cancel = context.WithCancel(context.Background())
	return c
}

// Run runs the loop until ctx ends, which leaves every process running for the next
// controller, or until Drain has stopped them all. Recover comes first. After an
// error the processes go on, and a new controller can take over at once.
func (c *Controller) Run(ctx context.Context) error {
	defer c.finish()
	c.workers.Go(c.monitorStorage)
	c.workers.Go(c.limitStateSize)
	c.workers.Go(c.reviewWork)
	if w := zone.NewWatcher(); w != nil {
		c.workers.Go(func() { c.watchZone(w) })
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		c.turn()
		if c.fatal != nil || (c.draining && c.drained()) {
			return c.fatal
		}
		if wait, ok := c.untilNextTurn(); ok {
			timer.Reset(wait)
		} else {
			timer.Stop()
		}
		select {
		case <-c.inbox.signal:
		case <-timer.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// finish ends the workers, and stores what they reported.
func (c *Controller) finish() {
	close(c.inbox.closed)
	if c.fatal == nil {
		c.finishSending()
	}
	c.cancel()
	ended := make(chan struct{})
	go func() {
		c.workers.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(workerGrace):
		c.log.Info("going on without some background work that does not end", "level", "warn")
	}
	c.saveNotifications()
}

// saveNotifications is a turn that plans nothing, for a controller that is ending.
func (c *Controller) saveNotifications() {
	notifications, _ := c.inbox.take()
	c.readClock()
	for _, f := range notifications {
		f()
	}
	if c.fatal == nil {
		_ = c.commit(c.newTurn()) // the runner's checkpoints cover a failure
	}
}

// Drain stops every process, after which Run returns.
func (c *Controller) Drain() {
	c.notify(func() {
		c.draining = true
		c.enqueueAll()
	})
}

// drained reports whether every process has ended, though a full disk may keep that from being recorded.
func (c *Controller) drained() bool {
	for token, p := range c.processes {
		if proc := p.harness.observed.Process(token); proc != nil && proc.Exit == nil {
			return false
		}
	}
	return len(c.processes) == 0 || c.faults.commit.get() != nil
}

// Snapshot returns the configuration that is in force.
func (c *Controller) Snapshot() *spec.Snapshot { return c.latest.Load() }
