package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"harness/cmd/harness/internal/text"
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

// logOptions are the flags of `harness logs`.
type logOptions struct {
	// lines is how many to start with, or -1 for all.
	lines int
	// since is zero for any time.
	since                   time.Time
	raw, follow, timestamps bool
}

// logView prints the files of one harness.
type logView struct {
	*app
	logOptions
	name string
	out  *text.Printer
	// at is the time of the lines that are being written to out, and zero between files.
	at time.Time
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
		return v.printFile(ctx, log, newPlainForm(v.out), ended)
	}
	stream := v.places.State.Run(v.name, id, status.StreamFile)
	if v.raw {
		if err := v.printRaw(ctx, stream, ended); err != nil || !withLog {
			return err
		}
		return v.printRaw(ctx, log, nil)
	}
	if err := v.printFile(ctx, stream, readableForm(v.out), ended); err != nil || !withLog {
		return err
	}
	if info, err := os.Stat(log); err == nil && info.Size() > 0 {
		v.header("stderr")
	}
	return v.printFile(ctx, log, newPlainForm(v.out), nil)
}

func (v *logView) printFile(ctx context.Context, path string, form logForm, ended <-chan struct{}) error {
	r, err := v.tail(path, output.Last(v.lines))
	if err != nil {
		return err
	}
	return v.copyLog(ctx, form, r, ended)
}

func (v *logView) printRaw(ctx context.Context, path string, ended <-chan struct{}) error {
	// Room is left for the headers and for each line's note.
	lines, room := v.lines, int64(rawTailMax-rawLineMax)
	r, err := v.tail(path, func(size int64) bool {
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
	return v.copyLog(ctx, rawForm(v.out), r, ended)
}

func (v *logView) tail(path string, keep func(size int64) bool) (*output.Reader, error) {
	r, err := output.TailWhile(path, v.since, keep)
	if err == nil && r.Untimed {
		v.errs.Printf("%s has lines that were stored without a time, which --since leaves out\n", v.places.Short(path))
	}
	return r, err
}

// copyLog shows what r has now or, with ended, all that it gets until that closes. It closes r.
func (v *logView) copyLog(ctx context.Context, form logForm, r *output.Reader, ended <-chan struct{}) error {
	defer r.Close()
	defer func() { v.at = time.Time{} }()
	buf := make([]byte, 128<<10)
	copyAll := func() (int64, error) { return io.CopyBuffer(form, r, buf) }
	if v.timestamps || !v.since.IsZero() {
		timed := r.Timed(v.since)
		copyAll = func() (int64, error) { return v.copyTimed(form, timed) }
	}
	for wait := quickestPoll; ; wait = min(2*wait, slowestPoll) {
		last := ended == nil || isClosed(ended)
		n, err := copyAll()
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

// copyTimed is io.Copy that keeps v.at up to date.
func (v *logView) copyTimed(form logForm, r *output.TimedReader) (copied int64, err error) {
	for {
		piece, err := r.Next()
		if errors.Is(err, io.EOF) {
			return copied, nil
		}
		if err == nil {
			v.at = piece.At
			_, err = form.Write(piece.Text)
		}
		if err != nil {
			return copied, err
		}
		copied += int64(len(piece.Text))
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
