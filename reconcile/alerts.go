package reconcile

import (
	"fmt"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/schema"
	"harness/status"
)

// sendGrace is how long a controller that is ending lets alerts go out. The rest wait for the next one.
const sendGrace = 2 * time.Second

// Notifiers returns the status of every notifier, by name.
func (c *Controller) Notifiers() []status.Notifier {
	if all := c.notifiers.Load(); all != nil {
		return *all
	}
	return nil
}

func (c *Controller) alertOf(h *harness, a plan.Action) status.Alert {
	alert := status.Alert{Kind: a.Alert, Harness: h.name, Text: h.name + " " + a.Text, At: c.clock.wall}
	if a.Record != nil {
		alert.RunID = a.Record.RunID
		alert.Text = fmt.Sprintf("%s (run %d) %s", h.name, a.Record.RunID, a.Text)
	}
	return alert
}

// raise puts an alert about the daemon itself into the outbox.
func (c *Controller) raise(kind schema.Alert, text string) {
	c.addAlert(status.Alert{Kind: kind, Text: text, At: c.clock.wall})
}

func (c *Controller) addAlert(alert status.Alert) {
	for _, notifier := range c.outbox.Add(alert) {
		c.log.Info("the oldest pending alert was dropped", "level", "warn", "notifier", notifier)
	}
}

// addAlerts puts the alerts of a turn into the outbox, to be committed with their causes. If
// that fails, takeBack removes those whose change is undone. The others are sent from memory.
func (c *Controller) addAlerts(changes []*change) (takeBack func()) {
	if !slices.ContainsFunc(changes, func(ch *change) bool { return len(ch.alerts) > 0 }) {
		return func() {}
	}
	before := c.outbox.Clone()
	add := func(recordedToo bool) {
		for _, ch := range changes {
			if recordedToo || !ch.recorded {
				for _, alert := range ch.alerts {
					c.addAlert(alert)
				}
			}
		}
	}
	add(true)
	return func() {
		c.outbox = before
		add(false)
	}
}

// sendAlerts begins each delivery that is due.
func (c *Controller) sendAlerts() {
	if c.background.Err() != nil {
		return
	}
	due, next := c.outbox.TakeDue(c.clock.wall)
	c.clock.sendAlertAt = 0
	if !next.IsZero() {
		c.clock.sendAlertAt = c.clock.awake + next.Sub(c.clock.wall)
	}
	c.notifiers.Store(new(c.outbox.Notifiers()))
	for _, d := range due {
		c.workers.Go(func() {
			err := d.Send(c.background, c.Masker())
			if err != nil && c.background.Err() != nil {
				return // the next controller sends it
			}
			c.notify(func() {
				if c.outbox.Done(d, err, c.clock.wall) == 1 {
					c.log.Info("cannot send an alert; it will be tried again", "level", "warn", "notifier", d.To.Name, "reason", err.Error())
				}
			})
		})
	}
}

// finishSending gives the alerts that are due a moment to go out.
func (c *Controller) finishSending() {
	deadline := time.After(sendGrace)
	for c.outbox.Sending() && c.fatal == nil {
		select {
		case <-c.inbox.signal:
			c.saveNotifications()
		case <-deadline:
			return
		}
	}
}
