// Package outline finds where the keys of a TOML file stand, which the parser
// does not tell. It reads only the shape of the text: it accepts everything
// that is valid, and leaves it to the parser to refuse the rest.
package outline

import (
	"errors"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// MaxDepth bounds the tables, dotted keys and arrays around any one value.
const MaxDepth = 32

// The causes of an Error.
var (
	ErrTooDeep = errors.New("tables or arrays are nested more than 32 deep")
	ErrSyntax  = errors.New("this is not valid TOML")
)

// Error says where the outline could not be followed.
type Error struct {
	Offset int
	Cause  error
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Kind says how an Item is written.
type Kind uint8

// The kinds of Item.
const (
	Header      Kind = iota // [a.b]
	ArrayHeader             // [[a.b]]
	Pair                    // a.b = value
)

// Span is a range of bytes in the text as given, byte-order mark included.
type Span struct{ Start, End int }

// Item is a table header or a key. Keys of inline tables are items too, unless
// the table stands in an array.
type Item struct {
	Kind Kind
	// Path is the decoded key from the file's root; its last Own parts are written here.
	Path []string
	Own  int
	// Key includes a header's brackets. Value is set for a Pair.
	Key, Value Span
	// Parent is the index of the enclosing header or inline table, or -1.
	Parent int
	// Inline says that the pair stands between braces.
	Inline bool
}

// Scan lists the items of a file in order. With an error, it returns those before it.
func Scan(data []byte) ([]Item, error) {
	s := scanner{text: string(data), collect: true}
	err := s.file()
	return s.items, err
}

// Walk calls visit with each item's path and offset, in order, and keeps
// nothing. The path is valid only during the call.
func Walk(text string, visit func(path []string, offset int)) error {
	s := scanner{text: text, visit: visit}
	return s.file()
}

type scanner struct {
	text    string
	at      int
	path    []string
	arrays  int // open arrays
	collect bool
	items   []Item
	visit   func([]string, int)
}

func (s *scanner) file() error {
	s.take("\ufeff")
	header, base := -1, 0
	for s.skipSpace(); s.at < len(s.text); s.skipSpace() {
		if s.text[s.at] != '[' {
			s.path = s.path[:base]
			if err := s.pair(header, false); err != nil {
				return err
			}
			continue
		}
		item := Item{Kind: Header, Key: Span{Start: s.at}, Parent: -1}
		closer := "]"
		s.at++
		if s.take("[") {
			item.Kind = ArrayHeader
			closer = "]]"
		}
		s.path = s.path[:0]
		if _, err := s.key(); err != nil {
			return err
		}
		if !s.take(closer) {
			return s.fail(ErrSyntax)
		}
		base = len(s.path)
		item.Own = base
		item.Key.End = s.at
		header = s.emit(item)
	}
	return nil
}

func (s *scanner) emit(item Item) int {
	if s.arrays > 0 {
		return -1
	}
	if s.visit != nil {
		s.visit(s.path, item.Key.Start)
	}
	if !s.collect {
		return -1
	}
	item.Path = slices.Clone(s.path)
	s.items = append(s.items, item)
	return len(s.items) - 1
}

func (s *scanner) pair(parent int, inline bool) error {
	start, base := s.at, len(s.path)
	end, err := s.key()
	if err != nil {
		return err
	}
	if !s.take("=") {
		return s.fail(ErrSyntax)
	}
	s.skipSpace()
	index := s.emit(Item{
		Kind: Pair, Own: len(s.path) - base, Key: Span{start, end},
		Value: Span{s.at, s.at}, Parent: parent, Inline: inline,
	})
	if err := s.value(index); err != nil {
		return err
	}
	if index >= 0 {
		s.items[index].Value.End = s.at
	}
	s.path = s.path[:base]
	return nil
}

// key adds the parts of a dotted key to the path, and returns where the last one ends.
func (s *scanner) key() (end int, err error) {
	for {
		s.skipSpace()
		start := s.at
		var part string
		if s.atQuote() {
			if err := s.quoted(); err != nil {
				return 0, err
			}
			part = unquote(s.text[start:s.at])
		} else {
			s.skipUntil(" \t\r\n.=[]{},#\"'")
			part = s.text[start:s.at]
		}
		s.path = append(s.path, part)
		if len(s.path)+s.arrays > MaxDepth {
			return 0, s.fail(ErrTooDeep)
		}
		end = s.at
		s.skipSpace()
		if !s.take(".") {
			return end, nil
		}
	}
}

func unquote(key string) string {
	if !strings.Contains(key, `\`) {
		return key[1 : len(key)-1]
	}
	var decoded struct{ K string }
	// A bad escape leaves the key empty, and the parser refuses the file.
	_, _ = toml.Decode("K="+key, &decoded)
	return decoded.K
}

func (s *scanner) value(owner int) error {
	switch {
	case s.atQuote():
		return s.quoted()
	case s.take("{"):
		return s.list("}", func() error { return s.pair(owner, true) })
	case s.take("["):
		s.arrays++
		defer func() { s.arrays-- }()
		if len(s.path)+s.arrays > MaxDepth {
			return s.fail(ErrTooDeep)
		}
		return s.list("]", func() error { return s.value(-1) })
	}
	// A date and time may hold a blank, so a bare value runs to the next delimiter.
	start := s.at
	s.skipUntil(",]}#\r\n")
	s.at = start + len(strings.TrimRight(s.text[start:s.at], " \t"))
	if s.at == start {
		return s.fail(ErrSyntax)
	}
	return nil
}

func (s *scanner) list(closer string, element func() error) error {
	for s.skipSpace(); !s.take(closer); s.skipSpace() {
		if s.take(",") {
			continue
		}
		if err := element(); err != nil {
			return err
		}
	}
	return nil
}

// quoted skips a string in any of the four forms.
func (s *scanner) quoted() error {
	start, quote := s.at, s.text[s.at]
	closer := s.text[start : start+1]
	if rest := s.text[start:]; len(rest) >= 3 && rest[1] == quote && rest[2] == quote {
		closer = rest[:3]
	}
	for s.at += len(closer); s.at < len(s.text); s.at++ {
		switch c := s.text[s.at]; {
		case c == '\\' && quote == '"':
			s.at++
		case c == '\n' && len(closer) == 1:
			return s.fail(ErrSyntax)
		case c == quote && s.take(closer):
			// A multi-line string may end in quotes of its own.
			for len(closer) == 3 && s.at < len(s.text) && s.text[s.at] == quote {
				s.at++
			}
			return nil
		}
	}
	s.at = start
	return s.fail(ErrSyntax)
}

func (s *scanner) atQuote() bool {
	return s.at < len(s.text) && (s.text[s.at] == '"' || s.text[s.at] == '\'')
}

func (s *scanner) take(prefix string) bool {
	ok := strings.HasPrefix(s.text[s.at:], prefix)
	if ok {
		s.at += len(prefix)
	}
	return ok
}

func (s *scanner) skipUntil(delimiters string) {
	if i := strings.IndexAny(s.text[s.at:], delimiters); i >= 0 {
		s.at += i
	} else {
		s.at = len(s.text)
	}
}

// skipSpace skips blanks, line ends and comments.
func (s *scanner) skipSpace() {
	for s.at < len(s.text) {
		switch s.text[s.at] {
		case ' ', '\t', '\r', '\n':
			s.at++
		case '#':
			s.skipUntil("\r\n")
		default:
			return
		}
	}
}

func (s *scanner) fail(cause error) error { return &Error{Offset: s.at, Cause: cause} }
