package runfiles

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"harness/schema/event"
	"harness/schema/result"
	"harness/status"
)

// Open opens one file of a run for reading. A run may have left anything at the path, so it takes only a regular file.
func (f *Files) Open(run status.RunRef, file status.RunFile) (opened *os.File, size int64, err error) {
	opened, err = os.OpenFile(f.path(run, file), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := opened.Stat()
	if err != nil || !info.Mode().IsRegular() {
		opened.Close()
		return nil, 0, fmt.Errorf("%s is not a regular file", opened.Name())
	}
	return opened, info.Size(), nil
}

func readJSON[T any](f *Files, run status.RunRef, file status.RunFile) (value T, err error) {
	opened, _, err := f.Open(run, file)
	if err != nil {
		return value, err
	}
	defer opened.Close()
	if err := json.NewDecoder(opened).Decode(&value); err != nil {
		return value, fmt.Errorf("%s: %w", opened.Name(), err)
	}
	return value, nil
}

// Result returns what a run said. It is empty for a run that has not started, or whose output is pruned.
func (f *Files) Result(run status.RunRef) (result.Result, error) {
	said, err := readJSON[result.Result](f, run, status.AnswerFile)
	if !errors.Is(err, fs.ErrNotExist) {
		return said, err
	}
	log, size, err := f.Open(run, status.LogFile)
	if errors.Is(err, fs.ErrNotExist) {
		return said, nil
	} else if err != nil {
		return said, err
	}
	defer log.Close()
	said.IsOutput = true
	said.Answer, err = result.EndOfOutput(log, size)
	return said, err
}

// Changes returns what a run changed, or nil if that was not kept, as for a run outside a worktree.
func (f *Files) Changes(run status.RunRef) (*result.Changes, error) {
	changes, err := readJSON[*result.Changes](f, run, status.ChangesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return changes, err
}

// Follow returns the event by which a run follows, or replies to, an earlier one. It has that run's answer,
// and the typed values of its event. What cannot be read of those is left out.
func (f *Files) Follow(earlier event.Run, at time.Time) *event.Envelope {
	run := status.RunRef{Harness: earlier.Harness, ID: earlier.RunID}
	said, _ := f.Result(run)
	earlier.Answer = said.Answer
	e := event.NewRun(earlier, at)
	if cause, err := f.ReadEvent(run); err == nil {
		e.Typed = cause.Typed
	}
	return e
}
