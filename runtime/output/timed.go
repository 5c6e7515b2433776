package output

import (
	"bytes"
	"os"
	"time"
)

// Piece is a stretch of a log whose lines all began at one time. It may begin or end inside a line.
type Piece struct {
	Text []byte
	// At is zero for lines that were stored without a time.
	At time.Time
}

// TimedReader reads a log in pieces, each with its time.
type TimedReader struct {
	reader *Reader
	since  time.Time

	buf []byte
	// text has been read and not yet returned. It starts at offset, and stamps covers it.
	text   []byte
	offset int64
	stamps []stamp
	// lineAt is when the current line began.
	lineAt  time.Time
	midLine bool
}

// Timed takes r over. Unless since is zero, it leaves out the lines that began before then or have no time.
func (r *Reader) Timed(since time.Time) *TimedReader {
	return &TimedReader{reader: r, since: since.Truncate(time.Millisecond), buf: make([]byte, readSize)}
}

// Next returns the next piece, which is valid until the next call. After io.EOF it can be called again, like Reader.Read.
func (t *TimedReader) Next() (Piece, error) {
	for {
		if len(t.text) == 0 {
			n, err := t.reader.Read(t.buf)
			if err != nil {
				return Piece{}, err
			}
			t.text = t.buf[:n]
			t.offset = t.reader.offset - int64(n)
			t.stamps = t.reader.parts[0].stamps(t.reader.path, t.offset, t.reader.offset)
		}
		if piece := t.take(); !piece.At.Before(t.since) {
			return piece, nil
		}
	}
}

// take cuts text at the end of the line that holds the last byte of the current stamp.
func (t *TimedReader) take() Piece {
	for len(t.stamps) > 1 && t.stamps[1].offset <= t.offset {
		t.stamps = t.stamps[1:]
	}
	last := 0
	if !t.midLine {
		later := t.stamps
		t.lineAt = time.Time{}
		if len(later) > 0 && later[0].offset <= t.offset {
			t.lineAt = time.UnixMilli(later[0].unixMilli)
			later = later[1:]
		}
		last = len(t.text) - 1
		if len(later) > 0 {
			last = int(min(int64(last), later[0].offset-t.offset-1))
		}
	}
	n := len(t.text)
	if i := bytes.IndexByte(t.text[last:], '\n'); i >= 0 {
		n = last + i + 1
	}
	piece := Piece{t.text[:n], t.lineAt}
	t.midLine = t.text[n-1] != '\n'
	t.text = t.text[n:]
	t.offset += int64(n)
	return piece
}

// Close implements io.Closer.
func (t *TimedReader) Close() error { return t.reader.Close() }

// part is one file of a log, open for reading.
type part struct {
	*os.File
	times timesFile
}

func (p *part) close() {
	_ = p.Close() // it was only read
	p.times.close()
}

// findTimes opens the part's times as they are now, wherever rotation has moved it.
// A part that has been deleted keeps those that it had.
func (p *part) findTimes(logPath string) {
	for _, name := range generations(logPath) {
		if !isAt(p.File, name) {
			continue
		}
		times, _ := openTimes(name, os.O_RDONLY) // lines whose times cannot be read are shown without
		if isAt(p.File, name) {
			p.times.close()
			p.times = times
			return
		}
		times.close()
	}
}

func (p *part) stamps(logPath string, from, to int64) []stamp {
	p.findTimes(logPath)
	return p.times.covering(from, to)
}

// startSince returns where the line begins that holds the first byte written since a time, or size if there is none.
func (p *part) startSince(since time.Time, size int64) int64 {
	if since.IsZero() {
		return 0
	}
	if offset, ok := p.times.offsetAt(since); ok && offset < size {
		return lineStart(p, offset+1)
	}
	return lineStart(p, size+1)
}

// mayHideSince reports whether the part starts with lines that have no time, and may have been written since one.
func (p *part) mayHideSince(since time.Time) bool {
	if first := p.times.read(0, min(1, p.times.count)); len(first) > 0 {
		return first[0].offset > 0 && first[0].unixMilli >= since.UnixMilli()
	}
	info, err := p.Stat()
	return err == nil && info.Size() > 0 && info.ModTime().After(since)
}
