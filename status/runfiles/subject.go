package runfiles

import (
	"errors"
	"io/fs"

	"harness/schema/event"
	"harness/status"
)

// Subject returns what a run's event is about. It is empty for a run that has no event file.
func (f *Files) Subject(run status.RunRef) (event.Subject, error) {
	opened, _, err := f.Open(run, status.EventFile)
	if errors.Is(err, fs.ErrNotExist) {
		return event.Subject{}, nil
	} else if err != nil {
		return event.Subject{}, err
	}
	defer opened.Close()
	return event.ReadSubject(opened)
}
