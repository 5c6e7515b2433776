// Package server is the control API: it turns requests into calls on the
// controller and the loader, and their answers into JSON.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"harness/cmd/harness/internal/api"
	"harness/reconcile"
	"harness/runtime/terminal"
	"harness/schema"
	"harness/schema/when"
	"harness/spec"
	"harness/status"
	"harness/status/store"
)

const maxBody = api.MaxBody

// Daemon is what the API asks of the process that it runs in.
type Daemon interface {
	Status() api.Daemon
	Sources() []status.Source
	Terminal(token string) (*terminal.Hub, bool)
	Stop() error
	Restart(ctx context.Context, executable string) error
}

// Server serves the control API.
type Server struct {
	Daemon     Daemon
	Controller *reconcile.Controller
	Loader     *spec.Loader
	Statuses   *status.Cache
	Store      *store.Reader
	Dir        status.Dir
	Metrics    http.Handler
	// Closing is cancelled when the controller is about to exit, which ends the requests that wait or stream.
	Closing context.Context
}

// Handler returns the routes.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /v1/daemon":                               answer(s.daemonStatus),
		"POST /v1/daemon/stop":                         answer(s.stopDaemon),
		"POST /v1/daemon/restart":                      accept(s.restartDaemon),
		"POST /v1/reload":                              accept(s.reload),
		"POST /v1/diff":                                accept(s.diff),
		"GET /v1/harnesses":                            s.list,
		"GET /v1/harnesses/{name}":                     answer(s.describe),
		"DELETE /v1/harnesses/{name}":                  answer(s.remove),
		"POST /v1/harnesses/{name}/{verb}":             accept(s.order),
		"POST /v1/harnesses/{name}/trigger":            s.trigger,
		"POST /v1/harnesses/{name}/retry":              accept(s.retry),
		"GET /v1/harnesses/{name}/runs/{id}":           s.run,
		"POST /v1/harnesses/{name}/runs/{id}/{verb}":   accept(s.orderRun),
		"POST /v1/harnesses/{name}/runs/{id}/reply":    s.replyToRun,
		"POST /v1/harnesses/{name}/runs/{id}/takeover": s.takeOver,
		"GET /v1/harnesses/{name}/attach":              s.attach,
		"GET /v1/harnesses/{name}/screen":              answer(s.screen),
		"GET /v1/runs":                                 answer(s.runs),
		"GET /v1/events":                               s.events,
		"GET /v1/triggers":                             answer(s.sources),
		"GET /v1/usage":                                answer(s.usage),
		"POST /v1/projects":                            accept(s.up),
		"POST /v1/projects/review":                     accept(s.review),
		"DELETE /v1/projects/{name}":                   answer(s.down),
		"POST /v1/scratchpads":                         accept(s.addScratchpad),
		"GET /v1/profiles":                             answer(s.profiles),
		"POST /v1/profiles/{name}/use":                 answer(s.useProfile),
	} {
		mux.Handle(pattern, s.maskErrors(h))
	}
	mux.Handle("GET /metrics", s.Metrics)
	mux.Handle("/", handler(func(w http.ResponseWriter, r *http.Request) error {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
				w.Header().Set("Allow", method)
				refusal := api.Error{Code: api.CodeBadRequest, Message: "this route takes " + method}
				return reply(w, http.StatusMethodNotAllowed, refusal)
			}
		}
		return noRoute(r)
	}))
	return http.MaxBytesHandler(s.withWriteDeadlines(mux), maxBody)
}

func noRoute(r *http.Request) error {
	return reconcile.Refuse(reconcile.ErrNotFound, "there is no route %s %s", r.Method, r.URL.EscapedPath())
}

// handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	httpStatus, code := http.StatusInternalServerError, api.CodeInternal
	switch {
	case errors.Is(err, schema.ErrInvalidProjectDef):
		httpStatus, code = http.StatusBadRequest, api.CodeInvalidProjectDef
	case errors.Is(err, reconcile.ErrInvalid):
		httpStatus, code = http.StatusBadRequest, api.CodeBadRequest
	case errors.Is(err, reconcile.ErrNotFound), errors.Is(err, store.ErrNoRun), errors.Is(err, spec.ErrUnknown):
		httpStatus, code = http.StatusNotFound, api.CodeNotFound
	case errors.Is(err, reconcile.ErrConflict), errors.Is(err, spec.ErrTaken):
		httpStatus, code = http.StatusConflict, api.CodeConflict
	case errors.Is(err, reconcile.ErrUnavailable):
		httpStatus, code = http.StatusServiceUnavailable, api.CodeUnavailable
	}
	_ = reply(w, httpStatus, api.Error{Code: code, Message: err.Error()})
}

func reply(w http.ResponseWriter, httpStatus int, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)+1))
	w.WriteHeader(httpStatus)
	_, _ = w.Write(append(data, '\n')) // a client that has gone needs no answer
	return nil
}

// answer makes a handler of a function whose result is the reply.
func answer[Out any](f func(*http.Request) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		out, err := f(r)
		if err != nil {
			return err
		}
		return reply(w, http.StatusOK, out)
	}
}

// accept is answer for a request with a JSON body, which may be absent.
func accept[In, Out any](f func(*http.Request, In) (Out, error)) handler {
	return answer(func(r *http.Request) (out Out, err error) {
		in, err := decodeBody[In](r)
		if err != nil {
			return out, err
		}
		return f(r, in)
	})
}

// lasting returns the context for a request that waits or streams. It also ends with Closing.
func (s *Server) lasting(r *http.Request) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(r.Context())
	stop := context.AfterFunc(s.Closing, func() { cancel(reconcile.ErrClosing) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// number reads a whole number that is not negative; "" is 0.
func number(name, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, reconcile.Refuse(reconcile.ErrInvalid, "%s must be a whole number, not %q", name, text)
	}
	return n, nil
}

func queryNumber(r *http.Request, name string) (int64, error) {
	return number(name, r.URL.Query().Get(name))
}

func queryFlag(r *http.Request, name string) bool {
	set, _ := strconv.ParseBool(r.URL.Query().Get(name))
	return set
}

// duration reads a duration; "" is 0.
func duration(name, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := when.ParseDuration(text)
	if err != nil {
		return 0, reconcile.Refuse(reconcile.ErrInvalid, "%s: %v", name, err)
	}
	return d, nil
}

func (s *Server) daemonStatus(*http.Request) (api.Daemon, error) {
	d := s.Daemon.Status()
	snapshot := s.Controller.Snapshot()
	d.Harnesses = len(snapshot.Harnesses)
	d.ConfigErrors = api.OrEmpty(snapshot.Errors)
	d.ConfigWarnings = api.OrEmpty(snapshot.Warnings)
	d.Listeners = api.OrEmpty(d.Listeners)
	return d, nil
}

func (s *Server) stopDaemon(*http.Request) (struct{}, error) { return struct{}{}, s.Daemon.Stop() }

func (s *Server) restartDaemon(r *http.Request, u api.Upgrade) (struct{}, error) {
	return struct{}{}, s.Daemon.Restart(r.Context(), u.Executable)
}

func (s *Server) sources(*http.Request) ([]status.Source, error) {
	return api.OrEmpty(s.Daemon.Sources()), nil
}

func decodeBody[In any](r *http.Request) (in In, err error) {
	dec := json.NewDecoder(r.Body)
	dec.DisallowUnknownFields()
	if err := dec.Decode(&in); err != nil && !errors.Is(err, io.EOF) {
		return in, reconcile.Refuse(reconcile.ErrInvalid, "the request's body: %v", err)
	}
	return in, nil
}
