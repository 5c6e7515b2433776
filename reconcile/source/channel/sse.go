package channel

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"time"

	"harness/reconcile/source"
)

// maxFrame leaves room for the largest event with every byte escaped.
const maxFrame = 8 * maxEvent

const byteOrderMark = "\xef\xbb\xbf"

// frame is one server-sent event.
type frame struct {
	id       string
	name     string
	data     []byte
	oversize bool // data was too long to keep
}

// frames reads a text/event-stream. Unlike the usual scanners it survives a
// frame that is too long, and still learns its id, so that one bad message
// cannot block a stream that is resumed again and again.
type frames struct {
	r       *bufio.Reader
	afterCR bool
	// retry is the last wait that the server asked for, or 0. It counts even in a frame that is lost.
	retry time.Duration
}

func newFrames(r io.Reader) *frames { return &frames{r: bufio.NewReader(r)} }

// next returns the next whole frame. One that the stream ends within is lost, as the format requires.
func (fs *frames) next() (frame, error) {
	var f frame
	for {
		line, cut, err := fs.line()
		if err != nil {
			return frame{}, err
		}
		if len(line) == 0 {
			f.data = bytes.TrimSuffix(f.data, []byte("\n"))
			return f, nil
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(byteOrderMark)), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			f.oversize = f.oversize || cut || len(f.data)+len(value) > maxFrame
			if f.oversize {
				f.data = nil
			} else {
				f.data = append(append(f.data, value...), '\n')
			}
		case "id":
			if fitsHeader(value) {
				f.id = string(value)
			}
		case "event":
			f.name = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				fs.retry = min(time.Duration(ms)*time.Millisecond, source.MaxRetryAfter)
			}
		}
	}
}

// line reads up to a CR, LF or CRLF, keeping the first maxFrame bytes.
func (fs *frames) line() (line []byte, cut bool, err error) {
	for {
		c, err := fs.r.ReadByte()
		if err != nil {
			return nil, false, err
		}
		skip := fs.afterCR && c == '\n'
		fs.afterCR = c == '\r'
		switch {
		case skip:
		case c == '\r' || c == '\n':
			return line, cut, nil
		case len(line) < maxFrame:
			line = append(line, c)
		default:
			cut = true
		}
	}
}

// fitsHeader reports whether a server's value can be sent back to it.
func fitsHeader(value []byte) bool {
	return len(value) <= 1024 && !bytes.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f })
}
