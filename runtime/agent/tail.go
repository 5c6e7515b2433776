package agent

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/tidwall/gjson"
)

// maxLine is the longest record that is read; a longer one is skipped.
const maxLine = 16 << 20

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}

// tail follows a file of JSON lines. Between reads it holds no descriptor and no buffer.
type tail struct {
	path string
	// checked skips validation, for a file that the daemon itself writes a whole line at a time.
	checked bool

	info   os.FileInfo
	offset int64
	// skipping is true in the middle of a line that is too long.
	skipping bool
	// restarts counts the times that the file was read afresh, which are among the bad lines too.
	restarts int64
}

// read hands each new record to use, until that returns false, and returns how
// many lines were no records. Unless final, a last line with no end is left for later.
func (t *tail) read(final bool, use func(gjson.Result) bool) (bad int64, err error) {
	// O_NONBLOCK keeps a named pipe from holding the observer.
	f, err := os.OpenFile(t.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	if t.info != nil && (!os.SameFile(t.info, info) || info.Size() < t.offset) {
		// Rotated or rewritten. What was added since the last read may be gone.
		t.offset, t.skipping = 0, false
		t.restarts++
		bad++
	}
	t.info = info

	r := readers.Get().(*bufio.Reader)
	r.Reset(io.NewSectionReader(f, t.offset, info.Size()-t.offset))
	defer readers.Put(r)
	var long []byte
	for {
		line, err := r.ReadSlice('\n')
		whole := err == nil || final && errors.Is(err, io.EOF)
		if !whole && !errors.Is(err, bufio.ErrBufferFull) {
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return bad, err
		}
		switch {
		case t.skipping || len(long)+len(line) > maxLine:
			if !t.skipping {
				bad++
			}
			t.offset += int64(len(long) + len(line))
			t.skipping, long = !whole, nil
		case !whole:
			long = append(long, line...)
		default:
			if len(long) > 0 {
				line = append(long, line...)
			}
			t.offset += int64(len(line))
			long = nil
			line = bytes.TrimSpace(line)
			if len(line) == 0 {
				break
			}
			if line[0] != '{' || !t.checked && !json.Valid(line) {
				bad++
			} else if !use(gjson.ParseBytes(line)) {
				return bad, nil
			}
		}
		if errors.Is(err, io.EOF) {
			return bad, nil
		}
	}
}
