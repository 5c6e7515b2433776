package server

import (
	"bytes"
	"cmp"
	"context"
	"net/http"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/status"
)

func (s *Server) trigger(r *http.Request) (status.Record, error) {
	eventFile := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxBody)+bytes.MinRead))
	if _, err := eventFile.ReadFrom(r.Body); err != nil {
		return status.Record{}, reconcile.Refuse(reconcile.ErrInvalid, "the event file: %v", err)
	}
	return s.Controller.Trigger(r.PathValue("name"), eventFile.Bytes())
}

func (s *Server) retry(r *http.Request, which api.Retry) ([]status.Record, error) {
	if (which.RunID > 0) == which.Failed {
		return nil, reconcile.Refuse(reconcile.ErrInvalid, `give either "run_id" or "failed"`)
	}
	return s.Controller.Retry(r.PathValue("name"), max(which.RunID, 0))
}

func (s *Server) runs(r *http.Request) ([]status.Record, error) {
	limit, err := queryNumber(r, "limit")
	if err != nil {
		return nil, err
	}
	name := r.URL.Query().Get("harness")
	records, err := s.Store.Runs(name, int(limit))
	if err == nil && name != "" && len(records) == 0 && s.Statuses.Get(name) == nil {
		_, err = s.Controller.Describe(name)
	}
	return records, err
}

func (s *Server) run(r *http.Request) (status.Record, error) {
	name := r.PathValue("name")
	id, err := number("the run id", r.PathValue("id"))
	if err != nil {
		return status.Record{}, err
	}
	if !queryFlag(r, "wait") {
		return s.Store.Run(name, id)
	}
	ctx, done := s.lasting(r)
	defer done()
	// Subscribed first, so that the end cannot fall between the reading and the waiting.
	changes := s.Statuses.Subscribe()
	defer changes.Close()
	record, err := s.Store.Run(name, id)
	for err == nil && !record.Outcome.Finished() {
		var batch []status.Change
		if batch, err = changes.Next(ctx); err != nil {
			return record, reconcile.Refuse(reconcile.ErrUnavailable, "%v", cmp.Or(context.Cause(ctx), err))
		}
		for _, c := range batch {
			if c.Run != nil && c.Run.Harness == name && c.Run.RunID == id {
				record = *c.Run
			}
		}
	}
	return record, err
}

func (s *Server) usage(r *http.Request) ([]status.DayUsage, error) {
	days, err := queryNumber(r, "days")
	if err != nil {
		return nil, err
	}
	return s.Store.Usage(api.FirstUsageDay(cmp.Or(int(days), api.DefaultUsageDays)))
}
