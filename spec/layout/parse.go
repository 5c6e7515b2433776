package layout

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// MaxDepth bounds the parts of a path plus the arrays around a value.
const MaxDepth = 32

// Error is text that cannot be indexed.
type Error struct {
	Line, Column int
	Cause        string
	// TooDeep marks nesting past MaxDepth, which may well be valid TOML.
	TooDeep bool
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Cause) }

// Parse indexes data in one pass. With an error, which is an *Error, it also
// returns the index of what came before the fault.
func Parse(data []byte) (*File, error) {
	s := scanner{File: &File{Data: data}}
	s.take(BOM)
	var table *Entry
	for s.skipSpace(); s.more(); s.skipSpace() {
		if s.peek() == '[' {
			table = s.header()
		} else {
			s.pair(table)
		}
	}
	if s.err != nil {
		return s.File, s.err
	}
	return s.File, nil
}

type scanner struct {
	*File
	pos int
	// arrays counts the arrays around pos.
	arrays int
	err    *Error
}

func (s *scanner) more() bool { return s.err == nil && s.pos < len(s.Data) }

func (s *scanner) peek() byte {
	if !s.more() {
		return 0
	}
	return s.Data[s.pos]
}

func (s *scanner) take(text string) bool {
	ok := s.err == nil && bytes.HasPrefix(s.Data[s.pos:], []byte(text))
	if ok {
		s.pos += len(text)
	}
	return ok
}

func (s *scanner) expect(text string) {
	if !s.take(text) {
		s.fail(fmt.Sprintf("expected %q", text))
	}
}

func (s *scanner) fail(cause string) {
	if s.err == nil {
		line, column := s.Position(s.pos)
		s.err = &Error{Line: line, Column: column, Cause: cause}
	}
}

func (s *scanner) limit(path []string) {
	if s.err == nil && len(path)+s.arrays > MaxDepth {
		s.fail(fmt.Sprintf("tables and arrays nest more than %d deep; flatten them", MaxDepth))
		s.err.TooDeep = true
	}
}

func (s *scanner) skipTo(stops string) {
	for s.more() && strings.IndexByte(stops, s.Data[s.pos]) < 0 {
		s.pos++
	}
}

func (s *scanner) skipBlanks() {
	for c := s.peek(); c == ' ' || c == '\t'; c = s.peek() {
		s.pos++
	}
}

// skipSpace passes blanks, line ends and comments.
func (s *scanner) skipSpace() {
	for {
		switch s.peek() {
		case ' ', '\t', '\r', '\n':
			s.pos++
		case '#':
			s.skipTo("\n")
		default:
			return
		}
	}
}

func (s *scanner) header() *Entry {
	e := &Entry{Span: Span{Start: s.pos}, Kind: Header}
	closing := "]"
	if s.take("[[") {
		closing = "]]"
	} else {
		s.pos++
	}
	s.key(e)
	s.expect(closing)
	e.End = s.pos
	s.record(e)
	return e
}

func (s *scanner) pair(parent *Entry) {
	e := &Entry{Span: Span{Start: s.pos}, Parent: parent}
	if parent != nil {
		e.Path = slices.Clip(parent.Path)
	}
	s.key(e)
	s.expect("=")
	s.skipBlanks()
	s.record(e)
	s.value(e)
	e.End = e.Value.End
}

func (s *scanner) record(e *Entry) {
	if s.err != nil || s.arrays > 0 {
		return
	}
	s.Entries = append(s.Entries, e)
	if e.Parent != nil {
		e.Parent.Children = append(e.Parent.Children, e)
	}
}

func (s *scanner) key(e *Entry) {
	for ok := true; ok; ok = s.take(".") {
		s.skipBlanks()
		part := Span{Start: s.pos}
		var name string
		if c := s.peek(); c == '"' || c == '\'' {
			s.text()
			part.End = s.pos
			name = s.unquote(part)
		} else {
			s.skipTo(" \t\r\n.=[]{},#\"'")
			part.End = s.pos
			if name = s.Text(part); name == "" {
				s.fail("expected a key")
			}
		}
		e.Path, e.Keys = append(e.Path, name), append(e.Keys, part)
		s.limit(e.Path)
		s.skipBlanks()
	}
}

func (s *scanner) unquote(quoted Span) string {
	if s.err != nil {
		return ""
	}
	text := s.Text(quoted)
	if !strings.Contains(text, `\`) {
		return text[1 : len(text)-1]
	}
	var doc map[string]string
	if _, err := toml.Decode("k="+text, &doc); err != nil {
		s.fail("the key has an invalid escape")
	}
	return doc["k"]
}

// text passes a string in any of the four quotings.
func (s *scanner) text() {
	quote := string(s.peek())
	closing := quote
	if s.take(quote + quote + quote) {
		closing = quote + quote + quote
	} else {
		s.pos++
	}
	stops := quote
	if quote == `"` {
		stops = `"\`
	}
	for s.skipTo(stops); !s.take(closing); s.skipTo(stops) {
		if !s.more() {
			s.fail("the string never ends")
			return
		}
		if s.peek() == '\\' && s.pos+1 < len(s.Data) {
			s.pos++
		}
		s.pos++
	}
	// A multi-line string may end in quotes of its own.
	for closing != quote && s.peek() == quote[0] {
		s.pos++
	}
}

func (s *scanner) value(e *Entry) {
	e.Kind, e.Value.Start = Scalar, s.pos
	switch s.peek() {
	case '"', '\'':
		s.text()
	case '[':
		e.Kind = Array
		s.arrays++
		s.limit(e.Path)
		s.list("]", func() {
			item := Entry{Path: e.Path}
			s.value(&item)
			e.Items = append(e.Items, item.Value)
		})
		s.arrays--
	case '{':
		e.Kind = Inline
		s.list("}", func() { s.pair(e) })
	default:
		// A date may hold a blank, so a bare value runs to the next delimiter.
		s.skipTo(",]}#\r\n")
		s.pos = e.Value.Start + len(bytes.TrimRight(s.Data[e.Value.Start:s.pos], " \t"))
		if s.pos == e.Value.Start {
			s.fail("expected a value")
		}
	}
	e.Value.End = s.pos
}

// list passes the opening bracket at pos, the elements and closing.
func (s *scanner) list(closing string, element func()) {
	s.pos++
	for s.skipSpace(); s.err == nil && !s.take(closing); s.skipSpace() {
		element()
		s.skipSpace()
		if !s.take(",") {
			s.expect(closing)
			return
		}
	}
}
