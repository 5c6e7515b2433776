package reconcile

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"harness/reconcile/outbox"
	"harness/reconcile/plan"
	"harness/runtime/runner"
	"harness/status"
	"harness/status/runfiles"
	"harness/status/store"
)

// rewatchWithin is how long a client that waited on a run has to ask the new controller again.
const rewatchWithin = 5 * time.Second

// Recover joins what the store remembers with the processes that the runner holds and
// the files that runs have left. The first snapshot must have been applied.
func (c *Controller) Recover() error {
	c.readClock()
	if err := c.loadSettings(); err != nil {
		return err
	}
	fromEarlierDaemon, err := c.loadStates()
	if err != nil {
		return err
	}
	if err := c.loadRuns(); err != nil {
		return err
	}
	// Taken before processes are adopted, whose runs may be among those that the store has lost.
	lastCommitted := map[string]int64{}
	for name, h := range c.harnesses {
		lastCommitted[name] = h.observed.LastRunID
	}
	listings := c.files.List()
	if err := c.recoverProcesses(listings); err != nil {
		return err
	}
	for _, h := range fromEarlierDaemon {
		desired := c.config.desired(h.name, c.Snapshot().Harnesses[h.name])
		c.setObserved(h, plan.DaemonStarted()(desired, h.observed, c.world()).After)
		c.markUnsaved(h)
	}
	if err := c.recoverFiles(listings, lastCommitted); err != nil {
		return err
	}
	if c.opts.IntentLost {
		c.notify(c.pauseEveryJob)
		c.opts.Dir.ReportIncident(c.log, "state.json was damaged and had no copy, so starts, stops and projects are forgotten, "+
			"and every job is paused until `harness resume NAME`")
	}
	c.enqueueAll()
	return nil
}

func (c *Controller) loadSettings() error {
	items, notifiers, err := c.opts.Store.Outbox()
	if err != nil {
		return err
	}
	c.outbox = outbox.New(items, notifiers)
	c.outbox.SetNotifiers(c.Snapshot().Notifiers)
	alerted, err := c.opts.Store.Setting(incidentSetting)
	if err != nil {
		return err
	}
	c.alertedIncidents = strings.Fields(alerted)
	key, err := c.opts.Store.Setting(store.HashKey)
	if key == "" {
		key = rand.Text()
		c.unsaved.settings[store.HashKey] = key
	}
	c.hashKey = []byte(key)
	c.unsaved.intent = true
	return err
}

// loadStates reads each harness's state, and returns those that an earlier daemon wrote.
func (c *Controller) loadStates() (fromEarlierDaemon []*harness, err error) {
	rows, err := c.opts.Store.States()
	if err != nil {
		return nil, err
	}
	rewatchOver := make(chan struct{})
	time.AfterFunc(rewatchWithin, func() { close(rewatchOver) })
	for _, row := range rows {
		var saved savedState
		if err := json.Unmarshal(row.Data, &saved); err != nil {
			return nil, fmt.Errorf("the state of harness %q is %w: %w", row.Harness, status.ErrDamaged, err)
		}
		// Format 1 has no handles, and its only runner's were the daemon's name.
		for i := range saved.Processes {
			saved.Processes[i].Handle = cmp.Or(saved.Processes[i].Handle, runner.Handle(saved.Daemon))
		}
		h := c.harness(row.Harness)
		c.setObserved(h, saved.Observed)
		for _, alert := range saved.Alerts {
			c.addAlert(alert)
			c.markUnsaved(h)
		}
		if saved.Daemon != c.opts.Daemon {
			fromEarlierDaemon = append(fromEarlierDaemon, h)
			continue
		}
		for _, id := range saved.Watched {
			c.watch(status.RunRef{Harness: h.name, ID: id}, rewatchOver)
		}
		for _, takeover := range saved.Takeovers {
			c.holdFor(takeover, rewatchOver)
		}
	}
	return fromEarlierDaemon, nil
}

// loadRuns fills the queues, and counts the finished runs.
func (c *Controller) loadRuns() error {
	unfinished, err := c.opts.Store.Unfinished()
	if err != nil {
		return err
	}
	for _, r := range unfinished {
		// A run in flight is in its harness's state, with its process.
		if !r.InFlight() {
			h := c.harness(r.Harness)
			h.observed.Queue = append(h.observed.Queue, &r)
		}
	}
	for _, h := range c.harnesses {
		slices.SortFunc(h.observed.Queue, plan.QueueOrder)
	}
	counts, err := c.opts.Store.CountHistory()
	for _, count := range counts {
		c.harness(count.Harness).observed.Finished = count.Runs
	}
	return err
}

// recoverProcesses asks the runner what has become of each process.
func (c *Controller) recoverProcesses(listings map[string]runfiles.Listing) error {
	handles := map[string]runner.Handle{}
	known := map[string]*plan.Process{}
	for _, h := range c.harnesses {
		for i := range h.observed.Processes {
			proc := &h.observed.Processes[i]
			handles[proc.Token] = proc.Handle
			known[proc.Token] = proc
		}
	}
	recovered, err := c.runner.Recover(handles, observer{c})
	if err != nil {
		return err
	}
	var held []plan.Process
	for _, r := range recovered {
		if r.Fate != runner.Held {
			c.recoverEnded(known[r.Token], r.Fate, listings)
			continue
		}
		var proc plan.Process
		if err := json.Unmarshal(r.Checkpoint, &proc); err != nil {
			return fmt.Errorf("the checkpoint of process %s: %w", r.Token, err)
		}
		proc.Started = &r.Started
		held = append(held, proc)
	}
	// adopt needs a harness's processes in the order of their starts.
	slices.SortFunc(held, func(a, b plan.Process) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, proc := range held {
		c.adopt(proc)
	}
	return nil
}

// recoverEnded gives an exit to a process that the runner does not hold.
func (c *Controller) recoverEnded(proc *plan.Process, fate runner.Fate, listings map[string]runfiles.Listing) {
	proc.Exit = &plan.Exit{Exit: status.Exit{At: c.clock.wall}, Awake: c.clock.awake}
	// A log shows that the run did start, and that the store has lost the commits since.
	hasLog := proc.Run != nil && listings[proc.Harness].Has(proc.Run.RunID, status.LogFile)
	if fate == runner.NeverStarted && !hasLog {
		proc.Exit.NotStarted = plan.Withdrawn
		return
	}
	proc.Exit.Reason = status.ReasonLost
	if r := proc.Run; r != nil && r.Worktree != "" {
		c.runner.CollectLost(runner.RunRef(r.Ref()), r.Worktree)
	}
}

// adopt takes on a process that an earlier controller started, as its checkpoint describes it.
func (c *Controller) adopt(held plan.Process) {
	h := c.harness(held.Harness)
	if h.observed.Process(held.Token) == nil {
		if held.Seq <= h.observed.Spawns {
			c.runner.Release(held.Token) // its exit is on record, and only the release was lost
			return
		}
		held.Handle = cmp.Or(held.Handle, c.handle)
		c.setObserved(h, h.observed.With(held))
		if held.Run != nil {
			h.unsavedRuns[held.Run.RunID] = held.Run
		}
	}
	proc := h.observed.Process(held.Token)
	proc.Started = held.Started
	proc.TimedFrom = cmp.Or(proc.TimedFrom, proc.Began)
	proc.LastOutput = c.clock.awake
	c.processes[held.Token] = &process{harness: h}
	c.markUnsaved(h)
	if held.Stop != nil {
		proc.Stop = held.Stop
	} else if proc.Stop != nil {
		c.terminate(proc) // it was stopped while it was starting, and never signalled
	}
}
