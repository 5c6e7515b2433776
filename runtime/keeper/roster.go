package keeper

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/go-logr/logr"
)

const (
	rosterVersion = 1
	slotSize      = 512
	// slotsAhead is how many slots the file grows by, so that a full disk seldom leaves a process without one.
	slotsAhead = 64
)

// roster is the file from which the next keeper learns what a killed one left
// running: a line of JSON for each process, padded to a slot. Slots are written
// in place, which a full disk allows, and never synced, because a loss of power
// ends the processes too. It owes nothing to the store, which may be damaged.
type roster struct {
	file *os.File
	log  logr.Logger
	self Identity
	// content is what the file should hold, from which it is written again if it is deleted.
	content []byte
	free    []int64
}

// rosterEntry is a line of the roster.
type rosterEntry struct {
	Version int      `json:"version"`
	Token   string   `json:"token"`
	Keeper  Identity `json:"keeper"`
	// Identity is zero until the fork has returned.
	Identity Identity      `json:"identity,omitzero"`
	Grace    time.Duration `json:"grace"`
}

// openRoster ends the processes that the file names, and then starts it afresh.
func openRoster(path string, log logr.Logger) (*roster, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	if err != nil {
		file.Close()
		return nil, err
	}
	var left []rosterEntry
	for line := range bytes.Lines(data) {
		var e rosterEntry
		// In a copy of a live daemon's state, the processes still have their keeper.
		if json.Unmarshal(line, &e) == nil && e.Version == rosterVersion && !e.Keeper.runs() {
			left = append(left, e)
		}
	}
	if len(left) > 0 {
		log.Info("the last daemon did not stop cleanly; ending what it left running",
			"processes", len(left), "level", "warn")
		if err := endLeftovers(left); err != nil {
			file.Close()
			return nil, err
		}
	}
	r := &roster{file: file, log: log, self: identify(os.Getpid())}
	r.grow(max(slotsAhead, (len(data)+slotSize-1)/slotSize))
	return r, nil
}

func blankSlot() []byte { return append(bytes.Repeat([]byte{' '}, slotSize-1), '\n') }

func (r *roster) grow(slots int) {
	end := int64(len(r.content))
	r.content = append(r.content, make([]byte, slots*slotSize)...)
	r.write(end, bytes.Repeat(blankSlot(), slots))
	for i := slots - 1; i >= 0; i-- {
		r.free = append(r.free, end+int64(i)*slotSize)
	}
}

// allocate returns the offset of a free slot.
func (r *roster) allocate() int64 {
	if len(r.free) == 0 {
		r.grow(slotsAhead)
	}
	slot := r.free[len(r.free)-1]
	r.free = r.free[:len(r.free)-1]
	return slot
}

func (r *roster) record(slot int64, e rosterEntry) {
	e.Version = rosterVersion
	e.Keeper = r.self
	data, _ := json.Marshal(e) // numbers and strings always encode
	line := blankSlot()
	copy(line[:slotSize-1], data)
	r.write(slot, line)
}

func (r *roster) remove(slot int64) {
	r.write(slot, blankSlot())
	r.free = append(r.free, slot)
}

func (r *roster) write(offset int64, data []byte) {
	copy(r.content[offset:], data)
	if _, err := r.file.WriteAt(data, offset); err != nil {
		r.log.Error(err, "cannot write the roster; if the keeper is killed, a process may be left running")
	}
}

// restore writes the file again if it has been deleted or replaced.
func (r *roster) restore() {
	if IsAt(r.file, r.file.Name()) {
		return
	}
	file, err := os.OpenFile(r.file.Name(), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		r.log.Error(err, "cannot make the roster again; if the keeper is killed, its processes may be left running")
		return
	}
	r.close()
	r.file = file
	r.write(0, r.content)
}

func (r *roster) close() { r.file.Close() }
