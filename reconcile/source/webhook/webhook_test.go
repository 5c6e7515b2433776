package webhook

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"pgregory.net/rapid"

	"harness/schema"
	"harness/schema/event"
	"harness/spec"
	"harness/status"
)

// sink keeps the last event, and fails with err.
type sink struct {
	last *event.Envelope
	err  error
}

func (s *sink) Deliver(_ context.Context, e *event.Envelope, _ string) (status.Delivery, error) {
	s.last = e
	return status.Delivery{Decision: status.Fired}, s.err
}

func hook(scheme event.Scheme, secret string) *spec.Webhook {
	return &spec.Webhook{Key: secret, Webhook: &schema.Webhook{Name: "ci", Enabled: true, Verify: scheme, MaxBody: 1 << 20, SignatureHeader: "X-Proof"}}
}

func serving(def *spec.Webhook) (*Handler, *sink) {
	s := &sink{}
	h := New(s, logr.Discard())
	h.Apply(&spec.Snapshot{
		Webhooks:  map[string]*spec.Webhook{"ci": def},
		Harnesses: map[string]*spec.Harness{"job": {Harness: &schema.Harness{Name: "job", Triggers: []string{"webhook.ci"}}}},
	})
	return h, s
}

func post(h *Handler, header http.Header, body string) int {
	req, w := httptest.NewRequest(http.MethodPost, "/hooks/ci", strings.NewReader(body)), httptest.NewRecorder()
	req.Header = header
	h.ServeHTTP(w, req)
	return w.Code
}

func signed(def *spec.Webhook, body string) http.Header {
	header, _ := signedHeader(def, "", []byte(body))
	return header
}

func TestPublishedSignaturesVerify(t *testing.T) {
	// The example of GitHub's documentation, and test case 2 of RFC 4231.
	h, _ := serving(hook(event.GitHub, "It's a Secret to Everybody"))
	if code := post(h, http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}, "Hello, World!"); code != http.StatusAccepted {
		t.Errorf("github: %d", code)
	}
	h, _ = serving(hook(event.HMACSHA256, "Jefe"))
	if code := post(h, http.Header{"X-Proof": {"5BDCC146BF60754E6A042426089575C75A003F089D2739839DEC58B964EC3843"}}, "what do ya want for nothing?"); code != http.StatusAccepted {
		t.Errorf("hmac-sha256: %d", code)
	}
}

func TestOnlyTheRightProofPasses(t *testing.T) {
	for _, scheme := range event.Schemes {
		for _, body := range []string{"{}", strings.Repeat("x", 3*chunkSize), strings.Repeat("x", 1<<20)} {
			def := hook(scheme, "c2VjcmV0")
			h, s := serving(def)
			rt := h.routes.Load().byName["ci"]
			cut := signed(def, body)
			cut.Set(rt.proof, cut.Get(rt.proof)[:3])
			wrong := []http.Header{{}, {rt.proof: {""}}, {rt.proof: {rt.prefix}}, cut, signed(hook(scheme, "c2VjcmV0c2Vj"), body)}
			if rt.style != token {
				wrong = append(wrong, signed(def, body+" "))
			}
			for _, header := range wrong {
				if code := post(h, header, body); code != http.StatusUnauthorized || s.last != nil {
					t.Errorf("%s answers %d to %v", scheme, code, header)
				}
			}
			if code := post(h, signed(def, body), body); code != http.StatusAccepted || h.small.used+h.large.used+h.large.leaving != 0 {
				t.Errorf("%s answers %d to a good delivery, and holds %d bytes", scheme, code, h.small.used+h.large.used)
			}
		}
	}
}

func TestWhatCannotBeVerifiedOrStoredIsUnavailable(t *testing.T) {
	for _, def := range []*spec.Webhook{hook(event.GitHub, ""), hook(event.GitLab, "whsec_"), hook(event.StandardWebhooks, "not base64")} {
		h, s := serving(def)
		h.Listening(&net.TCPAddr{}, nil)
		if code := post(h, http.Header{}, "{}"); code != http.StatusServiceUnavailable || s.last != nil || h.Sources()[0].State != status.SourceDown {
			t.Errorf("the secret %q gives %d and %+v", def.Key, code, h.Sources())
		}
	}
	def := hook(event.Bearer, "secret")
	h, s := serving(def)
	s.err = errors.New("disk full")
	if code := post(h, http.Header{"Authorization": {"bearer  secret"}}, "{}"); code != http.StatusServiceUnavailable {
		t.Errorf("a storage error gives %d", code)
	}
}

func TestAPayloadQuotedInSignedJSONIsNoForm(t *testing.T) {
	def := hook(event.GitHub, "secret")
	h, s := serving(def)
	body := `{"action":"opened","title":"&payload=` + url.QueryEscape(`{"action":"forged"}`) + `&"}`
	header := signed(def, body)
	header.Set("Content-Type", "application/x-www-form-urlencoded")
	if post(h, header, body); s.last.Typed.Action != "opened" {
		t.Errorf("the action is %q", s.last.Typed.Action)
	}
}

func TestUnwrapAgreesWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The padding puts the escapes across the end of the first chunk.
		padding := bytes.Repeat([]byte("x"), chunkSize-rapid.IntRange(0, 20).Draw(t, "gap"))
		want := slices.Concat(padding, rapid.SliceOf(rapid.Byte()).Draw(t, "payload"))
		b := body{lease: newBudget(largeBudget).open(nil)}
		if err := b.readLarge(strings.NewReader(url.Values{"payload": {string(want)}}.Encode()), 1<<20); err != nil {
			t.Fatal(err)
		}
		b.unwrap("Application/X-WWW-Form-Urlencoded; charset=utf-8")
		if got := bytes.Join(b.parts(), nil); !bytes.Equal(got, want) {
			t.Fatalf("got %q", bytes.TrimLeft(got, "x"))
		}
	})
}

func TestTheBudgetIsNeverExceededAndNeverStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 100
		b := newBudget(limit)
		var held atomic.Int64
		var slow sync.WaitGroup
		request := func(steps int, finish <-chan struct{}) (whole bool) {
			cutOff := make(chan struct{})
			l := b.open(func() { close(cutOff) })
			for ; steps > 0 && l.grow(5); steps-- {
				if held.Add(5) > limit {
					t.Error("over the limit")
				}
			}
			select {
			case <-cutOff:
			case <-finish:
			}
			whole = l.endRead()
			held.Add(int64(-l.held))
			l.release()
			return whole
		}
		later, atOnce := make(chan struct{}), make(chan struct{})
		close(atOnce)
		for i := range 200 {
			slow.Go(func() { request(1+i%10, later) })
			if i%20 == 19 {
				if synctest.Wait(); !request(10, atOnce) {
					t.Error("slow requests kept a quick one out")
				}
			}
		}
		close(later)
		if slow.Wait(); b.used != 0 || b.leaving != 0 || b.readers.Len() != 0 {
			t.Errorf("left over: %d used, %d leaving, %d readers", b.used, b.leaving, b.readers.Len())
		}
	})
}

func TestTheStalestConnectionMakesWayForANewOne(t *testing.T) {
	cs := &connections{places: map[net.Conn]*list.Element{}}
	conns := make([]net.Conn, maxConnections+2)
	for i := range conns {
		conns[i] = &net.TCPConn{}
	}
	for _, c := range conns[:maxConnections] {
		cs.track(c, http.StateNew)
	}
	cs.track(conns[0], http.StateActive)
	cs.track(conns[5], http.StateClosed)
	if cs.track(conns[maxConnections], http.StateNew) != nil || cs.track(conns[maxConnections+1], http.StateNew) != conns[1] {
		t.Error("the wrong connection was closed")
	}
}

func TestABodyThatNeverComesIsAnsweredAtTheDeadline(t *testing.T) {
	def := hook(event.GitHub, "secret")
	h, _ := serving(def)
	server := httptest.NewUnstartedServer(h)
	h.Tune(server.Config)
	server.Config.ReadTimeout = 100 * time.Millisecond
	server.Start()
	defer server.Close()
	never, w := io.Pipe()
	defer w.Close()
	req, _ := http.NewRequest(http.MethodPost, server.URL+"/hooks/ci", never)
	req.Header = signed(def, "{}")
	resp, err := server.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Retry-After") == "" {
		t.Errorf("got %s, %v", resp.Status, resp.Header)
	}
}

func BenchmarkDelivery(b *testing.B) {
	body, err := os.ReadFile("../../../../shared/data/forge-payloads/github/pull_request__opened.json")
	if err != nil {
		b.Skip("the sample payloads are not in ../shared")
	}
	def := hook(event.GitHub, "secret")
	h, s := serving(def)
	header, payload := signed(def, string(body)), string(body)
	b.ReportAllocs()
	for b.Loop() {
		post(h, header, payload)
		s.last.WriteTo(io.Discard)
	}
}
