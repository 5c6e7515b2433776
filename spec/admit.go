package spec

import (
	"cmp"
	"fmt"
	"slices"

	"harness/schema"
)

// proposal is the set of tables that a file asks to have in force.
type proposal struct {
	file   *file
	tables tables
	// whole says that these are the tables of the file's next version and no others.
	whole bool
	// early says that some come from a version whose removals are not yet believed.
	early bool
	// evict says that the file is no longer part of the configuration.
	evict bool
}

// objection is a reason to refuse a proposal because of what other tables say.
type objection struct {
	culprit *proposal
	// about holds the table in which it shows, and then those that it names.
	about []key
	// passing says that it rests on a table that is about to go.
	passing bool
	problem func() schema.Problem
}

// admit puts in force all of required and as much of optional as fits with the
// rest, and gives each refused file its problems. If required does not fit,
// nothing changes and the objections are returned.
func (c *config) admit(required, optional []*proposal) []objection {
	slices.SortFunc(optional, func(a, b *proposal) int { return compareFiles(a.file, b.file) })
	// Together first, because a table that moves leaves one file as it enters another.
	var refused []*proposal
	for together := slices.Clone(optional); ; {
		objections := c.try(slices.Concat(required, together))
		if len(objections) == 0 {
			break
		}
		if len(together) == 0 {
			return objections
		}
		blamed := map[*proposal]bool{}
		for _, o := range objections {
			blamed[o.culprit] = true
		}
		rest := slices.DeleteFunc(slices.Clone(together), func(p *proposal) bool { return blamed[p] })
		if len(rest) == len(together) {
			rest = nil
		}
		together = rest
		kept := make(map[*proposal]bool, len(rest))
		for _, p := range rest {
			kept[p] = true
		}
		refused = slices.DeleteFunc(slices.Clone(optional), func(p *proposal) bool { return kept[p] })
	}
	// Then each of the others alone, since the fault may have been its neighbour's.
	objections := map[*proposal][]objection{}
	for tried := -1; tried != len(refused); {
		tried = len(refused)
		refused = slices.DeleteFunc(refused, func(p *proposal) bool {
			objections[p] = c.try([]*proposal{p})
			return len(objections[p]) == 0
		})
	}
	for _, p := range refused {
		p.refuse(objections[p])
	}
	return nil
}

// compareFiles gives the order in which new files get a name that both claim.
func compareFiles(a, b *file) int {
	return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(a.path, b.path))
}

// refuse keeps quiet about what may pass within the grace of a removal, such as
// a table that is half way through a move.
func (p *proposal) refuse(objections []objection) {
	lasting := slices.ContainsFunc(objections, func(o objection) bool { return !o.passing })
	if len(p.file.problems) == 0 && (!p.whole || !lasting) {
		return
	}
	p.file.problems = problemsOf(objections)
}

func problemsOf(objections []objection) []schema.Problem {
	problems := make([]schema.Problem, len(objections))
	for i, o := range objections {
		problems[i] = o.problem()
	}
	return problems
}

// try puts the proposals in force if they fit, together, with everything else.
func (c *config) try(proposals []*proposal) []objection {
	before, warnings, objections := c.apply(proposals)
	if len(objections) > 0 {
		c.undo(before)
		return objections
	}
	c.linkWarnings, c.changed = warnings, c.changed || len(before) > 0
	for _, p := range proposals {
		c.commit(p)
	}
	return nil
}

func (c *config) fits(p *proposal) bool {
	before, _, objections := c.apply([]*proposal{p})
	c.undo(before)
	return len(objections) == 0
}

func (c *config) undo(before tables) {
	for k, t := range before {
		c.fleet.set(k, t)
	}
}

// apply changes the fleet, and returns the tables that it replaced.
func (c *config) apply(proposals []*proposal) (before tables, warnings []schema.Conflict, objections []objection) {
	before, changedBy := tables{}, map[key]*proposal{}
	change := func(p *proposal, k key, t *table) {
		if _, noted := before[k]; !noted {
			before[k] = c.fleet.tables[k]
		}
		changedBy[k] = p
		c.fleet.set(k, t)
	}
	for _, p := range proposals {
		for k := range p.file.force {
			if p.tables[k] == nil {
				change(p, k, nil)
			}
		}
	}
	for _, p := range proposals {
		for k, t := range p.tables {
			switch holder := c.fleet.tables[k]; {
			case holder == t:
			case holder == nil || holder.piece.file == p.file:
				change(p, k, t)
			default:
				objections = append(objections, c.duplicate(p, k, holder))
			}
		}
	}
	warnings = c.linkWarnings
	if len(before) > 0 {
		var conflicts []schema.Conflict
		conflicts, warnings = c.fleet.checkLinks(before, warnings)
		for _, conflict := range conflicts {
			objections = append(objections, c.blame(conflict, changedBy))
		}
	}
	return before, warnings, objections
}

func (c *config) duplicate(p *proposal, k key, holder *table) objection {
	return objection{culprit: p, about: []key{k}, passing: c.isLeaving(k), problem: func() schema.Problem {
		text := fmt.Sprintf("it is already declared at %s:%d; rename or remove one of the two", holder.piece.path, holder.at.line)
		if holder.piece.file.origin == schema.Scratchpad {
			text = fmt.Sprintf("a scratchpad has that name; choose another, or run `harness rm %s`", k.Name)
		}
		return p.tables[k].problem(subject(k) + ": " + text)
	}}
}

func (t *table) problem(message string) schema.Problem {
	return schema.Problem{File: t.piece.path, Line: t.at.line, Column: t.at.column, Message: message}
}

// blame finds the proposal that caused a conflict: the one that changed the
// table in which it shows, or else one that changed a table which that names.
func (c *config) blame(conflict schema.Conflict, changedBy map[key]*proposal) objection {
	o := objection{about: append([]key{conflict.Table}, conflict.Others...)}
	var cause key
	for _, k := range o.about {
		if o.culprit == nil {
			o.culprit, cause = changedBy[k], k
		}
		o.passing = o.passing || c.isLeaving(k)
	}
	shownIn := c.fleet.tables[conflict.Table].piece
	o.problem = func() schema.Problem {
		located := shownIn.place(conflict.Problem)
		if o.culprit == nil || o.culprit.file == shownIn.file {
			located.Message += c.declaredButRejected(conflict.Others)
			return located
		}
		if t := o.culprit.tables[cause]; t != nil {
			return t.problem(fmt.Sprintf("%s: this change would break %s", subject(cause), located.Error()))
		}
		return schema.Problem{File: o.culprit.file.path, Line: 1, Column: 1,
			Message: fmt.Sprintf("%s stays in force, because removing it would break %s", subject(cause), located.Error())}
	}
	return o
}

// declaredButRejected points from a follow-on error to its root.
func (c *config) declaredButRejected(others []key) string {
	if len(others) != 1 || c.fleet.tables[others[0]] != nil {
		return ""
	}
	first := c.rejectedIn(others[0])
	if first == "" {
		return ""
	}
	return fmt.Sprintf(" (%s declares it, but that file is rejected)", first)
}

// commit notes that a proposal is in force.
func (c *config) commit(p *proposal) {
	f := p.file
	f.force, f.early = p.tables, p.early
	if p.evict {
		f.next = &version{missing: true}
	}
	if p.whole {
		f.good, f.next, f.leaving, f.problems = f.next, nil, nil, nil
		if f.project != nil {
			f.project.accept(f)
		}
	}
	f.warnings = nil
	seen := map[*piece]bool{}
	for _, t := range f.force {
		if len(t.piece.warnings) > 0 && !seen[t.piece] {
			seen[t.piece], f.warnings = true, append(f.warnings, t.piece.warnings...)
		}
	}
	c.committed, c.active[f.path] = append(c.committed, f), f
}
