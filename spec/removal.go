package spec

import (
	"maps"
	"path/filepath"
	"time"

	"harness/spec/disk"
)

// removalGrace is how long a removal must last before it is believed.
const removalGrace = 2 * time.Second

// propose returns what a valid next version asks for now, if anything. A file
// cut short loses its later tables and the end of its last one, so those stay
// as they were until the loss has lasted.
func (c *config) propose(f *file) *proposal {
	whole, leaving := &proposal{file: f, tables: f.next.tables, whole: true}, tables{}
	for k, old := range f.force {
		if t := f.next.tables[k]; t == nil || k == f.next.last && t.keys < old.keys {
			if leaving[k] = old; f.leaving[k] == nil {
				f.believedAt = c.removalTime(f).Add(removalGrace)
			}
		}
	}
	if f.leaving = leaving; c.onDemand {
		f.believedAt = c.now
	}
	if !c.holding(f) {
		return whole
	}
	c.lookAgain(f.path, f.believedAt)
	early := tables{}
	maps.Copy(early, f.next.tables)
	maps.Copy(early, leaving)
	// Nothing goes in early from a version that will be rejected once it is believed.
	if maps.Equal(early, f.force) || !c.fits(whole) {
		return nil
	}
	return &proposal{file: f, tables: early, early: true}
}

// holding reports whether a file has a removal that is not yet believed.
func (c *config) holding(f *file) bool { return len(f.leaving) > 0 && c.now.Before(f.believedAt) }

func (c *config) isLeaving(k key) bool {
	t := c.fleet.tables[k]
	return t != nil && t.piece.file.leaving[k] != nil && c.holding(t.piece.file)
}

// removalTime dates a removal. One that is found at start may have lasted for
// long already, which the file's times tell, or else its directory's.
func (c *config) removalTime(f *file) time.Time {
	if !c.starting {
		return c.now
	}
	stamp := f.reader.Stamp
	if f.next.missing {
		steps := disk.Steps(f.path)
		stamp = disk.Stat(filepath.Dir(steps[len(steps)-1]))
	}
	changed := stamp.Changed()
	if changed.After(c.now) {
		return c.now
	}
	return changed
}

// fallBack returns what a rejected file should have in force, if that is not
// so yet: its last good version, without what a later one added early, and with
// the present contents of the files that it names, so that an error elsewhere
// in it does not hold up a new secret.
func (c *config) fallBack(f *file) *proposal {
	p, differs := &proposal{file: f, tables: f.force}, false
	if f.early {
		if c.holding(f) {
			return nil
		}
		p.tables, differs = f.good.tables, true
	}
	stale := map[*piece]bool{}
	for _, t := range p.tables {
		if f.project == nil && !stale[t.piece] && !t.piece.upToDate(c.named) {
			stale[t.piece] = true
		}
	}
	if len(stale) > 0 {
		p.tables = maps.Clone(p.tables)
	}
	for old := range stale {
		if fresh := c.compilePiece(f, old.excerpt, c.named, false); len(fresh.problems) == 0 {
			maps.Copy(p.tables, fresh.tables)
			differs = true
		}
	}
	if !differs {
		return nil
	}
	return p
}
