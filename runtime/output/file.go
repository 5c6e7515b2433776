package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

type fileKind uint8

const (
	// durableLog is rotated.
	durableLog fileKind = iota
	// runLog loses its middle when it grows too large.
	runLog
	// streamFile holds whole JSON lines and is never cut.
	streamFile
)

const (
	olderFiles = 5
	// maxKeptEnd bounds what is copied each time that a run log is cut.
	maxKeptEnd = 16 << 20

	cutPrefix = notePrefix + "run_log_max_size was reached; bytes left out here: "
)

// generations lists a durable log's files, newest first.
func generations(path string) []string {
	paths := []string{path}
	for i := 1; i <= olderFiles; i++ {
		paths = append(paths, path+"."+strconv.Itoa(i))
	}
	return paths
}

// file is one log on disk, shared by the writers that use it.
type file struct {
	logs  *Logs
	path  string
	kind  fileKind
	users int // guarded by logs.mu

	mu      sync.Mutex
	f       *os.File
	size    int64
	checked time.Time
	// stampedAt is the time of the last stamp, in Unix milliseconds.
	stampedAt   int64
	timesFailed bool
	// unfinished is set when the file does not end a line, and writer is then who may continue it.
	unfinished bool
	writer     *Lines
	// lost counts the bytes that could not be written, until a marker says so.
	lost int64
}

// create creates the file. It ignores a failure, which the first write reports.
func (f *file) create() {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.open()
}

// open also notices a file that somebody emptied, and within a second one that was deleted or moved.
func (f *file) open() error {
	if f.f != nil && time.Since(f.checked) >= time.Second {
		f.checked = time.Now()
		if !isAt(f.f, f.path) {
			f.close()
		}
	}
	if f.f != nil {
		return f.measure()
	}
	// With O_APPEND, a write that races with the emptying of the file leaves no hole.
	const flags = unix.O_RDWR | unix.O_APPEND | unix.O_CREAT | unix.O_CLOEXEC
	fd, err := unix.Open(f.path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(f.path), 0o700) == nil {
		fd, err = unix.Open(f.path, flags, 0o600)
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: f.path, Err: err}
	}
	// os.OpenFile would spend five more system calls on trying to poll a regular file.
	f.f, f.checked = os.NewFile(uintptr(fd), f.path), time.Now()
	f.size, err = f.f.Seek(0, io.SeekEnd)
	if err != nil {
		f.close()
		return err
	}
	f.unfinished = !endsLine(f.f, f.size)
	if f.unfinished && f.kind == streamFile {
		// A crash tore the last line, and the file must stay JSON.
		f.size, f.unfinished = lineStart(f.f, f.size), false
		err = f.f.Truncate(f.size)
	}
	f.stampedAt = 0
	f.reportTimes(trimTimes(f.path, f.size))
	return err
}

// measure takes in what others have done to the open file.
func (f *file) measure() error {
	size, err := f.f.Seek(0, io.SeekEnd)
	if err != nil || size == f.size {
		return err
	}
	if size < f.size {
		f.reportTimes(trimTimes(f.path, 0))
		if size > 0 && f.stampedAt != 0 {
			// The file was emptied just before the last write.
			f.reportTimes(addStamp(f.path, stamp{0, f.stampedAt}))
		}
	}
	f.size = size
	f.unfinished = !endsLine(f.f, size)
	f.stampedAt = 0
	return nil
}

// stamp records the time of the next write. It comes first, so that a reader never finds a line without its time.
func (f *file) stamp() {
	if now := f.logs.now().UnixMilli(); now != f.stampedAt {
		f.stampedAt = now
		f.reportTimes(addStamp(f.path, stamp{f.size, now}))
	}
}

// reportTimes logs the first failure to keep the file's times. Its lines are written all the same.
func (f *file) reportTimes(err error) {
	if err != nil && !f.timesFailed {
		f.timesFailed = true
		f.logs.log.Error(err, "cannot record when a log's lines were written", "path", f.path+timesSuffix)
	}
}

func isAt(f *os.File, path string) bool {
	ours, _ := f.Stat()
	there, err := os.Stat(path)
	return err == nil && os.SameFile(ours, there)
}

func (f *file) close() {
	if f.f != nil {
		if err := f.f.Close(); err != nil {
			f.logs.failed(f.path, err, true)
		}
		f.f = nil
	}
}

// resume lets w go on with the line that it left unfinished at a handover.
func (f *file) resume(w *Lines) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writer == nil {
		f.writer = w
	}
}

// write appends p for w, on a line of its own if another writer's is unfinished.
func (f *file) write(w *Lines, p []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.open()
	if err == nil && f.unfinished && (f.writer != w || w == nil || f.lost > 0) {
		err = f.append([]byte("\n"))
	} else if !f.unfinished && w != nil && w.state.Shown > 0 {
		p = bytes.TrimPrefix(p, []byte("\n")) // another writer has ended the line already
	}
	marked := f.size
	if err == nil && f.lost > 0 {
		err = f.append(f.lostMarker())
	}
	f.writer = w
	for first := true; err == nil && len(p) > 0; first = false {
		var n int
		n, err = f.makeRoom(p)
		if err != nil {
			break
		}
		err = f.append(p[:n])
		if err == nil {
			p = p[n:]
		} else if first && f.lost > 0 && marked < f.size && f.f.Truncate(marked) == nil {
			f.size = marked // one marker for the whole gap
		}
	}
	if err != nil {
		f.logs.failed(f.path, err, f.lost == 0)
		f.lost += int64(len(p))
		if f.f != nil {
			f.stampedAt = 0
			f.reportTimes(trimTimes(f.path, f.size))
		}
		return
	}
	f.lost = 0
	f.logs.succeeded(f.path)
}

func (f *file) lostMarker() []byte {
	if f.kind == streamFile {
		return marker("write_failed", f.lost)
	}
	return fmt.Appendf(nil, "%s%d bytes of output were lost here: the log could not be written\n", notePrefix, f.lost)
}

// append writes all of p or none of it.
func (f *file) append(p []byte) error {
	f.stamp()
	if _, err := f.f.Write(p); err != nil {
		return errors.Join(err, f.f.Truncate(f.size))
	}
	f.size += int64(len(p))
	f.unfinished = p[len(p)-1] != '\n'
	return nil
}

// makeRoom rotates or cuts the file if it is full, and returns how much of p to write next.
func (f *file) makeRoom(p []byte) (int, error) {
	limit, shrink := f.logs.logMax.Load(), f.rotate
	if f.kind == runLog {
		limit, shrink = f.logs.runLogMax.Load(), f.cut
	}
	if f.kind == streamFile || limit <= 0 || f.size+int64(len(p)) <= limit {
		return len(p), nil
	}
	if n := bytes.LastIndexByte(p[:max(0, limit-f.size)], '\n') + 1; n > 0 {
		return n, nil
	}
	n := bytes.IndexByte(p, '\n') + 1
	if n == 0 {
		n = len(p)
	}
	// A line that has begun may end in the same file, unless it is endless.
	if f.size == 0 || f.unfinished && f.size < limit+longLine {
		return n, nil
	}
	return n, shrink(limit)
}

func (f *file) rotate(int64) error {
	paths := generations(f.path)
	// Renaming over a file would make ext4 flush the one that is renamed.
	if err := removeLog(paths[olderFiles]); err != nil {
		return err
	}
	for i := olderFiles; i > 0; i-- {
		if err := renameLog(paths[i-1], paths[i]); err != nil {
			return err
		}
	}
	f.close()
	return f.open()
}

// cut shortens the file to the first half of the limit, a marker and the end. The new marker replaces
// that of an earlier cut, and includes its count.
func (f *file) cut(limit int64) error {
	head := nextLine(f.f, limit/2, min(longLine, limit/8))
	keep := min(limit/4, maxKeptEnd)
	from := nextLine(f.f, f.size-keep, min(longLine, keep/2))
	if from <= head {
		return nil
	}
	left := from - head
	var old [len(cutPrefix) + 24]byte
	n, _ := f.f.ReadAt(old[:], head)
	if rest, ok := bytes.CutPrefix(bytes.TrimPrefix(old[:n], []byte("\n")), []byte(cutPrefix)); ok {
		count, after, _ := bytes.Cut(rest, []byte("\n"))
		before, _ := strconv.ParseInt(string(count), 10, 64)
		left += before - int64(n-len(after))
	}
	mark := fmt.Appendf(nil, "%s%d\n", cutPrefix, left)
	if !endsLine(f.f, head) {
		mark = append([]byte("\n"), mark...)
	}
	if int64(len(mark)) >= from-head {
		return nil
	}
	// The file's own descriptor can only append.
	inPlace, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	keptEnd := io.NewSectionReader(f.f, from, f.size-from)
	n64, err := io.Copy(io.NewOffsetWriter(inPlace, head), io.MultiReader(bytes.NewReader(mark), keptEnd))
	if err := errors.Join(err, inPlace.Close()); err != nil {
		return err
	}
	f.size = head + n64
	f.reportTimes(cutTimes(f.path, head, from, head+int64(len(mark))))
	return f.f.Truncate(f.size)
}

// nextLine returns the first start of a line within reach of offset, else offset.
func nextLine(r io.ReaderAt, offset, reach int64) int64 {
	if offset <= 0 {
		return 0
	}
	buf := make([]byte, reach+1)
	n, _ := r.ReadAt(buf, offset-1)
	i := bytes.IndexByte(buf[:n], '\n')
	if i < 0 || bytes.HasPrefix(buf[i+1:n], []byte(cutPrefix)) && i == 1 && !endsLine(r, offset) {
		return offset
	}
	return offset + int64(i)
}

func endsLine(r io.ReaderAt, offset int64) bool {
	last := [1]byte{'\n'}
	if offset > 0 {
		_, _ = r.ReadAt(last[:], offset-1) // a file that cannot be read has no line to end
	}
	return last[0] == '\n'
}
