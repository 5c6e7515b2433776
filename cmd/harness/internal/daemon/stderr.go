package daemon

import (
	"bytes"
	"log/slog"
	"os"
	"sync/atomic"
	"time"
)

const (
	// maxDaemonLog is the size at which daemon.log is moved to daemon.log.1.
	maxDaemonLog = 8 << 20
	// queuedLines is how many lines can wait for a reader of standard error that is slow.
	queuedLines = 1024
	// flushTimeout is how long a process that is exiting waits for that reader.
	flushTimeout = time.Second
)

// cappedStderr writes to standard error when that is the file at path. The keeper and the
// controller both have the file open, so at its cap it is copied and emptied rather than renamed.
type cappedStderr struct{ path string }

func (w cappedStderr) Write(line []byte) (int, error) {
	if info, err := os.Stderr.Stat(); err == nil && info.Size()+int64(len(line)) > maxDaemonLog {
		if old, err := os.ReadFile(w.path); err == nil {
			_ = os.WriteFile(w.path+".1", old, 0o600) // with no room for the copy, the cap matters all the more
		}
		_ = os.Stderr.Truncate(0)
	}
	return os.Stderr.Write(line)
}

// queuedStderr writes to standard error without ever blocking. When the reader
// falls behind it drops lines, and says how many once the reader has caught up.
type queuedStderr struct {
	// lines holds nil for a call of flush.
	lines   chan []byte
	flushed chan struct{}
	dropped atomic.Int64
}

func newQueuedStderr() *queuedStderr {
	w := &queuedStderr{lines: make(chan []byte, queuedLines), flushed: make(chan struct{})}
	go w.copyLines()
	return w
}

func (w *queuedStderr) Write(line []byte) (int, error) {
	select {
	case w.lines <- bytes.Clone(line):
	default:
		w.dropped.Add(1)
	}
	return len(line), nil
}

func (w *queuedStderr) copyLines() {
	defer close(w.flushed)
	direct := slog.New(slog.NewTextHandler(os.Stderr, nil))
	for line := range w.lines {
		if line == nil {
			return
		}
		_, _ = os.Stderr.Write(line)
		if len(w.lines) == 0 && w.dropped.Load() > 0 {
			direct.Warn("dropped log lines while standard error was not being read", "lines", w.dropped.Swap(0))
		}
	}
}

// flush waits for the queued lines, within flushTimeout. Later lines are not written.
func (w *queuedStderr) flush() {
	go func() { w.lines <- nil }()
	select {
	case <-w.flushed:
	case <-time.After(flushTimeout):
	}
}
