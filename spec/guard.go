package spec

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"harness/schema"
	"harness/spec/disk"
	"harness/spec/gitindex"
	"harness/spec/lastgood"
)

// ProjectFile is the name of a project's file.
const ProjectFile = "harness.toml"

const brought = "git changed it, or a file that it names"

// project is a registered project. Its embedded part outlives the daemon.
type project struct {
	lastgood.Project
	// why says what holds the file's changes, or is "".
	why string
	// cleared is the last version that the guard let through, and index its entries.
	cleared *version
	index   gitindex.Entries
	// raw is the file as last read, which is what git hashes.
	raw []byte

	goneAt, lockedAt time.Time
}

func newProjectFile(name, root string) *file {
	f := newFile(filepath.Join(root, ProjectFile), schema.Project, root)
	f.project = &project{Project: lastgood.Project{Name: name}}
	return f
}

func (p *project) restore(saved *lastgood.Project) {
	if p.Project, p.index = *saved, saved.Index; p.Waiting {
		p.why = brought
	}
}

func (p *project) accept(f *file) {
	p.Files, p.Index = f.good.files(), p.index
	if p.raw != nil {
		p.Raw = nil
		if string(p.raw) != f.good.text {
			p.Raw = p.raw
		}
	}
}

func (v *version) files() accepted {
	var all accepted
	for _, p := range v.pieces {
		if all == nil && len(p.files) > 0 {
			all = accepted{}
		}
		maps.Copy(all, p.files)
	}
	return all
}

// sameAs reports whether two versions have the same text and name the same contents.
func (v *version) sameAs(other *version) bool {
	return other != nil && v.missing == other.missing && v.text == other.text && slices.EqualFunc(v.pieces, other.pieces,
		func(a, b *piece) bool { return maps.Equal(a.named, b.named) })
}

// guard returns next if it may be applied, and nil if the accepted contents
// stay in force: a checkout may be of a stranger's branch.
func (c *config) guard(f *file, next *version) *version {
	p := f.project
	wasWaiting := p.Waiting
	defer func() {
		if p.Waiting != wasWaiting {
			c.save(f)
		}
	}()
	if !next.missing {
		p.goneAt = time.Time{}
	}
	switch {
	case (c.asIfUp || f.overlay != nil) && !next.missing:
		p.why = ""
		return next
	case p.Wire:
		if p.why = ""; !next.missing {
			p.why = "the definitions in force came through the API and are not this file's"
		}
		return nil
	case f.good.missing:
		p.why = "the copy of what was accepted is lost"
		return nil
	case next.sameAs(f.good):
		if p.why != "" {
			c.welcomeBack(f, next)
		}
		if p.cleared = nil; p.why != "" {
			return nil
		}
		p.index = p.Index
		return next
	case p.Waiting:
		return nil
	case next.missing:
		c.noteGone(f)
		return nil
	case next.sameAs(p.cleared):
		// It was typed, even if it has been committed since.
		return next
	}
	return c.judge(f, next)
}

// welcomeBack ends a wait, now that the accepted contents are on disk again.
func (c *config) welcomeBack(f *file, next *version) {
	index, err := readIndex(f.path, next, nil)
	if errors.Is(err, gitindex.ErrLocked) || errors.Is(err, disk.ErrBusy) {
		c.retry(f.path, &f.project.lockedAt)
		return
	}
	f.project.Index, f.project.Waiting, f.project.why, f.project.lockedAt = index.Entries, false, "", time.Time{}
}

func (c *config) noteGone(f *file) {
	p := f.project
	if p.goneAt.IsZero() {
		p.goneAt = c.now
	}
	if until := p.goneAt.Add(removalGrace); c.now.Before(until) && !c.onDemand {
		c.lookAgain(f.path, until)
		return
	}
	p.Waiting, p.why = true, "it was removed"
}

func (c *config) judge(f *file, next *version) *version {
	p := f.project
	index, err := readIndex(f.path, next, p.Index)
	if errors.Is(err, gitindex.ErrLocked) || errors.Is(err, disk.ErrBusy) {
		c.retry(f.path, &p.lockedAt)
		if errors.Is(err, gitindex.ErrLocked) && (c.onDemand || c.now.Sub(p.lockedAt) > removalGrace) {
			p.why = err.Error()
		}
		return nil
	}
	p.lockedAt = time.Time{}
	moved := false
	if err == nil {
		contents := accepted{f.path: []byte(f.good.text)}
		if p.Raw != nil {
			contents[f.path] = p.Raw
		}
		maps.Copy(contents, p.Files)
		moved, err = index.Brought(p.Index, contents)
	}
	switch {
	case err != nil:
		p.Waiting, p.why = true, "git cannot say who changed it ("+err.Error()+")"
	case p.Index == nil:
		p.Waiting, p.why = true, "git could not be asked about it when it was accepted"
	case moved:
		p.Waiting, p.why = true, brought
	default:
		p.cleared, p.index, p.why = next, index.Entries, ""
		return next
	}
	return nil
}

// readIndex returns the index entries that go with a version. It reads the files
// again afterwards, lest it note the entries of a checkout that came in between.
func readIndex(path string, v *version, earlier gitindex.Entries) (gitindex.Index, error) {
	files := v.files()
	index, err := gitindex.Read(append(slices.Collect(maps.Keys(files)), path), earlier)
	if err != nil {
		return gitindex.Index{}, err
	}
	for name, want := range files {
		if data, err := disk.ReadNow(name, maxNamed); err != nil || string(data) != string(want) {
			return gitindex.Index{}, disk.ErrBusy
		}
	}
	if data, err := disk.ReadNow(path, maxConfig); err == nil && normalise(data) != v.text || err != nil && v.pieces != nil {
		return gitindex.Index{}, disk.ErrBusy
	}
	return index, nil
}

func (f *file) waitingProblem() schema.Problem {
	return schema.Problem{File: f.path, Line: 1, Column: 1, Message: fmt.Sprintf(
		"project %q: a change waits, because %s; review it with `harness diff`, then run `harness up` there, or `harness down %[1]s`", f.project.Name, f.project.why)}
}

// markWaiting flags the harnesses of the projects whose changes are held, and returns those projects' files.
func (c *config) markWaiting() map[string]bool {
	waiting := map[string]bool{}
	for _, f := range c.active {
		if f.project == nil {
			continue
		}
		held := f.project.why != ""
		gone := held && f.reader.Stamp == (disk.Stamp{})
		waiting[f.path] = held
		for k := range f.force {
			if h := c.fleet.view.Harnesses[k.Name]; h.Waiting != held || h.FileGone != gone {
				marked := *h
				marked.Waiting = held
				marked.FileGone = gone
				c.fleet.setHarness(k.Name, &marked)
				c.changed = true
			}
		}
	}
	return waiting
}
