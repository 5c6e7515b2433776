package spec

import (
	"path/filepath"

	"harness/schema"
	"harness/spec/gitindex"
	"harness/spec/lastgood"
)

// copies returns the last-good copy of each version in force, by path.
func (c *config) copies() (all map[string]*lastgood.Copy, changed bool) {
	all = make(map[string]*lastgood.Copy, len(c.sources))
	for path, s := range c.sources {
		if s.good.file == nil {
			continue
		}
		if s.saved == nil {
			s.saved = c.copyOf(s)
			changed = true
		}
		all[path] = s.saved
	}
	return all, changed
}

func (c *config) copyOf(s *source) *lastgood.Copy {
	saved := &lastgood.Copy{Path: s.path, Text: s.good.file.text()}
	for k, t := range s.good.tables {
		if h, ok := t.value.(*Harness); ok && h.EnvFile != "" {
			addEntry(&saved.Exec, k.Name, h.ExecDigest)
		}
	}
	if g := s.guard; g != nil {
		saved.Project = &lastgood.Project{Name: s.project, Index: g.index, Wire: g.wire, Waiting: g.needsUp}
		for path, data := range s.good.namedData() {
			addEntry(&saved.Project.Files, path, data)
		}
		if string(g.raw) != saved.Text {
			saved.Project.Raw = g.raw
		}
		return saved
	}
	if s.origin == schema.Scratchpad {
		saved.Scratchpad = true
	} else {
		saved.Global = c.Global
	}
	for _, path := range s.good.envFiles {
		file := s.good.named[path]
		if _, err := file.vars(); err == nil {
			addEntry(&saved.Env, path, file.data)
		}
	}
	return saved
}

// addEntry makes the map only when it is needed, so that a copy equals the one that is read back.
func addEntry[T any](m *map[string]T, name string, value T) {
	if *m == nil {
		*m = map[string]T{}
	}
	(*m)[name] = value
}

// restore puts the last-good copies in force, as they were before any config file is read.
func (c *config) restore(copies []*lastgood.Copy) {
	for name, root := range c.Projects {
		if at := projectLocation(name, root); c.sources[at.path] == nil {
			c.sources[at.path] = newSource(at)
		}
	}
	var sources []*source
	for _, saved := range copies {
		if s := c.sourceOf(saved); s != nil {
			s.saved = saved
			sources = append(sources, s)
		}
	}
	inParallel(len(sources), func(i int) { sources[i].latest = c.decodeCopy(sources[i]) })

	dir := c.dropInDir()
	if c.global.latest != nil {
		dir = c.dirNamedIn(c.global.latest)
	}
	proposed := versions{}
	for _, s := range sources {
		if s.countsWith(dir) {
			proposed[s.path] = s.latest
		}
		if s.guard != nil {
			s.guard.restore(s.saved.Project, s.latest)
		}
	}
	c.commit(merge(c.inForce(), proposed))
}

// sourceOf returns the source that a copy belongs to, or nil if it is of another
// global file, of a project that is down or of an earlier daemon's scratchpad.
func (c *config) sourceOf(saved *lastgood.Copy) *source {
	s := c.sources[saved.Path]
	switch {
	case saved.Project != nil:
		if s == nil || s.project != saved.Project.Name {
			return nil
		}
	case saved.Scratchpad && c.Restarted:
		s = c.newScratchpad(saved.Path)
		c.sources[s.path] = s
	case saved.Global != c.Global:
		return nil
	case s == nil:
		s = c.dropIn(filepath.Dir(saved.Path), filepath.Base(saved.Path))
	}
	return s
}

// decodeCopy takes the named files that a copy holds from there, and the others from the disk.
func (c *config) decodeCopy(s *source) *version {
	saved := s.saved
	held := saved.Env
	file := newContent([]byte(saved.Text), nil)
	if saved.Project != nil {
		held = saved.Project.Files
		if saved.Project.Raw != nil && !saved.Project.Wire {
			file = newContent(saved.Project.Raw, nil)
		}
	}
	contents := map[string]*content{}
	for path, data := range held {
		contents[path] = newContent(data, nil)
	}
	d := c.decoder(s, func(path string) *content {
		switch {
		case contents[path] != nil:
			return contents[path]
		case saved.Project != nil:
			return absent(path)
		}
		return c.readFromDisk(path)
	})
	d.lenient = true
	v := d.decode(file)
	for k, t := range v.tables {
		// A copy of release 0.1.0 has no env files, and those on disk may have changed since.
		h, ok := t.value.(*Harness)
		if ok && saved.Exec[k.Name] != "" && saved.Exec[k.Name] != h.ExecDigest {
			h.setDigests(saved.Exec[k.Name])
			v.named[h.EnvFile] = unknownContent
		}
	}
	return v
}

func (g *guard) restore(saved *lastgood.Project, v *version) {
	g.typed = map[*version]gitindex.Entries{v: saved.Index}
	g.wire = saved.Wire
	g.needsUp = saved.Waiting
	if g.needsUp {
		g.why = changedByGit
	}
}
