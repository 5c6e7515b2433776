package output

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"
)

// Redacted stands where a credential was.
const Redacted = "[REDACTED]"

const (
	// A needle is found by its first keyLen bytes.
	keyLen     = 3
	filterBits = 13
)

// Masker hides known secrets and well-known credential shapes. It is safe for concurrent use.
//
// Text is searched in one pass, whatever the number of secrets: a table says
// which three-byte sequences may start a needle, and only those are looked at.
type Masker struct {
	filter  [1 << filterBits]uint8
	needles map[uint32][]needle
	secrets []string
	// everyLiteral is set when some secret has no part that JSON always writes as it is.
	everyLiteral bool
}

// NewMasker returns a Masker for secrets and the credential shapes.
func NewMasker(secrets []string) *Masker {
	m := &Masker{needles: map[uint32][]needle{}}
	for _, n := range shapes() {
		m.add(n)
	}
	for _, secret := range secrets {
		// Logs are masked by the line, and lose tabs and blanks at its ends to the terminal.
		multiline := strings.Contains(strings.TrimSpace(secret), "\n")
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			if !multiline || len(line) >= minSecret {
				m.addSecret(line)
			}
		}
		if multiline {
			m.addSecret(secret)
		}
	}
	return m
}

func (m *Masker) addSecret(secret string) {
	if len(secret) < keyLen || slices.Contains(m.secrets, secret) {
		return
	}
	m.secrets = append(m.secrets, secret)
	m.add(needle{text: secret, shape: exact})
	runs := strings.FieldsFunc(secret, func(r rune) bool { return r < ' ' || r >= del || strings.ContainsRune(`"\/`, r) })
	if len(runs) == 1 && runs[0] == secret {
		return
	}
	// The secret looks different inside a JSON string, be it on a terminal or nested in another string.
	var quoted bytes.Buffer
	enc := json.NewEncoder(&quoted)
	enc.SetEscapeHTML(false)
	if enc.Encode(secret) == nil {
		m.add(needle{text: string(quoted.Bytes()[1 : quoted.Len()-2]), shape: exact})
	}
	longest := slices.MaxFunc(append(runs, ""), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	if len(longest) < keyLen {
		m.everyLiteral = true
		return
	}
	m.add(needle{text: longest, shape: hint})
}

func (m *Masker) add(n needle) {
	key := keyAt([]byte(n.text))
	if !slices.Contains(m.needles[key], n) {
		m.filter[slot(key)] = 1
		m.needles[key] = append(m.needles[key], n)
	}
}

// fold keeps three bytes of w and makes letters lower case.
func fold(w uint32) uint32 { return w&0xffffff | 0x202020 }

func keyAt(b []byte) uint32 { return fold(uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16) }

func slot(key uint32) uint32 { return key * 0x9e3779b1 >> (32 - filterBits) }

// next returns the first position from i at which a needle stands, or -1.
func (m *Masker) next(b []byte, i int) int {
	f := &m.filter
	for i+keyLen <= len(b) {
		for ; i+8 <= len(b); i += 6 {
			w := binary.LittleEndian.Uint64(b[i:])
			if f[slot(fold(uint32(w)))]|f[slot(fold(uint32(w>>8)))]|f[slot(fold(uint32(w>>16)))]|
				f[slot(fold(uint32(w>>24)))]|f[slot(fold(uint32(w>>32)))]|f[slot(fold(uint32(w>>40)))] != 0 {
				break
			}
		}
		for end := min(i+6, len(b)-keyLen+1); i < end; i++ {
			if key := keyAt(b[i:]); f[slot(key)] != 0 {
				needles := m.needles[key]
				for k := range needles {
					if needles[k].starts(b[i:]) {
						return i
					}
				}
			}
		}
	}
	return -1
}

// span is the half-open range of a credential.
type span struct{ from, to int }

// found is the result of a search.
type found struct {
	// spans are in order and do not overlap.
	spans []span
	// open is where a credential may begin that more text would complete or lengthen.
	open int
	// inKey is set when the text ends inside a private key block.
	inKey bool
}

func (f *found) add(s span) {
	if s.from < s.to {
		f.spans = append(f.spans, s)
	}
}

// find locates the credentials in b, which starts inside a private key block if inKey is set.
func (m *Masker) find(b []byte, inKey bool) found {
	f := found{open: len(b)}
	// No shape reads the same bytes twice, which keeps the search linear.
	var read [shapeCount]int
	if inKey {
		read[keyBlock] = f.keyLines(b, 0)
	}
	for i := m.next(b, 0); i >= 0; i = m.next(b, i+1) {
		for _, n := range m.needles[keyAt(b[i:])] {
			if i >= read[n.shape] && n.starts(b[i:]) {
				read[n.shape] = f.match(n, b, i)
			}
		}
	}
	slices.SortFunc(f.spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := f.spans[:0]
	for _, s := range f.spans {
		if last := len(merged) - 1; last >= 0 && s.from < merged[last].to {
			merged[last].to = max(merged[last].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	f.spans = merged
	return f
}

// safeLen returns how much of an unfinished line can be written, whatever follows it.
func (m *Masker) safeLen(line []byte, f found) int {
	end := f.open
	for _, needles := range m.needles {
		for _, n := range needles {
			if n.shape != exact && n.shape != token && n.shape != jwt {
				continue
			}
			for i := max(0, len(line)-len(n.text)+1); i < end; i++ {
				// One or two matching letters at the end of a longer word are a coincidence, and are not held back.
				if rest := line[i:]; n.text[:len(rest)] == string(rest) && (len(rest) > keyLen || wordStart(line, i)) {
					end = i
				}
			}
		}
	}
	for _, s := range f.spans {
		if s.from < end && end < s.to {
			return s.from
		}
	}
	return end
}

// cutSecret measures the end of a known secret at the start of b, whose beginning was lost.
func (m *Masker) cutSecret(b []byte) int {
	longest := 0
	for _, secret := range m.secrets {
		for n := min(len(secret), len(b)); n > max(longest, keyLen); n-- {
			if secret[len(secret)-n:] == string(b[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// redact appends b[from:] to dst, with Redacted in the place of each span.
func redact(dst, b []byte, from int, spans []span) []byte {
	for _, s := range spans {
		if s.to <= from || s.from >= len(b) {
			continue
		}
		dst = append(dst, b[from:max(from, s.from)]...)
		dst = append(dst, Redacted...)
		from = min(s.to, len(b))
	}
	return append(dst, b[from:]...)
}

// String returns s with its credentials masked.
func (m *Masker) String(s string) string {
	b := []byte(s)
	if f := m.find(b, false); len(f.spans) > 0 {
		return string(redact(nil, b, 0, f.spans))
	}
	return s
}

// Row masks a row of a screen, where a program may have wrapped or clipped a
// secret itself: any longer part of a known one is hidden too.
func (m *Masker) Row(row string) string {
	const part = 12
	row = m.String(row)
	for _, secret := range m.secrets {
		var spans []span
		for i := 0; i+part <= len(row); i++ {
			if !strings.Contains(secret, row[i:i+part]) {
				continue
			}
			if last := len(spans) - 1; last >= 0 && i < spans[last].to {
				spans[last].to = i + part
			} else {
				spans = append(spans, span{i, i + part})
			}
		}
		if len(spans) > 0 {
			row = strings.ToValidUTF8(string(redact(nil, []byte(row), 0, spans)), "")
		}
	}
	return row
}
