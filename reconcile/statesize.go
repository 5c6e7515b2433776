package reconcile

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"harness/schema"
	"harness/status"
)

const (
	// The state directory is measured after runs have ended, but no more often than
	// minMeasurePause, and for no more than one part in measureShare of the time.
	minMeasurePause = time.Second
	measureShare    = 50
	// maxTrimBatch bounds the records that one turn rewrites.
	maxTrimBatch = 100
)

// limitStateSize keeps the state directory within max_state_size. It is a worker.
func (c *Controller) limitStateSize() {
	for pause := minMeasurePause; ; {
		select {
		case <-c.grown:
		case <-c.background.Done():
			return
		}
		if !c.sleep(pause) {
			return
		}
		began := time.Now()
		limit := c.Snapshot().Daemon.MaxStateSize
		excess := status.Size(string(c.opts.Dir)) - limit
		pause = max(minMeasurePause, measureShare*time.Since(began))
		if excess > 0 {
			// A job's log is a second copy of its runs' output, and a resident's is the only one.
			excess = c.trimOlderLogs(excess, true)
			excess = c.trimOutput(excess)
			excess = c.trimOlderLogs(excess, false)
		}
		c.reportOversize(limit, excess)
	}
}

// sleep returns false if the controller is ending.
func (c *Controller) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.background.Done():
		return false
	}
}

// trimOlderLogs removes rotated logs, of jobs or of the other harnesses, and returns how much of excess is left.
func (c *Controller) trimOlderLogs(excess int64, ofJobs bool) int64 {
	for name, def := range c.Snapshot().Harnesses {
		if excess > 0 && def.IsJob() == ofJobs {
			excess -= c.opts.Logs.RemoveOlder(c.opts.Dir.Log(name), excess)
		}
	}
	return excess
}

// trimOutput removes the output of the oldest finished runs, and returns how much of excess is left.
func (c *Controller) trimOutput(excess int64) int64 {
	oldest, err := c.opts.Store.WithOutput()
	if err != nil {
		c.log.Error(err, "cannot find output to remove")
	}
	for excess > 0 && len(oldest) > 0 {
		batch := oldest[:c.batchSize(oldest, excess)]
		oldest = oldest[len(batch):]
		trimmed, err := c.markTrimmed(batch)
		if err != nil {
			return 0 // a failure to store is reported as that
		}
		for _, r := range trimmed {
			excess -= c.removeOutput(&r)
		}
	}
	return excess
}

// batchSize is the number of runs whose files make up for excess, or maxTrimBatch.
func (c *Controller) batchSize(runs []status.RunRef, excess int64) (n int) {
	for ; excess > 0 && n < min(len(runs), maxTrimBatch); n++ {
		excess -= c.files.Size(runs[n])
	}
	return n
}

// markTrimmed notes in their records that runs have lost their output. It leaves out a run
// that is still needed, and each job's latest, so that what has just happened can be read.
func (c *Controller) markTrimmed(runs []status.RunRef) (trimmed []status.Record, err error) {
	err = c.call(func(t *turn) error {
		for _, run := range runs {
			r, err := t.durableTx().Run(run)
			h := c.harnesses[run.Harness]
			latest := h != nil && h.def != nil && h.observed.LastRun != nil && h.observed.LastRun.RunID == run.ID
			if err != nil || latest || c.isNeeded(t, run) {
				continue
			}
			r.OutputPruned = true
			t.durableTx().PutRun(&r)
			trimmed = append(trimmed, r)
		}
		return nil
	})
	return trimmed, err
}

// removeOutput removes a run's output, its event unless that is unhandled, and what it can of its worktree and changes.
func (c *Controller) removeOutput(r *status.Record) (freedBytes int64) {
	before := c.files.Size(r.Ref())
	c.logRemoval(c.files.RemoveOutput(r.Ref()))
	if !r.Unhandled() {
		c.logRemoval(c.files.RemoveEvent(r.Ref()))
	}
	freedBytes = before - c.files.Size(r.Ref())
	if r.Worktree != "" {
		freedOfWork, _ := c.pruneWork(r)
		freedBytes += freedOfWork
	}
	return freedBytes
}

// reportOversize shows, and tells once, that the limit cannot be kept.
func (c *Controller) reportOversize(limit, excess int64) {
	if excess <= 0 {
		c.faults.oversize.set(nil)
		return
	}
	err := fmt.Errorf("the state directory is %s over max_state_size (%s), and no more output can be removed",
		humanize.IBytes(uint64(excess)), humanize.IBytes(uint64(limit)))
	if c.faults.oversize.get() == nil {
		c.log.Info(err.Error(), "level", "warn")
		c.notify(func() { c.raise(schema.AlertStorage, err.Error()) })
	}
	c.faults.oversize.set(err)
}
