package channel

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"harness/status"
)

func reply(code int, contentType, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestAServerThatPollsIsNeverDown(t *testing.T) {
	for first, wait := range map[string]time.Duration{
		"retry: 500\n\n": 500 * time.Millisecond, "retry: 500\n": 500 * time.Millisecond, "retry: 1\n\n": minPollDelay,
		"id: 1\ndata:\n\n": time.Second, "id: 1\nretry: 600000\ndata:\n\n": 10 * time.Minute,
	} {
		inWorld(t, func(w *world) {
			w.connect()
			w.write(first)
			resumed := "GET s1"
			if strings.HasPrefix(first, "id") {
				resumed += " 1"
			}
			for range 20 {
				time.Sleep(2 * time.Second)
				w.drop(wait - time.Millisecond)
				w.want(&w.calls)
				if s := w.Sources()[0]; s.State != status.SourceConnected || s.LastError != "" {
					w.t.Fatalf("%q: between polls the status is %+v", first, s)
				}
				time.Sleep(time.Millisecond)
				w.want(&w.calls, resumed)
			}
			w.want(&w.heard)
		})
	}
}

func TestTheAnswerToInitializeMayComeInALaterPoll(t *testing.T) {
	inWorld(t, func(w *world) {
		w.intercept = func(req *http.Request, body string) *http.Response {
			switch {
			case body == initializeRequest:
				return reply(http.StatusOK, eventStream, "id: early\nretry: 200\ndata:\n\n")
			case req.Header.Get("Last-Event-ID") == "early":
				return reply(http.StatusOK, eventStream,
					`data: {"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"experimental":{"claude/channel":{}}}}}`+"\n\n")
			}
			return nil
		}
		w.declare("a", "channel.c")
		time.Sleep(200 * time.Millisecond)
		w.want(&w.calls, "initialized", "GET")
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	inWorld(t, func(w *world) {
		busy := reply(http.StatusTooManyRequests, "text/plain", "")
		busy.Header.Set("Retry-After", "600")
		w.intercept = func(*http.Request, string) *http.Response { return busy }
		w.declare("a", "channel.c")
		w.with(func() { w.intercept = nil })
		time.Sleep(599 * time.Second)
		w.want(&w.calls)
		time.Sleep(time.Second)
		w.want(&w.calls, "initialize", "initialized", "GET s1")
	})
}

func TestAnotherRevisionIsNamed(t *testing.T) {
	const json = "application/json"
	result := func(fields string) *http.Response {
		return reply(http.StatusOK, json, `{"jsonrpc":"2.0","id":1,"result":{`+fields+`}}`)
	}
	refusal := func(code int, data string) *http.Response {
		return reply(code, json, `{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"no","data":{`+data+`}}}`)
	}
	const ours = ", and Harness speaks 2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25;"
	for name, c := range map[string]struct {
		initialize, get, discover *http.Response
		want                      string
	}{
		"chosen in initialize": {initialize: result(`"protocolVersion":"2026-07-28"`), want: "revision 2026-07-28" + ours},
		"initialize is refused": {initialize: refusal(400, ""), discover: result(`"supportedVersions":["2026-07-28","\u001b[2J"]`),
			want: "revision 2026-07-28" + ours},
		"so is discovery": {initialize: refusal(200, ""), discover: refusal(400, `"supported":["2027-03-01"]`), want: "revision 2027-03-01" + ours},
		"no stream for ours": {get: refusal(405, ""), discover: result(`"supportedVersions":["2026-07-28","2025-11-25"]`),
			want: "revision 2026-07-28" + ours},
		"refused for another cause": {initialize: refusal(400, ""), discover: result(`"supportedVersions":["2026-07-28","2025-11-25"]`), want: "400 Bad Request"},
		"a wrong url":               {initialize: reply(404, "text/html", ""), discover: reply(404, "text/html", ""), want: "check the channel's url"},
	} {
		inWorld(t, func(w *world) {
			w.intercept = func(req *http.Request, body string) *http.Response {
				if req.Method == http.MethodGet {
					return c.get
				}
				return map[string]*http.Response{initializeRequest: c.initialize, discoverRequest: c.discover}[body]
			}
			w.declare("a", "channel.c")
			if s := w.Sources()[0]; s.State != status.SourceDown || !strings.Contains(s.LastError, c.want) {
				w.t.Errorf("%s: the status is %+v", name, s)
			}
		})
	}
}
