package schema

import (
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
)

// Declared is the whole configuration, from every file.
type Declared struct {
	// Harnesses yields them all, in any order, and Harness finds one or gives nil.
	Harnesses iter.Seq[*Harness]
	Harness   func(name string) *Harness
	Webhooks  map[string]*Webhook
	Channels  map[string]*Channel
	Profiles  map[string]*Profile
}

// Ref names a table. The Name of a project's harness is PROJECT/NAME.
type Ref struct {
	Section Section
	Name    string
}

// Conflict is a Problem between tables. It is placed in Table, but a change to
// one of Others, or its removal, may be what caused it.
type Conflict struct {
	Problem
	Table  Ref
	Others []Ref
}

func conflict(table Ref, key string, others []Ref, format string, args ...any) Conflict {
	p := problem([]string{string(table.Section), table.Name}, []string{key}, fmt.Sprintf(format, args...))
	if _, short, ok := strings.Cut(table.Name, "/"); ok {
		p.Key[1] = short
	}
	return Conflict{p, table, others}
}

func (h *Harness) ref() Ref { return Ref{SectionHarness, h.Name} }

// CheckLinks applies the rules that span tables, and returns what it finds in a
// fixed order. A harness with no triggers and no after costs it no allocation.
func CheckLinks(c Declared) (errs, warnings []Conflict) {
	var ordered, chained []*Harness
	for h := range c.Harnesses {
		if len(h.After) > 0 {
			errs = append(errs, c.checkAfter(h)...)
			ordered = append(ordered, h)
		}
		if !h.takesEvents() {
			continue
		}
		if found := c.checkTriggers(h); found != nil {
			errs = append(errs, found...)
		} else {
			warnings = append(warnings, c.sourceWarnings(h)...)
		}
		if h.MaxIterations == 0 && h.firedBy(sourceRun) {
			chained = append(chained, h)
		}
	}
	errs = slices.Concat(errs, c.checkProfiles(), c.checkChannels(),
		cycles(ordered, func(h *Harness) []string { return h.After }, "after", "so none could start first; remove one of the links"),
		cycles(chained, (*Harness).upstream, "triggers", "so it would never end; set max_iterations on one member"))
	byMessage := func(a, b Conflict) int { return strings.Compare(a.Message, b.Message) }
	slices.SortFunc(errs, byMessage)
	slices.SortFunc(warnings, byMessage)
	c.guess(errs)
	return errs, warnings
}

func (h *Harness) upstream() (names []string) {
	for _, trigger := range h.Triggers {
		if kind, name := cutTrigger(trigger); kind == sourceRun {
			names = append(names, name)
		}
	}
	return names
}

// missing reports a reference to a table that no file declares.
func missing(from Ref, key string, to Ref) Conflict {
	return conflict(from, key, []Ref{to}, "%s: there is no %s %q; %s", key, to.Section, to.Name, declareIt)
}

const (
	declareIt = "declare it, or take it off the list"
	// maxGuesses bounds the searches of every name, which would otherwise grow with the square of the fleet.
	maxGuesses = 20
)

// guess suggests a likely name for each of the first few missing tables.
func (c Declared) guess(errs []Conflict) {
	for i, left := 0, maxGuesses; i < len(errs) && left > 0; i++ {
		if cause, ok := strings.CutSuffix(errs[i].Message, declareIt); ok {
			to := errs[i].Others[0]
			errs[i].Message = cause + Suggest(to.Name, c.names(to.Section), declareIt)
			left--
		}
	}
}

func (c Declared) names(s Section) (names []string) {
	switch s {
	case SectionWebhook:
		return sortedKeys(c.Webhooks)
	case SectionChannel:
		return sortedKeys(c.Channels)
	default:
		for h := range c.Harnesses {
			names = append(names, h.Name)
		}
		slices.Sort(names)
		return names
	}
}

// resident checks that a name stands for a resident.
func (c Declared) resident(from Ref, key, name string) []Conflict {
	to := Ref{SectionHarness, name}
	switch h := c.Harness(name); {
	case h == nil:
		return []Conflict{missing(from, key, to)}
	case h.IsOneShot():
		return []Conflict{conflict(from, key, []Ref{to},
			"%s: %q is a one-shot, and only residents can be listed here; remove it from %[1]s", key, name)}
	}
	return nil
}

func (c Declared) checkAfter(h *Harness) (found []Conflict) {
	for _, name := range h.After {
		found = append(found, c.resident(h.ref(), "after", name)...)
	}
	return found
}

func (c Declared) checkProfiles() (found []Conflict) {
	for _, p := range c.Profiles {
		for _, name := range p.Harnesses {
			found = append(found, c.resident(Ref{SectionProfile, p.Name}, "harnesses", name)...)
		}
	}
	return found
}

func (c Declared) checkTriggers(h *Harness) (found []Conflict) {
	for _, trigger := range h.Triggers {
		switch kind, name := cutTrigger(trigger); {
		case kind == SectionWebhook && c.Webhooks[name] == nil, kind == SectionChannel && c.Channels[name] == nil:
			found = append(found, missing(h.ref(), "triggers", Ref{kind, name}))
		case kind != sourceRun:
		case c.Harness(name) == nil:
			found = append(found, missing(h.ref(), "triggers", Ref{SectionHarness, name}))
		case !c.Harness(name).IsJob():
			found = append(found, conflict(h.ref(), "triggers", []Ref{{SectionHarness, name}},
				`triggers: %q is not a job, so it has no runs to follow; give it a schedule or triggers = ["manual"]`, name))
		}
	}
	return found
}

func (c Declared) checkChannels() (found []Conflict) {
	byURL := map[string][]Ref{}
	for _, name := range sortedKeys(c.Channels) {
		if u, err := url.Parse(c.Channels[name].URL); err == nil {
			host := strings.TrimSuffix(strings.ToLower(u.Host), choose(u.Scheme == "https", ":443", ":80"))
			key := u.Scheme + "://" + host + strings.TrimSuffix(u.Path, "/") + "?" + u.RawQuery
			byURL[key] = append(byURL[key], Ref{SectionChannel, name})
		}
	}
	for _, alike := range byURL {
		for i := 0; len(alike) > 1 && i < len(alike); i++ {
			found = append(found, conflict(alike[i], "url", alike,
				"url is the same as that of channel %q; keep one, and name it in the triggers of each harness",
				alike[(i+1)%len(alike)].Name))
		}
	}
	return found
}

// cycles reports each member of a cycle among nodes, in one depth-first walk.
func cycles(nodes []*Harness, next func(*Harness) []string, key, advice string) (found []Conflict) {
	slices.SortFunc(nodes, func(a, b *Harness) int { return strings.Compare(a.Name, b.Name) })
	unvisited := make(map[string]*Harness, len(nodes))
	for _, h := range nodes {
		unvisited[h.Name] = h
	}
	var path []Ref
	depth, reported := map[string]int{}, map[Ref]bool{}
	var visit func(name string)
	visit = func(name string) {
		if at, onPath := depth[name]; onPath && !reported[path[len(path)-1]] {
			members := slices.Clone(path[at:])
			var names []string
			for _, m := range members {
				names = append(names, m.Name)
			}
			loop := strings.Join(append(names, name), " -> ")
			for _, m := range members {
				if !reported[m] {
					found = append(found, conflict(m, key, members, "%s forms a cycle (%.300s), %s", key, loop, advice))
					reported[m] = true
				}
			}
		}
		h := unvisited[name]
		if h == nil {
			return
		}
		delete(unvisited, name)
		depth[name], path = len(path), append(path, h.ref())
		for _, other := range next(h) {
			visit(other)
		}
		path = path[:len(path)-1]
		delete(depth, name)
	}
	for _, h := range nodes {
		visit(h.Name)
	}
	return found
}
