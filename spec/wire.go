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
		lines[i] = p.Message
		if located {
			lines[i] = p.Error()
		}
	}
	return invalid("%s", strings.Join(lines, "\n"))
}

// wireContent validates definitions that came as JSON and writes them as TOML,
// which is the form in which every source is kept.
func (c *config) wireContent(s *source, defs map[string]schema.Table) (*content, error) {
	section := make(schema.Table, len(defs))
	for name, def := range defs {
		section[name] = def
	}
	root := schema.Table{string(schema.SectionHarness): section}
	// The request may come before the event of the save that it follows.
	c.files.invalidateKind(namedFile)
	r := resolver{decoder: c.decoder(s, c.readFromDisk)}
	if _, problems := schema.Decode(root, r.context()); len(problems) > 0 {
		return nil, invalidBecause(problems, false)
	}
	text, err := toml.Marshal(root)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return newContent(text, nil), nil
}

// fit merges v with the versions in force, or says why it cannot join them.
func (c *config) fit(v *version, located bool) (merged, error) {
	if !v.valid() {
		return merged{}, invalidBecause(v.problems, located)
	}
	m := merge(c.inForce(), versions{v.path: v})
	if conflicts := m.refused[v.path]; len(conflicts) > 0 {
		return merged{}, invalidBecause(problemsOf(conflicts, nil), located)
	}
	return m, nil
}

// replace makes s the source at its path, with v in force, or changes nothing.
func (c *config) replace(s *source, v *version, located bool) error {
	m, err := c.fit(v, located)
	if err != nil {
		return err
	}
	c.sources[s.path] = s
	c.commit(m)
	return nil
}

// remove takes a project or scratchpad out of force.
func (c *config) remove(s *source) error {
	err := c.replace(s, &version{location: s.location}, false)
	if err == nil {
		delete(c.sources, s.path)
	}
	return err
}

func (c *config) newScratchpad(name string) *source {
	return newSource(location{path: name, origin: schema.Scratchpad, dir: c.Home})
}

// AddScratchpad puts an unsaved harness in force, and returns its name. An
// empty name gets a fresh one.
func (l *Loader) AddScratchpad(name string, def schema.Table) (string, error) {
	err := l.request(func(c *config) error {
		if name == "" {
			name = c.freshName(def)
		} else if c.last.Harnesses[name] != nil {
			return fmt.Errorf("%w: there is a harness %q already; choose another name", ErrTaken, name)
		}
		s := c.newScratchpad(name)
		sent, err := c.wireContent(s, map[string]schema.Table{name: def})
		if err != nil {
			return err
		}
		return c.replace(s, c.decoder(s, c.readFromDisk).decode(sent), false)
	})
	if err != nil {
		return "", err
	}
	return name, nil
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
		if c.last.Harnesses[name] == nil {
			return name
		}
	}
}

// RemoveScratchpad forgets a scratchpad.
func (l *Loader) RemoveScratchpad(name string) error {
	return l.request(func(c *config) error {
		s := c.sources[name]
		if s == nil || s.origin != schema.Scratchpad {
			return fmt.Errorf("scratchpad %q: %w", name, ErrUnknown)
		}
		return c.remove(s)
	})
}
