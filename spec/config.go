package spec

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"harness/schema"
)

// config is every source and what is in force from them. One goroutine at a time uses it.
type config struct {
	Options
	files   *reader
	global  *source
	sources map[string]*source
	// listed holds the listing of each drop-in directory that is in force or asked for.
	listed map[string]reading
	// asIfUp lets through the changes that git brought to projects.
	asIfUp bool

	// tables is what the versions in force add up to, and linkWarnings what is doubtful between them.
	tables       tables
	linkWarnings []schema.Problem
	// changed says that a version went into force since the last snapshot.
	changed bool
	last    *Snapshot
}

func newConfig(o Options) *config {
	global := newSource(location{path: o.Global, origin: schema.Global, dir: filepath.Dir(o.Global)})
	return &config{
		Options: o,
		files:   &reader{log: o.Log, entries: map[cacheKey]*cacheEntry{}},
		global:  global,
		sources: map[string]*source{o.Global: global},
		changed: true,
		last:    &Snapshot{},
	}
}

// sync examines every source, and puts in force what is ready and fits.
func (c *config) sync() { c.syncOnly(func(*source) bool { return true }) }

func (c *config) syncOnly(wanted func(*source) bool) {
	if wanted(c.global) {
		c.examine(c.global)
		c.findDropIns()
	}
	var others []*source
	for _, s := range c.sources {
		switch {
		case s == c.global, s.origin == schema.Scratchpad, !wanted(s):
		case c.reachable(s):
			others = append(others, s)
		default:
			s.next = nil
			s.retryAt = time.Time{}
			s.heldUntil = time.Time{}
		}
	}
	inParallel(len(others), func(i int) { c.examine(others[i]) })
	refused := c.admit()
	if c.fallBack(wanted) {
		refused = c.admit() // that may have freed a name
	}
	c.explain(refused)
}

// admit merges the valid next versions with those in force, and returns why any were refused.
func (c *config) admit() map[string][]conflict {
	dirConflicts := c.changeDropInDir()
	proposed := c.proposed(c.dropInDir())
	refused := map[string][]conflict{}
	if len(dirConflicts) > 0 {
		delete(proposed, c.Global)
		refused[c.Global] = dirConflicts
	}
	if len(proposed) > 0 {
		m := merge(c.inForce(), proposed)
		c.commit(m)
		maps.Copy(refused, m.refused)
	}
	return refused
}

func (c *config) inForce() versions {
	all := make(versions, len(c.sources))
	for path, s := range c.sources {
		all[path] = s.good
	}
	return all
}

// proposed returns the valid next versions, of drop-ins only those in dir.
func (c *config) proposed(dir string) versions {
	valid := versions{}
	for path, s := range c.sources {
		if s.next != nil && s.next.valid() && s.countsWith(dir) {
			valid[path] = s.next
		}
	}
	return valid
}

// commit puts the result of a merge in force.
func (c *config) commit(m merged) {
	for path, v := range m.inForce {
		if s := c.sources[path]; s.good != v {
			s.accept(v)
			c.changed = true
		}
	}
	c.tables = m.tables
	c.linkWarnings = m.warnings
}

// put puts one version in force, or returns why it does not fit.
func (c *config) put(v *version) []conflict {
	m := merge(c.inForce(), versions{v.path: v})
	c.commit(m)
	return m.refused[v.path]
}

// fallBack brings the last good version of each rejected source up to date, and reports whether any changed.
func (c *config) fallBack(wanted func(*source) bool) (changed bool) {
	refreshed := versions{}
	for path, s := range c.sources {
		if s.next == nil || !wanted(s) {
			continue
		}
		if s.whole {
			for _, v := range s.earlierSaves() {
				if (s != c.global || c.dirNamedIn(v) == c.dropInDir()) && len(c.put(v)) == 0 {
					changed = true
					break
				}
			}
			s.skipped = nil
		}
		if s.guard != nil {
			continue // the guard has not seen its named files' new contents
		}
		if v := c.withNewNamedFiles(s); v != s.good {
			refreshed[path] = v
		}
	}
	if len(refreshed) > 0 {
		c.commit(merge(c.inForce(), refreshed))
	}
	return changed
}

// retryAt returns when the first source wants to be examined again, or the zero time.
func (c *config) retryAt() (at time.Time) {
	for _, s := range c.sources {
		at = earliest(at, s.retryAt)
	}
	return at
}

// lastHeldUntil returns when the last of the saves that may be half written counts as whole.
func (c *config) lastHeldUntil() (at time.Time) {
	for _, s := range c.sources {
		if s.heldUntil.After(at) {
			at = s.heldUntil
		}
	}
	return at
}

func (c *config) watchConfig() bool {
	if t := c.tables[key{Section: schema.SectionDaemon}]; t != nil {
		return t.value.(schema.Daemon).WatchConfig
	}
	return defaults().Daemon.WatchConfig
}

// prune forgets the drop-ins that are gone, and the files that nothing names any more.
func (c *config) prune() {
	used := make(map[string]bool, len(c.sources))
	for dir := range c.listed {
		used[dir] = true
	}
	for path, s := range c.sources {
		gone := s.latest == s.good || !slices.Contains(c.wantedDirs(), s.dir)
		if s.origin == schema.DropIn && s.good.file == nil && gone && s.retryAt.IsZero() {
			delete(c.sources, path)
			continue
		}
		used[path] = true
		for _, v := range []*version{s.good, s.latest} {
			if v != nil {
				for named := range v.named {
					used[named] = true
				}
			}
		}
	}
	c.files.retain(used)
}
