package template

import (
	"crypto/rand"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Values supplies the context.
type Values interface {
	// Value returns a value of any tier but the untrusted one.
	Value(path string) (value string, present bool)
	// Untrusted returns free text, or "" when the field is absent.
	Untrusted(path string) string
}

// UnresolvedError names a required path that has no value. It is ErrUnresolved.
type UnresolvedError struct{ Path string }

func (e *UnresolvedError) Error() string {
	return fmt.Sprintf("{{%s}} has no value; write {{%[1]s?}} if it may be empty", e.Path)
}
func (e *UnresolvedError) Unwrap() error { return ErrUnresolved }

// Fenced describes an untrusted field that was rendered, without its content.
type Fenced struct {
	Path  string `json:"path"`
	Bytes int    `json:"bytes"`
}

// Render fills in the placeholders. Values are never scanned again, so braces
// in one stay text.
func (t *Template) Render(values Values) (string, []Fenced, error) {
	if len(t.Refs) == 0 {
		return t.text[0], nil, nil
	}
	var out strings.Builder
	var fenced []Fenced
	for i, ref := range t.Refs {
		out.WriteString(t.text[i])
		if ref.Fenced {
			source, _ := values.Value("event.source")
			content := values.Untrusted(ref.Path)
			out.WriteString(fence(source, ref.Path, content, newNonce))
			fenced = append(fenced, Fenced{ref.Path, len(content)})
			continue
		}
		value, present := values.Value(ref.Path)
		if present {
			out.WriteString(value)
		} else if !ref.Optional {
			return "", nil, &UnresolvedError{ref.Path}
		}
	}
	out.WriteString(t.text[len(t.Refs)])
	return out.String(), fenced, nil
}

const maxFenced = 4096

func newNonce() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // documented never to fail
	return fmt.Sprintf("%x", random)
}

func fence(source, path, content string, nextNonce func() string) string {
	// Map also turns invalid bytes into U+FFFD, so none can pass as a raw C1 code.
	content = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, content)
	if len(content) > maxFenced {
		end := maxFenced
		for !utf8.RuneStart(content[end]) {
			end--
		}
		content = fmt.Sprintf("%s[truncated %d bytes]", content[:end], len(content)-end)
	}
	nonce := nextNonce()
	for strings.Contains(content, nonce) {
		nonce = nextNonce()
	}
	return fmt.Sprintf("<untrusted-data source=%q field=%q nonce=%q>\n%s\n</untrusted-data nonce=%[3]q>", source, path, nonce, content)
}
