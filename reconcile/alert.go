package reconcile

import (
	"fmt"
	"slices"

	"harness/reconcile/notify"
	"harness/reconcile/plan"
)

// alert raises an alert. It is stored with the change that caused it, so no crash comes between the two.
func (c *Controller) alert(ch *change, a plan.Action) {
	if len(c.config.Notifiers) == 0 {
		return
	}
	u := ch.unit
	m := &notify.Message{Alert: a.Alert, Harness: u.name, Text: u.name + " " + a.Text, At: c.clock.wall}
	if a.Record != nil {
		m.RunID, m.Text = a.Record.RunID, fmt.Sprintf("%s (run %d) %s", u.name, a.Record.RunID, a.Text)
	}
	u.alerts = append(slices.Clip(u.alerts), m)
	c.unsaved[u] = struct{}{}
	ch.then(func() { c.sendAlert(u, m) })
}

// sendAlert hands an alert over, and forgets it once the sender has stored it.
func (c *Controller) sendAlert(u *unit, m *notify.Message) {
	c.opts.Alerts.Send(*m)
	c.workers.Go(func() {
		c.opts.Alerts.Flush()
		c.post(func() {
			u.alerts = slices.DeleteFunc(slices.Clone(u.alerts), func(other *notify.Message) bool { return other == m })
			c.unsaved[u] = struct{}{}
		})
	})
}
