package reconcile

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"harness/schema/event"
	"harness/status"
	"harness/status/spool"
)

// staged is an event file that has no run id yet. A small one is in data, bound
// for the spool, and a large one is already on disk at path.
type staged struct {
	data []byte
	path string
}

var errTooLarge = errors.New("too large for the spool")

// smallBuffer refuses to grow past what the spool takes.
type smallBuffer struct{ data bytes.Buffer }

func (b *smallBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > spool.MaxEvent {
		return 0, errTooLarge
	}
	return b.data.Write(p)
}

func (c *Controller) stage(e *event.Envelope) (*staged, error) {
	var small smallBuffer
	if _, err := e.WriteTo(&small); err == nil {
		return &staged{data: small.data.Bytes()}, nil
	}
	var f *os.File
	err := status.InDir(c.opts.Dir.Incoming(), func() (err error) {
		f, err = os.CreateTemp(c.opts.Dir.Incoming(), "")
		return err
	})
	if err == nil {
		_, err = e.WriteTo(f)
		if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
			removeFiles(c.log, f.Name())
		}
	}
	if err != nil {
		return nil, Refuse(ErrUnavailable, "nothing was queued, because the event could not be stored: %v", err)
	}
	return &staged{path: f.Name()}, nil
}

// discard removes what no run has claimed of an event, which may be nil.
func (c *Controller) discard(s *staged) {
	if s != nil && s.path != "" {
		removeFiles(c.log, s.path)
	}
}

func spooled(r *status.Record) spool.Run { return spool.Run{Harness: r.Harness, ID: r.RunID} }

// claim gives a run its event, as part of the turn's transaction.
func (c *Controller) claim(t *turn, s *staged, r *status.Record) {
	if s.path == "" {
		c.spool.Append(spooled(r), r.EventID, s.data)
	} else {
		c.place(t, os.Rename, s.path, r, status.EventFile)
	}
}

// place gives a run a file by move, which is os.Rename or link, as part of the turn's transaction.
func (c *Controller) place(t *turn, move func(from, to string) error, from string, r *status.Record, file status.RunFile) {
	to := c.opts.Dir.Run(r.Harness, r.RunID, file)
	t.durable().Fail(status.InDir(filepath.Dir(to), func() error { return move(from, to) }))
	t.placed = append(t.placed, to)
}

// placeEarly lets whoever is told of a run find its event file, except in a burst.
func (c *Controller) placeEarly(run spool.Run) {
	if c.spool.Trickling() {
		_ = c.spool.Place(run) // the spool tries again by itself
	}
}

// awaitEventFile waits out a full disk, since to fail the run would lose an event that was accepted.
func (c *Controller) awaitEventFile(ctx context.Context, r *status.Record) error {
	for first := true; ; first = false {
		err := c.spool.Place(spooled(r))
		if err == nil {
			return nil
		}
		if first {
			c.log.Error(err, "a run waits until its event file can be written", "harness", r.Harness, "run", r.RunID)
		}
		select {
		case <-time.After(storageRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// link makes to a durable copy of from that takes no room and outlives its pruning. A
// from that someone has deleted is the concern of the run that looks for it.
func link(from, to string) error {
	if err := status.Sync(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Link(from, to)
}

// copyEvent gives a retry the event of the run that it repeats.
func (c *Controller) copyEvent(t *turn, r *status.Record) {
	if r.EventID == "" {
		return
	}
	t.durable().Fail(c.spool.Place(spool.Run{Harness: r.Harness, ID: r.RetryOf}))
	from := c.opts.Dir.Run(r.Harness, r.RetryOf, status.EventFile)
	if r.Trigger != status.ByRun {
		c.place(t, link, from, r, status.EventFile)
		return
	}
	// This event names a file, which is pruned with the run that it was made for.
	data, err := os.ReadFile(from)
	if err != nil {
		return
	}
	if e, err := event.Read(data); err == nil && e.Run != nil {
		c.placeRunEvent(t, e, e.Run.Output, r)
	}
}

// placeRunEvent gives a chained run its event and its copy of the earlier run's output.
func (c *Controller) placeRunEvent(t *turn, e *event.Envelope, output string, r *status.Record) {
	e.Run.Output = c.opts.Dir.Run(r.Harness, r.RunID, status.InputFile)
	s, err := c.stage(e)
	if t.durable().Fail(err); err == nil {
		c.claim(t, s, r)
		c.place(t, link, output, r, status.InputFile)
	}
}
