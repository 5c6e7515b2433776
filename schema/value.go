package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"harness/schema/event"
	"harness/schema/result"
	"harness/schema/template"
	"harness/schema/when"
)

// This file is the decoding edge: it turns what TOML or JSON gave into the
// types of the struct fields.

// convert returns v as the key's Go type, give or take a named type.
func (k *Key) convert(v any, ctx *Context) (any, error) {
	switch k.Type {
	case TypeBool:
		if _, ok := v.(bool); !ok {
			return nil, wrongType(v, "true or false, without quotes")
		}
		return v, nil
	case TypeInt, TypeNumber, TypeDuration, TypeSize:
		return k.quantity(v)
	case TypeList:
		return k.list(v)
	case TypeMap:
		return k.stringMap(v)
	case TypeFilter:
		return k.filter(v)
	}
	s, err := k.text(v)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(s) == "" && !k.is(mayBeEmpty) {
		return nil, errors.New("it is empty; give it a value, or remove it")
	}
	switch k.Type {
	case TypeSchedule:
		return when.ParseSchedule(s)
	case TypeHours:
		return when.ParseHours(s)
	case TypePath:
		return ctx.resolve(s)
	default:
		return s, k.accept(s)
	}
}

func (k *Key) text(v any) (string, error) {
	s, ok := v.(string)
	if !ok && k.Enum != nil {
		return "", wrongType(v, `one of "`+strings.Join(k.Enum, `", "`)+`"`)
	} else if !ok {
		return "", wrongType(v, "a string in quotes")
	}
	if strings.Contains(s, "\x00") {
		return "", errors.New("it holds a NUL character, which no process can be given; remove that")
	}
	if !k.is(braces) {
		if path, found := template.Find(s); found {
			return "", fmt.Errorf("it takes no template, so {{%s}} would stay as it is; placeholders work only in a command's argv, prompt_template and prompt_template_file", path)
		}
	}
	return s, nil
}

func (k *Key) accept(s string) error {
	if k.Enum != nil && !slices.Contains(k.Enum, s) {
		cause := fmt.Sprintf("%.80q is not one of %s", s, strings.Join(k.Enum, ", "))
		if i := slices.IndexFunc(k.Enum, func(e string) bool { return strings.HasPrefix(e, s+"-") }); i >= 0 {
			return fmt.Errorf("%s; did you mean %q?", cause, k.Enum[i])
		}
		return errors.New(cause + "; " + Suggest(s, k.Enum, "choose one of them"))
	}
	if k.check != nil {
		return k.check(s)
	}
	return nil
}

func asNumber(v any) (float64, bool) {
	switch n := v.(type) {
	case int64:
		return float64(n), true
	case int:
		return float64(n), true
	case float64:
		return n, !math.IsNaN(n)
	case json.Number:
		f, err := n.Float64()
		return f, err == nil
	}
	return 0, false
}

// maxNumber is the largest whole number that JSON carries exactly.
const maxNumber = 1 << 53

func (k *Key) quantity(v any) (any, error) {
	n, isNumber := asNumber(v)
	s, isString := v.(string)
	value := any(int64(n))
	switch {
	case k.Type == TypeDuration && isString:
		d, err := when.ParseDuration(s)
		if err != nil {
			return nil, err
		}
		n, value = d.Seconds(), d
	case k.Type == TypeDuration:
		if !isNumber {
			return nil, wrongType(v, `a duration such as "90s", or a number of seconds`)
		}
		if n >= math.MaxInt64/1e9 {
			return nil, errors.New("it is too long; a number is a count of seconds")
		}
		value = time.Duration(math.Round(n * 1e9))
	case k.Type == TypeSize && isString:
		size, err := humanize.ParseBytes(s)
		if err != nil {
			return nil, fmt.Errorf(`%q is not a size; write it like "512KiB" or "8MiB"`, s)
		}
		n = float64(size)
		value = int64(n)
	case !isNumber:
		return nil, wrongType(v, "a number, without quotes")
	case k.Type == TypeNumber:
		value = n
	case n != math.Trunc(n):
		return nil, fmt.Errorf("%v is not a whole number; round it", n)
	}
	switch {
	case n <= 0 && k.is(positive):
		return nil, errors.New("it must be more than 0; raise it, or remove it")
	case n < 0:
		return nil, errors.New("it cannot be negative; raise it, or remove it")
	case n > maxNumber:
		return nil, errors.New("it is too large; lower it, or remove it")
	}
	return value, nil
}

func asList(v any) ([]any, bool) {
	if items, ok := v.([]string); ok {
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = item
		}
		return list, true
	}
	list, ok := v.([]any)
	return list, ok
}

func (k *Key) list(v any) ([]string, error) {
	items, ok := asList(v)
	if !ok {
		return nil, wrongType(v, `a list of strings, as in ["a", "b"]`)
	}
	if len(items) == 0 {
		if !k.is(mayBeEmpty) {
			return nil, errors.New("it must be a non-empty list; add an item, or remove the key")
		}
		return nil, nil
	}
	list := make([]string, len(items))
	var errs []error
	for i, item := range items {
		var err error
		list[i], err = k.text(item)
		if err != nil {
			errs = append(errs, &partError{index: i, err: err})
		} else if err := k.accept(list[i]); err != nil {
			errs = append(errs, err)
		}
	}
	if k.is(unordered) {
		slices.Sort(list)
		list = slices.Compact(list)
	}
	return list, errors.Join(errs...)
}

// partError is a fault in one item of a list, or one named entry of a table.
type partError struct {
	index int
	name  string
	err   error
}

func (e *partError) Error() string { return e.err.Error() }

// entries converts each entry of an inline table, and gathers the errors.
func entries[V any](k *Key, v any, want string, convert func(name string, v any) (V, error)) (map[string]V, error) {
	table, ok := v.(Table)
	if !ok {
		return nil, wrongType(v, want)
	}
	if len(table) == 0 {
		return nil, nil
	}
	out := make(map[string]V, len(table))
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(table)) {
		err := k.check(name)
		if err == nil {
			out[name], err = convert(name, table[name])
		}
		if err != nil {
			errs = append(errs, &partError{index: -1, name: name, err: err})
		}
	}
	return out, errors.Join(errs...)
}

func (k *Key) stringMap(v any) (map[string]string, error) {
	return entries(k, v, `a table of strings, as in { NAME = "value" }`, func(_ string, v any) (string, error) { return k.text(v) })
}

// flattenMeta undoes what TOML makes of an unquoted meta.KEY.
func flattenMeta(v any) any {
	table, _ := v.(Table)
	meta, nested := table["meta"].(Table)
	if !nested {
		return v
	}
	table = maps.Clone(table)
	delete(table, "meta")
	for key, values := range meta {
		table["meta."+key] = values
	}
	return table
}

func (k *Key) filter(v any) (event.Filter, error) {
	return entries(k, flattenMeta(v), `a table of lists, as in { action = ["opened"] }`, func(field string, v any) ([]string, error) {
		items, _ := asList(v)
		if len(items) == 0 {
			return nil, wrongType(v, `a non-empty list of values, as in ["opened"]`)
		}
		values := make([]string, len(items))
		for i, item := range items {
			var err error
			if n, ok := asNumber(item); ok {
				values[i] = strconv.FormatFloat(n, 'f', -1, 64)
			} else if b, ok := item.(bool); ok {
				values[i] = strconv.FormatBool(b)
			} else {
				values[i], err = k.text(item)
			}
			if err != nil {
				return nil, err
			}
			if known := fieldValues(field); known != nil && !event.Matches(field, values[i:i+1], known...) {
				return nil, (&Key{Enum: known}).accept(values[i])
			}
		}
		slices.Sort(values)
		return slices.Compact(values), nil
	})
}

// fieldValues returns all that an event field can be, or nil if there is no such list.
func fieldValues(field string) []string {
	switch field {
	case "draft", "fork":
		return []string{"true", "false"}
	case "outcome":
		return []string{"success", "failed", "needs_human", "timed_out", "skipped", "missed", "replaced", "cancelled", "interrupted", "budget_exceeded"}
	case "verdict":
		return texts(result.Verdicts...)
	}
	return nil
}

// wrongType names the type that was found, never the value: it may be a secret.
func wrongType(v any, want string) error {
	found := "a number"
	switch v := v.(type) {
	case nil:
		found = "null"
	case string:
		found = "a string"
	case bool:
		found = "a boolean"
	case time.Time:
		found = "a date or time"
	case Table:
		found = "a table"
	case []Table:
		found = "[[double brackets]]"
	case []any, []string:
		found = "a list"
		if reflect.ValueOf(v).Len() == 0 {
			found = "an empty list"
		}
	}
	return fmt.Errorf("found %s; it must be %s", found, want)
}

func (c *Context) expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(c.Home, path[1:])
	}
	return path
}

func (c *Context) resolve(path string) (string, error) {
	if c.Origin == Manifest && (path[0] == '~' || !filepath.IsLocal(path)) {
		return "", fmt.Errorf("%q leaves the package; name a file inside its folder", path)
	}
	path = c.expandHome(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	return filepath.Join(c.Dir, path), nil
}

// store puts a converted value in the key's field.
func (k *Key) store(target reflect.Value, v any) {
	field, value := target.Field(k.index), reflect.ValueOf(v)
	if value.CanConvert(field.Type()) {
		field.Set(value.Convert(field.Type()))
		return
	}
	field.Set(reflect.MakeSlice(field.Type(), value.Len(), value.Len())) // of a named string type
	for i := range value.Len() {
		field.Index(i).SetString(value.Index(i).String())
	}
}
