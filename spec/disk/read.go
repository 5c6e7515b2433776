// Package disk reads files that someone else may be in the middle of saving.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stableFor is how long a file must stay unchanged before it is read, where no
	// lease can prove that its writer has finished.
	stableFor = 250 * time.Millisecond
	// WriterTimeout is how long a caller that needs a file now waits for its writer.
	WriterTimeout = time.Second
	// Timeout is how long such a caller waits in all.
	Timeout = 2 * time.Second
)

// ErrBusy says that a file is being written; a later read may succeed.
var ErrBusy = errors.New("another program is still writing it; it applies once that program closes it")

// Stamp tells the versions of a file apart without reading it. A file that
// cannot be reached has the zero Stamp.
type Stamp struct {
	inode             uint64
	size              int64
	modified, changed int64
}

// Stat returns the stamp of the file or directory that path leads to.
func Stat(path string) Stamp {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return Stamp{}
	}
	return stampOf(&st)
}

func stampOf(st *unix.Stat_t) Stamp {
	return Stamp{inode: st.Ino, size: st.Size, modified: st.Mtim.Nano(), changed: st.Ctim.Nano()}
}

// Changed is when the file was last written, renamed or given other permissions.
func (s Stamp) Changed() time.Time { return time.Unix(0, s.changed) }

// Exists reports whether the stamp is that of a file.
func (s Stamp) Exists() bool { return s != Stamp{} }

// Replaces reports whether the stamp is that of another file than the one that old was taken of.
func (s Stamp) Replaces(old Stamp) bool { return s.Exists() && old.Exists() && s.inode != old.inode }

// Reader reads one path again and again, and remembers what it last saw there.
type Reader struct {
	Path  string
	Limit int64
	// Stamp is that of the file at the last read, whether or not the read succeeded.
	Stamp Stamp
	// Renamed says that the times in Stamp show a rename after the last write.
	// A rename within one clock tick of the write does not show.
	Renamed bool

	since time.Time // when Stamp was first seen
}

// Read returns the whole file, or ErrBusy if it is still being written at the deadline.
func (r *Reader) Read(deadline time.Time) ([]byte, error) {
	for pause := time.Millisecond / 4; ; pause = min(2*pause, 25*time.Millisecond) {
		data, err := r.read(true)
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return data, err
		}
		time.Sleep(pause)
	}
}

// ReadFile reads a regular file of at most limit bytes, within Timeout. It gives
// a writer WriterTimeout to finish, and then takes what is there.
func ReadFile(path string, limit int64) ([]byte, error) {
	return Within(path, Timeout, func() ([]byte, error) {
		r := Reader{Path: path, Limit: limit}
		data, err := r.Read(time.Now().Add(WriterTimeout))
		if errors.Is(err, ErrBusy) {
			return ReadNow(path, limit)
		}
		return data, err
	})
}

// ReadNow is ReadFile with neither the wait nor the timeout, for files that are never written in place.
func ReadNow(path string, limit int64) ([]byte, error) {
	r := Reader{Path: path, Limit: limit}
	return r.read(false)
}

func (r *Reader) read(careful bool) (data []byte, err error) {
	defer func() {
		if err != nil {
			err = &fs.PathError{Op: "read", Path: r.Path, Err: err}
		}
	}()
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	fd, err := unix.Open(r.Path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		r.Stamp = Stat(r.Path)
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrBusy
		}
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()

	hold := noLease
	if careful {
		hold = lease(fd)
	}
	if hold == leased {
		defer release(fd)
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	r.note(stampOf(&st))
	switch {
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		return nil, errors.New("it is a directory, not a file")
	case st.Mode&unix.S_IFMT != unix.S_IFREG:
		return nil, errors.New("it is a pipe or a device, not a regular file")
	case st.Size > r.Limit:
		return nil, r.tooLarge()
	case hold == openForWriting, careful && hold == noLease && !r.atRest():
		return nil, ErrBusy
	}
	if data, err = r.readAll(fd, st.Size); err != nil {
		return nil, err
	}
	if careful && hold == noLease && (unix.Fstat(fd, &st) != nil || stampOf(&st) != r.Stamp) {
		return nil, ErrBusy
	}
	return data, nil
}

func (r *Reader) note(stamp Stamp) {
	if stamp == r.Stamp && !r.since.IsZero() {
		return
	}
	// A write sets both times, and a rename only the second.
	r.Renamed = stamp.inode != r.Stamp.inode && stamp.changed > stamp.modified
	r.Stamp = stamp
	r.since = time.Now()
}

func (r *Reader) atRest() bool {
	return r.Renamed || time.Since(time.Unix(0, r.Stamp.modified)) >= stableFor || time.Since(r.since) >= stableFor
}

// readAll does not trust size, which is 0 for some files that have content.
func (r *Reader) readAll(fd int, size int64) ([]byte, error) {
	data := make([]byte, 0, size+1)
	for {
		if len(data) == cap(data) {
			data = append(data, 0)[:len(data)]
		}
		n, err := unix.Read(fd, data[len(data):cap(data)])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return nil, err
		case n == 0:
			return data, nil
		}
		data = data[:len(data)+n]
		if int64(len(data)) > r.Limit {
			return nil, r.tooLarge()
		}
	}
}

func (r *Reader) tooLarge() error {
	return fmt.Errorf("it is larger than the limit of %d MiB", r.Limit>>20)
}

type leaseState int

const (
	noLease leaseState = iota
	leased
	openForWriting
)
