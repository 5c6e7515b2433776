package spec

import (
	"cmp"
	"fmt"
	"slices"

	"harness/schema"
)

// explain sets the problems of each source whose next version was rejected.
func (c *config) explain(refused map[string][]conflict) {
	rejected := versions{}
	for path, s := range c.sources {
		if s.next != nil {
			rejected[path] = s.next
		}
	}
	if len(rejected) == 0 {
		return
	}
	// declaredIn maps a table that is not in force to the first rejected file that has it.
	declaredIn := map[key]string{}
	for _, v := range slices.Backward(sorted(rejected)) {
		for k := range v.tables {
			if c.tables[k] == nil {
				declaredIn[k] = v.path
			}
		}
	}
	links := c.linkProblemsOfInvalid(rejected, declaredIn)
	leaving := c.leaving()
	lasting := func(found conflict) bool {
		return !slices.ContainsFunc(found.about, func(k key) bool { return leaving[k] })
	}
	for path, v := range rejected {
		s := c.sources[path]
		switch {
		case !v.valid():
			s.problems = slices.Concat(v.problems, links[path])
		case len(s.problems) > 0 || slices.ContainsFunc(refused[path], lasting):
			s.problems = problemsOf(refused[path], declaredIn)
		}
	}
}

// leaving returns the tables whose removal waits out its grace period. A conflict
// with one is not shown yet, since that table may be on its way to another file.
func (c *config) leaving() map[key]bool {
	keys := map[key]bool{}
	for _, s := range c.sources {
		if s.next == nil && s.latest != nil && !s.heldUntil.IsZero() {
			for k := range s.good.tables {
				keys[k] = s.latest.tables[k] == nil
			}
		}
	}
	return keys
}

// problemsOf points from a missing table to the rejected file that declares it.
func problemsOf(conflicts []conflict, declaredIn map[key]string) (problems []schema.Problem) {
	for _, c := range conflicts {
		if len(c.about) == 2 && declaredIn[c.about[1]] != "" && declaredIn[c.about[1]] != c.problem.File {
			c.problem.Message += fmt.Sprintf(" (%s declares it, but that file is rejected)", declaredIn[c.about[1]])
		}
		problems = append(problems, c.problem)
	}
	return problems
}

// linkProblemsOfInvalid finds what the tables of invalid files have wrong with
// other tables, so that mending one error does not uncover the next.
func (c *config) linkProblemsOfInvalid(rejected versions, declaredIn map[key]string) map[string][]schema.Problem {
	invalid := versions{}
	for path, v := range rejected {
		server := v.tables[serverKey]
		switch {
		case v.unparsed:
			return nil // any table may be hidden there
		case v.valid(), v.file.err != nil, !v.countsWith(c.dropInDir()):
		case path == c.Global && (server != nil && server.invalid || c.dirNamedIn(v) != c.dropInDir()):
			// The drop-ins that it would bring have not been read.
		default:
			invalid[path] = v
		}
	}
	if len(invalid) == 0 {
		return nil
	}
	all, conflicts, _ := check(c.inForce(), invalid)
	unknown := func(k key) bool { return all[k] != nil && all[k].invalid || all[k] == nil && declaredIn[k] != "" }
	problems := map[string][]schema.Problem{}
	for _, found := range conflicts {
		v := invalid[found.problem.File]
		if v != nil && v.tables[found.about[0]] != nil && !slices.ContainsFunc(found.about[1:], unknown) {
			problems[v.path] = append(problems[v.path], found.problem)
		}
	}
	return problems
}

// problems returns everything that is wrong now, in order, and the files that are rejected.
func (c *config) problems() (errs, warnings []schema.Problem, rejected map[string]bool) {
	rejected = map[string]bool{}
	errs = c.dirProblems()
	warnings = slices.Clone(c.linkWarnings)
	dir := c.dropInDir()
	for path, s := range c.sources {
		if len(s.problems) > 0 && s.countsWith(dir) {
			errs = append(errs, s.problems...)
			rejected[path] = true
		}
		warnings = append(warnings, s.good.warnings...)
		if s.waiting() {
			warnings = append(warnings, s.waitingProblem())
		}
	}
	slices.SortFunc(errs, compareProblems)
	slices.SortFunc(warnings, compareProblems)
	return errs, warnings, rejected
}

func compareProblems(a, b schema.Problem) int {
	return cmp.Or(
		cmp.Compare(a.File, b.File),
		cmp.Compare(a.Line, b.Line),
		cmp.Compare(a.Column, b.Column),
		cmp.Compare(a.Message, b.Message),
	)
}
