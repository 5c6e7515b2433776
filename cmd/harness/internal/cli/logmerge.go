package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"harness/runtime/output"
	"harness/status"
	"harness/status/store"
)

const (
	// writeLag is how long after its time a line may reach its file. A follower holds newer lines back, to keep their order.
	writeLag = 20 * time.Millisecond
	// endPoll is how often a follower asks which runs have ended, to close their files.
	endPoll = 5 * time.Second
)

// logFeed gives the lines of one file in order.
type logFeed struct {
	harness string
	// run is set for a run's stream.
	run    int64
	reader *output.TimedReader
	form   logForm
	cutter output.LineCutter
	// at is the time of the piece that is going through form and cutter, which add its lines to ready.
	at    time.Time
	ready []logLine
	// last is set once the file will get nothing more.
	last bool
}

// fill reads until a line is ready, or the file has no more for now.
func (f *logFeed) fill() error {
	for len(f.ready) == 0 {
		piece, err := f.reader.Next()
		switch {
		case errors.Is(err, io.EOF) && f.last:
			return errors.Join(f.form.Flush(), f.cutter.Flush())
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		f.at = piece.At
		if _, err := f.form.Write(piece.Text); err != nil {
			return err
		}
	}
	return nil
}

// logMerge shows the logs of several harnesses as one, in the order of their lines' times.
type logMerge struct {
	logOptions
	views []*logView
	feeds []*logFeed
	// seen holds the runs whose streams have been opened or passed over.
	seen map[status.RunRef]bool
}

func (a *app) printMerged(ctx context.Context, names []string, o logOptions) error {
	m := &logMerge{logOptions: o, seen: map[status.RunRef]bool{}}
	defer func() {
		for _, f := range m.feeds {
			f.reader.Close()
		}
	}()
	out := a.newLinePrinter(o)
	for _, name := range names {
		out.nameWidth = max(out.nameWidth, len(name))
		if err := m.add(ctx, &logView{app: a, logOptions: o, name: name}); err != nil {
			return err
		}
	}
	if err := m.printLast(out); err != nil {
		return err
	}
	if o.follow {
		return m.printNew(ctx, a, out)
	}
	return out.finish("", 0)
}

// add opens a harness's durable log, and the streams that `harness logs NAME` would start with.
func (m *logMerge) add(ctx context.Context, v *logView) error {
	m.views = append(m.views, v)
	if v.isUnwritten() {
		if _, err := v.declaration(ctx); err != nil {
			return err
		}
	}
	durableForm := func(out io.Writer) logForm { return v.durableForm(ctx, out) }
	if err := m.open(v, 0, v.places.State.Log(v.name), durableForm); err != nil {
		return err
	}
	runs, err := v.runsWith(status.StreamFile)
	if err != nil {
		return err
	}
	for _, id := range runs {
		m.seen[status.RunRef{Harness: v.name, ID: id}] = true
	}
	for _, id := range v.firstRuns(runs) {
		if err := m.openStream(v, id); err != nil {
			return err
		}
	}
	v.lines = -1
	return nil
}

func (m *logMerge) openStream(v *logView, id int64) error {
	form := readableForm
	if m.raw {
		form = rawForm
	}
	return m.open(v, id, v.places.State.RunStream(v.name, id), form)
}

func (m *logMerge) open(v *logView, run int64, path string, form func(io.Writer) logForm) error {
	r, err := v.tail(path, output.Last(v.lines))
	if err != nil {
		return err
	}
	f := &logFeed{harness: v.name, run: run, reader: r.Timed(m.since), last: !m.follow}
	f.cutter = output.LineCutter{Max: output.LineCap, Line: func(line []byte, _ int64) error {
		f.ready = append(f.ready, logLine{Harness: f.harness, RunID: run, Time: f.at, Line: string(line)})
		return nil
	}}
	f.form = form(&f.cutter)
	m.feeds = append(m.feeds, f)
	return nil
}

// printLast prints what the files hold now. Each feed starts with its own last lines, and the last of them all are among those.
func (m *logMerge) printLast(out *linePrinter) error {
	if m.lines < 0 {
		return m.drain(out.print)
	}
	var last []logLine
	err := m.drain(func(line logLine) error {
		last = append(last, line)
		last = last[max(0, len(last)-m.lines):]
		return nil
	})
	for _, line := range last {
		if err == nil {
			err = out.print(line)
		}
	}
	return err
}

// drain hands on the lines that the files hold now, oldest first.
func (m *logMerge) drain(emit func(logLine) error) error {
	cutoff := time.Now().Add(-writeLag)
	for _, f := range m.feeds {
		if err := f.fill(); err != nil {
			return err
		}
	}
	for {
		var oldest *logFeed
		for _, f := range m.feeds {
			if len(f.ready) == 0 {
				continue
			}
			if oldest == nil || f.ready[0].Time.Before(oldest.ready[0].Time) {
				oldest = f
			}
		}
		if oldest == nil {
			return nil
		}
		// A time in the future comes from a clock that has been set back, and is not waited for.
		line := oldest.ready[0]
		if m.follow && line.Time.After(cutoff) && !line.Time.After(time.Now()) {
			return nil
		}
		oldest.ready = oldest.ready[1:]
		if err := errors.Join(emit(line), oldest.fill()); err != nil {
			return err
		}
	}
}

// printNew follows the files, and the stream of each run that starts.
func (m *logMerge) printNew(ctx context.Context, a *app, out *linePrinter) error {
	for askedAt := time.Now(); ; {
		if err := errors.Join(out.buf.Flush(), pause(ctx, slowestPoll, nil)); err != nil {
			return err
		}
		if time.Since(askedAt) > endPoll {
			askedAt = time.Now()
			m.markEnded(a)
		}
		if err := errors.Join(m.openNewRuns(), m.drain(out.print)); err != nil {
			return err
		}
		m.feeds = slices.DeleteFunc(m.feeds, func(f *logFeed) bool {
			done := f.last && len(f.ready) == 0
			if done {
				f.reader.Close()
			}
			return done
		})
	}
}

func (m *logMerge) openNewRuns() error {
	for _, v := range m.views {
		runs, err := v.runsWith(status.StreamFile)
		if err != nil {
			return err
		}
		for _, id := range runs {
			run := status.RunRef{Harness: v.name, ID: id}
			if m.seen[run] {
				continue
			}
			m.seen[run] = true
			if err := m.openStream(v, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *logMerge) markEnded(a *app) {
	runs, err := store.OpenReader(a.places.State)
	if err != nil {
		return // the files stay open until the store can be read
	}
	defer runs.Close()
	for _, f := range m.feeds {
		if f.run > 0 {
			record, err := runs.Run(f.harness, f.run)
			f.last = errors.Is(err, store.ErrNoRun) || err == nil && record.Finished()
		}
	}
}
