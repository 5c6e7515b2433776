package reconcile

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"harness/schema"
	"harness/spec"
	"harness/status"
)

// Detail is what `describe` shows beyond a harness's status.
type Detail struct {
	Status *status.Harness
	// Def is nil for a harness that is no longer declared.
	Def        *spec.Harness
	History    []status.Transition
	LastOutput time.Time
}

// Describe returns the detail of a harness.
func (c *Controller) Describe(name string) (d Detail, err error) {
	err = c.call(func(*turn) error {
		h := c.harnesses[name]
		if h == nil || !h.listed() {
			return notFound(c.config.Snapshot, name)
		}
		d = Detail{Def: h.def, History: h.observed.History}
		for _, proc := range h.observed.Processes {
			if at := c.runner.LastOutput(proc.Token); at != 0 {
				d.LastOutput = c.clock.wall.Add(at - c.clock.awake)
			}
		}
		return nil
	})
	d.Status = c.opts.Statuses.Get(name)
	if err == nil && d.Status == nil {
		err = notFound(c.Snapshot(), name)
	}
	return d, err
}

// Token returns the token of a harness's live process: that of the run, or the newest if run is 0.
func (c *Controller) Token(name string, run int64) (token string, err error) {
	err = c.call(func(*turn) error {
		h := c.harnesses[name]
		if h == nil || !h.listed() {
			return notFound(c.config.Snapshot, name)
		}
		for _, proc := range h.observed.Processes {
			if run == 0 || (proc.Run != nil && proc.Run.RunID == run) {
				token = proc.Token
			}
		}
		switch {
		case token != "":
			return nil
		case run != 0:
			return Refuse(ErrConflict, "run %d of %q is not running; `harness logs %s --run %d` shows its output", run, name, name, run)
		}
		why := cmp.Or(h.status.Message, string(h.status.State))
		return Refuse(ErrConflict, "%q is not running (%s); `harness logs %s` shows its output", name, why, name)
	})
	return token, err
}

// Profile is a profile, and whether its members count as enabled.
type Profile struct {
	*schema.Profile

	Active bool
}

// Profiles lists the profiles by name.
func (c *Controller) Profiles() (list []Profile, err error) {
	err = c.call(func(*turn) error {
		for _, name := range slices.Sorted(maps.Keys(c.config.Profiles)) {
			p := c.config.Profiles[name]
			list = append(list, Profile{Profile: p, Active: c.config.isActive(p)})
		}
		return nil
	})
	return list, err
}
