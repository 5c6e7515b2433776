package spec

import (
	"fmt"
	"path/filepath"
	"time"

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
	// SetAside renames a damaged file so that doctor finds it, and returns the new path. Open needs it.
	SetAside func(path string) (string, error)
	// Mask, if set, returns a function that hides the secrets of a snapshot. Problems pass through it.
	Mask func(*Snapshot) func(string) string
	Log  logr.Logger
}

// Overlay is a file's content, to be read as if it stood at As. That may be the
// global file, a drop-in or a project's file, and need not exist.
type Overlay struct {
	As      string
	Content []byte
}

// Load returns what a reload would put in force. It writes nothing and watches nothing.
func Load(o Options, overlay *Overlay) *Snapshot { return load(o, overlay, false).last }

// Preview is Load, as if `harness up` had also been run in each project whose changes wait.
func Preview(o Options, overlay *Overlay) *Snapshot { return load(o, overlay, true).last }

// NeverValid returns the first error of a global file that is rejected and has no last good version, or nil.
func NeverValid(o Options) error {
	global := load(o, nil, false).global
	if global.good.file != nil || len(global.problems) == 0 {
		return nil
	}
	return global.problems[0]
}

// LastGood returns what was in force when the daemon last ran.
func LastGood(o Options) *Snapshot {
	c := restored(o)
	c.updateSnapshot()
	return c.last
}

func restored(o Options) *config {
	copies, _, _ := lastgood.ReadAll(o.LastGood) // it is for the daemon to report their faults
	c := newConfig(o)
	c.files.begin(onDemand, time.Now())
	c.restore(copies)
	return c
}

func load(o Options, overlay *Overlay, asIfUp bool) *config {
	c := restored(o)
	c.asIfUp = asIfUp
	c.sync()
	if overlay != nil {
		// As a save on top of the rest, so that in a conflict it is the one that changed.
		c.addOverlay(overlay)
		c.sync()
	}
	c.updateSnapshot()
	return c
}

func (c *config) addOverlay(o *Overlay) {
	s := c.sourceAt(o.As)
	if s == nil && filepath.Base(o.As) == ProjectFile {
		s = newSource(projectLocation(projectName(o.As, o.Content), filepath.Dir(o.As)))
	}
	if s == nil {
		s = c.newScratchpad(o.As)
		s.problems = []schema.Problem{s.problem(fmt.Sprintf(
			"a file there is not read; the config is %s and the non-hidden *.toml files in %s", c.Global, c.dropInDir()))}
	}
	s.overlay = newContent(o.Content, nil)
	c.sources[s.path] = s
}

// sourceAt returns the part of the configuration that stands, or would stand, at
// a path, which may reach it through other links.
func (c *config) sourceAt(path string) *source {
	if s := c.sources[path]; s != nil {
		return s
	}
	for _, dir := range c.wantedDirs() {
		if isDropInName(filepath.Base(path)) && SameFile(filepath.Dir(path), dir) {
			return c.dropIn(dir, filepath.Base(path))
		}
	}
	if stamp := stat(path); stamp.Exists() {
		for _, s := range c.sources {
			if stat(s.path) == stamp {
				return s
			}
		}
	}
	return nil
}

// SameFile reports whether two paths are equal or lead to one file.
func SameFile(a, b string) bool {
	if a == b {
		return true
	}
	stamp := stat(a)
	return stamp.Exists() && stamp == stat(b)
}

// stat takes a file whose mount does not answer for a missing one.
func stat(path string) disk.Stamp {
	stamp, _ := disk.Within(path, disk.Timeout, func() (disk.Stamp, error) { return disk.Stat(path), nil })
	return stamp
}

// Reads reports whether a file at path is, or would be, part of the
// configuration: the global file, a drop-in, or a registered project's file.
func Reads(o Options, path string) bool { return load(o, nil, false).sourceAt(path) != nil }

// Source is a file of the configuration, with the context in which it is decoded.
type Source struct {
	Path    string
	Context schema.Context
}

// Files lists the global file, even if it is missing, then the drop-ins, and
// then the files of registered projects. It also returns the drop-in directory.
func Files(o Options) (sources []Source, dropInDir string) {
	c := load(o, nil, false)
	for _, v := range sorted(c.inForce()) {
		s := c.sources[v.path]
		if s.origin == schema.Scratchpad || s.origin == schema.DropIn && (s.dir != c.dropInDir() || !stat(s.path).Exists()) {
			continue
		}
		r := resolver{decoder: c.decoder(s, c.readFromDisk)}
		ctx := r.context()
		ctx.ReadFile = nil
		sources = append(sources, Source{Path: s.path, Context: ctx})
	}
	return sources, c.dropInDir()
}
