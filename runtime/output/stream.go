package output

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// LineCap is the longest line that a stream keeps.
const LineCap = 16 << 20

// StreamState is what a Stream carries over a handover.
type StreamState struct {
	// Line is the unfinished line, not yet masked.
	Line []byte `json:"line,omitempty"`
	// Dropped counts the bytes of an unfinished line that has passed the cap.
	Dropped int64 `json:"dropped,omitempty"`
	InKey   bool  `json:"in_key,omitempty"`
	// Cut is set while the line's beginning is one that a crash may have lost.
	Cut bool `json:"cut,omitempty"`
}

// Stream writes a structured run's stdout, masked and in whole lines, to its
// stream file, or without one to the durable log. It is not safe for concurrent use.
type Stream struct {
	masking
	// Echo, if set, is given what goes to the file.
	Echo func([]byte)

	file  *file
	state StreamState
}

// OpenStream opens the destination of a run's stdout. After a crash, give it a state with only Cut set.
func (l *Logs) OpenStream(c Config, state StreamState) *Stream {
	s := &Stream{masking: l.startMasking(c.Secrets), state: state}
	if c.Stream != "" {
		s.file = l.acquire(c.Stream, streamFile)
	} else if c.Log != "" {
		s.file = l.acquire(c.Log, durableLog)
	}
	return s
}

// marker is the JSON line that stands for output that a stream does not hold.
func marker(reason string, size int64) []byte {
	return fmt.Appendf(nil, `{"type":"harness_marker","reason":%q,"bytes":%d}`+"\n", reason, size)
}

// Write takes the next bytes of stdout. It does not keep p.
func (s *Stream) Write(p []byte) {
	for len(p) > 0 {
		// Whole lines go out from where they are, never more than the cap at once.
		if s.unfinished() || s.state.Cut {
			n := bytes.IndexByte(p, '\n')
			if n < 0 {
				s.hold(p)
				return
			}
			s.hold(p[:n])
			s.endLine()
			p = p[n+1:]
			continue
		}
		window := p[:min(len(p), LineCap)]
		if n := bytes.LastIndexByte(window, '\n') + 1; n > 0 {
			window = window[:n]
			s.write(s.Masker().maskLines(window, &s.state.InKey))
		} else {
			s.hold(window)
		}
		p = p[len(window):]
	}
}

func (s *Stream) unfinished() bool { return len(s.state.Line) > 0 || s.state.Dropped > 0 }

func (s *Stream) hold(p []byte) {
	st := &s.state
	size := len(st.Line) + len(p)
	if st.Dropped > 0 || size > LineCap {
		st.Dropped, st.Line = st.Dropped+int64(size), nil
		return
	}
	if size >= cap(st.Line) {
		// Doubling copies a long line far less often than append would.
		st.Line = append(make([]byte, 0, min(2*size, LineCap)+1), st.Line...)
	}
	st.Line = append(st.Line, p...)
}

func (s *Stream) endLine() {
	st := &s.state
	switch {
	case st.Dropped > 0:
		s.write(marker("line_too_long", st.Dropped))
	case st.Cut && !isObject(st.Line):
		s.write(marker("line_cut", int64(len(st.Line))))
	default:
		s.write(s.Masker().maskLines(append(st.Line, '\n'), &st.InKey))
	}
	*st = StreamState{InKey: st.InKey}
}

func isObject(line []byte) bool { return bytes.HasPrefix(line, []byte("{")) && json.Valid(line) }

func (s *Stream) write(p []byte) {
	if s.file != nil {
		s.file.write(nil, p)
	}
	if s.Echo != nil {
		s.Echo(p)
	}
}

// Park closes the file and returns the state from which OpenStream goes on.
func (s *Stream) Park() StreamState {
	if s.file != nil {
		s.logs.release(s.file)
		s.file = nil
	}
	s.stopMasking()
	return s.state
}

// Close ends the last line and closes the file.
func (s *Stream) Close() {
	if s.unfinished() {
		s.endLine()
	}
	s.Park()
}
