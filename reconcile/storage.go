package reconcile

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"harness/schema"
	"harness/status"
)

const (
	monitorEvery = 5 * time.Second
	sweepEvery   = time.Hour
	// incidentSetting lists the files of the incidents that have been alerted.
	incidentSetting = "incident"
)

// storageFaults is what is wrong with the state directory now. Any goroutine may read the atomic fields.
type storageFaults struct {
	commit, intent, access, oversize fault
	staging                          atomic.Pointer[stagingFault]

	// reported is true from the alert about a fault until all is well again. It belongs to the loop.
	reported bool
}

type fault struct{ err atomic.Pointer[error] }

func (f *fault) set(err error) { f.err.Store(&err) }

func (f *fault) get() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}

// stagingFault is a failure to write an event for a job.
type stagingFault struct {
	job string
	err error
}

// StorageError says why something cannot be stored now, or returns nil.
func (c *Controller) StorageError() error {
	c.recheckFaults()
	return cmp.Or(c.opts.Store.Check(), c.writeError())
}

// writeError is the last write that failed and has not succeeded since. It does no I/O.
func (c *Controller) writeError() error {
	var staging error
	if f := c.faults.staging.Load(); f != nil {
		staging = f.err
	}
	return cmp.Or(c.faults.commit.get(), staging, c.faults.intent.get(), c.faults.access.get(), c.opts.Logs.Err())
}

// StorageWarning says that the state directory cannot be kept within max_state_size, or returns nil.
func (c *Controller) StorageWarning() error { return c.faults.oversize.get() }

// reportStorage tells when storing has begun to fail, and when it works again.
func (c *Controller) reportStorage() {
	err := c.writeError()
	switch {
	case err != nil && !c.faults.reported:
		c.log.Error(err, "cannot store; processes go on, and firings that cannot be stored are refused")
		c.raise(schema.AlertStorage, "the daemon cannot write to its state directory: "+err.Error())
	case err == nil && c.faults.reported:
		c.log.Info("storage works again")
	}
	c.faults.reported = err != nil
}

// monitorStorage notices faults that no write has met yet, and the end of those that one has. It is a worker.
func (c *Controller) monitorStorage() {
	var lastSweep time.Time
	for running := true; running; running = c.sleep(monitorEvery) {
		if err := c.opts.Store.Verify(); err != nil {
			// A commit meets the same error, and deals with it.
			c.notify(func() { c.unsaved.sweep = true })
			continue
		}
		c.recheckFaults()
		c.faults.intent.set(c.intentFile.Sync())
		incidents := c.opts.Dir.Incidents()
		c.notify(func() { c.reportIncidents(incidents) })
		if time.Since(lastSweep) >= sweepEvery {
			lastSweep = time.Now()
			c.notify(c.sweep)
		}
		c.notify(c.retryDeferred)
	}
}

// recheckFaults tries the directory, and the job whose event could not be written.
func (c *Controller) recheckFaults() {
	c.faults.access.set(c.opts.Dir.CheckWritable())
	if f := c.faults.staging.Load(); f != nil {
		if staged, err := c.files.Stage(f.job, strings.NewReader("{}")); err == nil {
			c.files.Discard(f.job, staged)
			c.faults.staging.CompareAndSwap(f, nil)
		}
	}
}

// retryDeferred takes up what a failure or a run that was still needed has put off.
func (c *Controller) retryDeferred() {
	c.pruneSpared()
	if pending := c.files.Pending(); len(pending) > 0 && !c.placing {
		c.placing = true
		c.workers.Go(func() {
			_ = c.placeEach(pending) // the run's start reports a failure
			c.notify(func() { c.placing = false })
		})
	}
}

// reportIncidents raises an alert for each incident that has had none.
func (c *Controller) reportIncidents(incidents []status.Incident) {
	var files []string
	for _, incident := range incidents {
		files = append(files, incident.File)
		if !slices.Contains(c.alertedIncidents, incident.File) {
			c.raise(schema.AlertStorage, incident.Text)
		}
	}
	if !slices.Equal(files, c.alertedIncidents) {
		c.alertedIncidents = files
		c.unsaved.settings[incidentSetting] = strings.Join(files, " ")
	}
}

// sweep drops what has expired.
func (c *Controller) sweep() {
	signal(c.grown)
	c.unsaved.sweep = true
	for _, h := range c.harnesses {
		if h.observed.LastRunID > 0 {
			c.checkRetained(h)
		}
	}
}
