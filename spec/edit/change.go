// Package edit changes one table of a config file in place, and keeps every
// other byte of the file as it was.
package edit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"harness/schema"
	"harness/spec"
	"harness/spec/outline"
)

// Change gives the key at Path a Value, as TOML decodes one. A nil Value removes the key.
type Change struct {
	Path  []string
	Value any
}

// errTangled is the last guard: the splice did not mean what was asked for.
var errTangled = errors.New("it is written in a way that cannot be changed safely; use an editor")

// apply makes the changes in order. The parser judges each result, so a file
// is never given any other meaning than the one asked for.
func apply(path string, data []byte, changes ...Change) ([]byte, error) {
	d, err := parse(path, data)
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if c.Value, err = decoded(c.Value); err == nil {
			d, err = d.change(c)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", path, Key(c.Path...), err)
		}
	}
	return []byte(d.text), nil
}

func parse(path string, data []byte) (*document, error) {
	root, problem := spec.Parse(path, data)
	if problem != nil {
		return nil, problem
	}
	items, err := outline.Scan(data)
	firstLine, _, _ := bytes.Cut(data, []byte("\n"))
	return &document{text: string(data), root: root, items: items, crlf: bytes.HasSuffix(firstLine, []byte("\r"))}, err
}

func (d *document) change(c Change) (*document, error) {
	old := Get(d.root, c.Path...)
	oldTable, wasTable := old.(schema.Table)
	table, isTable := c.Value.(schema.Table)
	var text string
	switch pair := d.find(c.Path, outline.Pair); {
	case reflect.DeepEqual(old, c.Value):
		return d, nil
	case wasTable && isTable:
		return d.changeAll(entryChanges(c.Path, oldTable, table))
	case c.Value == nil:
		text = d.remove(c.Path)
	case pair >= 0:
		text = d.replace(pair, c.Value)
	case old != nil:
		return d.changeAll([]Change{{Path: c.Path}, c})
	default:
		known := len(c.Path) - 1
		for Get(d.root, c.Path[:known]...) == nil {
			known--
		}
		if _, ok := Get(d.root, c.Path[:known]...).(schema.Table); !ok {
			return nil, fmt.Errorf("%s is not a table; set or unset it as a whole", Key(c.Path[:known]...))
		}
		text = d.insert(c.Path, known, c.Value)
	}
	next, err := parse("", []byte(text))
	if err != nil || !alike(next.root, With(d.root, c)) {
		return nil, errTangled
	}
	next.crlf = d.crlf
	return next, nil
}

func (d *document) changeAll(changes []Change) (_ *document, err error) {
	for i := 0; i < len(changes) && err == nil; i++ {
		d, err = d.change(changes[i])
	}
	return d, err
}

// entryChanges turns one table into another entry by entry, which keeps its
// form and its comments. Removals come last: a table of dotted keys would
// vanish with its last one.
func entryChanges(path []string, old, table schema.Table) (changes []Change) {
	for _, name := range ordered(path, table) {
		changes = append(changes, Change{slices.Concat(path, []string{name}), table[name]})
	}
	for _, name := range ordered(path, old) {
		if table[name] == nil {
			changes = append(changes, Change{Path: slices.Concat(path, []string{name})})
		}
	}
	return changes
}

// Get returns the value at path below t, or nil.
func Get(t schema.Table, path ...string) any {
	var value any = t
	for _, name := range path {
		table, _ := value.(schema.Table)
		value = table[name]
	}
	return value
}

// With returns a copy of t that has the changes. It shares what they do not touch.
func With(t schema.Table, changes ...Change) schema.Table {
	out := schema.Table{}
	maps.Copy(out, t)
	for _, c := range changes {
		name := c.Path[0]
		inner, isTable := out[name].(schema.Table)
		switch {
		case len(c.Path) > 1 && (isTable || c.Value != nil):
			out[name] = With(inner, Change{c.Path[1:], c.Value})
		case c.Value != nil:
			out[name] = c.Value
		case len(c.Path) == 1:
			delete(out, name)
		}
	}
	return out
}

// alike takes an empty table for an absent one, since a table that is only
// implied goes with its last key.
func alike(a, b any) bool {
	x, aIsTable := a.(schema.Table)
	y, bIsTable := b.(schema.Table)
	if a == nil && b == nil || !aIsTable && a != nil || !bIsTable && b != nil {
		// The text tells that two NaNs are the same.
		return reflect.DeepEqual(a, b) || a != nil && b != nil && Format(a) == Format(b)
	}
	for name := range x {
		if !alike(x[name], y[name]) {
			return false
		}
	}
	for name := range y {
		if x[name] == nil && !alike(nil, y[name]) {
			return false
		}
	}
	return true
}
