package schema

import (
	"fmt"
	"slices"
	"strings"

	"harness/schema/event"
)

func (d *decoder) checkFilters(h *Harness) {
	// A filter on a field that no trigger has would silently pass every event, or none.
	for _, f := range h.fields() {
		if source := sourceOf(f.name); d.valid(f.key) && !h.firedBy(source) {
			d.problems = append(d.problems, problem(d.path, []string{f.key},
				f.key+": only "+string(source)+" events have the field "+f.name+`; add a "`+string(source)+`.NAME" trigger, or remove the field`))
		}
	}
}

// filterWarnings reports each part of match, exclude and group_by that can have no effect, given the sources that h binds.
func (c Declared) filterWarnings(h *Harness) []Conflict {
	if len(h.Match)+len(h.Exclude)+len(h.GroupBy) == 0 {
		return nil
	}
	all := c.possibleEvents(h)
	// The name comes first, because it decides which other fields an event has.
	fields := sortedKeys(h.Match)
	if i := slices.Index(fields, "name"); i > 0 {
		fields = slices.Concat([]string{"name"}, fields[:i], fields[i+1:])
	}
	matched := all
	for _, field := range fields {
		left := matched.matching(field, h.Match[field])
		if len(left) == 0 {
			// Nothing fires, so other warnings would only follow from this one.
			return h.fieldWarnings("match", field, h.Match[field], matched)
		}
		matched = left
	}
	var found []Conflict
	for _, field := range fields {
		found = append(found, h.fieldWarnings("match", field, h.Match[field], all.matchingOthers(h.Match, field))...)
	}
	for _, field := range sortedKeys(h.Exclude) {
		found = append(found, h.fieldWarnings("exclude", field, h.Exclude[field], matched)...)
		found = append(found, h.overlapWarnings(field)...)
	}
	for _, field := range h.GroupBy {
		if !matched.have(field) {
			found = append(found, h.warning("group_by", "group_by puts every event in a group of its own, because %s", matched.whyAbsent("group_by", field)))
		}
	}
	return found
}

// matchingOthers returns the events that can pass every field of match but one.
func (events possibleEvents) matchingOthers(match event.Filter, except string) possibleEvents {
	for field, patterns := range match {
		if field != except {
			events = events.matching(field, patterns)
		}
	}
	return events
}

// fieldWarnings checks one field of match or exclude, which is key, against the events that reach it.
func (h *Harness) fieldWarnings(key, field string, patterns []string, events possibleEvents) (found []Conflict) {
	if !events.have(field) {
		return []Conflict{h.warning(key, "%s.%s can never %[1]s, because %[3]s", key, field, events.whyAbsent(key, field))}
	}
	for _, pattern := range patterns {
		if why := events.whyNever(field, pattern); why != "" {
			found = append(found, h.warning(key, "%s.%s: %.80q can never %[1]s, because %[4]s", key, field, pattern, why))
		} else if trigger, word := events.missedSynonym(h.Triggers, field, pattern, patterns); word != "" {
			found = append(found, h.warning(key, "%s.%s: %.80q can never %[1]s an event of %[4]s, whose forge has another word; add %[5]q",
				key, field, pattern, trigger, word))
		}
	}
	return found
}

// whyAbsent gives the cause and the fix for a field that none of the events has.
func (events possibleEvents) whyAbsent(key, field string) string {
	cause := "no event that gets this far has the field " + field
	switch {
	case field == "actor":
		return cause + "; set trusted_actors on a forge's webhook, or use " + choose(key == "group_by", "sender", key+".sender")
	case field == "name":
		return cause + "; set event_header on the webhook"
	case events.forges() == "":
		return cause + "; remove it"
	}
	return cause + "; remove it, or check the webhook's events and the fields of match"
}

// whyNever gives the cause and the fix for a pattern that fits none of the events, and is "" if it can fit one.
func (events possibleEvents) whyNever(field, pattern string) string {
	if why := impossibleValue(field, pattern); why != "" || events.canMatch(field, pattern) {
		return why
	}
	switch {
	case field == "actor":
		return "it is not in trusted_actors; add it there, or use the field sender"
	case field == "name" && pattern == "ping":
		return "a ping is answered and never fires; remove it"
	case events.forgeSends(field, pattern):
		return "the webhook's events or the fields of match rule out each event that has it; " +
			choose(field == "name", "change those, or remove it", events.suggest(field, pattern))
	}
	return events.forges() + " is not known to send it; " + events.suggest(field, pattern)
}

// missedSynonym finds a trigger whose forge has another word for pattern, which patterns lack.
func (events possibleEvents) missedSynonym(triggers []string, field, pattern string, patterns []string) (trigger, word string) {
	if len(triggers) == 1 {
		return "", ""
	}
	for _, trigger := range triggers {
		own := events.where(func(e possibleEvent) bool { return e.trigger == trigger })
		words := own.synonyms(field, pattern)
		if len(words) > 0 && !own.canMatch(field, pattern) && !event.Matches(field, patterns, words...) {
			return trigger, words[0]
		}
	}
	return "", ""
}

// overlapWarnings reports the values of a field that match lets in and exclude always keeps out.
func (h *Harness) overlapWarnings(field string) (found []Conflict) {
	if field == "outcome" && h.Match[field] == nil {
		return []Conflict{h.warning("exclude", `exclude.outcome has only "success" to exclude, because no other outcome fires by default; add match.outcome = ["*"]`)}
	}
	for _, pattern := range h.Match[field] {
		// Only a * of exclude fits a * of match, so this holds for patterns too.
		if event.Matches(field, h.Exclude[field], pattern) {
			found = append(found, h.warning("match", "match.%s: %.80q can never fire, because exclude.%[1]s covers it; remove one of the two", field, pattern))
		}
	}
	return found
}

// eventsWarnings reports the names in w's events that never arrive.
func (w *Webhook) eventsWarnings() (found []Problem) {
	events := w.allEvents()
	for _, pattern := range w.Events {
		if why := events.whyNever("name", pattern); why != "" {
			found = append(found, problem([]string{string(SectionWebhook), w.Name}, []string{"events"},
				fmt.Sprintf("events: %.80q can never match, because %s", pattern, why)))
		}
	}
	return found
}

// matchLimitsSenders reports whether match admits only people whom the operator named. Anyone can register a login that fits a pattern.
func (h *Harness) matchLimitsSenders() bool {
	senders := h.Match["sender"]
	isPattern := func(sender string) bool { return strings.Contains(sender, "*") }
	return h.Match["actor"] != nil || senders != nil && !slices.ContainsFunc(senders, isPattern)
}

// field is an event field that a key names.
type field struct{ key, name string }

func (h *Harness) fields() []field {
	var fields []field
	for _, name := range sortedKeys(h.Match) {
		fields = append(fields, field{"match", name})
	}
	for _, name := range sortedKeys(h.Exclude) {
		fields = append(fields, field{"exclude", name})
	}
	for _, name := range h.GroupBy {
		fields = append(fields, field{"group_by", name})
	}
	return fields
}

// sourceOf returns the kind of trigger whose events have the field.
func sourceOf(field string) Section {
	switch first, _ := cutTrigger(field); first {
	case "outcome", "verdict":
		return sourceRun
	case "meta":
		return SectionChannel
	default:
		return SectionWebhook
	}
}
