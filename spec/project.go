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
)

// FindProject returns the nearest project file at or above dir, which is never the global file.
func FindProject(dir, global string) (string, error) {
	for at := dir; ; at = filepath.Dir(at) {
		path := filepath.Join(at, ProjectFile)
		if _, err := os.Lstat(path); err == nil && !SameFile(path, global) {
			return path, nil
		}
		if at == filepath.Dir(at) {
			return "", fmt.Errorf("there is no %s in %s or above it; create one, or change to the project's directory", ProjectFile, dir)
		}
	}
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
	c.begin(true)
	f := newProjectFile(p.Name, p.Root)
	f.path, f.overlay = path, append([]byte{}, content...)
	c.add(f)
	c.examine(f)
	c.settle()
	p.Errors, p.Warnings, _ = c.problems()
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
// followed from now on.
func (l *Loader) Up(name, root string, defs map[string]schema.Table) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.c
	c.begin(true)
	f, err := c.projectFile(name, filepath.Clean(root))
	if err != nil {
		return err
	}
	registered, before := c.files[f.path] == f, *f.project
	c.add(f)
	err = c.up(f, defs)
	if err != nil {
		if *f.project = before; !registered {
			c.drop(f)
		}
	}
	return l.conclude(err)
}

// conclude publishes a change that a client asked for.
func (l *Loader) conclude(err error) error {
	l.finish(true, copyDelay)
	return err
}

func (c *config) projectFile(name, root string) (*file, error) {
	if err := schema.CheckName(name); err != nil {
		return nil, invalid("project %.130q: %v", name, err)
	}
	if info, err := os.Stat(root); !filepath.IsAbs(root) || err != nil || !info.IsDir() {
		return nil, invalid("project %q: the root %q is not the absolute path of a directory", name, root)
	}
	path := filepath.Join(root, ProjectFile)
	for _, f := range c.files {
		switch here := f.project != nil && SameFile(f.dir, root); {
		case here && f.project.Name == name:
			return f, nil
		case here:
			return nil, fmt.Errorf("%w: %s is up as project %q; run `harness down %[3]s` first", ErrTaken, root, f.project.Name)
		case f.project != nil && f.project.Name == name:
			return nil, fmt.Errorf(`%w: project %q is up from %s; give this one another with [project] name = "..." in %s, or run `+"`harness down %[2]s`", ErrTaken, name, f.dir, path)
		case f.path == path:
			return nil, invalid("project %q: %s is %s, and cannot be a project's too", name, path, f.origin)
		}
	}
	return newProjectFile(name, root), nil
}

func (c *config) up(f *file, defs map[string]schema.Table) error {
	text, err := c.wireText(f, defs)
	if err != nil {
		return err
	}
	p := f.project
	c.follow(f.path, false)
	data, readErr := f.reader.Read(c.deadline)
	p.Wire = readErr != nil || !sameDefinitions(harnessTables(data), defs)
	if p.raw, p.Waiting, p.why, p.cleared, p.index = data, false, "", nil, nil; !p.Wire {
		text = normalise(data)
	}
	next := c.compile(f, text, rereading{c.named}, false)
	if len(next.problems) == 0 && !p.Wire {
		if p.index, err = c.indexAtUp(f, next); err != nil {
			return err
		}
	}
	err = c.admitWire(f, next, !p.Wire)
	if err == nil && p.Wire {
		c.examine(f)
	}
	return err
}

// indexAtUp returns nil entries if git cannot answer, and every change will then wait.
func (c *config) indexAtUp(f *file, v *version) (gitindex.Entries, error) {
	for {
		index, err := readIndex(f.path, v, nil)
		switch {
		case errors.Is(err, disk.ErrBusy):
			return nil, invalid("project %q: its files changed while they were read; run `harness up` again", f.project.Name)
		case errors.Is(err, gitindex.ErrLocked) && time.Now().Before(c.deadline):
			time.Sleep(20 * time.Millisecond)
		default:
			return index.Entries, nil
		}
	}
}

// sameDefinitions compares as JSON, in which 3 and 3.0 are one number.
func sameDefinitions(a, b map[string]schema.Table) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

// Down forgets a project.
func (l *Loader) Down(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.c.files {
		if f.project != nil && f.project.Name == name {
			return l.conclude(l.c.remove(f))
		}
	}
	return fmt.Errorf("project %q: %w", name, ErrUnknown)
}
