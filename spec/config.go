package spec

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"harness/schema"
	"harness/spec/lastgood"
	"harness/spec/watch"
)

// config is every file and what is in force from it. One goroutine at a time
// drives it, pass by pass.
type config struct {
	Options
	global *file
	files  map[string]*file
	// active holds the files that a pass may have business with, so that it need not visit the rest.
	active map[string]*file
	dirs   map[string]*dropInDir
	named  *namedFiles
	fleet  fleet

	// Both are nil when the config is only being looked at.
	watcher *watch.Watcher
	copies  *lastgood.Writer

	// now is when the pass began, and deadline is how long it waits for a writer.
	now, deadline time.Time
	// onDemand says that someone asked for this pass, and so vouches that the
	// files are complete: removals are believed at once.
	onDemand bool
	starting bool
	// asIfUp lets through the changes that git brought to projects.
	asIfUp bool

	changed      bool
	committed    []*file
	linkWarnings []schema.Conflict
	latest       *Snapshot

	mu sync.Mutex // guards the rest, which files touch while they are examined
	// due holds when to look at a path again without a hint.
	due map[string]time.Time
	// unwatched holds the paths that could not be watched, and why.
	unwatched map[string]error
}

func newConfig(o Options) *config {
	c := &config{
		Options: o, global: newFile(o.Global, schema.Global, filepath.Dir(o.Global)),
		dirs: map[string]*dropInDir{}, fleet: newFleet(), latest: &Snapshot{}, changed: true,
		due: map[string]time.Time{}, unwatched: map[string]error{}, now: time.Now(),
	}
	c.files = map[string]*file{o.Global: c.global}
	c.active = maps.Clone(c.files)
	c.named = &namedFiles{c: c, files: map[string]*namedFile{}}
	return c
}

// hints says which paths may have changed.
type hints struct {
	all   bool
	paths map[string]bool
}

func (h hints) has(path string) bool { return h.all || h.paths[path] }

// begin starts a pass.
func (c *config) begin(onDemand bool) {
	c.now, c.deadline, c.onDemand = time.Now(), time.Time{}, onDemand
	if onDemand || c.starting {
		c.deadline = c.now.Add(time.Second)
	}
}

// add makes a file part of the configuration.
func (c *config) add(f *file) { c.files[f.path], c.active[f.path] = f, f }

func (c *config) drop(f *file) {
	delete(c.files, f.path)
	delete(c.active, f.path)
	c.unfollow(f.path)
	c.named.untidy.Store(true)
}

// pass reads what the hints point to and puts in force what it can.
func (c *config) pass(h hints) {
	namedChanged := c.named.expire(h)
	// A rejected file is tried again with any change, which may be what it lacked.
	wanted := func(f *file) bool { return h.has(f.path) || len(f.problems) > 0 || slices.ContainsFunc(f.names, h.has) }
	if wanted(c.global) {
		c.examine(c.global)
	}
	listed := c.findDropIns(h)
	candidates := c.files
	if !h.all && !namedChanged && len(listed) == 0 {
		for path := range h.paths {
			if f := c.files[path]; f != nil {
				c.active[path] = f
			}
		}
		candidates = c.active
	}
	var files []*file
	for _, f := range candidates {
		if f != c.global && f.origin != schema.Scratchpad && (wanted(f) || f.origin == schema.DropIn && listed[f.dir]) && c.reachable(f) {
			files = append(files, f)
		}
	}
	inParallel(files, c.examine)
	for _, f := range files {
		c.active[f.path] = f
	}
	c.settle()
}

// settle decides which of the versions on disk go into force.
func (c *config) settle() {
	c.admitSaved()
	var fallen []*proposal
	for _, f := range c.active {
		if len(f.problems) > 0 {
			if p := c.fallBack(f); p != nil {
				fallen = append(fallen, p)
			}
		}
	}
	if len(fallen) > 0 {
		c.admit(nil, fallen)
		c.admitSaved() // that may have freed a name
	}
	c.completeProblems()
}

func (c *config) admitSaved() {
	global := c.proposal(c.global)
	if dir := c.dropInDirOf(global); global != nil && dir != c.dropInDir() {
		// The global file and the drop-ins that it names stand or fall together.
		problems := c.checkNewDir(dir, global)
		if len(problems) == 0 {
			evicted, others := c.proposals(dir)
			problems = problemsOf(c.admit(append(evicted, global), others))
		}
		if len(problems) > 0 {
			c.global.problems = problems
		}
		global = nil
	}
	evicted, others := c.proposals(c.dropInDir())
	if global != nil {
		others = append(others, global)
	}
	c.admit(nil, append(evicted, others...))
}

// proposal returns what a file asks for, or nil if it has no valid next version.
func (c *config) proposal(f *file) *proposal {
	switch {
	case f.next == nil:
		return nil
	case len(f.next.problems) > 0:
		f.problems, f.leaving = f.next.problems, nil
		return nil
	}
	return c.propose(f)
}

// proposals returns those of all files but the global one, given the drop-in
// directory. The drop-ins of any other directory are evicted.
func (c *config) proposals(dir string) (evicted, others []*proposal) {
	files := c.active
	if dir != c.dropInDir() {
		files = c.files
	}
	for _, f := range files {
		switch {
		case f == c.global:
		case f.origin == schema.DropIn && f.dir != dir:
			if !f.good.missing || len(f.force) > 0 {
				evicted = append(evicted, &proposal{file: f, whole: true, evict: true})
			}
		default:
			if p := c.proposal(f); p != nil {
				others = append(others, p)
			}
		}
	}
	return evicted, others
}

// snapshot returns what is in force, and whether that differs from the last time.
func (c *config) snapshot() (*Snapshot, bool) {
	errs, warnings, rejected := c.problems()
	waiting := c.markWaiting()
	same := func(a, b schema.Problem) bool { return compareProblems(a, b) == 0 }
	if old := c.latest; !c.changed && slices.EqualFunc(errs, old.Errors, same) && slices.EqualFunc(warnings, old.Warnings, same) {
		return old, false
	}
	s := c.fleet.snapshot(c.latest)
	s.Errors, s.Warnings, s.Rejected, s.waiting, s.preview = errs, warnings, rejected, waiting, c.asIfUp
	c.latest, c.changed = s, false
	return s, true
}

func (c *config) problems() (errs, warnings []schema.Problem, rejected map[string]bool) {
	rejected = map[string]bool{}
	for _, f := range c.active {
		if len(f.problems) > 0 {
			errs, rejected[f.path] = append(errs, f.problems...), true
		}
		warnings = append(warnings, f.warnings...)
		if f.project != nil && f.project.why != "" {
			warnings = append(warnings, f.waitingProblem())
		}
	}
	errs = append(errs, c.dirProblems()...)
	for _, w := range c.linkWarnings {
		warnings = append(warnings, c.fleet.tables[w.Table].piece.place(w.Problem))
	}
	for _, list := range [][]schema.Problem{errs, warnings} {
		slices.SortFunc(list, compareProblems)
	}
	return errs, warnings, rejected
}

func compareProblems(a, b schema.Problem) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
}

// tidy does what can wait until a snapshot is out: it lets go of what is no longer needed.
func (c *config) tidy() {
	for _, f := range c.committed {
		f.noteNames(f.next)
	}
	c.committed = nil
	c.forgetDirs()
	for path, f := range c.active {
		if f.namesChanged {
			c.named.untidy.Store(true)
			f.namesChanged = false
		}
		settled := f.next == nil && f.busySince.IsZero()
		switch {
		case f.origin == schema.DropIn && f.good.missing && len(f.force) == 0 && (settled || c.dirs[f.dir] == nil):
			c.save(f)
			c.drop(f)
		case settled && f != c.global && f.project == nil && len(f.problems)+len(f.warnings) == 0:
			delete(c.active, path)
		}
	}
	c.named.sweep()
}

func (c *config) follow(path string, listed bool) {
	if c.watcher == nil {
		return
	}
	err := c.watcher.Follow(path, listed)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.unwatched, path)
		return
	}
	if len(c.unwatched) == 0 {
		c.Log.Info("cannot watch a directory, so saves there are found by polling", "level", "warn", "error", err.Error())
	}
	c.unwatched[path] = err
}

func (c *config) unfollow(path string) {
	c.watcher.Forget(path)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unwatched, path)
}

func (c *config) lookAgain(path string, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if due, known := c.due[path]; !known || at.Before(due) {
		c.due[path] = at
	}
}

// retry looks at a busy path again, less often the longer it has been so: no
// event tells that a writer has closed a file.
func (c *config) retry(path string, since *time.Time) {
	if since.IsZero() {
		*since = c.now
	}
	pause := min(max(c.now.Sub(*since)/4, 100*time.Microsecond), 500*time.Millisecond)
	c.lookAgain(path, c.now.Add(pause))
}
