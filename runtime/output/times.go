package output

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"sort"
	"time"

	"golang.org/x/sys/unix"
)

// A log holds plain lines only. The file beside it, with timesSuffix, says when they were written:
// it is a list of stamps in the order of their offsets, one for each millisecond that had a write.
const (
	timesSuffix = ".times"
	stampSize   = 16
)

// stamp says that a log's bytes from offset on, up to the next stamp, were written at a time.
// On disk it is two little-endian 64-bit numbers.
type stamp struct{ offset, unixMilli int64 }

func (s stamp) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(s.offset))
	return binary.LittleEndian.AppendUint64(b, uint64(s.unixMilli))
}

// addStamp opens the file anew each time, so that times cost a process no descriptor.
func addStamp(logPath string, s stamp) error {
	fd, err := unix.Open(logPath+timesSuffix, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	var buf [stampSize]byte
	_, err = unix.Write(fd, s.appendTo(buf[:0]))
	return errors.Join(err, unix.Close(fd))
}

// timesFile is the stamps of one log. The zero value has none, like a log that 0.1.0 wrote.
type timesFile struct {
	file  *os.File
	count int64
}

func openTimes(logPath string, flag int) (timesFile, error) {
	f, err := os.OpenFile(logPath+timesSuffix, flag, 0)
	if err != nil {
		return timesFile{}, ignoreMissing(err)
	}
	size, _ := f.Seek(0, io.SeekEnd) // what cannot seek has no stamps
	return timesFile{f, size / stampSize}, nil
}

func (t timesFile) close() {
	if t.file != nil {
		_ = t.file.Close() // no write is buffered
	}
}

// read returns the stamps from index from up to index to, or fewer if the file has become shorter.
func (t timesFile) read(from, to int64) []stamp {
	if from >= to {
		return nil
	}
	buf := make([]byte, (to-from)*stampSize)
	n, _ := t.file.ReadAt(buf, from*stampSize)
	stamps := make([]stamp, n/stampSize)
	for i := range stamps {
		b := buf[i*stampSize:]
		stamps[i] = stamp{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:]))}
	}
	return stamps
}

// search returns the index of the first stamp that has reached a point, or count.
func (t timesFile) search(reached func(stamp) bool) int64 {
	return int64(sort.Search(int(t.count), func(i int) bool {
		s := t.read(int64(i), int64(i)+1)
		return len(s) == 0 || reached(s[0])
	}))
}

// before counts the stamps that lie before an offset.
func (t timesFile) before(offset int64) int64 {
	return t.search(func(s stamp) bool { return s.offset >= offset })
}

// covering returns the stamps of the bytes between two offsets. The first may lie before from.
func (t timesFile) covering(from, to int64) []stamp {
	return t.read(max(0, t.before(from+1)-1), t.before(to))
}

// offsetAt returns the offset of the first byte that was written at a time or later, if there is one.
func (t timesFile) offsetAt(at time.Time) (int64, bool) {
	i := t.search(func(s stamp) bool { return s.unixMilli >= at.UnixMilli() })
	if s := t.read(i, min(i+1, t.count)); len(s) > 0 {
		return s[0].offset, true
	}
	return 0, false
}

// trimTimes drops the stamps of what a log of this size does not hold.
func trimTimes(logPath string, size int64) error {
	if size == 0 {
		// Not by truncating: after a crash in mid-rotation an older generation shares the file.
		return ignoreMissing(os.Remove(logPath + timesSuffix))
	}
	t, err := openTimes(logPath, os.O_RDWR)
	if t.file == nil {
		return err
	}
	defer t.close()
	return t.file.Truncate(t.before(size) * stampSize)
}

// cutTimes follows a cut of a run log, which kept the bytes before head and moved the rest from one offset to another.
// The marker between the two gets the time of the line after it.
func cutTimes(logPath string, head, from, to int64) error {
	t, err := openTimes(logPath, os.O_RDWR)
	if t.file == nil {
		return err
	}
	defer t.close()
	var moved []byte
	for _, s := range t.read(max(0, t.before(from+1)-1), t.count) {
		if s.offset <= from {
			s.offset = head
		} else {
			s.offset += to - from
		}
		moved = s.appendTo(moved)
	}
	kept := t.before(head) * stampSize
	if err := t.file.Truncate(kept); err != nil {
		return err
	}
	_, err = t.file.WriteAt(moved, kept)
	return err
}

// renameLog moves a log with its times. At each step, a reader finds a log's own times beside it.
func renameLog(from, to string) error {
	_ = os.Link(from+timesSuffix, to+timesSuffix) // a log that loses its times must still be rotated
	if err := ignoreMissing(os.Rename(from, to)); err != nil {
		return err
	}
	return ignoreMissing(os.Remove(from + timesSuffix))
}

func removeLog(path string) error {
	return errors.Join(ignoreMissing(os.Remove(path)), ignoreMissing(os.Remove(path+timesSuffix)))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
