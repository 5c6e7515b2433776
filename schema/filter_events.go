package schema

import (
	"fmt"
	"slices"
	"strings"

	"harness/schema/event"
	"harness/schema/internal/hint"
)

// possibleEvent is a type of event that one of a harness's triggers can bring.
type possibleEvent struct {
	*event.Type
	trigger string
	// webhook is nil for a channel and for a run.
	webhook *Webhook
	// named says that the config asks for this type by name.
	named bool
}

type possibleEvents []possibleEvent

// possibleEvents lists what h's triggers can bring, before its own filters.
func (c Declared) possibleEvents(h *Harness) (events possibleEvents) {
	for _, trigger := range h.Triggers {
		switch kind, name := cutTrigger(trigger); kind {
		case SectionWebhook:
			events = append(events, c.Webhooks[name].possibleEvents(h.Match["name"] != nil)...)
		case SectionChannel:
			events = append(events, possibleEvent{trigger: trigger, Type: &event.Type{Fields: []string{"meta"}}})
		case sourceRun:
			events = append(events, possibleEvent{trigger: trigger, Type: &event.Type{Fields: []string{"outcome", "verdict"}}})
		default:
		}
	}
	return events
}

// allEvents lists what w's sender can send.
func (w *Webhook) allEvents() possibleEvents {
	trigger := string(SectionWebhook) + "." + w.Name
	types := w.Verify.Types()
	events := make(possibleEvents, len(types))
	for i := range types {
		events[i] = possibleEvent{Type: &types[i], trigger: trigger, webhook: w}
	}
	return events
}

// possibleEvents lists what passes w's events key. If nothing does, that key
// has its own warning, and filters are checked as if it were not there.
func (w *Webhook) possibleEvents(matchHasName bool) possibleEvents {
	events := w.allEvents()
	if wanted := events.matching("name", w.Events); len(wanted) > 0 {
		events = wanted
	}
	for i := range events {
		events[i].named = matchHasName || len(w.Events) > 0
	}
	return events
}

func (e possibleEvent) has(field string) bool {
	w := e.webhook
	switch {
	case w != nil && field == "actor" && len(w.TrustedActors) == 0:
		return false
	case w != nil && field == "name" && (w.Verify == event.Bearer || w.Verify == event.HMACSHA256):
		return w.EventHeader != ""
	}
	first, _, _ := strings.Cut(field, ".")
	return slices.Contains(e.Fields, first)
}

// values returns all that a field can be, or nothing if there is no such list.
func (e possibleEvent) values(field string) []string {
	switch {
	case field == "name":
		return e.Names
	case field == "action":
		return e.Actions
	case field == "actor" && e.webhook != nil:
		return e.webhook.TrustedActors
	}
	return nil
}

func (e possibleEvent) canMatch(field, pattern string) bool {
	if !e.has(field) {
		return false
	}
	if values := e.values(field); len(values) > 0 {
		return event.Matches(field, []string{pattern}, values...)
	}
	// GitHub's custom event can have any action. Unless the config asks for that
	// event, an action that looks like a forge's own is meant as one.
	if field == "action" && !e.named {
		return event.Synonyms(field, pattern) == nil && hint.Nearest(pattern, commonActions) == ""
	}
	return true
}

var commonActions = []string{"opened", "reopened", "closed", "synchronize", "labeled", "unlabeled", "edited", "created", "completed", "published"}

func (events possibleEvents) where(keep func(possibleEvent) bool) possibleEvents {
	kept := make(possibleEvents, 0, len(events))
	for _, e := range events {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (events possibleEvents) matching(field string, patterns []string) possibleEvents {
	return events.where(func(e possibleEvent) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return e.canMatch(field, pattern) })
	})
}

func (events possibleEvents) have(field string) bool {
	return slices.ContainsFunc(events, func(e possibleEvent) bool { return e.has(field) })
}

func (events possibleEvents) canMatch(field, pattern string) bool {
	return slices.ContainsFunc(events, func(e possibleEvent) bool { return e.canMatch(field, pattern) })
}

func (events possibleEvents) values(field string) (values []string) {
	for _, e := range events {
		values = append(values, e.values(field)...)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// synonyms returns the other words for a value that these events can have.
func (events possibleEvents) synonyms(field, value string) []string {
	values := events.values(field)
	return slices.DeleteFunc(event.Synonyms(field, value), func(word string) bool { return !slices.Contains(values, word) })
}

// suggest says what to write in place of a value that none of the events has.
func (events possibleEvents) suggest(field, value string) string {
	if words := events.synonyms(field, value); len(words) > 0 {
		return fmt.Sprintf("did you mean %q?", words[0])
	}
	const mostListed = 20
	values := events.values(field)
	if len(values) == 0 || len(values) > mostListed {
		return Suggest(value, values, "remove it")
	}
	return Suggest(value, values, "remove it, or use one of "+strings.Join(values, ", "))
}

// forges names the schemes of the events' webhooks, as in "gitea or gitlab".
func (events possibleEvents) forges() string {
	var names []string
	for _, e := range events {
		if e.webhook != nil && e.webhook.Verify.IsForge() && !slices.Contains(names, string(e.webhook.Verify)) {
			names = append(names, string(e.webhook.Verify))
		}
	}
	return strings.Join(names, " or ")
}

// forgeSends reports whether the forge of one of the events lists the value for any of its events.
func (events possibleEvents) forgeSends(field, pattern string) bool {
	var checked *Webhook
	for _, e := range events {
		if e.webhook == nil || e.webhook == checked {
			continue
		}
		checked = e.webhook
		if event.Matches(field, []string{pattern}, checked.allEvents().values(field)...) {
			return true
		}
	}
	return false
}
