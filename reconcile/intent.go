package reconcile

import (
	"maps"

	"harness/status"
)

// amendIntent changes the operator's intent. It takes effect even if it cannot be stored yet.
func (c *Controller) amendIntent(change func(*status.Intent)) {
	next := c.config.intent.Clone()
	change(next)
	next.Revision++
	c.setConfig(newConfig(c.config.Snapshot, next))
	c.unsaved.intent = true
	c.intentFile.Set(next)
}

// order is call for a request that may amend the intent. It returns once state.json has that.
func (c *Controller) order(f func(*turn) error) error {
	if err := c.call(f); err != nil {
		return err
	}
	err := c.intentFile.Sync()
	c.faults.intent.set(err)
	if err != nil {
		return Refuse(ErrUnavailable, "that is in force, but may not outlast a daemon restart until it can be stored: %v", err)
	}
	return nil
}

// dropLapsedOrders forgets each start, stop and pause that an edit has overtaken.
func (c *Controller) dropLapsedOrders() {
	old := c.config.intent
	next := old.Clone()
	maps.DeleteFunc(next.Overrides, func(name string, o status.Override) bool {
		def := c.config.Harnesses[name]
		return def == nil || def.IsOneShot() || def.Enabled != o.Enabled
	})
	maps.DeleteFunc(next.Paused, func(name string, _ bool) bool {
		def := c.config.Harnesses[name]
		return def == nil || !def.IsJob()
	})
	if len(next.Overrides) != len(old.Overrides) || len(next.Paused) != len(old.Paused) {
		c.amendIntent(func(i *status.Intent) { *i = *next })
	}
}

// pauseEveryJob stands in for pauses that have been lost.
func (c *Controller) pauseEveryJob() {
	c.amendIntent(func(i *status.Intent) {
		for name, def := range c.config.Harnesses {
			if def.IsJob() {
				i.Paused[name] = true
			}
		}
	})
}
