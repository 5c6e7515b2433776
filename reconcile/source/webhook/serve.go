package webhook

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"harness/reconcile/source"
	"harness/schema/event"
	"harness/status"
)

// Reply is the body of a 202.
type Reply struct {
	Webhook string `json:"webhook"`
	EventID string `json:"event_id"`
	status.Delivery
}

// Refusal is the body of any other answer to a delivery.
type Refusal struct {
	Error string `json:"error"`
}

// ServeHTTP answers POST /hooks/NAME and GET /healthz.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, isHook := strings.CutPrefix(r.URL.Path, pathPrefix)
	rt := h.routes.Load().byName[name]
	switch {
	case r.URL.Path == "/healthz" && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		_, _ = io.WriteString(w, "ok\n")
	case r.URL.Path == "/healthz":
		w.Header().Set("Allow", "GET, HEAD")
		answer(w, http.StatusMethodNotAllowed, Refusal{"use GET"})
	case isHook && r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		answer(w, http.StatusMethodNotAllowed, Refusal{"use POST"})
	case !isHook || rt == nil || !rt.served:
		answer(w, http.StatusNotFound, Refusal{"no such webhook"})
	default:
		h.deliver(w, r, rt)
	}
}

func (h *Handler) deliver(w http.ResponseWriter, r *http.Request, rt *route) {
	payload, outcome, err := h.verified(w, r, rt)
	if err != nil {
		rt.refuse(w, outcome, err)
		return
	}
	id := rt.deliveryID(rt.Verify, r.Header)
	e := event.NewWebhook(rt.source, event.Webhook{
		Verify:      rt.Verify,
		Event:       r.Header.Get(rt.event),
		Delivery:    id,
		ContentType: r.Header.Get("Content-Type"),
		Headers:     rt.safeHeaders(r.Header),
	}, payload, rt.TrustedActors, time.Now())

	delivery := status.Delivery{Decision: status.Ignored}
	if rt.wants(e) {
		if id != "" && id != e.EventID {
			// The id is not safe to store, but its hash still detects a duplicate.
			sum := sha256.Sum256([]byte(id))
			id = hex.EncodeToString(sum[:])
		}
		// Forges do not retry, so the event is kept even if its sender has stopped waiting.
		delivery, err = h.sink.Deliver(context.WithoutCancel(r.Context()), e, id)
		if err != nil {
			rt.refuse(w, source.Unavailable, err)
			return
		}
	}
	if delivery.Firings == nil {
		delivery.Firings = []status.Firing{}
	}
	rt.tally.Decided(delivery.Decision, e.ReceivedAt)
	answer(w, http.StatusAccepted, Reply{Webhook: rt.Name, EventID: e.EventID, Delivery: delivery})
}

// verified checks a delivery's size and then its proof, and returns its payload.
func (h *Handler) verified(w http.ResponseWriter, r *http.Request, rt *route) ([]byte, source.Outcome, error) {
	if r.ContentLength > rt.MaxBody {
		return nil, source.TooLarge, errTooLarge
	}
	if rt.broken != nil {
		return nil, source.Unavailable, rt.broken
	}
	if err := rt.checkHeaders(r.Header, time.Now()); err != nil {
		// Reading to the end lets the sender see the answer instead of a reset.
		if n, _ := io.CopyN(io.Discard, r.Body, rt.MaxBody+1); n > rt.MaxBody {
			return nil, source.TooLarge, errTooLarge
		}
		return nil, source.Unauthorized, err
	}
	b, err := h.receive(w, r, rt.MaxBody)
	if errors.Is(err, errTooLarge) {
		return nil, source.TooLarge, err
	}
	if err != nil {
		return nil, source.TooSlow, err
	}
	defer b.close()
	contentType := r.Header.Get("Content-Type")
	if rt.signsUnwrapped {
		b.unwrap(contentType)
	}
	if err := rt.verify(r.Header, b.parts()); err != nil {
		return nil, source.Unauthorized, err
	}
	if !rt.signsUnwrapped {
		b.unwrap(contentType)
	}
	return bytes.Join(b.parts(), nil), "", nil
}

// wants applies the source's own filters.
func (rt *route) wants(e *event.Envelope) bool {
	if rt.Verify == event.GitHub && e.Webhook.Event == "ping" {
		return false
	}
	return len(rt.Events) == 0 || e.Fires(event.Filter{"name": rt.Events}, nil)
}

// safeHeaders returns the headers that may go into an event file: all but those that may hold a
// credential of the sender or of a proxy.
func (rt *route) safeHeaders(header http.Header) map[string]string {
	kept := make(map[string]string, len(header))
	for name, values := range header {
		value := strings.Join(values, ", ")
		if !namesCredential(name) && !strings.EqualFold(name, rt.proof) && !strings.Contains(value, rt.Key) {
			kept[name] = value
		}
	}
	return kept
}

var credentialWords = []string{
	"auth", "signature", "hmac", "token", "secret", "key", "cookie",
	"password", "credential", "jwt", "assertion", "oidc", "session",
}

func namesCredential(header string) bool {
	name := strings.ToLower(header)
	return name != "idempotency-key" && slices.ContainsFunc(credentialWords, func(word string) bool {
		return strings.Contains(name, word)
	})
}

// refuse records the reason for the operator, and answers the sender without the details.
func (rt *route) refuse(w http.ResponseWriter, outcome source.Outcome, why error) {
	rt.tally.Refused(outcome, why.Error())
	code, message := http.StatusServiceUnavailable, "the delivery could not be stored; send it again"
	switch {
	case outcome == source.Unauthorized:
		code, message = http.StatusUnauthorized, "the signature or token is missing or wrong"
	case outcome == source.TooLarge:
		code, message = http.StatusRequestEntityTooLarge, "the body is too large"
	case outcome == source.TooSlow:
		message = "the body did not arrive in time; send it again"
	case errors.Is(why, status.ErrQueuesFull):
		message = "every bound queue is full; send it again later"
	}
	if code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "30")
	}
	if outcome == source.TooLarge || outcome == source.TooSlow {
		// Otherwise the server would wait for the rest of the body before it answered.
		w.Header().Set("Connection", "close")
	}
	answer(w, code, Refusal{message})
}

func answer[Body Reply | Refusal](w http.ResponseWriter, code int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
