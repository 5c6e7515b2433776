// Package layout says where in a TOML file each header, key and value stands.
// It knows bytes, not meaning: BurntSushi/toml judges what a file says, and
// layout may accept text that it refuses.
package layout

import (
	"bytes"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"
)

// BOM is the byte-order mark that some editors put first in a file.
const BOM = "\xef\xbb\xbf"

// Span is the bytes from Start up to End.
type Span struct{ Start, End int }

// Kind says how an Entry is written.
type Kind int

// The kinds of entry.
const (
	// Header is "[a.b]" or "[[a.b]]".
	Header Kind = iota
	// Scalar, Array and Inline are "key = value", by the kind of value.
	Scalar
	Array
	Inline
)

// Entry is one header, or one key with its value.
type Entry struct {
	Span
	Kind Kind
	// Path runs from the file's root. Its last len(Keys) names are written here.
	Path []string
	// Keys holds each part of the dotted key, with its quotes.
	Keys  []Span
	Value Span
	// Items holds the elements of an Array.
	Items []Span
	// Parent is the header or inline table that holds a pair; nil before the first header.
	Parent   *Entry
	Children []*Entry
}

// File is the index of one file. It is not safe for concurrent use.
type File struct {
	Data []byte
	// Entries is in file order. It leaves out tables inside arrays.
	Entries []*Entry

	lines  []int
	places map[string]place
}

// place is where a path is declared, or failing that first mentioned.
type place struct {
	entry *Entry
	part  int
}

// Text returns the bytes of s.
func (f *File) Text(s Span) string { return string(f.Data[s.Start:s.End]) }

// Find returns the header or pair whose path is exactly path, or nil.
func (f *File) Find(path []string) *Entry {
	if p, ok := f.place(path); ok && len(p.entry.Path) == len(path) {
		return p.entry
	}
	return nil
}

// Locate returns the line and column of the key at path; a last element such
// as "2" names an item of an array. For a path that is not written it gives
// the nearest table that is, and 0, 0 when there is none. A header is located
// at its bracket.
func (f *File) Locate(path []string) (line, column int) {
	for n := len(path); n > 0; n-- {
		p, ok := f.place(path[:n])
		if !ok {
			continue
		}
		e := p.entry
		if n < len(path) && n == len(e.Path) {
			if i, err := strconv.Atoi(path[n]); err == nil && i >= 0 && i < len(e.Items) {
				return f.Position(e.Items[i].Start)
			}
		}
		if e.Kind == Header {
			return f.Position(e.Start)
		}
		return f.Position(e.Keys[p.part].Start)
	}
	return 0, 0
}

// Position turns a byte offset into a line and a column in characters, both from 1.
func (f *File) Position(offset int) (line, column int) {
	if f.lines == nil {
		f.lines = []int{len(f.Data) - len(bytes.TrimPrefix(f.Data, []byte(BOM)))}
		for i, c := range f.Data {
			if c == '\n' {
				f.lines = append(f.lines, i+1)
			}
		}
	}
	offset = min(max(offset, f.lines[0]), len(f.Data))
	line = sort.SearchInts(f.lines, offset+1)
	return line, utf8.RuneCount(f.Data[f.lines[line-1]:offset]) + 1
}

func (f *File) place(path []string) (place, bool) {
	if f.places == nil {
		f.places = make(map[string]place, len(f.Entries))
		for _, e := range f.Entries {
			for part := range e.Keys {
				n := len(e.Path) - len(e.Keys) + part + 1
				id := identify(e.Path[:n])
				old, seen := f.places[id]
				if !seen || n == len(e.Path) && n < len(old.entry.Path) {
					f.places[id] = place{e, part}
				}
			}
		}
	}
	p, ok := f.places[identify(path)]
	return p, ok
}

// identify joins with a byte that no UTF-8 key can hold.
func identify(path []string) string { return strings.Join(path, "\xff") }
