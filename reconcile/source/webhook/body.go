package webhook

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A body of up to smallBody bytes is read onto the heap. Any other is paid for in steps of that size.
	smallBody = 64 << 10
	// Unverified bodies share 64 MiB, in two parts so that large ones cannot push out the usual small ones.
	smallBudget = 13 << 20
	largeBudget = 51 << 20
)

var (
	errTooLarge = errors.New("a delivery was larger than max_body")
	errTooSlow  = errors.New("a delivery's body was cut off or came too slowly")
)

// body is a request's body while it is unverified. A large one lies in a mapping
// of its own: only the bytes that have arrived take up memory, growing copies
// nothing, and a refused body is gone at once instead of at the next collection.
type body struct {
	data    []byte
	mapping []byte
	lease   *lease
}

// receive reads a body of at most limit bytes. Unless it fails, the caller must close the body.
func (h *Handler) receive(w http.ResponseWriter, r *http.Request, limit int64) (*body, error) {
	interrupt := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) }
	var (
		b   body
		err error
	)
	if r.ContentLength >= 0 && r.ContentLength <= smallBody {
		b.lease = h.small.open(interrupt)
		err = b.readSmall(r.Body, int(r.ContentLength))
	} else {
		b.lease = h.large.open(interrupt)
		err = b.readLarge(r.Body, int(limit))
	}
	if !b.lease.settle() && err == nil {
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
	b.data = make([]byte, size)
	if _, err := io.ReadFull(r, b.data); err != nil {
		return errTooSlow
	}
	return nil
}

func (b *body) readLarge(r io.Reader, limit int) error {
	var err error
	// The byte past the limit tells a body that is too large from one that just fits.
	if b.mapping, err = unix.Mmap(-1, 0, limit+1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
		return fmt.Errorf("no memory for a delivery: %w", err)
	}
	avoidHugePages(b.mapping)
	for size, paid := 0, 0; size <= limit; {
		if size == paid {
			if !b.lease.grow(smallBody) {
				return errTooSlow
			}
			paid = min(paid+smallBody, len(b.mapping))
		}
		n, err := r.Read(b.mapping[size:paid])
		size += n
		if errors.Is(err, io.EOF) && size <= limit {
			b.data = b.mapping[:size]
			return nil
		}
		if err != nil && size <= limit {
			return errTooSlow
		}
	}
	return errTooLarge
}

// keep returns the bytes in a form that outlives close. It empties a mapping as
// it copies, so that the body is not in memory twice.
func (b *body) keep() []byte {
	if b.mapping == nil {
		return b.data
	}
	const step = 1 << 20
	kept := make([]byte, len(b.data))
	for at := 0; at < len(kept); at += step {
		part := b.data[at:min(at+step, len(kept))]
		copy(kept[at:], part)
		_ = unix.Madvise(part, unix.MADV_DONTNEED)
	}
	return kept
}

func (b *body) close() {
	if b.mapping != nil {
		_ = unix.Munmap(b.mapping)
	}
	b.lease.release()
}

// unwrap replaces a form that holds only a payload field with that field's
// value. It decodes in place, because Gitea signs the decoded text and an
// unverified body may not take more memory than it has paid for.
//
// The content type is not signed. Were the field sought anywhere but at the
// start, a signed JSON body that quotes "&payload=" could be sent again as a
// form, and the quoted text would pass for the forge's own.
func (b *body) unwrap(contentType string) {
	mediaType, _, _ := strings.Cut(contentType, ";")
	encoded, isPayload := bytes.CutPrefix(b.data, []byte("payload="))
	if !isPayload || !strings.EqualFold(strings.TrimSpace(mediaType), "application/x-www-form-urlencoded") || bytes.IndexByte(encoded, '&') >= 0 {
		return
	}
	decoded := b.data[:0]
	for i := 0; i < len(encoded); i++ {
		c := [1]byte{encoded[i]}
		if c[0] == '+' {
			c[0] = ' '
		} else if c[0] == '%' && i+2 < len(encoded) {
			if _, err := hex.Decode(c[:], encoded[i+1:i+3]); err == nil {
				i += 2
			}
		}
		decoded = append(decoded, c[0])
	}
	b.data = decoded
}
