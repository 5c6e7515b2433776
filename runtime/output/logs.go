// Package output turns what a process prints into plain, masked lines on disk, and reads them back.
package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
)

const (
	defaultLogMax    = 8 << 20
	defaultRunLogMax = 1 << 30
	// Most processes share one set of secrets; this bounds the rest.
	maxMaskers = 64

	notePrefix = "[harness] "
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
	// generation rises with each change of the source secrets.
	generation atomic.Int64

	mu      sync.Mutex
	files   map[string]*file
	secrets []string
	maskers map[string]*Masker
}

type writeFailure struct {
	path string
	err  error
}

// NewLogs returns a Logs with the default limits.
func NewLogs(log logr.Logger) *Logs {
	l := &Logs{log: log, files: map[string]*file{}, maskers: map[string]*Masker{}}
	l.SetLimits(defaultLogMax, defaultRunLogMax)
	return l
}

// SetLimits sets the size at which a durable log is rotated and a run log is cut. Zero means no limit.
func (l *Logs) SetLimits(logMax, runLogMax int64) {
	l.logMax.Store(logMax)
	l.runLogMax.Store(runLogMax)
}

// SetSecrets sets the secrets to mask in every log, those of running processes included.
func (l *Logs) SetSecrets(secrets []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(l.secrets, secrets) {
		l.secrets = slices.Clone(secrets)
		clear(l.maskers)
		l.generation.Add(1)
	}
}

// Err returns the last write error. A later write to the same file clears it, or a write to any file
// once that one is closed.
func (l *Logs) Err() error {
	if f := l.failure.Load(); f != nil {
		return f.err
	}
	return nil
}

func (l *Logs) failed(path string, err error, first bool) {
	l.failure.Store(&writeFailure{path, fmt.Errorf("write log: %w", err)})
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

// Remove deletes a durable log and its older files.
func (l *Logs) Remove(logPath string) error {
	var errs []error
	for _, path := range generations(logPath) {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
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
		l.failure.CompareAndSwap(failure, &writeFailure{err: failure.err})
	}
}

// masking gives one writer its Masker, built when it first has something to mask.
type masking struct {
	logs       *Logs
	secrets    []string
	current    *Masker
	generation int64
}

// Masker returns the masker that is in force for this writer.
func (m *masking) Masker() *Masker {
	l := m.logs
	if m.current != nil && m.generation == l.generation.Load() {
		return m.current
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := strings.Join(m.secrets, "\x00")
	if l.maskers[key] == nil {
		if len(l.maskers) >= maxMaskers {
			clear(l.maskers)
		}
		l.maskers[key] = NewMasker(slices.Concat(m.secrets, l.secrets))
	}
	m.current, m.generation = l.maskers[key], l.generation.Load()
	return m.current
}
