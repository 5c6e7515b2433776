package output

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maskLines masks whole lines that are meant to be JSON, and returns b itself if
// nothing is to hide. A JSON line changes only inside the strings that held a
// credential; any other line is masked as text.
func (m *Masker) maskLines(b []byte, inKey *bool) []byte {
	var out []byte
	copied := 0
	hits := m.hitsIn(b)
	for at := 0; at < len(b); {
		hit := at
		if !*inKey && !m.everyLiteral {
			hit = hits.next(at)
			if hit < 0 {
				break
			}
		}
		start := at + bytes.LastIndexByte(b[at:hit], '\n') + 1
		at = len(b)
		if n := bytes.IndexByte(b[hit:], '\n'); n >= 0 {
			at = hit + n + 1
		}
		if masked := m.maskLine(b[start:at], hit-start, inKey); masked != nil {
			out = append(append(out, b[copied:start]...), masked...)
			copied = at
		}
	}
	if out == nil {
		return b
	}
	return append(out, b[copied:]...)
}

// maskLine returns nil for a line that stays as it is. No needle starts before hit.
func (m *Masker) maskLine(line []byte, hit int, inKey *bool) []byte {
	var masked []byte
	if spans := m.findInLiterals(line, hit); len(spans) > 0 {
		masked = redact(nil, line, 0, spans)
		line = masked
	}
	// Validating is slow, so it is left until the answer matters.
	text := m.find(line, *inKey)
	*inKey = false
	if (len(text.spans) > 0 || text.inKey) && !json.Valid(line) {
		*inKey = text.inKey
		return redact(nil, line, 0, text.spans)
	}
	return masked
}

// findInLiterals searches the decoded form of each string that has a needle in it.
func (m *Masker) findInLiterals(line []byte, hit int) []span {
	var spans []span
	var decoded []byte
	isHeader := false
	hits := m.hitsIn(line)
	for at := 0; hit >= 0 || isHeader; {
		lit, ok := nextLiteral(line, at)
		if !ok {
			break
		}
		isValue := isHeader && string(bytes.Trim(line[at:lit.from-1], " \t[")) == ":"
		at, isHeader = lit.to+1, false
		if !isValue && (hit < 0 || hit >= lit.to) && !m.everyLiteral {
			continue
		}
		raw := line[lit.from:lit.to]
		text := raw
		if bytes.IndexByte(raw, '\\') >= 0 {
			decoded = unescape(decoded[:0], raw)
			text = decoded
		}
		inText := m.find(text, false).spans
		if isValue {
			if s, _ := credentials(text, 0); s.from < s.to {
				if len(inText) > 0 {
					s.from = min(s.from, inText[0].from)
				}
				inText = []span{{s.from, len(text)}}
			}
		}
		var walk literalWalk
		for _, s := range inText {
			spans = append(spans, span{lit.from + walk.to(raw, s.from), lit.from + walk.to(raw, s.to)})
		}
		isHeader = namesHeader(text)
		if hit < at && !m.everyLiteral && hit >= 0 {
			hit = hits.next(at)
		}
	}
	return spans
}

func namesHeader(key []byte) bool {
	for _, name := range headerNames() {
		if n := len(key) - len(name); n >= 0 && strings.EqualFold(string(key[n:]), name) {
			return true
		}
	}
	return false
}

// nextLiteral returns the content of the first string at or after i. One that is cut off ends with the line.
func nextLiteral(line []byte, i int) (span, bool) {
	if i >= len(line) {
		return span{}, false
	}
	n := bytes.IndexByte(line[i:], '"')
	if n < 0 {
		return span{}, false
	}
	from := i + n + 1
	for i = from; ; i++ {
		n = bytes.IndexByte(line[i:], '"')
		if n < 0 {
			return span{from, max(from, len(bytes.TrimRight(line, "\r\n")))}, true
		}
		i += n
		slashes := 0
		for line[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return span{from, i}, true
		}
	}
}

// unescape decodes a string's content. encoding/json cannot say which bytes a character came from.
func unescape(dst, raw []byte) []byte {
	for {
		n := bytes.IndexByte(raw, '\\')
		if n < 0 {
			return append(dst, raw...)
		}
		r, size := escaped(raw[n:])
		dst, raw = utf8.AppendRune(append(dst, raw[:n]...), r), raw[n+size:]
	}
}

// escaped decodes the escape at the start of raw. A malformed one is a backslash.
func escaped(raw []byte) (r rune, size int) {
	if len(raw) > 1 {
		if i := strings.IndexByte(`"\/bfnrt`, raw[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	r, ok := codeUnit(raw)
	if !ok {
		return '\\', 1
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	low, _ := codeUnit(raw[6:])
	r = utf16.DecodeRune(r, low)
	if r == utf8.RuneError {
		return r, 6
	}
	return r, 12
}

func codeUnit(raw []byte) (rune, bool) {
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(raw[2:6]), 16, 16)
	return rune(n), err == nil
}

// literalWalk turns rising offsets in a decoded string into offsets in its raw form.
type literalWalk struct{ raw, decoded int }

func (w *literalWalk) to(raw []byte, offset int) int {
	for w.decoded < offset {
		size, width := 1, 1
		if raw[w.raw] == '\\' {
			var r rune
			r, size = escaped(raw[w.raw:])
			width = utf8.RuneLen(r)
		}
		w.raw, w.decoded = w.raw+size, w.decoded+width
	}
	return w.raw
}
