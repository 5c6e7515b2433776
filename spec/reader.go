package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"harness/spec/disk"
	"harness/spec/watch"
)

const (
	// gracePeriod is how long a file that may be half written must stay unchanged to count as whole.
	gracePeriod = 2 * time.Second
	// saveTimeout bounds a read that nobody has asked for, and minTimeout any read after others timed out.
	saveTimeout = 250 * time.Millisecond
	minTimeout  = 20 * time.Millisecond
	pollBatch   = 48
)

// readMode says why the files are read.
type readMode int

const (
	onSave readMode = iota
	// onStart waits briefly for a program that is writing.
	onStart
	// onDemand does too, and whoever asked vouches that the files are whole.
	onDemand
)

type fileKind int

const (
	configFile fileKind = iota
	dropInFile
	projectFile
	namedFile // a prompt, template, env, TLS or token file, or a package's manifest
	directory // its content is its entries' names, joined by "/"
	fileKinds
)

type cacheKey struct {
	path string
	kind fileKind
}

// reading is the result of a read.
type reading struct {
	*content
	// wholeAt is when the content counts as a finished save, even if something is missing from it.
	wholeAt time.Time
	// retryAt is when to read again after a transient error.
	retryAt time.Time
}

type cacheEntry struct {
	mu sync.Mutex
	reading
	file      disk.Reader
	stale     bool
	change    watch.Change // since the last read that had no transient error
	since     time.Time    // when the content was first seen
	unwatched bool
}

// reader reads each file once for each change, watches it, and never waits long
// for it. Only read may be called from several goroutines at once.
type reader struct {
	log     logr.Logger
	watcher *watch.Watcher // nil when nothing is watched

	// These describe the present pass over the files.
	mode    readMode
	now     time.Time
	timeout atomic.Int64

	mu       sync.Mutex // guards entries during read
	entries  map[cacheKey]*cacheEntry
	unpolled []cacheKey
	warning  sync.Once
}

// begin starts a pass, in which a file reads the same however often it is asked for.
func (r *reader) begin(mode readMode, now time.Time) {
	r.mode = mode
	r.now = now
	r.timeout.Store(int64(disk.Timeout))
	if mode == onSave {
		r.timeout.Store(int64(saveTimeout))
	}
	for _, e := range r.entries {
		e.stale = e.stale || !e.retryAt.IsZero()
	}
}

// invalidate has a path read again. For a directory, that includes its drop-ins.
func (r *reader) invalidate(path string, change watch.Change) {
	for kind := range fileKinds {
		if e := r.entries[cacheKey{path, kind}]; e != nil {
			e.stale = true
			e.change = e.change.Then(change)
		}
	}
	if parent := r.entries[cacheKey{filepath.Dir(path), directory}]; parent != nil {
		parent.stale = true
	}
	if r.entries[cacheKey{path, directory}] != nil {
		r.invalidateKind(dropInFile)
	}
}

func (r *reader) invalidateKind(kind fileKind) {
	for key, e := range r.entries {
		e.stale = e.stale || key.kind == kind
	}
}

func (r *reader) invalidateAll() {
	for _, e := range r.entries {
		e.stale = true
	}
}

// retain forgets every path that is not in use.
func (r *reader) retain(used map[string]bool) {
	for key := range r.entries {
		if !used[key.path] {
			delete(r.entries, key)
			r.watcher.Forget(key.path)
		}
	}
}

func (r *reader) read(path string, kind fileKind) reading {
	key := cacheKey{path, kind}
	r.mu.Lock()
	e := r.entries[key]
	if e == nil {
		e = &cacheEntry{file: disk.Reader{Path: path, Limit: maxConfig}, stale: true}
		if kind == namedFile {
			e.file.Limit = maxNamed
		}
		r.entries[key] = e
	}
	r.mu.Unlock()

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stale {
		r.update(e, r.fetch(e.file, kind))
	}
	return e.reading
}

// update notes what a read gave, and decides from when that counts as whole.
func (r *reader) update(e *cacheEntry, got fetched) {
	next := newContent(got.data, got.err)
	sameContent := next.equal(e.content)
	changed := !sameContent || got.file.Stamp != e.file.Stamp && !next.transient()
	if changed {
		e.since = r.now
		if e.content == nil {
			e.since = earliest(got.changedAt, r.now) // it may have been so long before anyone looked
		}
	}
	switch {
	case r.mode == onDemand, changed && got.err == nil && e.renamedOverBy(got.file):
		e.wholeAt = r.now
	case changed && errors.Is(got.err, disk.ErrBusy):
		e.wholeAt = r.now.AddDate(100, 0, 0) // a slow writer is no error
	case changed:
		e.wholeAt = e.since.Add(gracePeriod)
	}
	if !sameContent {
		e.content = next
	}
	e.stale = false
	e.retryAt = time.Time{}
	e.unwatched = got.watchErr != nil
	e.file = got.file
	if next.transient() {
		e.retryAt = backOff(e.since, r.now)
	} else {
		e.change = watch.Unknown
	}
	if e.unwatched {
		r.warning.Do(func() {
			r.log.Info("cannot watch a directory, so saves are found by polling",
				"level", "warn", "error", got.watchErr.Error())
		})
	}
}

// renamedOverBy reports whether the events, or else the file's times, show that it was renamed into place.
func (e *cacheEntry) renamedOverBy(file disk.Reader) bool {
	return e.change == watch.Replaced && file.Stamp.Replaces(e.file.Stamp) || e.change != watch.Written && file.Renamed
}

// backOff says when to try again what has failed since a time: less often the longer that is.
func backOff(since, now time.Time) time.Time {
	return now.Add(min(max(now.Sub(since)/4, 100*time.Microsecond), 500*time.Millisecond))
}

// fetched is everything that one visit to the disk found.
type fetched struct {
	file      disk.Reader
	data      []byte
	err       error
	watchErr  error
	changedAt time.Time
}

func (r *reader) fetch(file disk.Reader, kind fileKind) fetched {
	watcher := r.watcher
	var deadline time.Time
	if r.mode != onSave {
		deadline = time.Now().Add(time.Duration(r.timeout.Load()) / 2)
	}
	got, err := within(r, file.Path, func() fetched { return fetch(file, kind, watcher, deadline) })
	if err != nil {
		return fetched{file: file, err: err}
	}
	return got
}

// within halves the timeout whenever it runs out, so that many files on one dead mount cost little more than one.
func within[T any](r *reader, path string, call func() T) (T, error) {
	timeout := time.Duration(r.timeout.Load())
	began := time.Now()
	value, err := disk.Within(path, timeout, func() (T, error) { return call(), nil })
	if err != nil && time.Since(began) >= timeout {
		r.timeout.Store(int64(max(timeout/2, minTimeout)))
	}
	return value, err
}

// danglingLink is the error of a config file that is a link to nothing.
type danglingLink string

func (l danglingLink) Unwrap() error { return fs.ErrNotExist }
func (l danglingLink) Error() string {
	return fmt.Sprintf("is a link to %s, which does not exist; repair or remove the link", string(l))
}

// fetch watches a path and then reads it, waiting for a writer until the deadline.
func fetch(file disk.Reader, kind fileKind, watcher *watch.Watcher, deadline time.Time) (got fetched) {
	target, _ := os.Readlink(file.Path)
	check := func() error { return checkTrust(file.Path, kind) }
	if kind == dropInFile && target == "" {
		// Its directory is watched, and was checked when it was listed.
		watcher.Forget(file.Path)
		check = func() error { return disk.CheckMode(file.Path) }
	} else {
		got.watchErr = watcher.Follow(file.Path, kind == directory)
	}
	if kind == directory {
		file.Stamp = disk.Stat(file.Path)
		got.data, got.err = listDropIns(file.Path)
	} else {
		got.data, got.err = file.Read(deadline)
	}
	got.trust(check)
	got.file = file
	got.changedAt = file.Stamp.Changed()
	if errors.Is(got.err, fs.ErrNotExist) {
		steps := disk.Steps(file.Path)
		got.changedAt = disk.Stat(filepath.Dir(steps[len(steps)-1])).Changed()
		if target != "" && kind != namedFile && kind != directory {
			got.err = danglingLink(target)
		}
	}
	return got
}

func listDropIns(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if isDropInName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return []byte(strings.Join(names, "/")), err
}

// blind reports whether some saves can be found only by polling.
func (r *reader) blind() bool {
	for _, e := range r.entries {
		if e.unwatched {
			return true
		}
	}
	return r.watcher == nil
}

// poll reports whether a directory, or one of the next few files, has changed since it was read.
// A chmod of a directory far above changes no stamp, so it checks each path's trust again too.
func (r *reader) poll() bool {
	if len(r.unpolled) == 0 {
		r.unpolled = slices.Collect(maps.Keys(r.entries))
	}
	due := map[cacheKey]bool{}
	batch := min(len(r.unpolled), pollBatch)
	for _, key := range r.unpolled[:batch] {
		due[key] = true
	}
	r.unpolled = r.unpolled[batch:]
	all := r.blind()
	for key, e := range r.entries {
		if e.stale || !all && !due[key] && key.kind != directory {
			continue
		}
		stamp, readErr := e.file.Stamp, e.err
		changed, err := within(r, key.path, func() bool {
			return disk.Stat(key.path) != stamp || trustChanged(key, readErr)
		})
		if err != nil || changed {
			return true
		}
	}
	return false
}
