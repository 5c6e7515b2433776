package server

import (
	"errors"
	"net/http"
	"strconv"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/schema"
	"harness/status"
)

// recentRuns is how many records a description has.
const recentRuns = 10

func (s *Server) list(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Harness-Config-Errors", strconv.Itoa(len(s.Controller.Snapshot().Errors)))
	return reply(w, http.StatusOK, s.Statuses.List())
}

func (s *Server) describe(r *http.Request) (api.Description, error) {
	name := r.PathValue("name")
	detail, err := s.Controller.Describe(name)
	if err != nil {
		return api.Description{}, err
	}
	d := api.Description{
		Harness: *detail.Status, History: api.OrEmpty(detail.History), LastOutput: detail.LastOutput, Log: s.Dir.Log(name),
		Definition: schema.Table{}, Origins: map[string]string{},
	}
	if def := detail.Def; def != nil {
		masker := s.Controller.Masker()
		for key, value := range def.Values() {
			d.Definition[key] = mask(masker, value)
		}
		d.After = def.After
		d.Origins = def.Origins()
	}
	d.Runs, err = s.Store.Runs(name, recentRuns)
	return d, err
}

func (s *Server) order(r *http.Request, o api.Order) (*status.Harness, error) {
	ctx, done := s.lasting(r)
	defer done()
	c, name := s.Controller, r.PathValue("name")
	anyHour, err := duration("for", o.For)
	if err != nil {
		return nil, err
	}
	before := s.Statuses.Get(name)
	switch api.Verb(r.PathValue("verb")) {
	case api.Start:
		err = c.Start(name, anyHour)
	case api.Stop:
		err = c.Stop(name)
	case api.Restart:
		err = c.Restart(ctx, name)
	case api.Pause:
		err, o.NoWait = c.Pause(name), true
	case api.Resume:
		err, o.NoWait = c.Resume(name), true
	default:
		err = noRoute(r)
	}
	if err == nil && !o.NoWait {
		err = s.settle(r, name)
	}
	if err != nil {
		return nil, err
	}
	if after := s.Statuses.Get(name); after != nil {
		return after, nil
	}
	gone := status.Harness{Name: name, State: status.Stopped, Conditions: []status.Condition{}}
	if before != nil {
		gone.Kind, gone.File = before.Kind, before.File
	}
	return &gone, nil
}

func (s *Server) remove(r *http.Request) (struct{}, error) {
	ctx, done := s.lasting(r)
	defer done()
	name := r.PathValue("name")
	def := s.Controller.Snapshot().Harnesses[name]
	if def == nil || !def.Scratchpad {
		return struct{}{}, s.Controller.Forget(name)
	}
	if err := s.Loader.RemoveScratchpad(name); err != nil {
		return struct{}{}, err
	}
	if err := s.Controller.WaitStable(ctx, name); err != nil {
		return struct{}{}, err
	}
	// One that never wrote a log has left nothing to forget.
	if err := s.Controller.Forget(name); !errors.Is(err, reconcile.ErrNotFound) {
		return struct{}{}, err
	}
	return struct{}{}, nil
}

func (s *Server) profiles(*http.Request) ([]api.Profile, error) {
	profiles, err := s.Controller.Profiles()
	list := make([]api.Profile, len(profiles))
	for i, p := range profiles {
		list[i] = api.Profile{Name: p.Name, Description: p.Description, Harnesses: api.OrEmpty(p.Harnesses), Autostart: p.Autostart, Active: p.Active}
	}
	return list, err
}

func (s *Server) useProfile(r *http.Request) ([]api.Profile, error) {
	if err := s.Controller.UseProfile(r.PathValue("name")); err != nil {
		return nil, err
	}
	return s.profiles(r)
}
