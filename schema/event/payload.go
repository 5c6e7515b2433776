package event

import (
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// maxDepth is the deepest nesting that counts as JSON. Anything deeper is kept
// as text, so that neither gjson's recursion nor the tools that read an event
// file (jq stops at 256 levels and counts an object twice) can be overrun.
const maxDepth = 100

// byteOrderMark is what some editors put at the start of a file.
const byteOrderMark = "\xef\xbb\xbf"

// payload is a delivery's body. Everything in it points into the one copy that
// was read from the network.
type payload struct {
	raw    string
	isJSON bool
	// quoted says that raw is still a JSON string, as read from an event file. It is only ever written out again.
	quoted bool
	// members holds the top level of a small JSON object, so that a look-up scans only its own part.
	members map[string]gjson.Result
}

// maxIndexed is the largest payload that gets an index, which may copy its strings.
const maxIndexed = 256 << 10

// borrow reads b as a string without copying it.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func parsePayload(raw string) payload {
	text := strings.TrimPrefix(raw, byteOrderMark)
	if tooDeep(text) || !gjson.Valid(text) {
		return payload{raw: raw}
	}
	p := payload{raw: strings.TrimSpace(text), isJSON: true}
	if p.raw[0] == '{' && len(p.raw) <= maxIndexed {
		p.members = gjson.Parse(p.raw).Map()
	}
	return p
}

func tooDeep(text string) bool {
	if strings.Count(text, "{")+strings.Count(text, "[") <= maxDepth {
		return false
	}
	depth := 0
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch text[i] {
		case '"':
			i = closingQuote(text, i)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	return depth > maxDepth
}

// closingQuote finds the end of the string that opens at i, or else the end of the text.
func closingQuote(text string, i int) int {
	for {
		n := strings.IndexByte(text[i+1:], '"')
		if n < 0 {
			return len(text)
		}
		i += n + 1
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// get returns the value at a dotted path.
func (p *payload) get(path string) gjson.Result {
	member, rest, nested := strings.Cut(path, ".")
	value := p.members[member]
	switch {
	case p.isJSON && p.members == nil:
		return gjson.Get(p.raw, path)
	case !nested:
		return value
	case !value.IsObject():
		// gjson would look for JSON inside a string.
		return gjson.Result{}
	}
	return value.Get(rest)
}

// first returns the value at the first of the paths that has one.
func (p *payload) first(paths []string) gjson.Result {
	for _, path := range paths {
		if value := p.get(path); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

// text is first for strings: any other type, and invalid UTF-8, give "".
func (p *payload) text(paths []string) string {
	value := p.first(paths)
	if value.Type != gjson.String || !utf8.ValidString(value.Str) {
		return ""
	}
	return value.Str
}

// without returns the payload with a top-level string emptied.
func (p *payload) without(member string) payload {
	value := p.get(member)
	if value.Str == "" {
		return *p
	}
	return parsePayload(p.raw[:value.Index] + `""` + p.raw[value.Index+len(value.Raw):])
}
