package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/gitindex"
	"harness/spec/watch"
)

// ProjectFile is the name of a project's file.
const ProjectFile = "harness.toml"

func projectLocation(name, root string) location {
	return location{path: filepath.Join(root, ProjectFile), origin: schema.Project, dir: root, project: name}
}

// IsProject judges what a file that is no part of the configuration is meant
// for. It is a project's if it says so, or if it is a harness.toml in a git
// checkout and has only what a project may have.
func IsProject(path string, content []byte) bool {
	root, _ := Parse(path, content)
	if root[string(schema.SectionProject)] != nil {
		return true
	}
	delete(root, string(schema.SectionHarness))
	return len(root) == 0 && filepath.Base(path) == ProjectFile && gitindex.WorkTree(path) != ""
}

// Project is a project's file in the form that the daemon is sent.
type Project struct {
	Name      string
	Root      string
	Harnesses map[string]schema.Table
	Errors    []schema.Problem
	Warnings  []schema.Problem
}

// ReadProject validates the content of a project's file by itself.
func ReadProject(o Options, path string, content []byte) *Project {
	p := &Project{Name: projectName(path, content), Root: filepath.Dir(path), Harnesses: harnessTables(content)}
	c := newConfig(o)
	c.files.begin(onDemand, time.Now())
	s := newSource(location{path: path, origin: schema.Project, dir: p.Root, project: p.Name})
	s.overlay = newContent(content, nil)
	c.sources[path] = s
	c.examine(s)
	c.explain(c.admit())
	errs, warnings, _ := c.problems()
	p.Errors, p.Warnings = c.maskedProblems(c.last, errs, warnings)
	if len(p.Errors) == 0 && schema.CheckName(p.Name) != nil {
		// It has no [project], and the validator says why the directory's name will not do.
		_, problems := schema.Decode(nil, schema.Context{Origin: schema.Project, Dir: p.Root})
		p.Errors = excerpt{path: path, first: 1}.locate(problems)
	}
	return p
}

func projectName(path string, content []byte) string {
	root, _ := Parse(path, content)
	header, _ := root[string(schema.SectionProject)].(schema.Table)
	if name, ok := header["name"].(string); ok {
		return name
	}
	return filepath.Base(filepath.Dir(path))
}

func harnessTables(content []byte) map[string]schema.Table {
	root, _ := Parse("", content)
	section, _ := root[string(schema.SectionHarness)].(schema.Table)
	defs := make(map[string]schema.Table, len(section))
	for name, def := range section {
		defs[name], _ = def.(schema.Table)
	}
	return defs
}

// Up registers a project with the given definitions, or replaces those of one
// that is registered. If they are those of the file at root, that file is
// followed from now on. Unless reviewed is "", it must be the Digest of a Review that still holds.
func (l *Loader) Up(name, root string, defs map[string]schema.Table, reviewed string) error {
	return l.request(func(c *config) error {
		at, err := c.placeProject(name, filepath.Clean(root))
		if err != nil {
			return err
		}
		return c.up(newSource(at), defs, reviewed)
	})
}

// placeProject checks that a project's name and root are free, or are those that it is up with.
func (c *config) placeProject(name, root string) (location, error) {
	at := projectLocation(name, root)
	if err := schema.CheckName(name); err != nil {
		return at, invalid("project %.130q: %v", name, err)
	}
	info, err := disk.Within(root, disk.Timeout, func() (os.FileInfo, error) { return os.Stat(root) })
	if !filepath.IsAbs(root) || err != nil || !info.IsDir() {
		return at, invalid("project %q: the root %q is not the absolute path of a directory", name, root)
	}
	for _, s := range c.sources {
		here := s.guard != nil && SameFile(s.dir, root)
		switch {
		case here && s.project == name:
			return s.location, nil
		case here:
			return at, fmt.Errorf("%w: %s is up as project %q; run `harness down %[3]s` first", ErrTaken, root, s.project)
		case s.project == name:
			return at, fmt.Errorf(`%w: project %q is up from %s; give this one another with [project] name = "..." in %s, `+
				"or run `harness down %[2]s`", ErrTaken, name, s.dir, at.path)
		case s.path == at.path:
			return at, invalid("project %q: %s is %s, and cannot be a project's too", name, at.path, s.origin)
		}
	}
	return at, nil
}

// projectVersion reads the project's file if that has the definitions, and otherwise takes them as they were sent.
func (c *config) projectVersion(s *source, defs map[string]schema.Table) (*version, error) {
	sent, err := c.wireContent(s, defs)
	if err != nil {
		return nil, err
	}
	c.files.invalidate(s.path, watch.Unknown)
	file := c.readSource(s).content
	s.guard.wire = file.err != nil || !sameDefinitions(harnessTables(file.data), defs)
	if s.guard.wire {
		file = sent
	}
	return c.decoder(s, c.readFromDisk).decode(file), nil
}

func (c *config) up(s *source, defs map[string]schema.Table, reviewed string) error {
	v, err := c.projectVersion(s, defs)
	if err != nil {
		return err
	}
	if reviewed != "" && reviewed != v.digest() {
		return invalid("project %q: its files changed after they were shown; run `harness up` again", s.project)
	}
	if v.valid() && !s.guard.wire {
		if err := c.noteIndex(s, v); err != nil {
			return err
		}
	}
	if err := c.replace(s, v, !s.guard.wire); err != nil {
		return err
	}
	c.examine(s)
	return nil
}

// noteIndex gives the guard git's entries for v. If git cannot answer there are none, and every change will wait.
func (c *config) noteIndex(s *source, v *version) error {
	deadline := time.Now().Add(disk.WriterTimeout)
	answer, err := c.askGit(s, v, nil)
	for errors.Is(err, gitindex.ErrLocked) && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
		answer, err = c.askGit(s, v, nil)
	}
	if errors.Is(err, disk.ErrBusy) {
		return invalid("project %q: its files changed while they were read; run `harness up` again", s.project)
	}
	s.guard.typed = map[*version]gitindex.Entries{v: answer.entries}
	return nil
}

// sameDefinitions compares as JSON, in which 3 and 3.0 are one number.
func sameDefinitions(a, b map[string]schema.Table) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

// Down forgets a project.
func (l *Loader) Down(name string) error {
	return l.request(func(c *config) error {
		for _, s := range c.sources {
			if s.guard != nil && s.project == name {
				return c.remove(s)
			}
		}
		return fmt.Errorf("project %q: %w", name, ErrUnknown)
	})
}
