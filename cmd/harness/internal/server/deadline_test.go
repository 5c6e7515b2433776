package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"harness/status"
)

// oneConn is a listener that accepts a single connection.
type oneConn struct {
	net.Listener

	conn net.Conn
}

func (l *oneConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (*oneConn) Close() error { return nil }

// get sends a request over a connection with no buffer, and returns the client's end
// and a channel that is closed when the server hangs up.
func get(s *Server, path string) (net.Conn, <-chan struct{}) {
	client, conn := net.Pipe()
	closed := make(chan struct{})
	server := &http.Server{Handler: s.Handler(), ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(closed)
		}
	}}
	server.Serve(&oneConn{conn: conn})
	fmt.Fprintf(client, "GET %s HTTP/1.1\r\nHost: harness\r\n\r\n", path)
	return client, closed
}

func newServer(closing context.Context) *Server {
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 1<<20)) })
	return &Server{Statuses: new(status.Cache), Metrics: metrics, Closing: closing}
}

func TestAClientThatNeverReadsIsDisconnected(t *testing.T) {
	for _, path := range []string{"/v1/events", "/metrics", "/v1/no-such-route"} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, closed := get(newServer(t.Context()), path)
			<-closed
			if took := time.Since(began); took != writeTimeout {
				t.Errorf("%s was held for %v", path, took)
			}
		})
	}
}

func TestAClientThatNeverReadsDoesNotDelayARestart(t *testing.T) {
	for _, path := range []string{"/v1/events", "/metrics"} {
		synctest.Test(t, func(t *testing.T) {
			closing, beginClosing := context.WithCancel(t.Context())
			_, closed := get(newServer(closing), path)
			synctest.Wait()
			began := time.Now()
			beginClosing()
			<-closed
			if took := time.Since(began); took != closingTimeout {
				t.Errorf("%s was held for %v", path, took)
			}
		})
	}
}

func TestAQuietFeedOutlastsTheWriteTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closing, beginClosing := context.WithCancel(t.Context())
		s := newServer(closing)
		client, _ := get(s, "/v1/events")
		defer client.Close()
		resp, err := http.ReadResponse(bufio.NewReader(client), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		time.Sleep(10 * writeTimeout)
		s.Statuses.Announce(status.Change{Kind: status.ConfigChanged})
		time.AfterFunc(10*writeTimeout, beginClosing)
		if feed, err := io.ReadAll(resp.Body); err != nil || !strings.Contains(string(feed), `"config"`) {
			t.Errorf("read %q, %v", feed, err)
		}
	})
}
