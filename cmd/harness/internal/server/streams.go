package server

import (
	"encoding/json"
	"io"
	"net/http"

	"harness/reconcile"
	"harness/runtime/output"
	"harness/runtime/terminal"
)

func (s *Server) events(w http.ResponseWriter, r *http.Request) error {
	ctx, done := s.lasting(r)
	defer done()
	changes := s.Statuses.Subscribe()
	defer changes.Close()
	w.Header().Set("Content-Type", "application/x-ndjson")
	out := http.NewResponseController(w)
	enc := json.NewEncoder(w)
	for out.Flush() == nil {
		batch, err := changes.Next(ctx)
		if err != nil {
			_ = out.Flush() // renews the write deadline, so that the reply can end cleanly
			break
		}
		for _, change := range batch {
			_ = enc.Encode(change) // the next Flush reports a failure
		}
	}
	return nil
}

// hub finds the terminal of the process that a request names.
func (s *Server) hub(r *http.Request) (*terminal.Hub, error) {
	run, err := queryNumber(r, "run")
	if err != nil {
		return nil, err
	}
	name := r.PathValue("name")
	token, err := s.Controller.Token(name, run)
	if err != nil {
		return nil, err
	}
	hub, ok := s.Daemon.Terminal(token)
	if !ok {
		return nil, reconcile.Refuse(reconcile.ErrConflict, "%q is starting or has just ended", name)
	}
	return hub, nil
}

func (s *Server) screen(r *http.Request) ([]string, error) {
	if hub, err := s.hub(r); err == nil {
		if lines, ok := hub.Screen(); ok {
			for i, line := range lines {
				lines[i] = string(output.AppendWithoutBidi(nil, []byte(line)))
			}
			return lines, nil
		}
	}
	return nil, reconcile.Refuse(reconcile.ErrNotFound, "%q has no screen; its log has its output", r.PathValue("name"))
}

func (s *Server) attach(w http.ResponseWriter, r *http.Request) error {
	cols, err := queryNumber(r, "cols")
	if err != nil {
		return err
	}
	rows, err := queryNumber(r, "rows")
	if err != nil {
		return err
	}
	if r.Header.Get("Upgrade") != "harness-attach" {
		return reconcile.Refuse(reconcile.ErrInvalid, "this route needs the header Upgrade: harness-attach")
	}
	hub, err := s.hub(r)
	if err != nil {
		return err
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: harness-attach\r\n\r\n"); err == nil {
		// A session's error concerns only its viewer, who has gone.
		_ = hub.Serve(conn, terminal.Options{ReadOnly: queryFlag(r, "ro"), Cols: int(cols), Rows: int(rows)})
	}
	return nil
}
