// Package output turns what a process prints into plain, masked lines on disk, and reads them back.
package output

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"harness/schema/result"
)

const (
	defaultLogMax    = 8 << 20
	defaultRunLogMax = 1 << 30
	failureLasts     = 10 * time.Second

	notePrefix = result.NotePrefix
)

// Config says where one process's output goes.
type Config struct {
	// Log is the harness's durable log, which parallel runs share.
	Log string `json:"log"`
	// RunLog and Stream are a run's own files, or empty.
	RunLog  string   `json:"run_log,omitempty"`
	Stream  string   `json:"stream,omitempty"`
	Secrets []string `json:"secrets,omitempty"`
}

// Logs owns every open log file. A failed write is reported and never holds a process up.
type Logs struct {
	log               logr.Logger
	logMax, runLogMax atomic.Int64
	failure           atomic.Pointer[writeFailure]
	secrets           knownSecrets
	now               func() time.Time

	mu    sync.Mutex
	files map[string]*file
}

type writeFailure struct {
	// path is "" once the file is closed, and expires is then when the failure stops counting.
	path    string
	expires time.Time
	err     error
}

// NewLogs returns a Logs with the default limits.
func NewLogs(log logr.Logger) *Logs {
	l := &Logs{log: log, now: time.Now, files: map[string]*file{}, secrets: knownSecrets{inUse: map[string]int{}}}
	l.SetSecrets(nil)
	l.SetLimits(defaultLogMax, defaultRunLogMax)
	return l
}

// SetLimits sets the size at which a durable log is rotated and a run log is cut. Zero means no limit.
func (l *Logs) SetLimits(logMax, runLogMax int64) {
	l.logMax.Store(logMax)
	l.runLogMax.Store(runLogMax)
}

// Err returns the last write error. A later write to the same file clears it. Once that
// file is closed, a write to any file does, or the passing of failureLasts.
func (l *Logs) Err() error {
	if f := l.failure.Load(); f != nil && (f.path != "" || l.now().Before(f.expires)) {
		return f.err
	}
	return nil
}

func (l *Logs) failed(path string, err error, first bool) {
	l.failure.Store(&writeFailure{path: path, err: fmt.Errorf("write log: %w", err)})
	if first {
		l.log.Error(err, "cannot write a log; its process goes on and its output is dropped", "path", path)
	}
}

func (l *Logs) succeeded(path string) {
	if f := l.failure.Load(); f != nil && (f.path == path || f.path == "") {
		l.failure.CompareAndSwap(f, nil)
	}
}

// Note writes a message from the daemon as a line of a process's logs.
func (l *Logs) Note(c Config, text string) {
	w := l.OpenLines(c, LinesState{})
	w.Note(text)
	w.Close()
}

// Remove deletes a durable log, its older files and their times.
func (l *Logs) Remove(logPath string) error {
	var errs []error
	for _, path := range generations(logPath) {
		errs = append(errs, removeLog(path))
	}
	return errors.Join(errs...)
}

// RemoveOlder deletes the older files of a durable log, oldest first, until it has freed enough bytes.
func (l *Logs) RemoveOlder(logPath string, enough int64) (freed int64) {
	for _, path := range slices.Backward(generations(logPath)[1:]) {
		if info, err := os.Stat(path); freed < enough && err == nil && removeLog(path) == nil {
			freed += info.Size()
		}
	}
	return freed
}

func (l *Logs) acquire(path string, kind fileKind) *file {
	l.mu.Lock()
	f := l.files[path]
	if f == nil {
		f = &file{logs: l, path: path, kind: kind}
		l.files[path] = f
	}
	f.users++
	l.mu.Unlock()
	f.create()
	return f
}

func (l *Logs) release(f *file) {
	l.mu.Lock()
	f.users--
	last := f.users == 0
	if last {
		delete(l.files, f.path)
	}
	l.mu.Unlock()
	if !last {
		return
	}
	f.close()
	if failure := l.failure.Load(); failure != nil && failure.path == f.path {
		l.failure.CompareAndSwap(failure, &writeFailure{expires: l.now().Add(failureLasts), err: failure.err})
	}
}
