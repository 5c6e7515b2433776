package spec

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"harness/schema"
)

// The refusals of a project or scratchpad, beside schema.ErrInvalidProjectDef.
var (
	ErrTaken   = errors.New("the name is taken")
	ErrUnknown = errors.New("it is not registered")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", schema.ErrInvalidProjectDef, fmt.Sprintf(format, args...))
}

func invalidBecause(problems []schema.Problem, located bool) error {
	lines := make([]string, len(problems))
	for i, p := range problems {
		if lines[i] = p.Message; located {
			lines[i] = p.Error()
		}
	}
	return invalid("%s", strings.Join(lines, "\n"))
}

// wireText validates definitions that came as JSON and writes them as TOML,
// which is the form in which every file is kept.
func (c *config) wireText(f *file, defs map[string]schema.Table) (string, error) {
	section := make(schema.Table, len(defs))
	for name, def := range defs {
		section[name] = def
	}
	root := schema.Table{string(schema.SectionHarness): section}
	r := resolver{piece: &piece{file: f}, from: rereading{c.named}, packages: c.Packages}
	if _, problems := schema.Decode(root, c.context(f, &r)); len(problems) > 0 {
		return "", invalidBecause(problems, false)
	}
	text, err := toml.Marshal(root)
	if err != nil {
		return "", invalid("%v", err)
	}
	return string(text), nil
}

// admitWire puts a version in force at a client's request, or changes nothing.
func (c *config) admitWire(f *file, v *version, located bool) error {
	if len(v.problems) > 0 {
		return invalidBecause(v.problems, located)
	}
	waiting := f.next
	f.next = v
	if objections := c.try([]*proposal{{file: f, tables: v.tables, whole: true}}); len(objections) > 0 {
		f.next = waiting
		return invalidBecause(problemsOf(objections), located)
	}
	return nil
}

// remove takes a project or scratchpad out of force, and lets in what it stood in the way of.
func (c *config) remove(f *file) error {
	c.begin(false)
	if objections := c.try([]*proposal{{file: f, whole: true, evict: true}}); len(objections) > 0 {
		return invalidBecause(problemsOf(objections), false)
	}
	c.drop(f)
	c.settle()
	return nil
}

// AddScratchpad puts an unsaved harness in force, and returns its name. An
// empty name gets a fresh one.
func (l *Loader) AddScratchpad(name string, def schema.Table) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.c
	c.begin(true)
	if name == "" {
		name = c.freshName(def)
	} else if c.fleet.view.Harnesses[name] != nil {
		return "", fmt.Errorf("%w: there is a harness %q already; choose another name", ErrTaken, name)
	}
	f := newFile(name, schema.Scratchpad, c.Home)
	text, err := c.wireText(f, map[string]schema.Table{name: def})
	if err == nil {
		err = c.admitWire(f, c.compile(f, text, c.named, false), false)
	}
	if err != nil {
		return "", l.conclude(err)
	}
	c.add(f)
	return name, l.conclude(nil)
}

// freshName is the program's or the kind's name, and four random characters.
func (c *config) freshName(def schema.Table) string {
	draft := schema.Draft(def, schema.Context{Origin: schema.Scratchpad})
	stem := string(draft.Kind)
	if len(draft.Argv) > 0 {
		stem = filepath.Base(draft.Argv[0])
	}
	if len(stem) > 32 || schema.CheckName(stem) != nil {
		stem = "scratch"
	}
	for {
		name := stem + "-" + strings.ToLower(rand.Text()[:4])
		if c.fleet.view.Harnesses[name] == nil {
			return name
		}
	}
}

// RemoveScratchpad forgets a scratchpad.
func (l *Loader) RemoveScratchpad(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.c.files[name]
	if f == nil || f.origin != schema.Scratchpad {
		return fmt.Errorf("scratchpad %q: %w", name, ErrUnknown)
	}
	return l.conclude(l.c.remove(f))
}
