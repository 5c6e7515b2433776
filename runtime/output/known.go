package output

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
)

// Text is sampled at every stride bytes, for a gram of gramLen bytes. So wherever a window
// of windowLen bytes stands in it, one of the window's first stride grams is sampled.
const (
	gramLen   = 5
	stride    = 4
	windowLen = gramLen + stride - 1
	// windowGap puts a whole window on each line of a wrapped form. Such lines have 60 characters or more.
	windowGap = 48
	// bitsPerGram makes one sample in 64 or more pass the filter by chance.
	bitsPerGram = 64
)

// form is one way in which a known secret can be written.
type form struct {
	text string
	// hint is set for a part of a secret, which only marks a JSON string as worth decoding.
	hint bool
	// minWrapped is set for an encoding that tools break into lines. It is the shortest part that is recognised.
	minWrapped int
	// sharesFirst and sharesLast say that the base64 character beside the text holds some bits of the secret.
	sharesFirst, sharesLast bool
}

// place is an offset in a form.
type place struct{ form, offset int32 }

// formIndex finds forms of windowLen bytes or more, at a cost that does not grow with their number.
type formIndex struct {
	// forms is sorted by text.
	forms   []form
	longest int
	places  map[uint64][]place
	// filter has a bit for the hash of each gram in places.
	filter []uint64
	shift  uint
}

func newFormIndex(forms []form) *formIndex {
	slices.SortStableFunc(forms, func(a, b form) int { return strings.Compare(a.text, b.text) })
	x := &formIndex{forms: slices.Compact(forms), places: make(map[uint64][]place, stride*len(forms))}
	for i, f := range x.forms {
		x.longest = max(x.longest, len(f.text))
		if f.minWrapped == 0 {
			x.addWindow(i, x.rareWindow(f.text))
			continue
		}
		last := len(f.text) - windowLen
		for offset := 0; offset < last; offset += windowGap {
			x.addWindow(i, offset)
		}
		x.addWindow(i, last)
	}
	size := bits.Len(uint(max(64, len(x.places)) * bitsPerGram))
	x.shift = uint(64 - size)
	x.filter = make([]uint64, 1<<size/64)
	for gram := range x.places {
		bit := hashGram(gram) >> x.shift
		x.filter[bit/64] |= 1 << (bit % 64)
	}
	return x
}

// rareWindow prefers a window that no other form has, since secrets often share their start, and URLs their end.
func (x *formIndex) rareWindow(text string) int {
	offset := len(text) - windowLen
	for offset > 0 && x.places[gramAt([]byte(text[offset:offset+gramLen]))] != nil {
		offset--
	}
	return offset
}

func (x *formIndex) addWindow(form, offset int) {
	for i := offset; i < offset+stride; i++ {
		gram := gramAt([]byte(x.forms[form].text[i : i+gramLen]))
		x.places[gram] = append(x.places[gram], place{int32(form), int32(i)})
	}
}

func gramAt(b []byte) uint64 { return uint64(binary.LittleEndian.Uint32(b)) | uint64(b[4])<<32 }

// hashGram ignores all but the first gramLen bytes of w.
func hashGram(w uint64) uint64 { return w * (0x9e3779b97f << (64 - 8*gramLen)) }

// nextSample returns the first sample from i on that passes the filter, or len(b).
func (x *formIndex) nextSample(b []byte, i int) int {
	if len(x.forms) == 0 {
		return len(b)
	}
	filter, shift := x.filter, x.shift%64
	for ; i+8 <= len(b); i += stride {
		bit := hashGram(binary.LittleEndian.Uint64(b[i:i+8])) >> shift
		if filter[bit/64]&(1<<(bit%64)) != 0 {
			return i
		}
	}
	if i+gramLen <= len(b) {
		return i
	}
	return len(b)
}

// each calls found for the forms in b that end after i, until it returns false. It may report one more than once.
func (x *formIndex) each(b []byte, i int, found func(*form, span) bool) {
	for i = x.nextSample(b, i); i < len(b); i = x.nextSample(b, i+stride) {
		for _, p := range x.places[gramAt(b[i:])] {
			f := &x.forms[p.form]
			if s, ok := f.match(b, i, int(p.offset)); ok && !found(f, s) {
				return
			}
		}
	}
}

// next returns where the first form from i on begins, or len(b).
func (x *formIndex) next(b []byte, i int) int {
	at := len(b)
	x.each(b, i, func(_ *form, s span) bool {
		at = max(i, s.from)
		return false
	})
	return at
}

// match returns the form's span in b, if it stands there with its byte at offset on b[at].
func (f *form) match(b []byte, at, offset int) (span, bool) {
	start := at - offset
	end := start + len(f.text)
	if f.minWrapped == 0 {
		return span{start, end}, start >= 0 && end <= len(b) && string(b[start:end]) == f.text
	}
	s := span{at, at}
	for s.from > max(0, start) && b[s.from-1] == f.text[s.from-1-start] {
		s.from--
	}
	for s.to < min(len(b), end) && b[s.to] == f.text[s.to-start] {
		s.to++
	}
	// A part counts only where the encoded text breaks off, not where it goes on differently.
	if s.to-s.from < f.minWrapped || s.from > start && !wordStart(b, s.from) || s.to < end && isBase64At(b, s.to) {
		return s, false
	}
	if f.sharesFirst && s.from == start && isBase64At(b, start-1) && !followsBackslash(b, start-1) {
		s.from--
	}
	if f.sharesLast && s.to == end && isBase64At(b, end) {
		s.to = over(b[:min(len(b), end+3)], end+1, "=")
	}
	return s, true
}

func isBase64At(b []byte, i int) bool {
	return i >= 0 && i < len(b) && (isAlnum(b[i]) || strings.IndexByte("+/-_", b[i]) >= 0)
}

func followsBackslash(b []byte, i int) bool { return i > 0 && b[i-1] == '\\' }

// hasPrefix reports whether text is the unfinished start of some form.
func (x *formIndex) hasPrefix(text string) bool {
	i, _ := slices.BinarySearchFunc(x.forms, text, func(f form, text string) int { return strings.Compare(f.text, text) })
	for ; i < len(x.forms) && strings.HasPrefix(x.forms[i].text, text); i++ {
		if !x.forms[i].hint && len(x.forms[i].text) > len(text) {
			return true
		}
	}
	return false
}
