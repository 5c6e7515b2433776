package schema

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// Document is one file. Daemon and Server hold their defaults where it is silent.
type Document struct {
	Daemon Daemon
	Server Server
	// Project is a project's [project] name, or else its directory's name.
	Project string
	// Harnesses is keyed by Harness.Name, which in a project is PROJECT/NAME.
	Harnesses map[string]*Harness
	Webhooks  map[string]*Webhook
	Channels  map[string]*Channel
	Profiles  map[string]*Profile
	Notifiers map[string]*Notify
	Prices    map[string]Price
	Warnings  []Problem
}

// Decode validates a whole file, and returns all that is wrong with it. The
// document is never nil; it lacks the named tables that have problems.
// Rules that span tables, and so files, are in CheckLinks.
func Decode(root Table, ctx Context) (*Document, []Problem) {
	f := newFile(root, &ctx)
	doc := &Document{}
	f.single(SectionDaemon, func(d *decoder) { d.fill(SectionDaemon, &doc.Daemon) })
	f.single(SectionServer, func(d *decoder) { doc.Server = d.server() })
	if ctx.Origin == Project {
		f.single(SectionProject, func(d *decoder) { doc.Project = d.projectName() })
		ctx.Project = cmp.Or(ctx.Project, doc.Project)
	}
	doc.Webhooks = named(f, SectionWebhook, (*decoder).webhook)
	doc.Channels = named(f, SectionChannel, (*decoder).channel)
	doc.Profiles = named(f, SectionProfile, (*decoder).profile)
	doc.Notifiers = named(f, SectionNotify, (*decoder).notify)
	doc.Prices = named(f, SectionPrice, (*decoder).price)
	doc.Harnesses = named(f, SectionHarness, func(d *decoder) *Harness {
		h := d.harness(d.path[1])
		if len(d.problems) == 0 {
			doc.Warnings = append(doc.Warnings, h.warnings()...)
			doc.Warnings = append(doc.Warnings, h.placeholderWarnings()...)
		}
		return h
	})
	if ctx.Origin == Project {
		short := doc.Harnesses
		doc.Harnesses = make(map[string]*Harness, len(short))
		for _, h := range short {
			doc.Harnesses[h.Name] = h
		}
	}
	for _, name := range sortedKeys(doc.Webhooks) {
		doc.Warnings = append(doc.Warnings, doc.Webhooks[name].warnings()...)
	}
	return doc, f.problems
}

func (d *decoder) projectName() string {
	var p projectTable
	d.fill(SectionProject, &p)
	name := cmp.Or(p.Name, filepath.Base(d.ctx.Dir))
	if d.valid("name") && d.ctx.Project == "" && CheckName(name) != nil {
		d.fail("name", `the directory's name %q cannot name a project; add [project] with name = "...", of letters, digits, _ . and -`, name)
	}
	return name
}

// file holds the sections of a file that its origin allows.
type file struct {
	ctx      *Context
	tables   map[Section]Table
	problems []Problem
}

func newFile(root Table, ctx *Context) *file {
	f := &file{ctx: ctx, tables: map[Section]Table{}}
	allowed := ctx.Origin.Sections()
	for _, key := range sortedKeys(root) {
		s := Section(key)
		table, isTable := root[key].(Table)
		var cause string
		switch {
		case slices.Contains(allowed, s) && isTable:
			f.tables[s] = table
			continue
		case slices.Contains(allowed, s):
			cause = fmt.Sprintf("%s: %v", key, wrongType(root[key], "a table, under the header "+s.header()))
		case isTable && slices.Contains(Global.Sections(), s):
			cause = fmt.Sprintf("%s is global-only, and not allowed in %s; move it to the global file", s.header(), ctx.Origin)
		case isTable && s == SectionProject:
			cause = fmt.Sprintf("[project] is not allowed in %s; run `harness up` beside a project's harness.toml", ctx.Origin)
		default:
			cause = unknownAtRoot(key, root[key], ctx)
		}
		f.problems = append(f.problems, Problem{Message: cause, Key: []string{key}})
	}
	return f
}

// single decodes a section that is one table.
func (f *file) single(s Section, decode func(*decoder)) {
	d := &decoder{ctx: f.ctx, path: []string{string(s)}, table: f.tables[s]}
	decode(d)
	f.problems = append(f.problems, d.problems...)
}

// named decodes a section of [SECTION.NAME] tables.
func named[T any](f *file, s Section, decode func(*decoder) T) map[string]T {
	tables := f.tables[s]
	if len(tables) == 0 {
		return nil
	}
	out := make(map[string]T, len(tables))
	for _, name := range sortedKeys(tables) {
		d := &decoder{ctx: f.ctx, path: []string{string(s), name}}
		var ok bool
		d.table, ok = tables[name].(Table)
		if !ok {
			err := wrongType(tables[name], "a table, under the header "+s.header())
			f.problems = append(f.problems, problem(d.path, nil, err.Error()))
			continue
		}
		if s != SectionPrice { // a model is named by its vendor
			d.checkName()
		}
		if v := decode(d); len(d.problems) == 0 {
			out[name] = v
		}
		f.problems = append(f.problems, d.problems...)
	}
	return out
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
