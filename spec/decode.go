package spec

import (
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"harness/schema"
	"harness/spec/outline"
)

// key names a table. [daemon], [server] and [project] have no Name.
type key = schema.Ref

// keyOf returns the table that a path from a file's root lies in, if it reaches one.
func keyOf(path []string) (k key, found bool) {
	k.Section = schema.Section(path[0])
	switch {
	case k.Section == schema.SectionDaemon, k.Section == schema.SectionServer, k.Section == schema.SectionProject:
		return k, true
	case len(path) > 1:
		k.Name = path[1]
	}
	return k, k.Name != ""
}

// subject names a table as problems do.
func subject(k key) string {
	if k.Name == "" {
		return string(k.Section)
	}
	return fmt.Sprintf("%s %.130q", k.Section, k.Name)
}

// location says where a text stands, which decides what it may declare and what its names and paths mean.
type location struct {
	// path is a scratchpad's name, if it is one.
	path    string
	origin  schema.Origin
	dir     string
	project string
}

// version is a file's text with the contents of the files that it names, validated by itself. It is immutable.
type version struct {
	location
	// file is what was read, and is nil if the file is missing.
	file     *content
	named    map[string]*content
	envFiles []string

	tables tables
	// last is the table that ends the text.
	last     key
	problems []schema.Problem
	warnings []schema.Problem
	// unparsed says that a syntax error may hide more tables.
	unparsed bool
}

func (v *version) valid() bool { return len(v.problems) == 0 }

type tables map[key]*table

// table is one table of a version.
type table struct {
	// value is a *Harness, *Webhook, *Channel or *Notify, or else of schema's type for the section.
	value any
	// invalid says that value is nil, or a stand-in with only the names of other tables.
	invalid bool
	// size counts the headers and keys that are written.
	size int

	origin schema.Origin
	path   string
	at     position
	// locate places a problem at one of its keys.
	locate func(schema.Problem) schema.Problem
}

func (t *table) problem(message string) schema.Problem {
	return schema.Problem{File: t.path, Line: t.at.line, Column: t.at.column, Message: message}
}

func (l location) problem(message string) schema.Problem {
	return schema.Problem{File: l.path, Line: 1, Column: 1, Message: message}
}

// decoder turns the content of one file into a version.
type decoder struct {
	location
	options *Options
	// read gives the files that the text names. It is called from several goroutines.
	read func(path string) *content
	// lenient is for a text that was accepted once. It keeps the tables whose only
	// problem is in a file that they name, and leaves out any that are invalid even so.
	lenient bool
}

// decode validates each table apart, so that a syntax error in one does not hide the errors of others.
func (d decoder) decode(file *content) *version {
	v := &version{location: d.location, file: file}
	switch {
	case file.missing():
		return &version{location: d.location}
	case file.untrusted():
		v.problems = []schema.Problem{d.problem("is refused: " + file.err.Error())}
		return v
	case file.err != nil:
		v.problems = []schema.Problem{d.problem("cannot be read: " + cause(file.err))}
		return v
	}
	excerpts := split(d.path, file.text())
	parts := make([]*resolver, len(excerpts))
	inParallel(len(parts), func(i int) { parts[i] = d.decodeExcerpt(excerpts[i]) })

	v.tables = make(tables, len(parts))
	v.named = map[string]*content{}
	for _, part := range parts {
		maps.Copy(v.tables, part.tables)
		maps.Copy(v.named, part.named)
		v.envFiles = append(v.envFiles, part.envFiles...)
		v.problems = append(v.problems, part.problems...)
		v.warnings = append(v.warnings, part.warnings...)
		v.last = part.last
		v.unparsed = v.unparsed || part.unparsed
	}
	if d.lenient {
		maps.DeleteFunc(v.tables, func(_ key, t *table) bool { return t.invalid })
	}
	return v
}

func (d decoder) decodeExcerpt(e excerpt) *resolver {
	// A harness keeps its excerpt, which must not keep the whole text in memory.
	e.text = strings.Clone(e.text)
	r := &resolver{decoder: d, excerpt: e}
	r.findTables()
	root, syntax := e.parse()
	if syntax != nil {
		r.problems = []schema.Problem{*syntax}
		return r
	}
	ctx := r.context()
	doc, problems := schema.Decode(root, ctx)
	r.problems = problems
	if len(problems) > 0 && d.lenient {
		ctx.ReadFile = nil
		doc, problems = schema.Decode(root, ctx)
	}
	r.resolve(root, doc, len(problems) == 0)
	r.problems = e.locate(r.problems)
	r.warnings = e.locate(doc.Warnings)
	return r
}

// findTables notes where each table starts and its size. Each is invalid until it is resolved.
func (r *resolver) findTables() {
	e := r.excerpt
	positions := sync.OnceValue(e.positions)
	locate := func(p schema.Problem) schema.Problem { return positions().locate(e, p) }
	at := cursor{excerpt: e}
	r.tables = tables{}
	err := outline.Walk(e.text, func(path []string, offset int) {
		k, found := keyOf(path)
		if !found || k.Section == schema.SectionProject {
			return
		}
		if r.project != "" && k.Section == schema.SectionHarness {
			k.Name = r.project + "/" + k.Name
		}
		if r.tables[k] == nil {
			r.tables[k] = &table{invalid: true, origin: r.origin, path: e.path, at: at.seek(offset), locate: locate}
		}
		r.tables[k].size++
		r.last = k
	})
	r.unparsed = err != nil
}

// inParallel calls do with each number below n. It spreads many calls over the processors, and makes a few in place.
func inParallel(n int, do func(i int)) {
	const worthAWorker = 8
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
			do(i - 1)
		}
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), n/worthAWorker, 8) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
}
