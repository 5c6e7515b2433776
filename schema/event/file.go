package event

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// chunk is how much of a body is escaped or buffered at a time.
const chunk = 32 << 10

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, chunk) }}

// WriteTo writes the event file. It streams the body, and gives w a small
// event in a single write.
func (e *Envelope) WriteTo(w io.Writer) (int64, error) {
	head, err := json.Marshal(e)
	if err != nil {
		return 0, fmt.Errorf("encode event: %w", err)
	}
	counted := &countingWriter{w: w}
	out, _ := writers.Get().(*bufio.Writer)
	out.Reset(counted)
	defer func() {
		out.Reset(nil)
		writers.Put(out)
	}()
	// A bufio.Writer keeps its first error for Flush.
	if e.Webhook == nil {
		_, _ = out.Write(head)
	} else {
		const closers = "}}"
		_, _ = out.Write(head[:len(head)-len(closers)])
		e.Webhook.payload.write(out)
		_, _ = out.WriteString(closers)
	}
	_ = out.WriteByte('\n')
	err = out.Flush()
	return counted.n, err
}

// write appends the body as a member, in the most readable form that holds it whole.
func (p *payload) write(out *bufio.Writer) {
	switch {
	case !utf8.ValidString(p.raw):
		_, _ = out.WriteString(`,"body_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, _ = io.CopyN(encoder, strings.NewReader(p.raw), int64(len(p.raw)))
		_ = encoder.Close()
		_ = out.WriteByte('"')
	case p.isJSON:
		_, _ = out.WriteString(`,"body":`)
		_, _ = out.WriteString(p.raw)
	default:
		_, _ = out.WriteString(`,"body_text":"`)
		var quoted []byte
		for rest := p.raw; rest != ""; {
			n := min(chunk, len(rest))
			for n < len(rest) && !utf8.RuneStart(rest[n]) {
				n++
			}
			quoted = gjson.AppendJSONString(quoted[:0], rest[:n])
			_, _ = out.Write(quoted[1 : len(quoted)-1])
			rest = rest[n:]
		}
		_ = out.WriteByte('"')
	}
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}

// Read reads an event file that the daemon wrote, trusting its typed values.
// The envelope keeps data, which must not be changed afterwards.
func Read(data []byte) (*Envelope, error) {
	e := &Envelope{}
	if err := decode(data, e, e); err != nil {
		return nil, err
	}
	return e, nil
}

// Replay reads an event file that a person supplied. Its typed values are
// ignored and extracted afresh, by the rules of the source as it is now. The
// function source is asked about every kind of source, and says whether the
// harness binds it.
func Replay(data []byte, source func(name string) (scheme Scheme, trustedActors []string, ok bool)) (*Envelope, error) {
	e := &Envelope{}
	withoutTyped := struct {
		*Envelope
		Typed json.RawMessage `json:"typed"`
	}{Envelope: e}
	if err := decode(data, &withoutTyped, e); err != nil {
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

// decode fills e by way of into, which is e or a wrapper around it.
func decode(data []byte, into any, e *Envelope) error {
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if err := json.Unmarshal(data, into); err != nil {
		return explain(data, err)
	}
	if err := e.check(); err != nil {
		return err
	}
	if e.Webhook == nil {
		return nil
	}
	body, err := readBody(borrow(data))
	e.Webhook.payload = parsePayload(body)
	return err
}

func explain(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d of the event file is not JSON: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("line %d of the event file: %s has the wrong type", line(wrong.Offset), strings.TrimPrefix(wrong.Field, "Envelope."))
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
	case (e.Webhook != nil) != (e.Kind == KindWebhook), (e.Channel != nil) != (e.Kind == KindChannel), (e.Run != nil) != (e.Kind == KindRun):
		return fmt.Errorf("an event file of kind %s must have a %[1]q object, and none of another kind", e.Kind)
	}
	return nil
}

func readBody(file string) (string, error) {
	if body := gjson.Get(file, "webhook.body"); body.Exists() {
		return body.Raw, nil
	}
	if text := gjson.Get(file, "webhook.body_text"); text.Exists() {
		return text.Str, nil
	}
	body, err := base64.StdEncoding.DecodeString(gjson.Get(file, "webhook.body_base64").Str)
	if err != nil {
		return "", fmt.Errorf("the event file's body_base64: %w", err)
	}
	return borrow(body), nil
}
