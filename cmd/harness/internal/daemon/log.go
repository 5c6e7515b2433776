package daemon

import (
	"context"
	"io"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
)

// maxDaemonLog is the size at which daemon.log is moved to daemon.log.1.
const maxDaemonLog = 8 << 20

func newLogger(w io.Writer) logr.Logger {
	return logr.FromSlogHandler(warnings{slog.NewTextHandler(w, nil)})
}

// warnings gives logr the level that it lacks: the pair "level", "warn" makes a line a WARN.
type warnings struct{ slog.Handler }

func (h warnings) Handle(ctx context.Context, r slog.Record) error {
	out := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	r.Attrs(func(a slog.Attr) bool {
		if a.Key == "level" && a.Value.String() == "warn" {
			out.Level = slog.LevelWarn
		} else {
			out.AddAttrs(a)
		}
		return true
	})
	return h.Handler.Handle(ctx, out)
}

func (h warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings{h.Handler.WithAttrs(attrs)}
}

func (h warnings) WithGroup(name string) slog.Handler { return warnings{h.Handler.WithGroup(name)} }

// cappedLog is standard error when that is the file at path. The keeper has the
// same file open, so it is copied and emptied rather than renamed.
type cappedLog struct {
	path string
	size int64
}

// stderr returns standard error, capped if it is the log of a detached daemon.
func stderr(path string) io.Writer {
	ours, _ := os.Stderr.Stat()
	file, _ := os.Stat(path)
	if !os.SameFile(ours, file) {
		return os.Stderr
	}
	return &cappedLog{path: path, size: file.Size()}
}

// Write is called by one handler, which serializes its calls.
func (l *cappedLog) Write(p []byte) (int, error) {
	if l.size += int64(len(p)); l.size > maxDaemonLog {
		l.size = int64(len(p))
		// With no room for the copy, the cap matters all the more.
		if old, err := os.ReadFile(l.path); err == nil {
			_ = os.WriteFile(l.path+".1", old, 0o600)
		}
		_ = os.Stderr.Truncate(0)
	}
	return os.Stderr.Write(p)
}
