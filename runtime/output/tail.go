package output

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

const readSize = 32 << 10

// Reader reads a log from some lines before its end. After io.EOF a further Read
// returns what has been written since, also across rotation and the cutting of a run log.
type Reader struct {
	// Untimed says that lines were left out for having no time, which may be as recent as was asked for.
	Untimed bool

	path string
	// parts are the files still to read, oldest first; the last one is kept at its end.
	parts  []*part
	offset int64
	// last is what was read just before offset: when the file no longer has it there, it was cut or emptied.
	last []byte
}

// Tail opens a log at its last lines, all of them if lines is negative. The cost is that
// of those lines, not of the file. A log that does not exist yet reads as empty.
func Tail(path string, lines int) (*Reader, error) { return TailWhile(path, time.Time{}, Last(lines)) }

// Last returns the keep function of TailWhile for a number of lines, or for all if that is negative.
func Last(lines int) func(size int64) bool {
	if lines < 0 {
		return nil
	}
	return func(int64) bool {
		lines--
		return lines >= 0
	}
}

// TailWhile is Tail for the lines that keep accepts. It is asked with the size of each, from the last backwards,
// and nil accepts all. Unless since is zero, no line is read that ended before then.
func TailWhile(path string, since time.Time, keep func(size int64) bool) (*Reader, error) {
	r := &Reader{path: path}
	files, err := openGenerations(path)
	if err != nil {
		return nil, err
	}
	for i, f := range files {
		r.parts = slices.Insert(r.parts, 0, f)
		size, _ := f.Seek(0, io.SeekEnd) // what cannot seek is read from its start
		first := f.startSince(since, size)
		r.offset = first
		if keep != nil {
			r.offset += lastLines(io.NewSectionReader(f, first, size-first), size-first, keep)
		}
		if r.offset > 0 {
			r.Untimed = !since.IsZero() && r.offset == first && f.mayHideSince(since)
			closeAll(files[i+1:])
			break
		}
	}
	return r, nil
}

// openGenerations opens a log's files, newest first. One that rotation moves meanwhile is opened once.
func openGenerations(path string) ([]*part, error) {
	var files []*part
	for _, name := range generations(path) {
		f, err := os.Open(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			closeAll(files)
			return nil, err
		case indexOf(files, f) >= 0:
			_ = f.Close() // it was only opened
		default:
			opened := &part{File: f}
			opened.findTimes(path)
			files = append(files, opened)
		}
	}
	return files, nil
}

func indexOf(files []*part, f *os.File) int {
	want, _ := f.Stat()
	return slices.IndexFunc(files, func(other *part) bool {
		info, _ := other.Stat()
		return os.SameFile(want, info)
	})
}

func closeAll(files []*part) {
	for _, f := range files {
		f.close()
	}
}

// lastLines returns where the lines before end that keep accepts begin.
func lastLines(r io.ReaderAt, end int64, keep func(size int64) bool) int64 {
	buf := make([]byte, readSize)
	for to := end - 1; to > 0; to -= readSize {
		from := max(0, to-readSize)
		n, _ := r.ReadAt(buf[:to-from], from) // a read that fails here fails again for the caller
		for i := bytes.LastIndexByte(buf[:n], '\n'); i >= 0; i = bytes.LastIndexByte(buf[:i], '\n') {
			start := from + int64(i) + 1
			if !keep(end - start) {
				return end
			}
			end = start
		}
	}
	if end > 0 && !keep(end) {
		return end
	}
	return 0
}

// lineStart returns where the last line before end begins.
func lineStart(r io.ReaderAt, end int64) int64 {
	asked := 0
	return lastLines(r, end, func(int64) bool {
		asked++
		return asked == 1
	})
}

// Read implements io.Reader.
func (r *Reader) Read(p []byte) (int, error) {
	for looked := false; ; {
		if len(r.parts) > 0 {
			r.resync()
			n, err := r.parts[0].ReadAt(p, r.offset)
			if n > 0 {
				r.offset += int64(n)
				r.last = append(r.last, p[max(0, n-lookBack):n]...)
				r.last = r.last[max(0, len(r.last)-lookBack):]
				return n, nil
			}
			if !errors.Is(err, io.EOF) {
				return 0, err
			}
		}
		if len(r.parts) > 1 {
			closeAll(r.parts[:1])
			r.parts, r.offset, r.last = r.parts[1:], 0, nil
			continue
		}
		if looked {
			return 0, io.EOF
		}
		// The current file is read once more after this: it may have grown just before it was rotated.
		if err := r.addNewer(); err != nil {
			return 0, err
		}
		looked = true
	}
}

// addNewer queues the files that are newer than the current one.
func (r *Reader) addNewer() error {
	if len(r.parts) > 0 {
		ours, _ := r.parts[0].Stat()
		if there, err := os.Stat(r.path); err != nil || os.SameFile(ours, there) {
			return nil // between two files of a rotation there is nothing new
		}
	}
	files, err := openGenerations(r.path)
	if len(r.parts) > 0 {
		if i := indexOf(files, r.parts[0].File); i >= 0 {
			closeAll(files[i:])
			files = files[:i]
		}
	}
	slices.Reverse(files)
	r.parts = append(r.parts, files...)
	return err
}

// resync finds the place again in a file that was rewritten: where the last
// bytes read now stand, else at the marker of a cut, else at the start.
func (r *Reader) resync() {
	f := r.parts[0]
	var now [lookBack]byte
	n, _ := f.ReadAt(now[:len(r.last)], r.offset-int64(len(r.last)))
	size, _ := f.Seek(0, io.SeekEnd)
	if size >= r.offset && bytes.Equal(now[:n], r.last) {
		return
	}
	from := max(0, size-2*maxKeptEnd)
	end := make([]byte, size-from)
	n, _ = f.ReadAt(end, from)
	end = end[:n]
	r.offset = from
	if mark := bytes.LastIndex(end, []byte(cutPrefix)); mark >= 0 {
		r.offset += int64(mark)
		if i := bytes.Index(end[mark:], r.last); i >= 0 && len(r.last) > 0 {
			r.offset += int64(i + len(r.last))
		}
	}
	r.last = nil
}

// Close implements io.Closer.
func (r *Reader) Close() error {
	closeAll(r.parts)
	r.parts = nil
	return nil
}

// LastLines returns up to n last lines of a log, each safe to show on a terminal and cut at 4 KiB.
func LastLines(path string, n int) ([]string, error) {
	r, err := Tail(path, n)
	if err != nil {
		return nil, err
	}
	defer func() { closeAll(r.parts) }()
	var lines []string
	cutter := LineCutter{Max: 4 << 10, Line: func(line []byte, _ int64) error {
		lines = append(lines, Printable(string(line)))
		return nil
	}}
	if _, err := io.Copy(&cutter, r); err != nil {
		return nil, err
	}
	err = cutter.Flush()
	return lines[max(0, len(lines)-n):], err
}

// LineCutter is an io.Writer that hands on whole lines, without their newline.
type LineCutter struct {
	// Max is how much of a line is kept.
	Max int
	// Line is given each line and the number of bytes that were cut from it.
	Line func(line []byte, cut int64) error

	line []byte
	cut  int64
}

func (c *LineCutter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		keep := min(len(piece), c.Max-len(c.line))
		c.line = append(c.line, piece[:keep]...)
		c.cut += int64(len(piece) - keep)
		if ended {
			if err := c.end(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// Flush hands on a last line that has no newline.
func (c *LineCutter) Flush() error {
	if len(c.line) == 0 {
		return nil
	}
	return c.end()
}

func (c *LineCutter) end() error {
	line, cut := c.line, c.cut
	c.line, c.cut = c.line[:0], 0
	return c.Line(line, cut)
}
