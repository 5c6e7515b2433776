package spec

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/go-logr/logr"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/lastgood"
)

// Options says where the configuration and the state that goes with it are.
// Paths are absolute.
type Options struct {
	Global   string
	Home     string
	LastGood string
	Packages string
	Work     string
	// Projects maps the name of each registered project to its root.
	Projects map[string]string
	// Restarted says that only the controller is new: the daemon and its processes have run on.
	Restarted bool
	Log       logr.Logger
}

// Overlay is a file's content, to be read as if it stood at As. That may be the
// global file, a drop-in or a project's file, and need not exist.
type Overlay struct {
	As      string
	Content []byte
}

// Load returns what a reload would put in force. It writes nothing and watches nothing.
func Load(o Options, overlay *Overlay) *Snapshot { return load(o, overlay, false).latest }

// Preview is Load, as if `harness up` had also been run in each project whose changes wait.
func Preview(o Options, overlay *Overlay) *Snapshot { return load(o, overlay, true).latest }

// LastGood returns what was in force when the daemon last ran.
func LastGood(o Options) *Snapshot {
	c := newConfig(o)
	c.begin(true)
	c.restore(readCopies(o))
	s, _ := c.snapshot()
	return s
}

func readCopies(o Options) []*lastgood.Copy {
	copies, _, _ := lastgood.ReadAll(o.LastGood) // it is for the daemon to report their faults
	return copies
}

func load(o Options, overlay *Overlay, asIfUp bool) *config {
	run := func(copies []*lastgood.Copy) *config {
		c := newConfig(o)
		c.asIfUp = asIfUp
		c.begin(true)
		c.restore(copies)
		c.pass(hints{all: true})
		if overlay != nil {
			// As a save on top of the rest, so that in a conflict it is the one that changed.
			c.pass(hints{paths: map[string]bool{c.overlay(overlay).path: true}})
		}
		c.snapshot()
		return c
	}
	// The other copies matter only if a file is rejected, so most loads are spared them.
	var projects []*lastgood.Copy
	for _, root := range o.Projects {
		if saved, err := lastgood.Read(o.LastGood, filepath.Join(root, ProjectFile)); err == nil {
			projects = append(projects, saved)
		}
	}
	c := run(projects)
	if len(c.latest.Errors) > 0 {
		if all := readCopies(o); len(all) > len(projects) {
			c = run(all)
		}
	}
	return c
}

// overlay returns the file that an overlay stands in for.
func (c *config) overlay(o *Overlay) *file {
	f := c.fileAt(o.As)
	if f == nil && filepath.Base(o.As) == ProjectFile {
		f = newProjectFile(projectName(o.As, o.Content), filepath.Dir(o.As))
	}
	if f == nil {
		f = newFile(o.As, schema.Scratchpad, "")
		f.next = failed(f, fmt.Sprintf("a file there is not read; the config is %s and the non-hidden *.toml files in %s", c.Global, c.dropInDir()))
	} else {
		f.overlay = append([]byte{}, o.Content...)
	}
	c.add(f)
	return f
}

// fileAt returns the part of the configuration that stands, or would stand, at
// a path, which may reach it through other links.
func (c *config) fileAt(path string) *file {
	if f := c.files[path]; f != nil {
		return f
	}
	for _, dir := range c.wantedDirs() {
		if isDropInName(filepath.Base(path)) && SameFile(filepath.Dir(path), dir) {
			c.addDropIn(filepath.Join(dir, filepath.Base(path)))
			return c.files[filepath.Join(dir, filepath.Base(path))]
		}
	}
	if stamp := disk.Stat(path); stamp != (disk.Stamp{}) {
		for _, f := range c.files {
			if f.reader.Stamp == stamp {
				return f
			}
		}
	}
	return nil
}

// SameFile reports whether two paths are equal or lead to one file.
func SameFile(a, b string) bool {
	stamp := disk.Stat(a)
	return a == b || stamp != (disk.Stamp{}) && stamp == disk.Stat(b)
}

// Reads reports whether a file at path is, or would be, part of the
// configuration: the global file, a drop-in, or a registered project's file.
func Reads(o Options, path string) bool { return load(o, nil, false).fileAt(path) != nil }

// Source is a file of the configuration, with the context in which it is decoded.
type Source struct {
	Path    string
	Context schema.Context
}

// Files lists the global file, even if it is missing, then the drop-ins, and
// then the files of registered projects. It also returns the drop-in directory.
func Files(o Options) (sources []Source, dropInDir string) {
	c := load(o, nil, false)
	for _, f := range slices.SortedFunc(maps.Values(c.files), compareFiles) {
		if f.origin == schema.Global || f.project != nil || f.dir == c.dropInDir() && f.reader.Stamp != (disk.Stamp{}) {
			r := resolver{piece: &piece{file: f, unchecked: true}, from: c.named, packages: c.Packages}
			sources = append(sources, Source{Path: f.path, Context: c.context(f, &r)})
		}
	}
	return sources, c.dropInDir()
}
