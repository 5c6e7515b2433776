package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/schema"
	"harness/status"
)

func (s *Server) trigger(w http.ResponseWriter, r *http.Request) error {
	return s.replyWithRun(w, r, func(keepUntil <-chan struct{}) (status.Record, error) {
		eventFile := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), maxBody)+bytes.MinRead))
		if _, err := eventFile.ReadFrom(r.Body); err != nil {
			return status.Record{}, reconcile.Refuse(reconcile.ErrInvalid, "the event file: %v", err)
		}
		return s.Controller.Trigger(r.PathValue("name"), eventFile.Bytes(), keepUntil)
	})
}

// replyWithRun replies with the record that get returns. With ?keep the reply then stays
// open, and with that or ?wait get is given a channel that is closed when the client is done.
func (s *Server) replyWithRun(w http.ResponseWriter, r *http.Request, get func(<-chan struct{}) (status.Record, error)) error {
	keep := queryFlag(r, "keep")
	var clientDone chan struct{}
	if keep || queryFlag(r, "wait") {
		clientDone = make(chan struct{})
		defer func() {
			// A client that is cut off by a handover is not done, and asks the next controller.
			if s.Closing.Err() == nil {
				close(clientDone)
			}
		}()
	}
	record, err := get(clientDone)
	if err != nil {
		return err
	}
	if !keep {
		return reply(w, http.StatusOK, record)
	}
	ctx, done := s.lasting(r)
	defer done()
	w.Header().Set("Content-Type", "application/json")
	if json.NewEncoder(w).Encode(record) == nil && http.NewResponseController(w).Flush() == nil {
		<-ctx.Done()
	}
	return nil
}

func (s *Server) retry(r *http.Request, which api.Retry) ([]status.Record, error) {
	if (which.RunID > 0) == which.Failed {
		return nil, reconcile.Refuse(reconcile.ErrInvalid, `give either "run_id" or "failed"`)
	}
	if which.From != "" && !schema.IsHarnessName(which.From) {
		return nil, reconcile.Refuse(reconcile.ErrInvalid, "%q is not the name of a job", which.From)
	}
	return s.Controller.Retry(r.PathValue("name"), which.From, max(which.RunID, 0))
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

func (s *Server) run(w http.ResponseWriter, r *http.Request) error {
	run, err := runInPath(r)
	if err != nil {
		return err
	}
	return s.replyWithRun(w, r, func(keepUntil <-chan struct{}) (status.Record, error) {
		if keepUntil != nil {
			if err := s.Controller.Keep(run, keepUntil); err != nil {
				return status.Record{}, err
			}
		}
		if queryFlag(r, "wait") {
			return s.awaitRun(r, run.Harness, run.ID)
		}
		return s.Store.Run(run.Harness, run.ID)
	})
}

func (s *Server) awaitRun(r *http.Request, name string, id int64) (status.Record, error) {
	ctx, done := s.lasting(r)
	defer done()
	// Subscribed first, so that the end cannot fall between the reading and the waiting.
	changes := s.Statuses.Subscribe()
	defer changes.Close()
	record, err := s.Store.Run(name, id)
	for err == nil && !record.Finished() {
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

func runInPath(r *http.Request) (status.RunRef, error) {
	id, err := number("the run id", r.PathValue("id"))
	return status.RunRef{Harness: r.PathValue("name"), ID: id}, err
}

func (s *Server) orderRun(r *http.Request, o api.Order) (record status.Record, err error) {
	run, err := runInPath(r)
	if err != nil {
		return record, err
	}
	switch api.Verb(r.PathValue("verb")) {
	case api.Approve:
		return s.Controller.Approve(run)
	case api.Reject:
		return s.Controller.Reject(run)
	case api.Dismiss:
		return s.Controller.Dismiss(run)
	case api.Stop:
		record, err = s.Controller.StopRun(run)
		if err != nil || record.Finished() || o.NoWait {
			return record, err
		}
		return s.awaitRun(r, run.Harness, run.ID)
	default:
		return record, noRoute(r)
	}
}

func (s *Server) replyToRun(w http.ResponseWriter, r *http.Request) error {
	run, err := runInPath(r)
	if err != nil {
		return err
	}
	in, err := decodeBody[api.Reply](r)
	if err != nil {
		return err
	}
	return s.replyWithRun(w, r, func(keepUntil <-chan struct{}) (status.Record, error) {
		return s.Controller.Reply(run, in.Text, keepUntil)
	})
}

func (s *Server) takeOver(w http.ResponseWriter, r *http.Request) error {
	run, err := runInPath(r)
	if err != nil {
		return err
	}
	if !queryFlag(r, "keep") {
		return reconcile.Refuse(reconcile.ErrInvalid, "a takeover lasts while its reply is open; add ?keep=1")
	}
	return s.replyWithRun(w, r, func(keepUntil <-chan struct{}) (status.Record, error) {
		return s.Controller.TakeOver(run, keepUntil)
	})
}
