package edit

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"harness/schema"
	"harness/spec"
	"harness/spec/outline"
)

var errNotUTF8 = errors.New("the value is not UTF-8, which is all that TOML can hold")

// ParseKey reads a dotted key such as env.PORT or match."meta.kind".
func ParseKey(text string) ([]string, error) {
	line := []byte(text + "=0")
	if _, problem := spec.Parse("", line); problem == nil {
		if items, _ := outline.Scan(line); len(items) == 1 && items[0].Value.Start == len(text)+1 {
			return items[0].Path, nil
		}
	}
	return nil, fmt.Errorf("%q is not a key; write it like timeout or env.PORT", text)
}

// TypeOf returns the type of the key at path in a table of section s. A key
// that the table lacks is a string, and is left for the validator to refuse.
func TypeOf(s schema.Section, path []string) schema.Type {
	k, ok := schema.Lookup(s, path[0])
	switch {
	case !ok:
		return schema.TypeString
	case len(path) == 1:
		return k.Type
	case k.Type == schema.TypeHealth:
		return TypeOf(schema.SectionHealth, path[1:])
	case k.Type == schema.TypeFilter:
		return schema.TypeList
	default:
		return schema.TypeString
	}
}

// ParseValue reads what a person typed for a key of type t. A string is taken
// as it is, with no quotes; a list is a TOML array or else one word.
func ParseValue(t schema.Type, text string) (any, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	value, _ := Literal(text) // nil for what is no TOML value
	var want string
	var ok bool
	switch t {
	case schema.TypeBool:
		_, ok = value.(bool)
		want = "true or false"
	case schema.TypeInt, schema.TypeNumber:
		ok = isNumber(value)
		want = "a number"
	case schema.TypeDuration, schema.TypeSize:
		if isNumber(value) {
			return value, nil
		}
		return text, nil
	case schema.TypeList:
		if !strings.HasPrefix(text, "[") && len(strings.Fields(text)) == 1 {
			return []any{text}, nil
		}
		_, ok = value.([]any)
		want = `one word, or a list such as ["a", "b"]`
	case schema.TypeMap, schema.TypeFilter, schema.TypeHealth:
		_, ok = value.(schema.Table)
		want = `a table such as { name = "value" }; or set one entry, as KEY.name`
	default:
		return text, nil
	}
	if !ok {
		return nil, fmt.Errorf("the value must be %s", want)
	}
	return value, nil
}

func isNumber(value any) bool {
	switch value.(type) {
	case int64, float64:
		return true
	}
	return false
}

// Literal reads one TOML value.
func Literal(text string) (any, error) {
	root, problem := spec.Parse("", []byte("v = "+text))
	if problem != nil {
		return nil, problem
	}
	if len(root) != 1 {
		return nil, errors.New("more than one value")
	}
	return root["v"], nil
}

// decoded gives a value the types that the parser would, so that the two compare.
func decoded(value any) (any, error) {
	if value == nil {
		return nil, nil
	}
	if !utf8.ValidString(fmt.Sprint(value)) {
		return nil, errNotUTF8
	}
	return Literal(Format(value))
}
