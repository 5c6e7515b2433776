// Package reconcile is the loop. It gathers what is desired and what is
// observed, asks package plan what to do, does it, and publishes the status.
//
// One goroutine owns all of the controller's state. Other goroutines reach it
// through the mailbox, and everything that arrived while it was busy is handled
// in one turn and committed in one transaction.
package reconcile

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"harness/reconcile/notify"
	"harness/reconcile/plan"
	"harness/runtime/agent"
	"harness/runtime/keeper"
	"harness/runtime/output"
	"harness/runtime/process"
	"harness/spec"
	"harness/status"
	"harness/status/metrics"
	"harness/status/spool"
	"harness/status/store"
)

// Processes is how the controller reaches processes.
type Processes interface {
	Start(process.Spec) (keeper.Identity, error)
	Terminate(token string)
	Kill(token string)
	SetNote(token string, note []byte)
	Release(token string)
	LastOutput(token string) (time.Duration, bool)
}

// Options is what a Controller works with.
type Options struct {
	Dir      status.Dir
	Store    *store.Store
	Intent   *status.Intent
	Statuses *status.Cache
	Metrics  *metrics.Metrics
	Logs     *output.Logs
	Alerts   *notify.Sender
	// Keeper tells this keeper from any other that has used the state directory.
	Keeper string
	// Environ is the daemon's environment.
	Environ []string
	Log     logr.Logger
}

// Controller reconciles every harness. Its exported methods are safe for concurrent use.
type Controller struct {
	opts     Options
	log      logr.Logger
	procs    Processes
	spool    *spool.Spool
	observer *agent.Observer
	mailbox  mailbox
	// latest runs ahead of config by the time that a snapshot spends in the mailbox.
	latest       atomic.Pointer[spec.Snapshot]
	storageError atomic.Pointer[error]
	groupKey     []byte
	epoch        string

	// background ends what the controller has handed to other goroutines.
	background context.Context
	cancel     context.CancelFunc
	workers    sync.WaitGroup
	spawnSlots chan struct{}

	// The rest belongs to the loop.
	config  config
	units   map[string]*unit
	lives   map[string]*live
	due     []*unit
	alarms  alarms
	clock   clock
	fleet   fleet
	waiters []*waiter
	// unsaved holds the units whose memo has changed since it was last stored.
	unsaved       map[*unit]struct{}
	unsavedIntent bool
	nextSweep     time.Time
	draining      bool
	fatal         error
}

// unit is the loop's knowledge of one harness.
type unit struct {
	name string
	// def is nil once the harness is no longer declared.
	def      *spec.Harness
	observed plan.Observed
	verdict  plan.Verdict
	isDue    bool
	alarm    alarm
	// pruned lists the runs last pruned, whose files a crash may have left.
	pruned    []int64
	storedDay status.DayUsage
	// alerts holds those that are raised and not yet in the sender's own outbox.
	alerts []*notify.Message
}

// live is what the controller knows of a process beyond what the planner needs.
type live struct {
	unit    *unit
	subject *agent.Subject
	totals  agent.Totals
	// abort gives up a start that has not reached the keeper; it is nil afterwards.
	abort context.CancelFunc
}

// New returns a controller that can be given snapshots and exits, and acts on them once it runs.
func New(opts Options) *Controller {
	c := &Controller{
		opts: opts, log: opts.Log, epoch: rand.Text()[:10],
		units: map[string]*unit{}, lives: map[string]*live{}, unsaved: map[*unit]struct{}{},
		spawnSlots: make(chan struct{}, concurrentSpawns),
		mailbox:    mailbox{signal: make(chan struct{}, 1), closed: make(chan struct{})},
		fleet:      fleet{blocked: map[*unit]struct{}{}, wanting: map[*unit]time.Time{}},
	}
	c.background, c.cancel = context.WithCancel(context.Background())
	c.config = newConfig(&spec.Snapshot{}, opts.Intent)
	c.observer = agent.NewObserver(opts.Log, func(token string, totals agent.Totals) {
		c.post(func() { c.meter(token, totals) })
	})
	return c
}

// Run turns the loop until ctx ends, which leaves every process running for the
// next controller, or until Drain has stopped them all. Recover comes first.
func (c *Controller) Run(ctx context.Context) error {
	defer c.finish()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		c.mailbox.gather(c.turn(), gatherFor)
		if c.fatal != nil || (c.draining && c.drained()) {
			return c.fatal
		}
		if wait, ok := c.sleep(); ok {
			timer.Reset(wait)
		} else {
			timer.Stop()
		}
		select {
		case <-c.mailbox.signal:
		case <-timer.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// finish waits for the starts in progress and stores what they reported.
func (c *Controller) finish() {
	close(c.mailbox.closed)
	c.cancel()
	c.workers.Wait()
	notes, _ := c.mailbox.take()
	for _, note := range notes {
		note()
	}
	if c.fatal == nil {
		_ = c.commit(c.newTurn()) // the keeper's notes cover a failure
	}
	c.observer.Close()
	if c.draining {
		// At a handover the next controller takes the spool up, and nobody waits for it.
		c.spool.Flush()
	}
}

// Drain stops every process, after which Run returns.
func (c *Controller) Drain() {
	c.post(func() {
		c.draining = true
		c.markAll()
	})
}

// drained reports whether every process has ended, though a full disk may keep that from being recorded.
func (c *Controller) drained() bool {
	for token, l := range c.lives {
		if proc := l.unit.observed.Process(token); proc != nil && proc.Exit == nil {
			return false
		}
	}
	return len(c.lives) == 0 || c.StorageError() != nil
}

// Snapshot returns the configuration that is in force.
func (c *Controller) Snapshot() *spec.Snapshot { return c.latest.Load() }

// StorageError returns the last failure to store something, until a write succeeds.
func (c *Controller) StorageError() error {
	if err := c.storageError.Load(); err != nil {
		return *err
	}
	return nil
}

// Observer returns the observer of transcripts.
func (c *Controller) Observer() *agent.Observer { return c.observer }

// The kinds of error that an order can meet.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict is an order that makes no sense for the harness as it is.
	ErrConflict = errors.New("conflict")
	ErrInvalid  = errors.New("invalid")
	// ErrUnavailable is worth trying again.
	ErrUnavailable = errors.New("unavailable")
)

// refusal is an error of one of those kinds, whose text does not name the kind.
type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// Refuse returns an error of the given kind with the given text.
func Refuse(kind error, format string, args ...any) error {
	return &refusal{kind: kind, message: fmt.Sprintf(format, args...)}
}
