// Package event describes what arrives from a source: the envelope that a run
// gets as its event file, and the values in it that are safe to render.
package event

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"
)

// Version is the format of the event file.
const Version = 1

// Kind says what sort of source an event came from.
type Kind string

// The kinds of event. A source is named KIND.NAME.
const (
	KindWebhook Kind = "webhook"
	KindChannel Kind = "channel"
	KindRun     Kind = "run"
)

// Envelope is one event. It does not change once it is made, and exactly one of
// Channel, Run and Webhook is set.
type Envelope struct {
	Version    int       `json:"version"`
	Kind       Kind      `json:"kind"`
	Source     string    `json:"source"`
	EventID    string    `json:"event_id"`
	ReceivedAt time.Time `json:"received_at"`
	Typed      Typed     `json:"typed"`
	Channel    *Channel  `json:"channel,omitempty"`
	Run        *Run      `json:"run,omitempty"`
	// Reply is what the operator typed in answer to Run. It is the prompt of a reply.
	Reply string `json:"reply,omitempty"`
	// Webhook stays last, because WriteTo appends the body to it.
	Webhook *Webhook `json:"webhook,omitempty"`
}

// Typed holds the values that passed validation. A zero value is an absent one.
type Typed struct {
	Name   string            `json:"name,omitempty"`
	Action string            `json:"action,omitempty"`
	Repo   string            `json:"repo,omitempty"`
	Number int               `json:"number,omitempty"`
	URL    string            `json:"url,omitempty"`
	SHA    string            `json:"sha,omitempty"`
	Actor  string            `json:"actor,omitempty"`
	Meta   map[string]string `json:"meta,omitempty"`
}

// Webhook is a verified delivery.
type Webhook struct {
	Verify Scheme `json:"verify"`
	// Event and Delivery are the event's name and id as they were sent.
	Event       string            `json:"event"`
	Delivery    string            `json:"delivery"`
	ContentType string            `json:"content_type"`
	Headers     map[string]string `json:"headers"`

	payload payload
	// senderIsTrusted says that the source lists the sender in trusted_actors.
	senderIsTrusted bool
}

// Channel is a notification from an MCP server.
type Channel struct {
	Content string            `json:"content"`
	Meta    map[string]string `json:"meta"`
}

// Run is the end of another job's run.
type Run struct {
	Harness   string `json:"harness"`
	RunID     int64  `json:"run_id"`
	Outcome   string `json:"outcome"`
	ExitCode  *int   `json:"exit_code,omitempty"`
	Iteration int    `json:"iteration"`
	Verdict   string `json:"verdict,omitempty"`
	// Answer is untrusted. It is in the event file alone, and never in a record.
	Answer string `json:"answer,omitempty"`
	// Output is the path of a copy of what the run printed.
	Output string `json:"output,omitempty"`
}

// NewWebhook wraps a verified delivery. The envelope keeps body, which must not
// be changed afterwards.
func NewWebhook(source string, w Webhook, body []byte, trustedActors []string, now time.Time) *Envelope {
	e := newEnvelope(KindWebhook, source, w.Delivery, now)
	w.payload = parsePayload(borrow(body))
	e.Webhook = &w
	e.Typed = w.extract(trustedActors)
	return e
}

// NewChannel wraps a channel notification.
func NewChannel(source string, c Channel, now time.Time) *Envelope {
	e := newEnvelope(KindChannel, source, "", now)
	e.Channel = &c
	e.Typed = c.extract()
	return e
}

// NewRun wraps the end of a run. Its source is "run.NAME".
func NewRun(r Run, now time.Time) *Envelope {
	e := newEnvelope(KindRun, string(KindRun)+"."+r.Harness, "", now)
	e.Run = &r
	return e
}

func newEnvelope(kind Kind, source, id string, now time.Time) *Envelope {
	return &Envelope{Version: Version, Kind: kind, Source: source, EventID: usableID(id), ReceivedAt: now.UTC()}
}

// usableID replaces an id that is not safe to render or record.
func usableID(id string) string {
	if validID(id) {
		return id
	}
	return "evt_" + strings.ToLower(rand.Text())
}

// Value returns what a template path such as "event.repo" renders as. It never
// returns untrusted text, and it does not know "event.file".
func (e *Envelope) Value(path string) (string, bool) {
	name, ok := strings.CutPrefix(path, "event.")
	if !ok {
		return "", false
	}
	switch name {
	case "id":
		return e.EventID, true
	case "kind":
		return string(e.Kind), true
	case "source":
		return e.Source, true
	case "received_at":
		return e.ReceivedAt.UTC().Format(time.RFC3339), true
	}
	value := e.Typed.get(name)
	return value, value != ""
}

// Untrusted returns the free text at a path such as "event.title", or "" when
// the event has none. It belongs inside a fence and nowhere else.
func (e *Envelope) Untrusted(path string) string {
	switch {
	case e.Channel != nil && path == "event.content":
		return e.Channel.Content
	case e.Webhook == nil:
		return ""
	}
	at, p := e.Webhook.layout(), &e.Webhook.payload
	switch path {
	case "event.title":
		return p.text(at.title)
	case "event.body":
		return p.text(at.body)
	case "event.comment":
		return p.text(at.comment)
	case "event.ref":
		return p.text(at.ref)
	}
	return ""
}

func (t *Typed) get(name string) string {
	switch name {
	case "name":
		return t.Name
	case "action":
		return t.Action
	case "repo":
		return t.Repo
	case "url":
		return t.URL
	case "sha":
		return t.SHA
	case "actor":
		return t.Actor
	case "number":
		if t.Number != 0 {
			return strconv.Itoa(t.Number)
		}
	}
	if key, ok := strings.CutPrefix(name, "meta."); ok {
		return t.Meta[key]
	}
	return ""
}
