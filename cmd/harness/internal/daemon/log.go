package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"

	"harness/runtime/keeper"
	"harness/runtime/output"
)

// daemonLog is the log of the keeper or the controller, which goes to standard error.
type daemonLog struct {
	logr.Logger

	// Either standard error is the file at path, as in a detached daemon, or it is written through queue.
	path  string
	queue *queuedStderr
}

// openLog returns a log whose lines pass through the masker of the moment.
func openLog(path string, masker func() *output.Masker) *daemonLog {
	l := &daemonLog{path: path}
	var w io.Writer = cappedStderr{path}
	if !keeper.IsAt(os.Stderr, path) {
		l.queue = newQueuedStderr()
		w = l.queue
	}
	mask := func(_ []string, a slog.Attr) slog.Attr { return maskAttr(masker(), a) }
	l.Logger = logr.FromSlogHandler(warnings{slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: mask})})
	return l
}

// maskAttr masks a value before the handler quotes it. A harness's name stays, even if some password is the same word.
func maskAttr(m *output.Masker, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind != slog.KindString && kind != slog.KindAny || a.Key == "harness" {
		return a
	}
	text := a.Value.String()
	if masked := m.String(text); masked != text {
		a.Value = slog.StringValue(masked)
	}
	return a
}

// restore makes daemon.log again if it was standard error and has been deleted. The next controller inherits it.
func (l *daemonLog) restore() error {
	if l.queue != nil || keeper.IsAt(os.Stderr, l.path) {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(unix.Dup2(int(file.Fd()), unix.Stdout), unix.Dup2(int(file.Fd()), unix.Stderr))
}

// close writes what is queued, before the process exits with exitErr.
func (l *daemonLog) close(exitErr error) {
	if l.queue == nil {
		return
	}
	l.queue.flush()
	if exitErr != nil {
		// The error is about to be printed, which blocks if nobody reads it.
		time.AfterFunc(flushTimeout, func() { os.Exit(1) })
	}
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
