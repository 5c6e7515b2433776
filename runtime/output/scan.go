package output

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode"
	"unicode/utf8"
)

// Kind says what a Token is.
type Kind uint8

// The kinds of token.
const (
	// Nothing stands for bytes that were dropped, or kept for the next read.
	Nothing Kind = iota
	// Text is valid UTF-8 with no control character in it.
	Text
	// Control is one C0 character.
	Control
	// CSI is a control sequence, from "ESC [" to its final byte.
	CSI
	// OSC is an operating system command, with its terminator.
	OSC
	// Escape is any other short escape sequence.
	Escape
)

const (
	esc = 0x1b
	bel = 0x07
	can = 0x18
	sub = 0x1a
	del = 0x7f

	maxSequence = 256
	// maxString leaves room for a clipboard transfer.
	maxString = 256 << 10

	replacement = "\uFFFD"
)

// Token is one whole unit of terminal output. Bytes is valid until the next call of the Scanner.
type Token struct {
	Kind  Kind
	Bytes []byte
}

// Is reports whether the token is the control character c.
func (t Token) Is(c byte) bool { return t.Kind == Control && t.Bytes[0] == c }

// Final is the byte that names a sequence.
func (t Token) Final() byte { return t.Bytes[len(t.Bytes)-1] }

// Body is what stands between a CSI's introducer and its final byte.
func (t Token) Body() []byte { return t.Bytes[2 : len(t.Bytes)-1] }

// Params appends a CSI's numeric parameters to dst. An empty one is 0.
func (t Token) Params(dst []int) []int {
	n := 0
	for _, c := range t.Body() {
		switch {
		case c >= '0' && c <= '9':
			n = min(n*10+int(c-'0'), 1<<16)
		case c == ';' || c == ':':
			dst, n = append(dst, n), 0
		}
	}
	return append(dst, n)
}

// Param is a CSI's first parameter.
func (t Token) Param() int {
	var room [4]int
	return t.Params(room[:0])[0]
}

// Scanner cuts terminal output into tokens, the same ones however it is split into reads.
// Device control strings and their kin are dropped. The zero value is ready to use.
type Scanner struct {
	// Partial is the start of a sequence or character that the last read cut off.
	Partial []byte
}

// Next returns the token at the start of p, which must not be empty, and what follows it.
func (s *Scanner) Next(p []byte) (Token, []byte) {
	if len(s.Partial) > 0 {
		return s.resume(p)
	}
	kind, n := classify(p, 0)
	switch {
	case n < 0:
		s.Partial = append(s.Partial, p...)
		return Token{}, nil
	case kind == invalid:
		return Token{Text, []byte(replacement)}, p[n:]
	}
	return Token{kind, p[:n]}, p[n:]
}

func (s *Scanner) resume(p []byte) (Token, []byte) {
	had := len(s.Partial)
	s.Partial = append(s.Partial, p[:min(len(p), maxSequence)]...)
	joined := s.Partial
	kind, n := classify(joined, had-1)
	if n < 0 {
		return Token{}, p[len(joined)-had:]
	}
	s.Partial = nil
	if kind == invalid {
		return Token{Text, []byte(replacement)}, p[n-had:]
	}
	if n < had {
		// A string was ended by an ESC that came in the earlier read.
		s.Partial = []byte{esc}
		return Token{kind, joined[:n]}, p
	}
	return Token{kind, joined[:n]}, p[n-had:]
}

// invalid is how classify reports bytes that are not UTF-8.
const invalid = Escape + 1

// classify measures the token at the start of p; n is -1 if p ends inside it.
// The first seen bytes are known not to end a string.
func classify(p []byte, seen int) (kind Kind, n int) {
	switch c := p[0]; {
	case c == esc:
		return sequence(p, seen)
	case c < ' ':
		return Control, 1
	case c == del:
		return Nothing, 1
	}
	if n := textLen(p); n > 0 {
		return Text, n
	}
	if !utf8.FullRune(p) {
		return Nothing, -1
	}
	if r, size := utf8.DecodeRune(p); r != utf8.RuneError {
		return Nothing, size // a C1 control
	}
	for n = 1; n < len(p) && !utf8.FullRune(p[:n+1]); {
		n++
	}
	return invalid, n
}

// textLen measures the printable text at the start of p, eight ASCII bytes at a time.
func textLen(p []byte) int {
	i := 0
	for i < len(p) {
		if i+8 <= len(p) {
			n := asciiLen(binary.LittleEndian.Uint64(p[i:]))
			i += n
			if n == 8 {
				continue
			}
		}
		c := p[i]
		if c < ' ' || c == del {
			break
		}
		if c < utf8.RuneSelf {
			i++
			continue
		}
		r, size := utf8.DecodeRune(p[i:])
		if size == 1 || r <= 0x9f {
			break
		}
		i += size
	}
	return i
}

// asciiLen counts the printable ASCII characters that eight little-endian bytes start with.
func asciiLen(w uint64) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	return bits.TrailingZeros64((w|(w+ones)|(w-ones*' '))&highs) / 8
}

// colourLen measures the whole SGR sequence that p starts with, if it does.
func colourLen(p []byte) int {
	if len(p) < 3 || p[1] != '[' {
		return 0
	}
	for i, c := range p[2:min(len(p), maxSequence)] {
		if c == 'm' {
			return i + 3
		}
		if c < '0' || c > ';' {
			break
		}
	}
	return 0
}

// sequence measures an escape sequence. A malformed one ends before the byte that breaks it.
func sequence(p []byte, seen int) (Kind, int) {
	if len(p) < 2 {
		return Nothing, -1
	}
	kind := Escape
	i := 1
	firstFinal := byte('0')
	switch p[1] {
	case '[':
		kind, i, firstFinal = CSI, 2, '@'
	case ']':
		return controlString(OSC, p, seen)
	case 'P', 'X', '^', '_', 'k':
		return controlString(Nothing, p, seen)
	}
	for ; i < len(p); i++ {
		c := p[i]
		if c < ' ' || c >= del || i == maxSequence {
			return Nothing, i
		}
		if c >= firstFinal {
			return kind, i + 1
		}
	}
	return Nothing, -1
}

// controlString also ends at a newline, so that a stray introducer cannot swallow the log.
func controlString(kind Kind, p []byte, seen int) (Kind, int) {
	for i := max(2, seen); i < len(p); i++ {
		switch c := p[i]; {
		case c == bel:
			return kind, i + 1
		case c == esc && i+1 == len(p):
			return Nothing, -1
		case c == esc && p[i+1] == '\\':
			return kind, i + 2
		case c == esc, c == '\n', c == can, c == sub, i == maxString:
			return Nothing, i
		}
	}
	return Nothing, -1
}

// Strip appends p to dst without its escape sequences, the characters that reorder text, and its
// control characters other than tabs and newlines.
func Strip(dst, p []byte) []byte { return new(Scanner).Strip(dst, p) }

// Strip is the function Strip, for text that comes in pieces.
func (s *Scanner) Strip(dst, p []byte) []byte {
	for len(p) > 0 {
		var t Token
		t, p = s.Next(p)
		if t.Kind == Text || t.Is('\n') || t.Is('\t') {
			dst = AppendWithoutBidi(dst, t.Bytes)
		}
	}
	return dst
}

// AppendWithoutBidi appends text to dst without U+202E and the other characters that reorder the text around them.
func AppendWithoutBidi(dst, text []byte) []byte {
	// In UTF-8 each of them starts with one of these bytes.
	if bytes.IndexByte(text, 0xe2) < 0 && bytes.IndexByte(text, 0xd8) < 0 {
		return append(dst, text...)
	}
	for _, r := range string(text) {
		if r < utf8.RuneSelf || !unicode.Is(unicode.Bidi_Control, r) {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// Printable makes s one line that is safe to show on a terminal.
func Printable(s string) string {
	return string(bytes.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || r == '\u2028' || r == '\u2029' {
			return ' '
		}
		return r
	}, Strip(nil, []byte(s))))
}
