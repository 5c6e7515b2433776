package event

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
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
	case p.quoted:
		_, _ = out.WriteString(`,"body_text":`)
		_, _ = out.WriteString(p.raw)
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
