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

// orderTo is order with a declared harness.
func (c *Controller) orderTo(name string, f func(*turn, *harness) error) error {
	return c.order(func(t *turn) error {
		if _, err := named(c.config.Snapshot, name); err != nil {
			return err
		}
		return f(t, c.harnesses[name])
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
		_, err := c.Trigger(name, nil, nil)
		return err
	}
	return c.orderTo(name, func(t *turn, h *harness) error {
		c.step(t, h, plan.Begin())
		c.override(h, true, anyHour)
		return nil
	})
}

// Stop stops a harness whatever its enabled key says. On a job, also one that is
// no longer declared, it cancels the runs in flight and in the queue.
func (c *Controller) Stop(name string) error {
	return c.order(func(t *turn) error {
		h := c.harnesses[name]
		if h == nil || !h.listed() {
			return notFound(c.config.Snapshot, name)
		}
		c.step(t, h, plan.Cancel())
		c.override(h, false, 0)
		return nil
	})
}

// Restart stops a harness and starts it afresh, with no back-off.
func (c *Controller) Restart(ctx context.Context, name string) error {
	err := c.orderTo(name, func(t *turn, h *harness) error {
		c.step(t, h, plan.Restart())
		if c.config.desired(name, h.def).Wanted && h.status.State != status.OffHours {
			return nil // so it goes on following its enabled key and its profiles
		}
		c.override(h, true, 0)
		return nil
	})
	if err != nil || !c.isJob(name) {
		return err
	}
	// Fired any sooner, the new run would overlap the old.
	if err := c.WaitStable(ctx, name); err != nil {
		return err
	}
	return c.Start(name, 0)
}

func (c *Controller) override(h *harness, run bool, anyHour time.Duration) {
	if h.def == nil || h.def.IsOneShot() {
		return
	}
	o := status.Override{Run: run, Enabled: h.def.Enabled}
	if run && h.def.Hours != nil {
		o.Until = c.config.intent.Overrides[h.name].Until
		if open, _ := h.def.Hours.Open(c.clock.wall); anyHour > 0 || (!open && !o.Until.After(c.clock.wall)) {
			o.Until = c.clock.wall.Add(cmp.Or(anyHour, defaultAnyHour))
		}
	}
	c.amendIntent(func(i *status.Intent) { i.Overrides[h.name] = o })
}

// Pause holds a job: events go on queueing, and windows are skipped.
func (c *Controller) Pause(name string) error {
	return c.orderTo(name, func(_ *turn, h *harness) error {
		if _, err := jobNamed(c.config.Snapshot, name); err != nil {
			return err
		}
		c.enqueue(h)
		c.amendIntent(func(i *status.Intent) { i.Paused[name] = true })
		return nil
	})
}

// Resume releases a harness from a pause and from any wait that its quota_group shares.
func (c *Controller) Resume(name string) error {
	return c.orderTo(name, func(t *turn, h *harness) error {
		if !h.def.IsJob() && h.observed.Unpriced == nil {
			_, err := jobNamed(c.config.Snapshot, name)
			return err
		}
		for _, other := range c.harnesses {
			sameQuota := h.def.QuotaGroup != "" && other.def != nil && other.def.QuotaGroup == h.def.QuotaGroup
			if other == h || sameQuota {
				c.step(t, other, plan.Resume())
			}
		}
		c.amendIntent(func(i *status.Intent) { delete(i.Paused, name) })
		return nil
	})
}

// WaitStable waits until the named harnesses have no process that is being started or stopped.
func (c *Controller) WaitStable(ctx context.Context, names ...string) error {
	return c.await(ctx, func() bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			h := c.harnesses[name]
			return h != nil && slices.ContainsFunc(h.observed.Processes, func(proc plan.Process) bool {
				// A run's start may wait on git for minutes, and its record tells how it went.
				starting := proc.Started == nil && proc.Run == nil
				stopping := proc.Stop != nil || h.status.Reason == status.ReasonDependents
				return proc.Exit == nil && (starting || stopping)
			})
		})
	})
}

// Sync returns once every snapshot applied so far has been planned and published.
func (c *Controller) Sync() error { return c.call(func(*turn) error { return nil }) }

// Forget deletes the records and logs of a harness that is no longer declared.
func (c *Controller) Forget(name string) error {
	dir := c.opts.Dir
	hasLog := false
	if schema.IsHarnessName(name) {
		_, err := os.Stat(dir.Log(name))
		hasLog = err == nil
	}
	// Another job may have been given this one's events a moment ago.
	if err := c.placeEach(c.files.Pending()); err != nil {
		return Refuse(ErrUnavailable, "nothing was removed, because an event is still waiting to be copied: %v", err)
	}
	if schema.IsHarnessName(name) {
		if err := c.forgetWork(name); err != nil {
			return err
		}
	}
	err := c.call(func(t *turn) error {
		switch h := c.harnesses[name]; {
		case h != nil && h.def != nil:
			const fix = "remove it there first (`harness config remove`, or `harness down` for a project)"
			return Refuse(ErrConflict, "%q is still declared in %s; %s", name, h.def.File, fix)
		case h != nil && len(h.observed.Processes) > 0:
			return Refuse(ErrConflict, "%q is still running; wait for it, or `harness stop` it", name)
		case h != nil && (h.observed.Generation > 0 || h.observed.Finished > 0):
			c.forget(t, h)
		case !hasLog:
			return notFound(c.config.Snapshot, name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// What an agent made in work/NAME is not history, and stays.
	return errors.Join(c.opts.Logs.Remove(dir.Log(name)), os.RemoveAll(dir.Job(name)), os.RemoveAll(dir.Prompt(name)))
}

func (c *Controller) forget(t *turn, h *harness) {
	// A job that was removed in this very turn has its queue cancelled first.
	c.step(t, h, plan.Cancel())
	c.step(t, h, plan.Forget())
	clear(h.unsavedRuns)
	worktrees := t.durableTx().DeleteRuns(h.name)
	t.durableTx().DeleteConversations(h.name)
	ch := t.changeOf(h)
	ch.recorded = true
	ch.afterCommit(func() { c.workers.Go(func() { c.removeWorktrees(worktrees) }) })
}

// SetProject notes a project's root so that it is registered again after a restart; "" forgets it.
func (c *Controller) SetProject(name, root string) error {
	return c.order(func(*turn) error {
		c.amendIntent(func(i *status.Intent) {
			if root != "" {
				i.Projects[name] = root
			} else {
				delete(i.Projects, name)
			}
		})
		return nil
	})
}

// UseProfile makes one profile the only one that counts.
func (c *Controller) UseProfile(name string) error {
	return c.order(func(*turn) error {
		if c.config.Profiles[name] == nil {
			advice := schema.Suggest(name, slices.Sorted(maps.Keys(c.config.Profiles)), "`harness profiles` shows those there are")
			return Refuse(ErrNotFound, "no profile is named %q; %s", name, advice)
		}
		c.amendIntent(func(i *status.Intent) { i.Profile = name })
		return nil
	})
}
