package reconcile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"harness/reconcile/plan"
	"harness/schema"
	"harness/spec"
	"harness/status"
)

// defaultAnyHour is how long `start` runs a resident outside its operating hours.
const defaultAnyHour = time.Hour

func named(s *spec.Snapshot, name string) (*spec.Harness, error) {
	if def := s.Harnesses[name]; def != nil {
		return def, nil
	}
	return nil, notFound(s, name)
}

func notFound(s *spec.Snapshot, name string) error {
	advice := schema.Suggest(name, slices.Sorted(maps.Keys(s.Harnesses)), "`harness list` shows those there are")
	if len(s.Errors) > 0 {
		return Refuse(ErrNotFound, "no harness is named %q (a config file was rejected: see `harness check`); %s", name, advice)
	}
	return Refuse(ErrNotFound, "no harness is named %q; %s", name, advice)
}

func jobNamed(s *spec.Snapshot, name string) (*spec.Harness, error) {
	def, err := named(s, name)
	if err == nil && !def.IsJob() {
		return nil, Refuse(ErrConflict, "%q is not a job: it has no schedule or triggers; use `harness start` and `harness stop`", name)
	}
	return def, err
}

// order runs f on the loop with the unit of a declared harness.
func (c *Controller) order(name string, f func(*turn, *unit) error) error {
	return c.ask(func(t *turn) error {
		if _, err := named(c.config.Snapshot, name); err != nil {
			return err
		}
		return f(t, c.units[name])
	})
}

func (c *Controller) isJob(name string) bool {
	def := c.Snapshot().Harnesses[name]
	return def != nil && def.IsJob()
}

// Start runs a harness whatever its enabled key says; on a job it is Trigger.
// For anyHour, or an hour if that is 0, it outranks operating hours too.
func (c *Controller) Start(name string, anyHour time.Duration) error {
	if def := c.Snapshot().Harnesses[name]; def != nil && anyHour > 0 && (def.IsOneShot() || def.Hours == nil) {
		return Refuse(ErrConflict, "--for does nothing on %q: it runs a resident outside its operating_hours", name)
	}
	if c.isJob(name) {
		_, err := c.Trigger(name, nil)
		return err
	}
	return c.order(name, func(t *turn, u *unit) error {
		c.step(t, u, plan.Begin())
		return c.override(u, true, anyHour)
	})
}

// Stop stops a harness whatever its enabled key says. On a job, also one that is
// no longer declared, it cancels the runs in flight and in the queue.
func (c *Controller) Stop(name string) error {
	return c.ask(func(t *turn) error {
		u := c.units[name]
		if u == nil || !listed(u) {
			return notFound(c.config.Snapshot, name)
		}
		c.step(t, u, plan.Cancel())
		return c.override(u, false, 0)
	})
}

// Restart stops a harness and starts it afresh, with no back-off.
func (c *Controller) Restart(ctx context.Context, name string) error {
	err := c.order(name, func(t *turn, u *unit) error {
		c.step(t, u, plan.Restart())
		if c.config.desired(name, u.def).Wanted && u.verdict.State != status.OffHours {
			return nil // so it goes on following its enabled key and its profiles
		}
		return c.override(u, true, 0)
	})
	if err != nil || !c.isJob(name) {
		return err
	}
	// Fired any sooner, the new run would overlap the old.
	if err := c.Settle(ctx, name); err != nil {
		return err
	}
	return c.Start(name, 0)
}

func (c *Controller) override(u *unit, run bool, anyHour time.Duration) error {
	if u.def == nil || u.def.IsOneShot() {
		return nil
	}
	o := status.Override{Run: run, Enabled: u.def.Enabled}
	if run && u.def.Hours != nil {
		o.Until = c.config.intent.Overrides[u.name].Until
		if open, _ := u.def.Hours.Open(c.clock.wall); anyHour > 0 || (!open && !o.Until.After(c.clock.wall)) {
			o.Until = c.clock.wall.Add(cmp.Or(anyHour, defaultAnyHour))
		}
	}
	return c.amend(func(i *status.Intent) { i.Overrides[u.name] = o })
}

// Pause holds a job: events go on queueing, and windows are skipped.
func (c *Controller) Pause(name string) error {
	return c.order(name, func(_ *turn, u *unit) error {
		if _, err := jobNamed(c.config.Snapshot, name); err != nil {
			return err
		}
		c.mark(u)
		return c.amend(func(i *status.Intent) { i.Paused[name] = true })
	})
}

// Resume releases a harness from a pause and from any wait that its quota_group shares.
func (c *Controller) Resume(name string) error {
	return c.order(name, func(t *turn, u *unit) error {
		if !u.def.IsJob() && u.observed.Unpriced == nil {
			_, err := jobNamed(c.config.Snapshot, name)
			return err
		}
		for _, other := range c.units {
			if other == u || (u.def.QuotaGroup != "" && other.def != nil && other.def.QuotaGroup == u.def.QuotaGroup) {
				c.step(t, other, plan.Resume())
			}
		}
		return c.amend(func(i *status.Intent) { delete(i.Paused, name) })
	})
}

// Settle waits until the named harnesses have no process that is being spawned or stopped.
func (c *Controller) Settle(ctx context.Context, names ...string) error {
	return c.await(ctx, func() bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			u := c.units[name]
			return u != nil && slices.ContainsFunc(u.observed.Processes, func(proc plan.Process) bool {
				// A run's start may wait on git for minutes, and its record tells how it went.
				return proc.Exit == nil && (proc.Stop != nil || (proc.PID == 0 && proc.Run == nil))
			})
		})
	})
}

// Sync returns once every snapshot applied so far has been planned and published.
func (c *Controller) Sync() error { return c.ask(func(*turn) error { return nil }) }

// Forget deletes the records and logs of a harness that is no longer declared.
func (c *Controller) Forget(name string) error {
	dir := c.opts.Dir
	err := c.ask(func(t *turn) error {
		u := c.units[name]
		switch {
		case u != nil && u.def != nil:
			return Refuse(ErrConflict, "%q is still declared in %s; remove it there first (`harness config remove`, or `harness down` for a project)", name, u.def.File)
		case u != nil && len(u.observed.Processes) > 0:
			return Refuse(ErrConflict, "%q is still running; wait for it, or `harness stop` it", name)
		case u != nil && u.observed.Generation > 0:
			c.step(t, u, plan.Forget())
			return nil
		case schema.IsHarnessName(name):
			if _, err := os.Stat(dir.Log(name)); err == nil {
				return nil
			}
		}
		return notFound(c.config.Snapshot, name)
	})
	if err != nil {
		return err
	}
	// What an agent made in work/NAME is not history, and stays.
	return errors.Join(c.opts.Logs.Remove(dir.Log(name)), os.RemoveAll(dir.Job(name)), os.RemoveAll(dir.Prompt(name)))
}

// SetProject notes a project's root so that it is registered again after a restart; "" forgets it.
func (c *Controller) SetProject(name, root string) error {
	return c.ask(func(*turn) error {
		return c.amend(func(i *status.Intent) {
			if i.Projects[name] = root; root == "" {
				delete(i.Projects, name)
			}
		})
	})
}

// UseProfile makes one profile the only one that counts.
func (c *Controller) UseProfile(name string) error {
	return c.ask(func(*turn) error {
		if c.config.Profiles[name] == nil {
			advice := schema.Suggest(name, slices.Sorted(maps.Keys(c.config.Profiles)), "`harness profiles` shows those there are")
			return Refuse(ErrNotFound, "no profile is named %q; %s", name, advice)
		}
		return c.amend(func(i *status.Intent) { i.Profile = name })
	})
}
