package spec

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"harness/schema"
)

// versions holds one version for each of several files, by path.
type versions map[string]*version

// conflict is a reason why some tables cannot be in force together.
type conflict struct {
	problem schema.Problem
	// about holds the table in which it shows, and then those that it names.
	about []key
	// culprit is the path of the proposed version that causes it, or "".
	culprit string
	// shared says that another proposed version has a part in it.
	shared bool
}

// merged is the result of a merge.
type merged struct {
	inForce  versions
	tables   tables
	warnings []schema.Problem
	// refused says, by path, why a proposed version is not in force.
	refused map[string][]conflict
	// unresolved is empty unless the versions that were in force conflict among themselves.
	unresolved []conflict
}

// merge puts as many of the proposed versions as fit in the place of those in
// force. It is pure: it reads no file or clock, and changes neither argument.
func merge(inForce, proposed versions) merged {
	m := merged{inForce: maps.Clone(inForce)}
	rest := maps.Clone(proposed)
	accept := func(accepted versions) {
		for path, v := range accepted {
			m.inForce[path] = v
			delete(rest, path)
		}
	}
	for before := -1; before != len(rest); {
		before = len(rest)
		// Together first, because a table that moves leaves one file as it enters another.
		var fitting versions
		fitting, m.refused = withoutCulprits(m.inForce, rest)
		accept(fitting)
		// Then each alone, where the fault may have been another's.
		for _, v := range sorted(rest) {
			found := m.refused[v.path]
			if len(found) > 0 && !slices.ContainsFunc(found, func(c conflict) bool { return c.shared }) {
				continue
			}
			alone := versions{v.path: v}
			_, m.refused[v.path], _ = check(m.inForce, alone)
			if len(m.refused[v.path]) == 0 {
				accept(alone)
			}
		}
	}
	m.tables, m.unresolved, m.warnings = check(m.inForce, nil)
	return m
}

// withoutCulprits leaves out the versions that cause conflicts until the others fit.
func withoutCulprits(inForce, proposed versions) (fitting versions, refused map[string][]conflict) {
	fitting = maps.Clone(proposed)
	refused = map[string][]conflict{}
	for len(fitting) > 0 {
		_, conflicts, _ := check(inForce, fitting)
		if len(conflicts) == 0 {
			break
		}
		before := len(fitting)
		for _, c := range conflicts {
			if c.culprit != "" {
				refused[c.culprit] = append(refused[c.culprit], c)
				delete(fitting, c.culprit)
			}
		}
		if len(fitting) == before {
			return nil, refused
		}
	}
	return fitting, refused
}

// sorted gives the order in which new files get a name that both claim.
func sorted(all versions) []*version {
	return slices.SortedFunc(maps.Values(all), func(a, b *version) int { return a.compare(b.location) })
}

func (l location) compare(other location) int {
	return cmp.Or(cmp.Compare(l.origin, other.origin), cmp.Compare(l.path, other.path))
}

// check returns the tables that there would be with all the proposed versions in force, and what is wrong with them.
func check(inForce, proposed versions) (all tables, conflicts []conflict, warnings []schema.Problem) {
	all = make(tables, len(inForce))
	// A name stays with the file that has it.
	for path, v := range inForce {
		next := cmp.Or(proposed[path], v)
		for k := range v.tables {
			if t := next.tables[k]; t != nil {
				all[k] = t
			}
		}
	}
	for _, v := range sorted(proposed) {
		for k, t := range v.tables {
			if all[k] == nil {
				all[k] = t
			} else if all[k] != t {
				conflicts = append(conflicts, duplicate(k, t, all[k], proposed))
			}
		}
	}
	linkErrors, linkWarnings := schema.CheckLinks(all.declared())
	for _, w := range linkWarnings {
		warnings = append(warnings, all[w.Table].locate(w.Problem))
	}
	if len(linkErrors) > 0 {
		changers := changersOf(inForce, proposed)
		for _, link := range linkErrors {
			conflicts = append(conflicts, blame(link, all[link.Table], changers))
		}
	}
	return all, conflicts, warnings
}

func duplicate(k key, t, holder *table, proposed versions) conflict {
	why := fmt.Sprintf("it is already declared at %s:%d; rename or remove one of the two", holder.path, holder.at.line)
	if holder.origin == schema.Scratchpad {
		why = fmt.Sprintf("a scratchpad has that name; choose another, or run `harness rm %s`", k.Name)
	}
	return conflict{
		problem: t.problem(subject(k) + ": " + why),
		about:   []key{k},
		culprit: t.path,
		shared:  proposed[holder.path] != nil,
	}
}

// changersOf returns, for each table, the proposed versions that add, change or remove it.
func changersOf(inForce, proposed versions) map[key][]*version {
	changers := map[key][]*version{}
	for _, v := range sorted(proposed) {
		old := cmp.Or(inForce[v.path], &version{}).tables
		for k, t := range v.tables {
			if old[k] == nil || !sameMeaning(old[k].value, t.value) {
				changers[k] = append(changers[k], v)
			}
		}
		for k := range old {
			if v.tables[k] == nil {
				changers[k] = append(changers[k], v)
			}
		}
	}
	return changers
}

func sameMeaning(a, b any) bool {
	x, _ := a.(*Harness)
	y, _ := b.(*Harness)
	if x != nil && y != nil {
		return x.Digest == y.Digest
	}
	return reflect.DeepEqual(a, b)
}

// blame finds the version that causes a broken link: the one that changes the
// table in which it shows, or else one that changes a table which that names.
func blame(link schema.Conflict, shownIn *table, changers map[key][]*version) conflict {
	shown := shownIn.locate(link.Problem)
	c := conflict{problem: shown, about: append([]key{link.Table}, link.Others...)}
	for _, k := range c.about {
		for _, v := range changers[k] {
			if c.culprit != "" {
				c.shared = c.shared || v.path != c.culprit
				continue
			}
			c.culprit = v.path
			switch {
			case v.path == shownIn.path:
			case v.tables[k] != nil:
				c.problem = v.tables[k].problem(fmt.Sprintf("%s: this change would break %v", subject(k), shown))
			default:
				c.problem = v.problem(fmt.Sprintf("%s stays in force, because removing it would break %v", subject(k), shown))
			}
		}
	}
	return c
}

// declared gives the tables the form in which schema checks the links between them.
func (all tables) declared() schema.Declared {
	d := schema.Declared{
		Webhooks: map[string]*schema.Webhook{},
		Channels: map[string]*schema.Channel{},
		Profiles: map[string]*schema.Profile{},
	}
	harnesses := make([]*schema.Harness, 0, len(all))
	for k, t := range all {
		switch value := t.value.(type) {
		case *Harness:
			harnesses = append(harnesses, value.Harness)
		case *Webhook:
			d.Webhooks[k.Name] = value.Webhook
		case *Channel:
			d.Channels[k.Name] = value.Channel
		case *schema.Profile:
			d.Profiles[k.Name] = value
		}
	}
	d.Harnesses = slices.Values(harnesses)
	d.Harness = func(name string) *schema.Harness {
		t := all[key{Section: schema.SectionHarness, Name: name}]
		// No file may depend on a scratchpad, which ends with the daemon.
		if t == nil || t.value == nil || t.origin == schema.Scratchpad {
			return nil
		}
		return t.value.(*Harness).Harness
	}
	return d
}
