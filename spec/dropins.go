package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"harness/schema"
	"harness/spec/disk"
)

// DefaultDropIns is the name of the drop-in directory beside the global file.
const DefaultDropIns = "harness_d"

var serverKey = key{Section: schema.SectionServer}

// dropInDir is the drop-in directory in force, or one that the global file on disk asks for.
type dropInDir struct {
	stamp disk.Stamp
	// err says why it cannot be listed, which is reported from errorAt.
	err     error
	errorAt time.Time
}

func isDropInName(name string) bool {
	return strings.HasSuffix(name, ".toml") && !strings.HasPrefix(name, ".")
}

func (c *config) dropInDir() string { return c.dirNamedIn(c.global.force) }

func (c *config) dropInDirOf(global *proposal) string {
	if global == nil {
		return c.dropInDir()
	}
	return c.dirNamedIn(global.tables)
}

func (c *config) dirNamedIn(global tables) string {
	if namesDir(global) {
		return global[serverKey].server.HarnessD
	}
	return filepath.Join(c.global.dir, DefaultDropIns)
}

func namesDir(global tables) bool {
	return global[serverKey] != nil && global[serverKey].server.HarnessD != ""
}

func (c *config) wantedDirs() []string {
	if v := c.global.next; v != nil && len(v.problems) == 0 {
		return []string{c.dropInDir(), c.dirNamedIn(v.tables)}
	}
	return []string{c.dropInDir()}
}

func (c *config) forgetDirs() {
	for path := range c.dirs {
		if !slices.Contains(c.wantedDirs(), path) {
			delete(c.dirs, path)
			c.unfollow(path)
		}
	}
}

// findDropIns adds the drop-ins that have appeared, and returns the directories that it listed.
func (c *config) findDropIns(h hints) (listed map[string]bool) {
	listed = map[string]bool{}
	for _, path := range c.wantedDirs() {
		if !listed[path] && (c.dirs[path] == nil || h.has(path)) {
			listed[path] = true
			c.list(path)
		}
	}
	for path := range h.paths {
		if dir := filepath.Dir(path); c.dirs[dir] != nil {
			c.dirs[dir].stamp = disk.Stat(dir)
			c.addDropIn(path)
		}
	}
	return listed
}

func (c *config) list(path string) {
	c.follow(path, true)
	d := c.dirs[path]
	if d == nil {
		d = &dropInDir{}
		c.dirs[path] = d
	}
	d.stamp = disk.Stat(path)
	entries, err := os.ReadDir(path)
	switch {
	case c.onDemand || c.starting:
		d.errorAt = c.now
	case d.err == nil:
		d.errorAt = c.now.Add(removalGrace)
	}
	if d.err = err; err != nil && d.errorAt.After(c.now) {
		c.lookAgain(path, d.errorAt)
	}
	for _, entry := range entries {
		c.addDropIn(filepath.Join(path, entry.Name()))
	}
}

func (c *config) addDropIn(path string) {
	if c.files[path] == nil && isDropInName(filepath.Base(path)) {
		c.add(newFile(path, schema.DropIn, filepath.Dir(path)))
	}
}

// dirError says why the directory that global asks for is of no use. The
// default one may be absent.
func (c *config) dirError(global tables) error {
	d := c.dirs[c.dirNamedIn(global)]
	if d == nil || errors.Is(d.err, fs.ErrNotExist) && !namesDir(global) {
		return nil
	}
	return d.err
}

// reachable is false for a drop-in whose directory cannot be listed, as on a
// volume that is not mounted: it stays as it was.
func (c *config) reachable(f *file) bool {
	if f.origin != schema.DropIn || f.overlay != nil {
		return true
	}
	if f.dir == c.dropInDir() && c.dirError(c.global.force) != nil {
		f.next, f.leaving = nil, nil
		return false
	}
	return c.dirs[f.dir] != nil
}

func (c *config) checkNewDir(dir string, global *proposal) []schema.Problem {
	if err := c.dirError(global.tables); err != nil {
		return []schema.Problem{dirProblem(dir, global.tables, err)}
	}
	return nil
}

func (c *config) dirProblems() []schema.Problem {
	dir := c.dropInDir()
	if err := c.dirError(c.global.force); err != nil && !c.dirs[dir].errorAt.After(c.now) {
		return []schema.Problem{dirProblem(dir, c.global.force, err)}
	}
	return nil
}

func dirProblem(dir string, global tables, err error) schema.Problem {
	if !namesDir(global) {
		return schema.Problem{File: dir, Line: 1, Column: 1, Message: "cannot list the drop-ins: " + cause(err)}
	}
	return global[serverKey].piece.place(schema.Problem{
		Key:     []string{"server", "harness_d"},
		Message: fmt.Sprintf("server: harness_d: cannot list %q: %s; create the directory, or correct the path", dir, cause(err)),
	})
}
