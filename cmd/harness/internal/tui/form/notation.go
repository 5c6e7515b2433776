package form

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/kballard/go-shellquote"

	"harness/schema"
	"harness/spec/edit"
)

// write puts a value as it is easiest to type: a string bare, a list as words,
// and a table as NAME=value words. It reports false if reading that back would
// not give the same value, or a widget would not keep it whole.
func write(t schema.Type, value any) (string, bool) {
	var typed string
	switch v := value.(type) {
	case nil:
		return "", true
	case string:
		typed = v
	case []any:
		typed = join(texts(v))
	case schema.Table:
		var words []string
		for _, name := range slices.Sorted(maps.Keys(v)) {
			entry, isList := v[name].([]any)
			if !isList {
				entry = []any{v[name]}
			}
			words = append(words, quote(name)+"="+quote(strings.Join(texts(entry), ",")))
		}
		typed = strings.Join(words, " ")
	default:
		typed = edit.Format(v)
	}
	again, err := read(t, typed)
	fragile := func(r rune) bool {
		return r == unicode.ReplacementChar || unicode.IsControl(r) && (r != '\n' || t != schema.TypeText)
	}
	return typed, err == nil && reflect.DeepEqual(again, value) && !strings.ContainsFunc(typed, fragile)
}

// read is the reverse of write. Nothing typed is no value.
func read(t schema.Type, typed string) (any, error) {
	trimmed := strings.TrimSpace(typed)
	isTable := t == schema.TypeMap || t == schema.TypeFilter
	switch {
	case trimmed == "":
		return nil, nil
	case t == schema.TypeList && trimmed[0] != '[', isTable && trimmed[0] != '{':
	default:
		return edit.ParseValue(t, typed)
	}
	words, err := shellquote.Split(typed)
	if err != nil {
		return nil, errors.New("a quote is not closed, or the text ends in a backslash")
	}
	if !isTable {
		return values(words), nil
	}
	table := schema.Table{}
	for _, word := range words {
		name, value, ok := strings.Cut(word, "=")
		if !ok {
			return nil, errors.New("each word must be NAME=value; quote a value that has blanks")
		}
		table[name] = value
		if t == schema.TypeFilter {
			table[name] = values(strings.Split(value, ","))
		}
	}
	return table, nil
}

// notation says how to type a value of a type that leaves room for doubt.
func notation(t schema.Type) string {
	switch t {
	case schema.TypeList:
		return "Type words; quote one that has blanks."
	case schema.TypeMap:
		return "Type NAME=value words."
	case schema.TypeFilter:
		return "Type field=value,value words."
	case schema.TypeText:
		return "Ctrl-J starts a line."
	}
	return ""
}

func texts(items []any) (out []string) {
	for _, item := range items {
		out = append(out, fmt.Sprint(item))
	}
	return out
}

func values(words []string) (out []any) {
	for _, word := range words {
		out = append(out, word)
	}
	return out
}

func join(words []string) string {
	for i := range words {
		words[i] = quote(words[i])
	}
	return strings.Join(words, " ")
}

// quote leaves alone what only a real shell would act on, so that a placeholder reads as it was written.
func quote(word string) string {
	if word != "" && !strings.ContainsAny(word, " \t\n'\"\\") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
