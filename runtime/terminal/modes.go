package terminal

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"harness/runtime/output"
)

// role is what a token means to the Hub.
type role uint8

const (
	// content is text and whatever stays within a line.
	content role = iota
	// setting may change a mode.
	setting
	// addressing reaches beyond the cursor's line.
	addressing
	query
	ignored
)

// The private modes that are known by name here.
const (
	originMode    = 6
	wrapMode      = 7
	cursorMode    = 25
	oldAltMode    = 47
	clearAltMode  = 1047
	savingAltMode = 1049
	syncMode      = 2026
)

const maxKeyFlags = 16

func isAltMode(mode int) bool {
	return mode == oldAltMode || mode == clearAltMode || mode == savingAltMode
}

// trackedMode lists the private modes that a viewer's terminal is told of, and is rid of again at the end:
// keys, origin, wrapping, the cursor, the mouse, focus, paste, synchronised output, graphemes and reports.
func trackedMode(mode int) bool {
	switch mode {
	case 1, 5, originMode, wrapMode, 9, cursorMode, 66, 69, 1000, 1001, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016,
		2004, syncMode, 2027, 2031, 2048:
		return true
	}
	return false
}

// marks returns a CSI's private prefix and its intermediate byte, each 0 when absent.
func marks(t output.Token) (prefix, intermediate byte) {
	if body := t.Body(); len(body) > 0 {
		if body[0] >= '<' {
			prefix = body[0]
		}
		if last := body[len(body)-1]; last < '0' {
			intermediate = last
		}
	}
	return prefix, intermediate
}

func classify(t output.Token) role {
	switch t.Kind {
	case output.Text:
		return content
	case output.Control:
		if t.Is(0) || t.Is(5) { // ENQ asks for an answerback message
			return ignored
		}
		return content
	case output.CSI:
		return classifyCSI(t)
	case output.OSC:
		if bytes.HasSuffix(bytes.TrimRight(t.Bytes, "\a\x1b\\"), []byte(";?")) {
			return query
		}
		return content
	case output.Escape:
		switch string(t.Bytes[1:]) {
		case "M", "D", "E", "8", "c":
			return addressing
		case "Z":
			return query
		}
		return setting
	default:
		return ignored
	}
}

func classifyCSI(t output.Token) role {
	prefix, intermediate := marks(t)
	switch final := t.Final(); {
	case final == 'm' && prefix == 0:
		return content
	case final == 'c', final == 'n' && prefix != '>', final == 'p' && intermediate == '$', final == 'x' && intermediate == 0,
		final == 'q' && prefix == '>', prefix == '?' && (final == 'u' || final == 'm' || final == 'S'):
		return query
	case final == 't':
		return query // the rest move and resize windows, which are not the process's
	case prefix == '?' && (final == 'h' || final == 'l'):
		if slices.ContainsFunc(t.Params(nil), isAltMode) {
			return addressing
		}
	case prefix != 0 || intermediate != 0:
	case final == 'J' && t.Param() == 0:
		return content
	case bytes.IndexByte([]byte("ABEFHJLMSTdefru"), final) >= 0:
		return addressing
	}
	return setting
}

// modes is the state that outlives any stretch of output. The zero value is a fresh terminal's.
type modes struct {
	// Flipped holds the private modes that are not as they start.
	Flipped map[int]bool `json:"flipped,omitempty"`
	Alt     bool         `json:"alt,omitempty"`
	Keypad  bool         `json:"keypad,omitempty"`
	Insert  bool         `json:"insert,omitempty"`
	Cursor  int          `json:"cursor,omitempty"`
	// OtherKeys is xterm's modifyOtherKeys. KeyFlags are the kitty keyboard stacks of the main and the alternate screen.
	OtherKeys int      `json:"other_keys,omitempty"`
	KeyFlags  [2][]int `json:"key_flags,omitzero"`
}

func startsOn(mode int) bool { return mode == wrapMode || mode == cursorMode }

func (m *modes) on(mode int) bool {
	if isAltMode(mode) {
		return m.Alt
	}
	return m.Flipped[mode] != startsOn(mode)
}

func (m *modes) set(mode int, on bool) {
	switch {
	case isAltMode(mode):
		m.Alt = on
	case !trackedMode(mode):
	case on == startsOn(mode):
		delete(m.Flipped, mode)
	case m.Flipped == nil:
		m.Flipped = map[int]bool{mode: true}
	default:
		m.Flipped[mode] = true
	}
}

func (m *modes) keyFlags() *[]int {
	if m.Alt {
		return &m.KeyFlags[1]
	}
	return &m.KeyFlags[0]
}

func (m *modes) put(t output.Token) {
	if t.Kind == output.Escape {
		switch string(t.Bytes[1:]) {
		case "=", ">":
			m.Keypad = t.Final() == '='
		case "c":
			*m = modes{}
		}
	}
	if t.Kind != output.CSI {
		return
	}
	var room [8]int
	params := t.Params(room[:0])
	prefix, intermediate := marks(t)
	switch final, flags := t.Final(), m.keyFlags(); {
	case final == 'h' || final == 'l':
		for _, mode := range params {
			if prefix == '?' {
				m.set(mode, final == 'h')
			} else if prefix == 0 && mode == 4 {
				m.Insert = final == 'h'
			}
		}
	case final == 'q' && intermediate == ' ':
		m.Cursor = params[0]
	case final == 'm' && prefix == '>' && params[0] == 4:
		m.OtherKeys = append(params, 0)[1]
	case final == 'u' && prefix == '>' && len(*flags) < maxKeyFlags:
		*flags = append(*flags, params[0])
	case final == 'u' && prefix == '<':
		*flags = (*flags)[:max(0, len(*flags)-max(1, params[0]))]
	case final == 'u' && prefix == '=':
		*flags = append((*flags)[:max(0, len(*flags)-1)], params[0])
	}
}

func (m *modes) clone() modes {
	c := *m
	c.Flipped = maps.Clone(m.Flipped)
	c.KeyFlags = [2][]int{slices.Clone(m.KeyFlags[0]), slices.Clone(m.KeyFlags[1])}
	return c
}

func setMode(dst []byte, format string, mode int, on bool) []byte {
	dst = fmt.Appendf(dst, format, mode)
	if on {
		return append(dst, 'h')
	}
	return append(dst, 'l')
}

// appendSwitch appends the sequence that switches to the main or the alternate screen, and updates m.
func (m *modes) appendSwitch(dst []byte, alt bool) []byte {
	if m.Alt == alt {
		return dst
	}
	if !alt {
		dst = m.appendKeyFlags(dst, nil)
	}
	m.Alt = alt
	return setMode(dst, "\x1b[?%d", savingAltMode, alt)
}

func (m *modes) appendKeyFlags(dst []byte, want []int) []byte {
	have := m.keyFlags()
	if slices.Equal(*have, want) {
		return dst
	}
	if len(*have) > 0 {
		dst = fmt.Appendf(dst, "\x1b[<%du", len(*have))
	}
	for _, flags := range want {
		dst = fmt.Appendf(dst, "\x1b[>%du", flags)
	}
	*have = slices.Clone(want)
	return dst
}

// appendChange appends what takes a terminal from m to want. Both are on the same screen.
func (m *modes) appendChange(dst []byte, want *modes) []byte {
	// Mouse modes replace each other, so those that end go first.
	for _, pair := range [][2]*modes{{m, want}, {want, m}} {
		for _, mode := range slices.Sorted(maps.Keys(pair[0].Flipped)) {
			if !pair[1].Flipped[mode] {
				dst = setMode(dst, "\x1b[?%d", mode, want.on(mode))
			}
		}
	}
	if m.Insert != want.Insert {
		dst = setMode(dst, "\x1b[%d", 4, want.Insert)
	}
	if m.Keypad && !want.Keypad {
		dst = append(dst, "\x1b>"...)
	} else if want.Keypad && !m.Keypad {
		dst = append(dst, "\x1b="...)
	}
	if m.Cursor != want.Cursor {
		dst = fmt.Appendf(dst, "\x1b[%d q", want.Cursor)
	}
	if m.OtherKeys != want.OtherKeys {
		dst = fmt.Appendf(dst, "\x1b[>4;%dm", want.OtherKeys)
	}
	return m.appendKeyFlags(dst, *want.keyFlags())
}
