package schema

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Context is what the validator knows of where a definition stands.
type Context struct {
	Origin Origin
	// Dir is where relative paths start: the directory of the declaring file, a
	// project's root or a package's folder.
	Dir  string
	Home string
	// WorkRoot holds the default workdirs of agent one-shots.
	WorkRoot string
	// Project goes in front of a project's harness names. When it is empty,
	// Decode takes it from the file.
	Project string
	// ReadFile reads the files that a definition names. Nil leaves them unchecked.
	ReadFile func(path string) ([]byte, error)
	// Package returns the installed package that a source key pins.
	Package func(source string) (*Package, error)
}

// decoder validates one table.
type decoder struct {
	ctx   *Context
	path  []string
	table Table
	// broken holds the keys that are wrong or misspelt, whose consequences are not reported.
	broken []string
	// inherited holds the keys that a package gave, whose faults are placed at source.
	inherited []string
	problems  []Problem
}

// problem returns a Problem of the table at path, located at key.
func problem(path []string, key []string, cause string) Problem {
	subject := path[0]
	if len(path) > 1 {
		subject += fmt.Sprintf(" %.130q", path[1])
	}
	return Problem{Message: subject + ": " + cause, Key: slices.Concat(path, key)}
}

// fail reports a fault at key, or at the table if it has no such key.
func (d *decoder) fail(key, format string, args ...any) {
	d.failAt([]string{key}, fmt.Sprintf(format, args...))
}

func (d *decoder) failAt(key []string, cause string) {
	d.broken = append(d.broken, key[0])
	if slices.Contains(d.inherited, key[0]) {
		key, cause = []string{"source"}, "from its package: "+cause
	} else if !d.has(key[0]) {
		key = nil
	}
	if len(d.path) > 2 {
		cause = d.path[2] + ": " + cause
	}
	d.problems = append(d.problems, problem(d.path, key, cause))
}

func (d *decoder) has(key string) bool {
	_, ok := d.table[key]
	return ok
}

// valid reports whether none of the keys has been found wrong.
func (d *decoder) valid(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(d.broken, key) })
}

// set reports whether the table has the key, with a good value.
func (d *decoder) set(key string) bool { return d.has(key) && d.valid(key) }

// defaults holds a struct of each section with its fixed defaults in place.
var defaults = sync.OnceValue(func() map[Section]reflect.Value {
	all := map[Section]reflect.Value{}
	for name, s := range sections() {
		all[name] = reflect.New(s.target).Elem()
		for _, k := range s.keys {
			if k.Default != nil {
				v, _ := k.convert(k.Default, nil)
				k.store(all[name], v)
			}
		}
	}
	return all
})

// fill decodes the table into target, a pointer to the section's struct, and validates each key by itself.
func (d *decoder) fill(name Section, target any) {
	s := sections()[name]
	fields := reflect.ValueOf(target).Elem()
	fields.Set(defaults()[name])
	names := make([]string, 0, 16)
	for name := range d.table {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, key := range names {
		switch k := s.byName[key]; {
		case k == nil:
			d.unknown(name, key)
		case !k.Allowed(d.ctx.Origin) && d.ctx.Origin == Manifest:
			d.fail(key, "%s is not allowed in a package manifest; leave it to the table of whoever installs the package", key)
		case !k.Allowed(d.ctx.Origin):
			d.fail(key, "%s is global-only, and not allowed in %s; declare this harness in the global file or a drop-in", key, d.ctx.Origin)
		default:
			d.decodeKey(k, fields)
		}
	}
	for _, k := range s.keys {
		if k.Required && !d.has(k.Name) && d.valid(k.Name) {
			d.fail(k.Name, "%s is missing; add %[1]s = %s", k.Name, k.example())
		}
	}
}

func (k *Key) example() string {
	switch {
	case k.Enum != nil:
		return `"...", one of ` + strings.Join(k.Enum, ", ")
	case k.Type == TypeList:
		return `["..."]`
	case k.Type == TypeNumber:
		return "NUMBER"
	default:
		return `"..."`
	}
}

func (d *decoder) decodeKey(k *Key, fields reflect.Value) {
	if k.Type == TypeHealth {
		k.store(fields, d.health(k.Name))
		return
	}
	v, err := k.convert(d.table[k.Name], d.ctx)
	if err == nil {
		k.store(fields, v)
		if k.is(readable) {
			d.read(k.Name, fields.Field(k.index).String(), false)
		}
		return
	}
	errs := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	for _, err := range errs {
		switch part, ok := errors.AsType[*partError](err); {
		case !ok:
			d.fail(k.Name, "%s: %v", k.Name, err)
		case part.index >= 0:
			d.fail(k.Name, "%s[%d]: %v", k.Name, part.index, err)
		default:
			at := []string{k.Name}
			if table, _ := d.table[k.Name].(Table); table[part.name] != nil {
				at = append(at, part.name)
			}
			d.failAt(at, fmt.Sprintf("%s.%s: %v", k.Name, bare(part.name), err))
		}
	}
}

// bare writes a name as TOML would have it in a dotted key.
func bare(name string) string {
	if name != "" && spelledWith(name, "_-") {
		return name
	}
	return strconv.Quote(name)
}

// read returns the file that a key names; ok is false if it is wrong or unchecked.
func (d *decoder) read(key, path string, mayBeBlank bool) (data []byte, ok bool) {
	if d.ctx.ReadFile == nil {
		return nil, false
	}
	data, err := d.ctx.ReadFile(path)
	if err == nil && !mayBeBlank && IsBlank(data) {
		d.fail(key, "%s: %q is empty; write to it, or remove the key", key, path)
		return nil, false
	}
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		d.fail(key, "%s: cannot read %q: %v; check the file and its path", key, path, err)
	}
	return data, err == nil
}

// program checks the first element of an argv, and expands a "~" in it.
func (d *decoder) program(key string, argv []string) {
	switch {
	case len(argv) == 0:
	case strings.TrimSpace(argv[0]) == "":
		d.fail(key, "%s[0] is blank; name the program to run", key)
	case strings.Contains(argv[0], "{{"):
		d.fail(key, "%s[0] cannot contain a placeholder, because no value may choose the executable; name the program, and pass the value as an argument", key)
	default:
		argv[0] = d.ctx.expandHome(argv[0])
	}
}
