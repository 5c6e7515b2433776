package terminal

import (
	"encoding/json"

	"harness/runtime/output"
)

// parkVersion rises only for a change that an older reader would get wrong; fields may be added freely.
const parkVersion = 1

// parked is what one controller leaves for the next.
type parked struct {
	Version int                `json:"version"`
	Partial []byte             `json:"partial,omitempty"`
	Lines   output.LinesState  `json:"lines,omitzero"`
	Stream  output.StreamState `json:"stream,omitzero"`
	Tail    []byte             `json:"tail,omitempty"`
	Modes   modes              `json:"modes,omitzero"`
	Lost    bool               `json:"lost,omitempty"`
	// Screen is output that draws the screen, and Logged says which of its lines the logs have.
	Screen []byte         `json:"screen,omitempty"`
	Logged map[string]int `json:"logged,omitempty"`
	Carry  string         `json:"carry,omitempty"`
}

// Park closes the files, drops the viewers, who come back by themselves, and
// returns the state from which the next controller's Open goes on.
func (h *Hub) Park() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.finish() {
		return nil
	}
	h.parked = true
	state := parked{
		Version: parkVersion,
		Partial: h.scanner.Partial,
		Lines:   h.lines.Park(),
		Tail:    h.tail,
		Modes:   h.modes,
		Lost:    h.lost,
	}
	if h.stream != nil {
		state.Stream = h.stream.Park()
	}
	if h.screen != nil {
		state.Screen = h.screen.paint(nil, h.screen.size, modes{})
		state.Logged, state.Carry = h.journal.logged(), h.journal.carry
	}
	for _, v := range h.viewers {
		v.drop()
	}
	// Bytes, numbers and strings always encode.
	data, _ := json.Marshal(state)
	return data
}

// unpark reports false for a state that cannot be read, which is handled like a crash.
func unpark(data []byte) (state parked, ok bool) {
	if len(data) == 0 {
		return parked{}, true
	}
	if json.Unmarshal(data, &state) != nil || state.Version != parkVersion {
		return parked{}, false
	}
	return state, true
}

func (h *Hub) restore(state parked) {
	h.scanner.Partial, h.tail, h.lost = state.Partial, state.Tail, h.lost || state.Lost
	if state.Screen != nil && h.master != nil {
		h.screen = newScreen(h.currentSize(), &h.modes)
		var scanner output.Scanner
		for p := state.Screen; len(p) > 0; {
			var t output.Token
			t, p = scanner.Next(p)
			h.modes.put(t)
			h.screen.put(t)
		}
		h.journal = newJournal(h.screen, h.lines)
		h.journal.restore(state.Logged, state.Carry)
	}
	h.modes = state.Modes
	h.flush()
}
