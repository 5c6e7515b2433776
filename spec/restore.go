package spec

import (
	"path/filepath"
	"reflect"
	"time"

	"harness/schema"
	"harness/spec/lastgood"
)

func (c *config) saveCommitted(syncAfter time.Duration) {
	for _, f := range c.committed {
		c.save(f)
	}
	c.copies.Commit(syncAfter)
}

// save queues a file's last-good copy, unless the one on disk is the same.
func (c *config) save(f *file) {
	if c.copies == nil {
		return
	}
	if copied := c.copyOf(f); !reflect.DeepEqual(copied, f.saved) {
		f.saved = copied
		c.copies.Put(f.path, copied)
	}
}

func (c *config) copyOf(f *file) *lastgood.Copy {
	if f.good.missing {
		return nil
	}
	copied := &lastgood.Copy{Path: f.path, Text: f.good.text}
	switch f.origin {
	case schema.Project:
		copied.Project = new(f.project.Project)
	case schema.Scratchpad:
		copied.Scratchpad = true
	default:
		copied.Global = c.Global
	}
	for k, t := range f.force {
		if t.harness != nil && t.harness.EnvFile != "" {
			if copied.Exec == nil {
				copied.Exec = map[string]string{}
			}
			copied.Exec[k.Name] = t.harness.ExecDigest
		}
	}
	return copied
}

// restore puts the last-good copies in force, as they were before any file is read.
func (c *config) restore(copies []*lastgood.Copy) {
	for name, root := range c.Projects {
		f := newProjectFile(name, root)
		if c.files[f.path] == nil {
			c.add(f)
		}
	}
	var files []*file
	for _, saved := range copies {
		if f := c.fileOf(saved); f != nil {
			f.saved, files = saved, append(files, f)
		} else if saved.Global == "" {
			c.copies.Put(saved.Path, nil)
		}
	}
	inParallel(files, func(f *file) {
		var from library = c.named
		if f.project != nil {
			f.project.restore(f.saved.Project)
			from = accepted(f.project.Files)
		}
		f.next = c.compile(f, f.saved.Text, from, true)
	})
	proposals := make([]*proposal, len(files))
	for i, f := range files {
		proposals[i] = &proposal{file: f, tables: f.next.tables, whole: true}
	}
	c.admit(nil, proposals)
	for _, f := range files {
		f.next, f.problems = nil, nil
		f.noteNames(nil)
	}
}

// fileOf returns the file that a copy belongs to, or nil if it is of another
// global file, of a project that is down or of an earlier daemon's scratchpad.
func (c *config) fileOf(saved *lastgood.Copy) *file {
	f := c.files[saved.Path]
	switch {
	case saved.Project != nil:
		if f != nil && f.project != nil && f.project.Name == saved.Project.Name {
			return f
		}
		return nil
	case saved.Scratchpad && c.Restarted:
		f = newFile(saved.Path, schema.Scratchpad, c.Home)
	case saved.Global != c.Global:
		return nil
	case f == nil:
		f = newFile(saved.Path, schema.DropIn, filepath.Dir(saved.Path))
	}
	c.add(f)
	return f
}
