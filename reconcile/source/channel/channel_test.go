package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"

	"harness/schema"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// world is a server and a controller, in a bubble whose clock the test moves.
type world struct {
	*Listener
	t *testing.T

	mu         sync.Mutex
	capability string
	refuse     int // the status of every GET
	offline    bool
	// intercept answers the requests for which it returns a response.
	intercept func(req *http.Request, body string) *http.Response
	session   int
	stream    *io.PipeWriter
	calls     []string
	tries     []time.Time
	heard     []string
	seen      map[string]bool
	cursor    string
	full      error
}

func inWorld(t *testing.T, test func(w *world)) {
	defer func(usual http.RoundTripper) { http.DefaultTransport = usual }(http.DefaultTransport)
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, capability: capability, seen: map[string]bool{}}
		http.DefaultTransport = w
		w.Listener = New(w, logr.Discard())
		defer func() { w.Close() }()
		test(w)
	})
}

func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.offline {
		w.tries = append(w.tries, time.Now())
		return nil, errors.New("no route")
	}
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {eventStream}}, Body: http.NoBody}
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	if w.intercept != nil {
		if resp := w.intercept(req, string(body)); resp != nil {
			return resp, nil
		}
	}
	call := strings.TrimSpace(fmt.Sprint(req.Method, " ", req.Header.Get("Mcp-Session-Id"), " ", req.Header.Get("Last-Event-ID"), string(body)))
	switch {
	case string(body) == initializeRequest:
		w.session++
		call, w.refuse = "initialize", 0
		resp.Header.Set("Mcp-Session-Id", fmt.Sprint("s", w.session))
		resp.Body = io.NopCloser(strings.NewReader(fmt.Sprintf(
			"id: prime\ndata:\n\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"protocolVersion\":%q,\"capabilities\":{\"experimental\":{%q:{}}}}}\n\n", protocolVersion, w.capability)))
	case strings.Contains(call, "notifications/initialized"):
		call = "initialized"
	case req.Method == http.MethodGet && w.refuse != 0:
		resp.StatusCode = w.refuse
	case req.Method == http.MethodGet:
		r, stream := io.Pipe()
		context.AfterFunc(req.Context(), func() { stream.CloseWithError(context.Canceled) })
		resp.Body, w.stream = r, stream
	}
	w.calls = append(w.calls, call)
	return resp, nil
}

func (w *world) Deliver(_ context.Context, e *event.Envelope, id string) (status.Delivery, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.full != nil || w.seen[id] {
		return status.Delivery{Decision: status.Duplicate}, w.full
	}
	w.heard, w.seen[id] = append(w.heard, e.Channel.Content), id != ""
	return status.Delivery{Decision: status.Fired}, nil
}

func (w *world) CatchUp(string)              { w.with(func() { w.heard = append(w.heard, "catch up") }) }
func (w *world) SaveCursor(_, cursor string) { w.with(func() { w.cursor = cursor }) }
func (w *world) Cursor(string) (c string)    { w.with(func() { c = w.cursor }); return c }

func (w *world) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) declare(token string, triggers ...string) {
	w.Apply(&spec.Snapshot{
		Channels:  map[string]*spec.Channel{"c": {Channel: &schema.Channel{Enabled: true, URL: "https://channel.test/"}, Header: map[string]string{"X-Token": token}}},
		Harnesses: map[string]*spec.Harness{"job": {Harness: &schema.Harness{Triggers: triggers}}},
	})
	synctest.Wait()
}

func (w *world) connect() {
	w.declare("a", "channel.c")
	w.want(&w.calls, "initialize", "initialized", "GET s1")
	w.want(&w.heard, "catch up")
}

func (w *world) write(text string) {
	io.WriteString(w.stream, text)
	synctest.Wait()
}

func notification(params string) string {
	return `data: {"jsonrpc":"2.0","method":"` + eventMethod + `","params":` + params + "}\n\n"
}

func (w *world) ring(id string) { w.write("id: " + id + "\n" + notification(`{"content":"`+id+`"}`)) }

// drop ends the stream, and lets time pass.
func (w *world) drop(d time.Duration) {
	w.stream.Close()
	time.Sleep(d)
}

// want checks what a list has gained.
func (w *world) want(list *[]string, want ...string) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(*list, want) {
		w.t.Fatalf("got %.80q, want %.80q", *list, want)
	}
	*list = nil
}

func TestOnlyWellFormedNotificationsAreEvents(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		largest := strings.Repeat("x", maxEvent)
		w.write(byteOrderMark + ": keep-alive\n\n" + notification(`{"content":"`+largest+`"}`))
		w.write(strings.ReplaceAll(notification("{\"content\":\ndata: \"crlf\"}"), "\n", "\r\n"))
		w.write(strings.ReplaceAll(notification(`{"content":"cr","meta":null}`), "\n", "\r"))
		bad := []string{
			notification(`{"content":7}`), notification(`{"meta":{}}`), notification(`{"content":"","meta":{"a":1}}`), notification(`{"content":"","meta":{"a":null}}`),
			notification(`{"content":"","meta":["a"]}`), notification(`{"content":"` + largest + `","meta":{"a":""}}`), notification(strings.Repeat("[", 100_000)),
			"data: {oops\n\n", `data: {"jsonrpc":"2.0","method":"notifications/message"}` + "\n\n",
			"id: huge\n" + notification(`{"content":"`+strings.Repeat(largest, 20)+`"}`),
		}
		w.write(strings.Join(bad, "") + `data: {"cut`)
		w.want(&w.heard, largest, "crlf", "cr")
		if s := w.Sources()[0]; s.Events["dropped"] != int64(len(bad)) || s.State != status.SourceConnected {
			t.Errorf("the status is %+v", s)
		}
		w.drop(2 * time.Second)
		w.want(&w.calls, "GET s1 huge")
	})
}

func TestPingsAreAnsweredAndOtherCallsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		w.write(`data: {"jsonrpc":"2.0","id":0,"method":"ping"}` + "\n\n" + `data: {"jsonrpc":"2.0","id":"r","method":"roots/list"}` + "\n\n")
		w.want(&w.calls, `POST s1 {"jsonrpc":"2.0","id":0,"result":{}}`, `POST s1 {"jsonrpc":"2.0","id":"r","error":{"code":-32601,"message":"this client only listens"}}`)
	})
}

func TestAServerThatIsNoChannelIsLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.capability = "other"
		w.declare("a", "channel.c")
		w.want(&w.calls, "initialize", "DELETE s1")
		if s := w.Sources()[0]; s.State != status.SourceDown || !strings.Contains(s.LastError, capability) {
			t.Errorf("the status is %+v", s)
		}
	})
}

func TestTheStreamIsResumedAndALostSessionReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		w.ring("1")
		w.write("retry: 5000\n\n")
		w.drop(4 * time.Second)
		w.want(&w.calls)
		time.Sleep(2 * time.Second)
		w.want(&w.calls, "GET s1 1")
		w.ring("1")
		w.with(func() { w.refuse = http.StatusNotFound })
		w.drop(6 * time.Second)
		w.want(&w.calls, "GET s1 1", "DELETE s1", "initialize", "initialized", "GET s2")
		w.ring("1")
		w.want(&w.heard, "1", "1")

		w.with(func() { w.refuse = http.StatusConflict })
		w.drop(30 * time.Second)
		w.want(&w.calls, "GET s2 1", "GET s2 1", "GET s2 1", "GET s2 1", "DELETE s2", "initialize", "initialized", "GET s3")
	})
}

func TestALongOutageIsBackedOffFromAndCaughtUpOn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		last := time.Now()
		w.with(func() { w.offline = true })
		w.drop(time.Hour)
		w.with(func() {
			w.offline = false
			for i, at := range w.tries {
				least := min(time.Second<<i, 4*time.Minute)
				if wait := at.Sub(last); wait < least || wait > least*5/4 {
					t.Errorf("try %d came after %v", i, wait)
				}
				last = at
			}
		})
		time.Sleep(5 * time.Minute)
		w.want(&w.calls, "GET s1")
		w.want(&w.heard, "catch up")
		time.Sleep(time.Minute)
		w.drop(2 * time.Second)
		w.want(&w.calls, "GET s1")
		w.want(&w.heard)
	})
}

func TestOnlyASaveThatChangesTheChannelTouchesIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		w.declare("a", "channel.c", "manual")
		w.want(&w.calls)
		w.declare("b", "channel.c")
		w.want(&w.calls, "DELETE s1", "initialize", "initialized", "GET s2")
		w.declare("b")
		w.want(&w.calls, "DELETE s2")
		if s := w.Sources()[0]; s.State != status.SourceUnbound {
			t.Errorf("the status is %+v", s)
		}
	})
}

func TestTheNextControllerGoesOnWhereThisOneLeftOff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		w.ring("1")
		w.want(&w.heard, "1")
		for away, heard := range map[time.Duration][]string{time.Second: nil, time.Hour: {"catch up"}} {
			w.Close()
			time.Sleep(away)
			w.Listener = New(w, logr.Discard())
			w.declare("a", "channel.c")
			w.want(&w.calls, "GET s1 1")
			w.want(&w.heard, heard...)
		}
	})
}

func TestAnEventWaitsWhileStorageFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect()
		w.with(func() { w.full = status.ErrQueuesFull })
		w.ring("skipped")
		w.with(func() { w.full = errors.New("disk full") })
		w.ring("held")
		time.Sleep(time.Hour)
		if cursor := w.Cursor(""); strings.Contains(cursor, "held") {
			t.Errorf("the cursor has moved on: %s", cursor)
		}
		w.with(func() { w.full = nil })
		w.ring("next")
		w.want(&w.heard, "held", "next")
	})
}

func FuzzFrames(f *testing.F) {
	f.Add("id: 1\r\n" + notification(`{"content":"a","meta":{"b":"c"}}`) + "retry: 1\rdata\r\r")
	f.Fuzz(func(t *testing.T, stream string) {
		for fs := newFrames(strings.NewReader(stream)); ; {
			frame, err := fs.next()
			if err != nil {
				return
			}
			decode(frame.data)
			if len(frame.data) > maxFrame || strings.ContainsAny(frame.id, "\r\n\x00") || fs.retry < 0 {
				t.Fatalf("got %+v", frame)
			}
		}
	})
}
