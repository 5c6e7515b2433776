package event

import (
	"slices"
	"strings"
)

// Filter maps event fields to patterns, as text: "true", "412", "acme/*".
type Filter map[string][]string

// Fires reports whether the event has a listed value for every match field and
// for no exclude field. Unless match chooses outcomes, or a verdict that is no success, only a run that
// succeeded fires the next.
func (e *Envelope) Fires(match, exclude Filter) bool {
	chosen := match["outcome"] != nil || match["verdict"] != nil && e.Run != nil && e.Run.followsFromVerdict()
	if e.Run != nil && !chosen && e.Run.Outcome != "success" {
		return false
	}
	for field, patterns := range match {
		if !Matches(field, patterns, e.valuesToMatch(field)...) {
			return false
		}
	}
	for field, patterns := range exclude {
		if Matches(field, patterns, e.values(field)...) {
			return false
		}
	}
	return true
}

// followsFromVerdict reports whether the run's outcome is the one that it gave itself.
func (r *Run) followsFromVerdict() bool { return r.Verdict == r.Outcome }

// Matches reports whether any of a field's values fits any of the patterns.
func Matches(field string, patterns []string, values ...string) bool {
	for _, value := range values {
		value = foldCase(field, value)
		if slices.ContainsFunc(patterns, func(pattern string) bool { return fits(foldCase(field, pattern), value) }) {
			return true
		}
	}
	return false
}

// fits reports whether value is pattern with any text in place of each *. Unlike
// path.Match, it lets * cross a slash, and takes the brackets of "renovate[bot]" as text.
func fits(pattern, value string) bool {
	part, pattern, hasStar := strings.Cut(pattern, "*")
	if !hasStar {
		return value == part
	}
	value, found := strings.CutPrefix(value, part)
	for found {
		part, pattern, hasStar = strings.Cut(pattern, "*")
		if !hasStar {
			return strings.HasSuffix(value, part)
		}
		_, value, found = strings.Cut(value, part)
	}
	return false
}

// foldCase lowers the values whose case a forge ignores. It lowers ASCII only,
// to keep out look-alikes that Unicode folds together, such as the Kelvin sign and K.
func foldCase(field, value string) string {
	if field != "sender" && field != "actor" && field != "repo" && field != "label" {
		return value
	}
	folded := []byte(value)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c - 'A' + 'a'
		}
	}
	return borrow(folded)
}

// listsName ignores ASCII case only: equal lengths keep out Unicode's look-alikes.
func listsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(listed string) bool {
		return len(listed) == len(name) && strings.EqualFold(listed, name)
	})
}
