package webhook

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A body that declares at most chunkSize bytes is small. Any other is read a chunk at a time.
	chunkSize = 64 << 10
	// Unverified bodies share 64 MiB, in two parts so that large ones cannot push out the usual small ones.
	smallBudget = 13 << 20
	largeBudget = 51 << 20
)

var (
	errTooLarge = errors.New("a delivery was larger than max_body")
	errTooSlow  = errors.New("a delivery's body was cut off or came too slowly")
)

// freeChunks lets a body reuse the memory of one that was refused. Otherwise that memory
// would wait for the garbage collector, outside the budget.
var freeChunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// body is a request's body while it is unverified. It is held in chunks, so that a
// sender takes up memory only for what it has sent, and growing copies nothing.
type body struct {
	chunks [][]byte // the first size bytes are the body
	size   int
	lease  *lease
}

// receive reads a body of at most limit bytes. Unless it fails, the caller must close the body.
func (h *Handler) receive(w http.ResponseWriter, r *http.Request, limit int64) (*body, error) {
	interrupt := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) }
	var (
		b   body
		err error
	)
	if r.ContentLength >= 0 && r.ContentLength <= chunkSize {
		b.lease = h.small.open(interrupt)
		err = b.readSmall(r.Body, int(r.ContentLength))
	} else {
		b.lease = h.large.open(interrupt)
		err = b.readLarge(r.Body, int(limit))
	}
	if !b.lease.endRead() && err == nil {
		err = errTooSlow
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return &b, nil
}

func (b *body) readSmall(r io.Reader, size int) error {
	if !b.lease.grow(size) {
		return errTooSlow
	}
	b.chunks = [][]byte{make([]byte, size)}
	b.size = size
	if _, err := io.ReadFull(r, b.chunks[0]); err != nil {
		return errTooSlow
	}
	return nil
}

func (b *body) readLarge(r io.Reader, limit int) error {
	for {
		if b.size == len(b.chunks)*chunkSize {
			if !b.lease.grow(chunkSize) {
				return errTooSlow
			}
			b.chunks = append(b.chunks, freeChunks.Get().(*[chunkSize]byte)[:])
		}
		n, err := r.Read(b.chunks[len(b.chunks)-1][b.size%chunkSize:])
		b.size += n
		switch {
		case b.size > limit:
			return errTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return errTooSlow
		}
	}
}

// parts returns the body's bytes in order. They are valid until close.
func (b *body) parts() [][]byte {
	parts := slices.Clone(b.chunks)
	rest := b.size
	for i, chunk := range parts {
		parts[i] = chunk[:min(len(chunk), rest)]
		rest -= len(parts[i])
	}
	return parts
}

func (b *body) at(i int) *byte { return &b.chunks[i/chunkSize][i%chunkSize] }

func (b *body) close() {
	for _, chunk := range b.chunks {
		if len(chunk) == chunkSize {
			freeChunks.Put((*[chunkSize]byte)(chunk))
		}
	}
	b.chunks = nil
	b.lease.release()
}

// unwrap replaces a form that holds only a payload field with that field's
// value. It decodes in place, because Gitea signs the decoded text and a
// copy of an unverified body would be outside the budget.
//
// The content type is not signed. Were the field sought anywhere but at the
// start, a signed JSON body that quotes "&payload=" could be sent again as a
// form, and the quoted text would pass for the forge's own.
func (b *body) unwrap(contentType string) {
	const field = "payload="
	mediaType, _, _ := strings.Cut(contentType, ";")
	if !strings.EqualFold(strings.TrimSpace(mediaType), "application/x-www-form-urlencoded") {
		return
	}
	parts := b.parts()
	hasSeparator := func(part []byte) bool { return bytes.IndexByte(part, '&') >= 0 }
	if !bytes.HasPrefix(parts[0], []byte(field)) || slices.ContainsFunc(parts, hasSeparator) {
		return
	}
	decoded := 0
	for i := len(field); i < b.size; i++ {
		c := [1]byte{*b.at(i)}
		if c[0] == '+' {
			c[0] = ' '
		} else if c[0] == '%' && i+2 < b.size {
			if _, err := hex.Decode(c[:], []byte{*b.at(i + 1), *b.at(i + 2)}); err == nil {
				i += 2
			}
		}
		*b.at(decoded) = c[0]
		decoded++
	}
	b.size = decoded
}
