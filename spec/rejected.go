package spec

import (
	"maps"
	"slices"

	"harness/schema"
	"harness/spec/outline"
)

// completeProblems adds to each invalid file what its tables have wrong
// with other tables, so that mending one error does not uncover the next.
func (c *config) completeProblems() {
	var invalid []*file
	for _, f := range c.active {
		if f.next != nil && len(f.next.problems) > 0 {
			invalid = append(invalid, f)
		}
	}
	if len(invalid) == 0 {
		return
	}
	broken, known := c.brokenTables()
	for _, f := range invalid {
		// The drop-ins that it would bring have not been read.
		if !known || f == c.global && (broken[serverKey] || c.dirNamedIn(f.next.tables) != c.dropInDir()) {
			continue
		}
		written := f.next.drafts()
		maps.Copy(written, f.next.tables)
		before, _, objections := c.apply([]*proposal{{file: f, tables: written}})
		objections = slices.DeleteFunc(objections, func(o objection) bool {
			return o.passing || written[o.about[0]] == nil ||
				slices.ContainsFunc(o.about[1:], func(k key) bool { return broken[k] || c.fleet.tables[k] == nil && c.rejectedIn(k) != "" })
		})
		f.problems = slices.Concat(f.next.problems, problemsOf(objections))
		c.undo(before)
	}
}

// drafts returns a stand-in for each invalid harness, with only the names of other tables.
func (v *version) drafts() tables {
	found := tables{}
	for _, p := range v.pieces {
		if len(p.problems) == 0 {
			continue
		}
		root, _ := p.parse()
		section, _ := root[string(schema.SectionHarness)].(schema.Table)
		ctx, at := schema.Context{Origin: p.file.origin}, cursor{excerpt: p.excerpt}
		if p.file.project != nil {
			ctx.Project = p.file.project.Name
		}
		_ = outline.Walk(p.text, func(path []string, offset int) {
			k := p.file.keyOf(path)
			if k.Section != schema.SectionHarness || len(path) < 2 || found[k] != nil {
				return
			}
			def, _ := section[path[1]].(schema.Table)
			draft := schema.Draft(def, ctx)
			links := &schema.Harness{Name: k.Name, After: draft.After, Triggers: draft.Triggers}
			found[k] = &table{piece: p, at: at.seek(offset), harness: &Harness{Harness: links}}
		}) // brokenTables has walked it
	}
	return found
}

// brokenTables returns those that are written and invalid. A syntax error may
// hide some, and then they are not known.
func (c *config) brokenTables() (broken map[key]bool, known bool) {
	broken = map[key]bool{}
	for _, f := range c.active {
		for i := 0; f.next != nil && i < len(f.next.pieces); i++ {
			p := f.next.pieces[i]
			note := func(path []string, _ int) {
				if k := f.keyOf(path); p.tables[k] == nil || k == serverKey {
					broken[k] = true
				}
			}
			if len(p.problems) > 0 && outline.Walk(p.text, note) != nil {
				return nil, false
			}
		}
	}
	return broken, true
}

// rejectedIn returns the first file that has the table in a version that is not in force, or "".
func (c *config) rejectedIn(k key) (first string) {
	for path, f := range c.active {
		if f.next != nil && f.next.tables[k] != nil && (first == "" || path < first) {
			first = path
		}
	}
	return first
}
