package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/runtime/output"
	"harness/spec"
	"harness/status"
)

const (
	defaultReloadWait = time.Minute
	// provenAfter is how long a resident must have run to count as started: one
	// that exits at once is "running" for a moment too.
	provenAfter  = 500 * time.Millisecond
	convergePoll = 20 * time.Millisecond
)

func (s *Server) reload(r *http.Request, o api.Reload) (api.Reloaded, error) {
	timeout, err := duration("timeout", o.Timeout)
	if err != nil {
		return api.Reloaded{}, err
	}
	snapshot := s.Loader.Reload()
	out := api.Reloaded{
		Harnesses:      len(snapshot.Harnesses),
		ConfigErrors:   api.OrEmpty(snapshot.Errors),
		ConfigWarnings: api.OrEmpty(snapshot.Warnings),
	}
	if err := s.Controller.Sync(); err != nil || !o.Wait {
		return out, err
	}
	ctx, done := s.lasting(r)
	defer done()
	for deadline := time.Now().Add(cmp.Or(timeout, defaultReloadWait)); ; {
		out.Failed, out.Pending = s.unconverged()
		if len(out.Pending) == 0 || time.Now().After(deadline) {
			return out, nil
		}
		select {
		case <-time.After(convergePoll):
		case <-ctx.Done():
			return out, context.Cause(ctx)
		}
	}
}

// unconverged lists the residents that have failed to start, and those that still may.
func (s *Server) unconverged() (failed, pending []status.Harness) {
	defs := s.Controller.Snapshot().Harnesses
	for _, h := range s.Statuses.List() {
		if def := defs[h.Name]; (def != nil && (def.IsOneShot() || def.Scratchpad)) || len(h.InFlight) > 0 {
			continue
		}
		switch {
		case h.State == status.Failed, h.State == status.Flapping && h.PID == 0 && !h.WaitingUntil.IsZero(),
			h.State == status.Starting && h.ConsecutiveFailures > 0 && !h.WaitingUntil.IsZero():
			failed = append(failed, *h)
		case h.State == status.Starting, h.State == status.Stopping, h.State == status.Flapping,
			h.State == status.Running && time.Since(h.Since) < provenAfter:
			pending = append(pending, *h)
		}
	}
	// A resident whose dependency has failed will never start, so do not wait for it.
	if len(failed) > 0 {
		pending = slices.DeleteFunc(pending, func(h status.Harness) bool {
			return h.Conditions[0].Reason == status.ReasonDependency
		})
	}
	return failed, pending
}

func (s *Server) diff(_ *http.Request, o api.Overlay) (api.Diff, error) {
	before, err := s.Controller.Forecast()
	if err != nil {
		return api.Diff{}, err
	}
	var overlay *spec.Overlay
	if o.As != "" {
		overlay = &spec.Overlay{As: o.As, Content: o.Content}
	}
	return Diff(before, s.Loader.Preview(overlay), ""), nil
}

// Diff describes the step from a forecast's config to next, with secrets masked,
// for the harnesses of one project, or for everything if project is "".
func Diff(before reconcile.Forecast, next *spec.Snapshot, project string) api.Diff {
	d := api.Diff{
		Changes:      tableChanges(reconcile.Masker(before.Snapshot(), next), before.Snapshot(), next, project),
		Actions:      []api.Action{},
		ConfigErrors: api.OrEmpty(next.Errors),
	}
	for _, c := range before.Of(next) {
		if project == "" || strings.HasPrefix(c.Harness, project+"/") {
			d.Actions = append(d.Actions, api.Action(c))
		}
	}
	return d
}

// tableChanges is the part of Diff that compares the tables.
func tableChanges(masker *output.Masker, old, next *spec.Snapshot, project string) []api.TableChange {
	changes := []api.TableChange{}
	for _, c := range spec.Diff(old, next) {
		if project != "" && !strings.HasPrefix(c.Table, "harness."+project+"/") {
			continue
		}
		change := api.TableChange{Table: c.Table, Change: c.Change, File: c.File, Waiting: c.Waiting}
		for _, k := range c.Keys {
			change.Keys = append(change.Keys, api.KeyChange{
				Key: k.Key,
				Old: masked(masker, k.Key, k.Old),
				New: masked(masker, k.Key, k.New),
			})
		}
		changes = append(changes, change)
	}
	return changes
}

func (s *Server) up(r *http.Request, p api.Project) (api.Diff, error) {
	return s.changeProject(r, p.Name, p.Root, func() error { return s.Loader.Up(p.Name, p.Root, p.Harnesses, p.Digest) })
}

func (s *Server) down(r *http.Request) (api.Diff, error) {
	name := r.PathValue("name")
	return s.changeProject(r, name, "", func() error { return s.Loader.Down(name) })
}

// changeProject registers or forgets a project, waits for its processes, and says what that did.
func (s *Server) changeProject(r *http.Request, name, root string, change func() error) (api.Diff, error) {
	before, err := s.Controller.Forecast()
	if err != nil {
		return api.Diff{}, err
	}
	if err := change(); err != nil {
		return api.Diff{}, err
	}
	if err := s.Controller.SetProject(name, root); err != nil {
		return api.Diff{}, err
	}
	d := Diff(before, s.Controller.Snapshot(), name)
	var names []string
	for _, a := range d.Actions {
		names = append(names, a.Harness)
	}
	return d, s.settle(r, names...)
}

func (s *Server) addScratchpad(r *http.Request, pad api.Scratchpad) (*status.Harness, error) {
	name, err := s.Loader.AddScratchpad(pad.Name, pad.Definition)
	if err == nil {
		err = s.settle(r, name)
	}
	return s.Statuses.Get(name), err
}

// settle waits for harnesses to start or stop. A controller that exits meanwhile is no error: the
// order is stored, and the next controller carries it out.
func (s *Server) settle(r *http.Request, names ...string) error {
	ctx, done := s.lasting(r)
	defer done()
	if err := s.Controller.WaitStable(ctx, names...); !errors.Is(err, reconcile.ErrClosing) {
		return err
	}
	return nil
}
