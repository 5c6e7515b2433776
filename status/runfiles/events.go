// Package runfiles writes, finds and removes the files of runs.
//
// An event is written once. The goroutine that received it calls Stage, which
// syncs it under a random name in the job's directory. The run's record, which
// holds that name, is then committed, and Place renames the file to ID.event.json.
// Place can be repeated, so after a crash the record alone says what is left to do.
package runfiles

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"harness/schema/event"
	"harness/status"
)

// stagedPrefix begins the name of a file that belongs to no run yet.
const stagedPrefix = ".new-"

// Files is the run files of one state directory. It is safe for concurrent use.
type Files struct {
	dir status.Dir

	mu sync.Mutex
	// pending holds the runs whose event file has yet to be placed.
	pending map[status.RunRef]*placement
	// needed counts, for each run, the pending placements that read its files.
	needed map[status.RunRef]int
}

type placement struct {
	record *status.Record
	// mu is held while the file is being placed, and guards done.
	mu   sync.Mutex
	done bool
}

// New returns the run files of dir.
func New(dir status.Dir) *Files {
	return &Files{dir: dir, pending: map[status.RunRef]*placement{}, needed: map[status.RunRef]int{}}
}

// Stage writes content durably into a job's directory, and returns the new file's name.
func (f *Files) Stage(job string, content io.WriterTo) (name string, err error) {
	dir := f.dir.Job(job)
	var file *os.File
	err = status.InDir(dir, func() (err error) {
		file, err = os.CreateTemp(dir, stagedPrefix)
		return err
	})
	if err != nil {
		return "", err
	}
	_, err = content.WriteTo(file)
	if err := errors.Join(err, file.Sync(), file.Close(), status.Sync(dir)); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return filepath.Base(file.Name()), nil
}

// Discard removes a staged file that no record names. If that fails, the next controller removes it.
func (f *Files) Discard(job, staged string) { _ = os.Remove(f.stagedPath(job, staged)) }

func (f *Files) stagedPath(job, staged string) string { return filepath.Join(f.dir.Job(job), staged) }

func (f *Files) path(run status.RunRef, file status.RunFile) string {
	return f.dir.Run(run.Harness, run.ID, file)
}

// Expect notes that a committed record has no event file yet. It does no I/O.
func (f *Files) Expect(r *status.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending[r.Ref()] = &placement{record: r}
	if earlier, ok := r.EarlierRun(); ok {
		f.needed[earlier]++
	}
}

// IsPending reports whether a run is expected and not yet placed. It does no I/O.
func (f *Files) IsPending(run status.RunRef) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pending[run] != nil
}

// InUse reports whether a pending placement reads or writes the files of a run. It does no I/O.
func (f *Files) InUse(run status.RunRef) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pending[run] != nil || f.needed[run] > 0
}

// Pending lists the runs that are expected and not yet placed.
func (f *Files) Pending() []status.RunRef {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.pending))
}

// Place gives an expected run its event file, and does nothing for any other run.
// If what the file is made from has been deleted, the run is left without one.
func (f *Files) Place(run status.RunRef) error {
	f.mu.Lock()
	p := f.pending[run]
	f.mu.Unlock()
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done {
		return nil
	}
	if err := f.place(p.record); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	p.done = true

	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.pending, run)
	if earlier, ok := p.record.EarlierRun(); ok {
		f.needed[earlier]--
		if f.needed[earlier] == 0 {
			delete(f.needed, earlier)
		}
	}
	return nil
}

func (f *Files) place(r *status.Record) error {
	earlier, ok := r.EarlierRun()
	switch {
	case !ok && r.StagedEvent == "":
		return nil
	case !ok:
		// The rename needs no sync: until it is durable, the staged name is.
		return os.Rename(f.stagedPath(r.Harness, r.StagedEvent), f.path(r.Ref(), status.EventFile))
	case r.RetryOf != 0:
		return f.placeRetry(r, earlier)
	}
	output := f.path(earlier, status.StreamFile)
	if _, err := os.Stat(output); err != nil {
		output = f.path(earlier, status.LogFile)
	}
	e := f.Follow(*r.Follows, r.QueuedAt)
	e.EventID = r.EventID
	return f.placeChained(r.Ref(), e, output)
}

// placeRetry copies the event of the run that r repeats.
func (f *Files) placeRetry(r *status.Record, earlier status.RunRef) error {
	if err := f.Place(earlier); err != nil {
		return err
	}
	if r.Trigger != status.ByRun {
		return f.copy(f.path(earlier, status.EventFile), r.Ref(), status.EventFile)
	}
	e, err := f.ReadEvent(earlier)
	if err != nil || e.Run == nil {
		// The run itself reports an event that cannot be read.
		return f.copy(f.path(earlier, status.EventFile), r.Ref(), status.EventFile)
	}
	return f.placeChained(r.Ref(), e, f.path(earlier, status.InputFile))
}

// placeChained gives a chained run its own copy of the earlier run's output, and then the event that names it.
func (f *Files) placeChained(run status.RunRef, e *event.Envelope, output string) error {
	// A run that never started has no output.
	if err := f.copy(output, run, status.InputFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	e.Run.Output = f.path(run, status.InputFile)
	return f.Write(run, status.EventFile, e)
}

// copy makes no hard link, because a run may write to its files, and jobs may be on different file systems.
func (f *Files) copy(from string, run status.RunRef, file status.RunFile) error {
	// A run may have left anything at the path, and opening a FIFO would wait for ever.
	if info, err := os.Stat(from); err == nil && (!info.Mode().IsRegular() || info.Mode().Perm()&0o400 == 0) {
		return fs.ErrNotExist
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return f.Write(run, file, source)
}

// Write replaces one file of a run, atomically and durably.
func (f *Files) Write(run status.RunRef, file status.RunFile, content io.WriterTo) error {
	staged, err := f.Stage(run.Harness, content)
	if err != nil {
		return err
	}
	if err := os.Rename(f.stagedPath(run.Harness, staged), f.path(run, file)); err != nil {
		f.Discard(run.Harness, staged)
		return err
	}
	return status.Sync(f.dir.Job(run.Harness))
}

// ReadEvent reads the event of a run.
func (f *Files) ReadEvent(run status.RunRef) (*event.Envelope, error) {
	opened, size, err := f.Open(run, status.EventFile)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	data := make([]byte, size)
	if _, err := io.ReadFull(opened, data); err != nil {
		return nil, err
	}
	return event.Read(data)
}
