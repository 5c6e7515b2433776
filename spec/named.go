package spec

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"harness/schema/envfile"
	"harness/spec/disk"
)

// keptSize is the most of a named file that stays in memory between saves.
const keptSize = 64 << 10

type checksum [sha256.Size]byte

// content is one version of a prompt, template, env or TLS file, or the failure to read it.
type content struct {
	sum  checksum
	data []byte
	err  error
	vars func() (map[string]string, error)
}

func newContent(data []byte, err error) *content {
	c := &content{sum: sha256.Sum256(data), data: data, err: err}
	if err != nil {
		c.sum = sha256.Sum256([]byte("\x00" + err.Error()))
	}
	c.vars = sync.OnceValues(func() (map[string]string, error) {
		if err != nil {
			return nil, err
		}
		return envfile.Parse(data)
	})
	return c
}

// library is where the files that a definition names come from.
type library interface {
	read(path string) *content
	sum(path string) checksum
}

// accepted is a library of the contents that a project was accepted with.
type accepted map[string][]byte

func (a accepted) read(path string) *content {
	if data, ok := a[path]; ok {
		return newContent(data, nil)
	}
	return newContent(nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist})
}

func (a accepted) sum(path string) checksum { return a.read(path).sum }

// namedFiles is the library on disk. It reads a file once for each change,
// however many definitions name it.
type namedFiles struct {
	c     *config
	mu    sync.Mutex
	files map[string]*namedFile
	// untidy says that a file may no longer be named, or that a large one is held.
	untidy atomic.Bool
}

type namedFile struct {
	mu     sync.Mutex
	reader disk.Reader
	// current is nil once a large file's data has been let go.
	current  *content
	checksum checksum
	lines    int // -1 when the file could not be read
	stale    bool

	busySince, shrankAt time.Time
}

func (n *namedFiles) sum(path string) checksum {
	f := n.file(path)
	defer f.mu.Unlock()
	if f.stale {
		n.load(f)
	}
	return f.checksum
}

func (n *namedFiles) read(path string) *content {
	f := n.file(path)
	defer f.mu.Unlock()
	if f.stale || f.current == nil {
		n.load(f)
	}
	if f.current == nil {
		return newContent(nil, &fs.PathError{Op: "read", Path: path, Err: disk.ErrBusy})
	}
	return f.current
}

// expire has the hinted files read again at their next use, and reports whether there are any.
func (n *namedFiles) expire(h hints) (found bool) {
	paths := maps.Keys(h.paths)
	if h.all {
		paths = maps.Keys(n.files)
	}
	for path := range paths {
		if f := n.files[path]; f != nil {
			f.stale, found = true, true
		}
	}
	return found
}

// file returns the entry for path, locked.
func (n *namedFiles) file(path string) *namedFile {
	n.mu.Lock()
	f := n.files[path]
	if f == nil {
		f = &namedFile{reader: disk.Reader{Path: path, Limit: maxNamed}, lines: -1, stale: true}
		n.files[path] = f
		n.untidy.Store(true)
	}
	n.mu.Unlock()
	f.mu.Lock()
	return f
}

// load leaves the earlier content in place while the file is being written, and
// for as long as a file that has lost lines, or has gone, may be in mid-save.
func (n *namedFiles) load(f *namedFile) {
	c, path, hinted := n.c, f.reader.Path, f.stale
	f.stale = false
	c.follow(path, false)
	data, err := f.reader.Read(c.deadline)
	if errors.Is(err, disk.ErrBusy) {
		c.retry(path, &f.busySince)
		return
	}
	f.busySince = time.Time{}
	lines := -1
	if err == nil {
		lines = countLines(data)
	}
	if lines < f.lines && !c.onDemand {
		if f.shrankAt.IsZero() {
			f.shrankAt = c.now
		}
		if until := f.shrankAt.Add(removalGrace); c.now.Before(until) {
			c.lookAgain(path, until)
			return
		}
	}
	if len(data) > keptSize {
		n.untidy.Store(true)
	}
	was := f.checksum
	f.current = newContent(data, err)
	f.checksum, f.lines, f.shrankAt = f.current.sum, lines, time.Time{}
	if !hinted && f.checksum != was {
		c.lookAgain(path, c.now) // for the other files that name it
	}
}

func countLines(data []byte) int {
	if data = bytes.TrimSpace(data); len(data) == 0 {
		return 0
	}
	return bytes.Count(data, []byte("\n")) + 1
}

// sweep forgets the files that nothing names any more, and the data of large ones.
func (n *namedFiles) sweep() {
	if !n.untidy.Swap(false) || len(n.files) == 0 {
		return
	}
	used := make(map[string]bool, len(n.files))
	for _, f := range n.c.files {
		for _, path := range f.names {
			used[path] = true
		}
	}
	for path, f := range n.files {
		switch {
		case !used[path]:
			delete(n.files, path)
			n.c.unfollow(path)
		case f.current != nil && len(f.current.data) > keptSize:
			f.current = nil
		}
	}
}

// rereading is the library on disk for a client's request, which may come
// before the event of the save that it follows.
type rereading struct{ *namedFiles }

func (r rereading) read(path string) *content {
	f := r.file(path)
	r.load(f)
	f.mu.Unlock()
	return r.namedFiles.read(path)
}

func (r rereading) sum(path string) checksum { return r.read(path).sum }
