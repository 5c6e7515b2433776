package output

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

// Redacted stands where a credential was.
const Redacted = "[REDACTED]"

const (
	// A needle is found by its first keyLen bytes.
	keyLen     = 3
	filterBits = 13
	// rowPart is how much of a secret Row recognises.
	rowPart = 12
)

// Masker hides known secrets, in their usual encodings too, and well-known credential shapes.
// It is safe for concurrent use.
//
// Text is searched in two passes, whatever the number of secrets. One is for the needles, which are
// the shapes and what is too short for the index: a table says which three-byte sequences may start one.
// The other is the index's.
type Masker struct {
	filter  [1 << filterBits]uint8
	needles map[uint32][]needle
	index   *formIndex
	// secrets is sorted.
	secrets []string
	// rowParts holds each run of rowPart bytes of each secret.
	rowParts func() map[string]bool
	// everyLiteral is set when some secret has no part that JSON always writes as it is.
	everyLiteral bool
}

// NewMasker returns a Masker for secrets and the credential shapes.
func NewMasker(secrets []string) *Masker {
	m := &Masker{needles: map[uint32][]needle{}, secrets: withTheirLines(secrets)}
	m.rowParts = sync.OnceValue(func() map[string]bool { return partsOf(m.secrets) })
	for _, n := range shapes() {
		m.add(n)
	}
	var indexed []form
	for _, secret := range m.secrets {
		for _, f := range m.formsOf(secret) {
			switch {
			case len(f.text) >= windowLen:
				indexed = append(indexed, f)
			case f.hint:
				m.add(needle{text: f.text, shape: hint})
			default:
				m.add(needle{text: f.text, shape: exact})
			}
		}
	}
	m.index = newFormIndex(indexed)
	return m
}

// withTheirLines adds the lines of each secret that has several, since logs are masked by the line.
// Those lose tabs and blanks at their ends to the terminal.
func withTheirLines(secrets []string) []string {
	var all []string
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		if len(secret) >= keyLen {
			all = append(all, secret)
		}
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= minSecret {
				all = append(all, line)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (m *Masker) formsOf(secret string) []form {
	var forms []form
	for _, text := range escapedForms(secret) {
		forms = append(forms, form{text: text})
	}
	if len(secret) >= minSecret {
		forms = slices.Concat(forms, base64Forms(secret), hexForms(secret))
	}
	// JSON has more ways to write a secret than escapedForms knows, so a stream's string that has a plain part of it is decoded.
	runs := strings.FieldsFunc(secret, func(r rune) bool { return r < ' ' || r >= del || strings.ContainsRune(`"\/`, r) })
	longest := slices.MaxFunc(append(runs, ""), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	if len(longest) < keyLen {
		m.everyLiteral = true
	} else if longest != secret {
		forms = append(forms, form{text: longest, hint: true})
	}
	return forms
}

func (m *Masker) add(n needle) {
	key := keyAt([]byte(n.text))
	if !slices.Contains(m.needles[key], n) {
		m.filter[slot(key)] = 1
		m.needles[key] = append(m.needles[key], n)
	}
}

// lowerCase makes the letters among eight bytes lower case.
const lowerCase = 0x2020202020202020

func keyAt(b []byte) uint32 {
	return uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16 | lowerCase&0xffffff
}

// slot ignores all but the first keyLen bytes of w.
func slot(w uint32) uint32 { return w * (0x3779b1 << 8) >> (32 - filterBits) }

// nextNeedle returns the first position from i at which a needle stands, or len(b).
func (m *Masker) nextNeedle(b []byte, i int) int {
	f := &m.filter
	for i+keyLen <= len(b) {
		for ; i+8 <= len(b); i += 6 {
			w := binary.LittleEndian.Uint64(b[i:i+8]) | lowerCase
			if f[slot(uint32(w))]|f[slot(uint32(w>>8))]|f[slot(uint32(w>>16))]|
				f[slot(uint32(w>>24))]|f[slot(uint32(w>>32))]|f[slot(uint32(w>>40))] != 0 {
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
	return len(b)
}

// hits walks over the needles and forms in a text. It remembers the next of each, so that no part is searched twice.
type hits struct {
	masker       *Masker
	text         []byte
	needle, form int
}

func (m *Masker) hitsIn(text []byte) hits { return hits{m, text, -1, -1} }

// next returns the first position from i at which a needle or a form stands, or -1. i must not decrease.
func (h *hits) next(i int) int {
	if h.needle < i {
		h.needle = h.masker.nextNeedle(h.text, i)
	}
	if h.form < i {
		h.form = h.masker.index.next(h.text, i)
	}
	if at := min(h.needle, h.form); at < len(h.text) {
		return at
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
	for i := m.nextNeedle(b, 0); i < len(b); i = m.nextNeedle(b, i+1) {
		for _, n := range m.needles[keyAt(b[i:])] {
			if i >= read[n.shape] && n.starts(b[i:]) {
				read[n.shape] = f.match(n, b, i)
			}
		}
	}
	m.index.each(b, 0, func(known *form, s span) bool {
		if known.hint {
			return true
		}
		f.add(s)
		if known.minWrapped > 0 && s.to == len(b) {
			f.open = min(f.open, s.from)
		}
		return true
	})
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
	tail := string(line[max(0, len(line)-m.index.longest):])
	for i := len(line) - len(tail); i < end; i++ {
		// Encodings start in so many ways that a few letters say nothing.
		rest := tail[len(tail)-(len(line)-i):]
		if len(rest) > keyLen && m.index.hasPrefix(rest) || wordStart(line, i) && m.startsSecret(rest) {
			end = i
		}
	}
	for _, s := range f.spans {
		if s.from < end && end < s.to {
			return s.from
		}
	}
	return end
}

// startsSecret reports whether text is the unfinished start of a secret.
func (m *Masker) startsSecret(text string) bool {
	i, whole := slices.BinarySearch(m.secrets, text)
	if whole {
		i++
	}
	return i < len(m.secrets) && strings.HasPrefix(m.secrets[i], text)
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
	b := []byte(m.String(row))
	parts := m.rowParts()
	var spans []span
	for i := 0; i+rowPart <= len(b); i++ {
		if !parts[string(b[i:i+rowPart])] {
			continue
		}
		if last := len(spans) - 1; last >= 0 && i < spans[last].to {
			spans[last].to = i + rowPart
		} else {
			spans = append(spans, span{i, i + rowPart})
		}
	}
	return strings.ToValidUTF8(string(redact(nil, b, 0, spans)), "")
}

func partsOf(secrets []string) map[string]bool {
	parts := map[string]bool{}
	for _, secret := range secrets {
		for i := 0; i+rowPart <= len(secret); i++ {
			parts[secret[i:i+rowPart]] = true
		}
	}
	return parts
}
