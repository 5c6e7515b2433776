package notify

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"harness/schema"
	"harness/status"
)

const outboxVersion = 1

// outbox is the file that carries alerts over to the next controller.
type outbox struct {
	Version int               `json:"version"`
	Queues  map[string]*queue `json:"notifiers"`
}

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
		return none, schema.ErrNewer
	}
	if err == nil && !box.whole() {
		err = errors.New("it is incomplete")
	}
	if err != nil {
		aside, asideErr := status.SetAside(path)
		if asideErr != nil {
			return none, errors.Join(err, asideErr)
		}
		return none, fmt.Errorf("set aside as %s: %w", aside, err)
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
