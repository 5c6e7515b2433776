package event

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"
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

// write appends the body as a member, in the most readable form that holds it
// whole in at most twice its size.
func (p *payload) write(out *bufio.Writer) {
	validUTF8 := utf8.ValidString(p.raw)
	switch {
	case p.quoted:
		_, _ = out.WriteString(`,"body_text":`)
		_, _ = out.WriteString(p.raw)
	case validUTF8 && p.isJSON:
		_, _ = out.WriteString(`,"body":`)
		_, _ = out.WriteString(p.raw)
	case validUTF8 && escapedSize(p.raw) <= 2*int64(len(p.raw)):
		_, _ = out.WriteString(`,"body_text":"`)
		writeEscaped(out, p.raw)
		_ = out.WriteByte('"')
	default:
		_, _ = out.WriteString(`,"body_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, _ = io.CopyN(encoder, strings.NewReader(p.raw), int64(len(p.raw)))
		_ = encoder.Close()
		_ = out.WriteByte('"')
	}
}

// writeEscaped writes text as the inside of a JSON string, a chunk at a time.
func writeEscaped(w io.Writer, text string) {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	for text != "" {
		n := min(chunk, len(text))
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n++
		}
		quoted.Reset()
		_ = encoder.Encode(text[:n]) // a string always encodes
		_, _ = w.Write(quoted.Bytes()[len(`"`) : quoted.Len()-len("\"\n")])
		text = text[n:]
	}
}

func escapedSize(text string) int64 {
	counted := &countingWriter{w: io.Discard}
	writeEscaped(counted, text)
	return counted.n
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
