package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"harness/cmd/harness/internal/text"
	"harness/runtime/agent"
	"harness/runtime/output"
	"harness/status"
)

const (
	// A structured run's raw files are shown with each line, and the whole of each tail, cut at these sizes.
	rawLineMax = 64 << 10
	rawTailMax = 8 << 20

	// A log that is followed is looked at less often while it is quiet.
	quickestPoll = 5 * time.Millisecond
	slowestPoll  = 100 * time.Millisecond
)

// logView prints the files of one harness.
type logView struct {
	*app
	name string
	// lines is how many to start with, or -1 for all.
	lines       int
	raw, follow bool
	out         *text.Printer
}

// logForm turns a file's bytes into what is shown of them.
type logForm interface {
	io.Writer
	Flush() error
}

func (v *logView) has(id int64, file status.RunFile) bool {
	_, err := os.Stat(v.places.State.Run(v.name, id, file))
	return err == nil
}

func (v *logView) started(id int64) bool { return v.has(id, status.LogFile) }

func (v *logView) header(title string) { v.out.Printf("%v\n", text.Dim.Of("==> "+title+" <==")) }

func (v *logView) followRun(ctx context.Context, id int64) (status.Record, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var record status.Record
	var waitErr error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		record, waitErr = v.client.WaitRun(ctx, v.name, id)
	}()
	for wait := quickestPoll; !isClosed(ended) && !v.started(id); wait = min(2*wait, slowestPoll) {
		if err := pause(ctx, wait, ended); err != nil {
			return status.Record{}, err
		}
	}
	if err := v.printRun(ctx, id, true, ended); err != nil {
		return status.Record{}, err
	}
	return record, waitErr
}

// printRun prints a run's log, or its stream and then, if withLog is set, its log. With ended, it follows until that closes.
func (v *logView) printRun(ctx context.Context, id int64, withLog bool, ended <-chan struct{}) error {
	log := v.places.State.Run(v.name, id, status.LogFile)
	if !v.has(id, status.StreamFile) {
		return v.printFile(ctx, log, v.plain(), ended)
	}
	stream := v.places.State.Run(v.name, id, status.StreamFile)
	if v.raw {
		if err := v.printRaw(ctx, stream, ended); err != nil || !withLog {
			return err
		}
		return v.printRaw(ctx, log, nil)
	}
	if err := v.printFile(ctx, stream, v.readable(), ended); err != nil || !withLog {
		return err
	}
	if info, err := os.Stat(log); err == nil && info.Size() > 0 {
		v.header("stderr")
	}
	return v.printFile(ctx, log, v.plain(), nil)
}

func (v *logView) printFile(ctx context.Context, path string, form logForm, ended <-chan struct{}) error {
	r, err := output.Tail(path, v.lines)
	if err != nil {
		return err
	}
	return copyLog(ctx, form, r, ended)
}

func (v *logView) printRaw(ctx context.Context, path string, ended <-chan struct{}) error {
	// Room is left for the headers and for each line's note.
	lines, room := v.lines, int64(rawTailMax-rawLineMax)
	r, err := output.TailWhile(path, func(size int64) bool {
		if lines == 0 {
			return false
		}
		lines, room = lines-1, room-min(size, rawLineMax+64)
		return room >= 0
	})
	if err != nil {
		return err
	}
	v.header(path)
	if room < 0 {
		v.out.Printf("[harness] earlier lines are left out: only the last 8 MiB are shown\n")
	}
	var shown []byte
	return copyLog(ctx, &output.LineCutter{Max: rawLineMax, Line: func(line []byte, cut int64) error {
		shown = output.Strip(shown[:0], line)
		if cut > 0 {
			shown = fmt.Appendf(shown, " [harness: line cut at 64 KiB; %d more bytes]", cut)
		}
		_, err := v.out.Write(append(shown, '\n'))
		return err
	}}, r, ended)
}

func (v *logView) readable() logForm {
	return &output.LineCutter{Max: output.LineCap, Line: v.describe}
}

func (v *logView) describe(line []byte, _ int64) error {
	for _, described := range agent.Describe(line) {
		if _, err := v.out.Write(append(output.Strip(nil, []byte(described)), '\n')); err != nil {
			return err
		}
	}
	return nil
}

// plainForm strips escapes again, since any program may have written to a log file.
type plainForm struct {
	out     io.Writer
	scanner output.Scanner
	buf     []byte
	midLine bool
}

func (v *logView) plain() logForm { return &plainForm{out: v.out} }

func (f *plainForm) Write(p []byte) (int, error) {
	f.buf = f.scanner.Strip(f.buf[:0], p)
	if len(f.buf) == 0 {
		return len(p), nil
	}
	f.midLine = f.buf[len(f.buf)-1] != '\n'
	_, err := f.out.Write(f.buf)
	return len(p), err
}

func (f *plainForm) Flush() error {
	if !f.midLine {
		return nil
	}
	_, err := f.Write([]byte("\n"))
	return err
}

// mixedForm is for a durable log, which holds the stream of a structured one-shot that is no job.
type mixedForm struct {
	plain, events logForm
	structured    func() bool
	// current is the form of the line that has begun, or nil.
	current logForm
}

func (v *logView) mixed(structured func() bool) logForm {
	return &mixedForm{plain: v.plain(), events: v.readable(), structured: structured}
}

func (f *mixedForm) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if f.current == nil {
			f.current = f.plain
			if rest[0] == '{' && f.structured() {
				f.current = f.events
			}
		}
		next := "\n"
		if f.current == f.plain {
			next = "\n{"
		}
		n := bytes.Index(rest, []byte(next)) + 1
		if n == 0 {
			n = len(rest)
		}
		if _, err := f.current.Write(rest[:n]); err != nil {
			return 0, err
		}
		if rest[n-1] == '\n' {
			f.current = nil
		}
		rest = rest[n:]
	}
	return len(p), nil
}

func (f *mixedForm) Flush() error { return errors.Join(f.events.Flush(), f.plain.Flush()) }

// copyLog shows what r has now or, with ended, all that it gets until that closes. It closes r.
func copyLog(ctx context.Context, form logForm, r *output.Reader, ended <-chan struct{}) error {
	defer r.Close()
	buf := make([]byte, 128<<10)
	for wait := quickestPoll; ; wait = min(2*wait, slowestPoll) {
		last := ended == nil || isClosed(ended)
		n, err := io.CopyBuffer(form, r, buf)
		if err != nil {
			return err
		}
		if last {
			return form.Flush()
		}
		if n > 0 {
			wait = quickestPoll
		}
		if err := pause(ctx, wait, ended); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, wait time.Duration, ended <-chan struct{}) error {
	select {
	case <-ctx.Done():
	case <-ended:
	case <-time.After(wait):
	}
	return ctx.Err()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
