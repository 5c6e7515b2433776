package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

const outboxVersion = 1

// outbox is the file that carries alerts over to the next controller.
type outbox struct {
	Version int               `json:"version"`
	Queues  map[string]*queue `json:"notifiers"`
}

var errNewerOutbox = errors.New("it was written by a newer release")

// readOutbox always returns queues to go on with. A damaged file is set aside.
func readOutbox(path string) (map[string]*queue, error) {
	none := map[string]*queue{}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	}
	box := outbox{Queues: map[string]*queue{}}
	if err == nil {
		err = json.Unmarshal(data, &box)
	}
	if box.Version > outboxVersion {
		return none, errNewerOutbox
	}
	if err == nil && !box.whole() {
		err = errors.New("it is incomplete")
	}
	if err != nil {
		aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405Z")
		return none, errors.Join(fmt.Errorf("set aside as %s: %w", aside, err), os.Rename(path, aside))
	}
	return box.Queues, nil
}

func (box *outbox) whole() bool {
	for _, q := range box.Queues {
		if q == nil {
			return false
		}
		for _, e := range q.Entries {
			if e == nil || e.Count < 0 {
				return false
			}
		}
	}
	return box.Version == outboxVersion && box.Queues != nil
}
