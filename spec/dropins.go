package spec

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"harness/schema"
	"harness/spec/disk"
)

// DefaultDropIns is the name of the drop-in directory beside the global file.
const DefaultDropIns = "harness_d"

var serverKey = key{Section: schema.SectionServer}

func isDropInName(name string) bool {
	return strings.HasSuffix(name, ".toml") && !strings.HasPrefix(name, ".")
}

// countsWith reports whether a file is part of the configuration when dir is the drop-in directory.
func (l location) countsWith(dir string) bool { return l.origin != schema.DropIn || l.dir == dir }

func (c *config) dropInDir() string { return c.dirNamedIn(c.global.good) }

func (c *config) dirNamedIn(global *version) string {
	if dir := harnessD(global); dir != "" {
		return dir
	}
	return filepath.Join(c.global.dir, DefaultDropIns)
}

func harnessD(global *version) string {
	if t := global.tables[serverKey]; t != nil && !t.invalid {
		return t.value.(schema.Server).HarnessD
	}
	return ""
}

// wantedDirs returns the drop-in directory in force, and last the one that the global file asks for.
func (c *config) wantedDirs() []string {
	dirs := []string{c.dropInDir()}
	if v := c.global.next; v != nil && v.valid() {
		dirs = append(dirs, c.dirNamedIn(v))
	}
	return slices.Compact(dirs)
}

// findDropIns lists the wanted directories, and adds a source for each new file.
func (c *config) findDropIns() {
	c.listed = map[string]reading{}
	for _, dir := range c.wantedDirs() {
		listing := c.files.read(dir, directory)
		c.listed[dir] = listing
		c.global.retryBy(listing.retryAt)
		for name := range strings.FieldsFuncSeq(listing.text(), func(r rune) bool { return r == '/' }) {
			c.dropIn(dir, name)
		}
	}
	if at := c.listed[c.dropInDir()].wholeAt; c.dirError(c.global.good) != nil && c.files.now.Before(at) {
		c.global.retryBy(at) // to show the error if it lasts
	}
}

// dropIn returns the source for a file in a drop-in directory, which it adds if that is new.
func (c *config) dropIn(dir, name string) *source {
	path := filepath.Join(dir, name)
	if c.sources[path] == nil {
		c.sources[path] = newSource(location{path: path, origin: schema.DropIn, dir: dir})
	}
	return c.sources[path]
}

// dirError says why the directory that global asks for cannot be used. The default one may be absent.
func (c *config) dirError(global *version) error {
	listing, found := c.listed[c.dirNamedIn(global)]
	if !found || listing.missing() && harnessD(global) == "" {
		return nil
	}
	return listing.err
}

// reachable is false for a drop-in whose directory cannot be listed, as on a
// volume that is not mounted: it stays as it was.
func (c *config) reachable(s *source) bool {
	if s.origin != schema.DropIn || s.overlay != nil {
		return true
	}
	listing, found := c.listed[s.dir]
	return found && (listing.err == nil || s.dir == c.dropInDir() && c.dirError(c.global.good) == nil)
}

// changeDropInDir handles a global file that asks for another drop-in directory. That file,
// the removal of the old drop-ins and the new ones go into force together, or it returns why not.
func (c *config) changeDropInDir() []conflict {
	global := c.global.next
	if global == nil || !global.valid() || c.dirNamedIn(global) == c.dropInDir() {
		return nil
	}
	if err := c.dirError(global); err != nil {
		return []conflict{{problem: c.dirProblem(global, err)}}
	}
	dir := c.dirNamedIn(global)
	base := c.inForce()
	for path, v := range base {
		if !v.countsWith(dir) {
			base[path] = &version{location: v.location}
		}
	}
	proposed := c.proposed(dir)
	// With the old drop-ins gone, only projects and scratchpads can hold a name that the global file wants.
	_, conflicts, _ := check(base, versions{c.Global: global})
	if taken := slices.DeleteFunc(conflicts, func(found conflict) bool { return len(found.about) > 1 }); len(taken) > 0 {
		return taken
	}
	base[c.Global] = global
	delete(proposed, c.Global)
	m := merge(base, proposed)
	if len(m.unresolved) == 0 {
		c.commit(m)
	}
	return m.unresolved
}

func (c *config) dirProblems() []schema.Problem {
	err := c.dirError(c.global.good)
	if err == nil || c.files.now.Before(c.listed[c.dropInDir()].wholeAt) {
		return nil
	}
	return []schema.Problem{c.dirProblem(c.global.good, err)}
}

func (c *config) dirProblem(global *version, err error) schema.Problem {
	dir := c.dirNamedIn(global)
	if errors.Is(err, disk.ErrUntrusted) {
		return location{path: dir}.problem("the drop-ins are refused: " + err.Error())
	}
	if harnessD(global) == "" {
		return location{path: dir}.problem("cannot list the drop-ins: " + cause(err))
	}
	return global.tables[serverKey].locate(schema.Problem{
		Key: []string{"server", "harness_d"},
		Message: fmt.Sprintf("server: harness_d: cannot list %q: %s; create the directory, or correct the path",
			dir, cause(err)),
	})
}
