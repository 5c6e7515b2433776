package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// file is an event file as it is decoded. Its own fields hide the envelope's.
type file struct {
	Envelope
	Typed   span `json:"typed"`
	Webhook *struct {
		Webhook
		Body   span   `json:"body"`
		Text   span   `json:"body_text"`
		Base64 []byte `json:"body_base64"`
	} `json:"webhook"`
}

// span is a json.RawMessage that points into the file instead of copying it.
type span []byte

func (s *span) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

// Read reads an event file that the daemon wrote, trusting its typed values.
// The envelope keeps data, which must not be changed afterwards.
func Read(data []byte) (*Envelope, error) {
	e, typed, err := decode(data)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(typed, &e.Typed); err != nil {
		return nil, errors.New("the event file's typed object is missing or damaged")
	}
	return e, nil
}

// Replay reads an event file that a person supplied. Its typed values are
// ignored and extracted afresh, by the rules of the source as it is now. The
// function source is asked about every kind of source, and says whether the
// harness binds it.
func Replay(data []byte, source func(name string) (scheme Scheme, trustedActors []string, ok bool)) (*Envelope, error) {
	e, _, err := decode(data)
	if err != nil {
		return nil, err
	}
	scheme, trustedActors, ok := source(e.Source)
	if !ok {
		return nil, fmt.Errorf("the event is from %.80q, which the harness does not bind; add it to triggers, or change the file's source", e.Source)
	}
	e.EventID = usableID(e.EventID)
	if e.ReceivedAt.IsZero() {
		e.ReceivedAt = time.Now().UTC()
	}
	switch {
	case e.Webhook != nil:
		e.Webhook.Verify = scheme
		e.Typed = e.Webhook.extract(trustedActors)
	case e.Channel != nil:
		e.Typed = e.Channel.extract()
	}
	return e, nil
}

func decode(data []byte) (e *Envelope, typed span, err error) {
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, nil, explain(data, err)
	}
	e = &f.Envelope
	if w := f.Webhook; w != nil {
		e.Webhook = &w.Webhook
		switch {
		case w.Body != nil:
			w.payload = parsePayload(borrow(w.Body))
		case bytes.HasPrefix(w.Text, []byte(`"`)):
			w.payload = payload{raw: borrow(w.Text), quoted: true}
		default:
			w.payload = parsePayload(borrow(w.Base64))
		}
	}
	return e, f.Typed, e.check()
}

func explain(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d of the event file is not JSON: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		field := strings.NewReplacer("Envelope.", "", "Webhook.", "").Replace(wrong.Field)
		return fmt.Errorf("line %d of the event file: %s has the wrong type", line(wrong.Offset), field)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return errors.New("the event file's received_at is not a time such as 2027-01-02T15:04:05Z")
	}
	return errNotEnvelope
}

var errNotEnvelope = errors.New("this is not an event file, which is an object with version, kind and source; to deliver a bare payload, use `harness triggers send`")

func (e *Envelope) check() error {
	switch {
	case e.Version == 0:
		return errNotEnvelope
	case e.Version != Version:
		return fmt.Errorf("the event file has version %d, and this release reads version %d", e.Version, Version)
	case e.Kind != KindWebhook && e.Kind != KindChannel && e.Kind != KindRun:
		return errors.New("the event file's kind must be webhook, channel or run")
	case !strings.HasPrefix(e.Source, string(e.Kind)+"."):
		return fmt.Errorf("the event file's source must be %s.NAME", e.Kind)
	case (e.Webhook != nil) != (e.Kind == KindWebhook),
		(e.Channel != nil) != (e.Kind == KindChannel),
		(e.Run != nil) != (e.Kind == KindRun):
		return fmt.Errorf("an event file of kind %s must have a %[1]q object, and none of another kind", e.Kind)
	}
	return nil
}
