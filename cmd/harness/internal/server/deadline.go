package server

import (
	"context"
	"net/http"
	"time"
)

const (
	// writeTimeout is how long a client that does not read can keep its reply in memory.
	writeTimeout = 30 * time.Second
	// closingTimeout replaces it when the controller is about to exit, so that no client delays a restart.
	closingTimeout = time.Second
)

// withWriteDeadlines gives each write of a reply its own deadline. http.Server.WriteTimeout
// covers a whole request, so it would also end the requests that wait or stream.
func (s *Server) withWriteDeadlines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(deadlineWriter{ResponseWriter: w, closing: s.Closing}, r)
	})
}

type deadlineWriter struct {
	http.ResponseWriter

	closing context.Context
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	stop := w.startDeadline()
	defer stop()
	return w.ResponseWriter.Write(p)
}

// FlushError and Unwrap are what http.ResponseController calls.
func (w deadlineWriter) FlushError() error {
	stop := w.startDeadline()
	defer stop()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// startDeadline sets the deadline, and shortens it if the controller begins to close before stop is called.
func (w deadlineWriter) startDeadline() (stop func() bool) {
	set := func(timeout time.Duration) {
		// If the connection is closed, the write reports it.
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(timeout))
	}
	set(writeTimeout)
	return context.AfterFunc(w.closing, func() { set(closingTimeout) })
}
