package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/lastgood"
)

// file is one source of definitions: the global file, a drop-in, a project's
// file or a scratchpad, whose path is its name.
type file struct {
	path    string
	origin  schema.Origin
	dir     string
	project *project
	reader  disk.Reader
	// overlay, if not nil, is read in place of the file.
	overlay []byte

	// good is the last version that was accepted whole, and saved is its copy.
	good  *version
	saved *lastgood.Copy
	// force is what the file contributes: good's tables, and those that a
	// version added while its removals were not yet believed.
	force tables
	early bool // force has such additions
	// next is the version on disk, for as long as it is not in force.
	next *version
	// leaving holds the tables in force that next lacks or has cut short, until believedAt.
	leaving    tables
	believedAt time.Time
	problems   []schema.Problem
	warnings   []schema.Problem
	busySince  time.Time
	// names lists the files that force and next name.
	names        []string
	namesChanged bool
}

func newFile(path string, origin schema.Origin, dir string) *file {
	return &file{
		path: path, origin: origin, dir: dir,
		reader: disk.Reader{Path: path, Limit: maxConfig}, good: &version{missing: true},
	}
}

// examine reads a file and validates it by itself. It touches no other file's
// state, so many can be examined at once.
func (c *config) examine(f *file) {
	next, busy := c.readVersion(f)
	if busy {
		f.leaving = nil
		if next = nil; c.onDemand {
			next = failed(f, "cannot be read: "+disk.ErrBusy.Error()+"; it applies once that program closes it")
		}
	}
	if f.project != nil && next != nil {
		if next = c.guard(f, next); next == nil {
			f.leaving, f.problems = nil, nil
		}
	}
	f.next = next
	f.noteNames(next)
}

func (c *config) readVersion(f *file) (v *version, busy bool) {
	data, err := f.overlay, error(nil)
	if data == nil {
		c.followFile(f)
		data, err = f.reader.Read(c.deadline)
	}
	if errors.Is(err, disk.ErrBusy) {
		c.retry(f.path, &f.busySince)
		return nil, true
	}
	f.busySince = time.Time{}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if target, err := os.Readlink(f.path); err == nil && len(f.force) == 0 {
			return failed(f, fmt.Sprintf("is a link to %s, which does not exist; repair or remove the link", target)), false
		}
		return &version{missing: true}, false
	case err != nil:
		return failed(f, "cannot be read: "+cause(err)), false
	}
	if f.project != nil {
		f.project.raw = data
	}
	v = c.compile(f, normalise(data), c.named, false)
	return v, v.busy && !c.onDemand
}

// followFile spares a drop-in a watch of its own unless it is a link: its
// directory's watch sees everything else.
func (c *config) followFile(f *file) {
	if c.watcher == nil {
		return
	}
	if f.origin == schema.DropIn {
		if _, err := os.Readlink(f.path); err != nil {
			c.watcher.Forget(f.path)
			return
		}
	}
	c.follow(f.path, false)
}

func failed(f *file, message string) *version {
	return &version{problems: []schema.Problem{{File: f.path, Line: 1, Column: 1, Message: message}}}
}

// cause leaves out the path, which a located problem has already.
func cause(err error) string {
	if pathErr := new(fs.PathError); errors.As(err, &pathErr) {
		return pathErr.Err.Error()
	}
	return err.Error()
}

func (f *file) noteNames(next *version) {
	var names []string
	add := func(p *piece) {
		for path := range p.named {
			names = append(names, path)
		}
	}
	var last *piece
	for _, t := range f.force {
		// The tables of a file that was left whole share one piece.
		if t.piece != last {
			add(t.piece)
		}
		last = t.piece
	}
	for i := 0; next != nil && i < len(next.pieces); i++ {
		add(next.pieces[i])
	}
	slices.Sort(names)
	names = slices.Compact(names)
	f.names, f.namesChanged = names, f.namesChanged || !slices.Equal(names, f.names)
}
