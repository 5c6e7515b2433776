package schema

import (
	"slices"
	"strings"

	"harness/schema/template"
)

// warning is placed at source when the key may have come from a package.
func (h *Harness) warning(key, format string, args ...any) Conflict {
	if k, _ := Lookup(SectionHarness, key); h.Source != "" && k.Allowed(Manifest) {
		key = "source"
	}
	return conflict(h.ref(), key, nil, format, args...)
}

// warnings lists what is allowed but probably a mistake, within one table.
func (h *Harness) warnings() (found []Problem) {
	if h.UntrustedInline {
		found = append(found, h.warning("untrusted_inline", "untrusted_inline puts text that outsiders wrote into the prompt, and the fence does not stop prompt injection; prefer {{event.file}}").Problem)
	}
	for _, u := range h.required {
		switch {
		case u.path == "model" && h.Model == "":
			found = append(found, h.warning(u.key,
				"%s requires {{model}}, so nothing can start until model is set; set it, or write {{model?}}", u.key).Problem)
		case u.needsEvent() && !h.takesEvents():
			found = append(found, h.warning(u.key,
				"%s requires {{%s}}, and no event ever fires this harness; add a source to triggers, or write {{%[2]s?}}",
				u.key, u.path).Problem)
		}
	}
	return found
}

// sourceWarnings checks a harness against the sources that it binds.
func (c Declared) sourceWarnings(h *Harness) (found []Conflict) {
	limited := h.matchLimitsSenders()
	for _, u := range h.required {
		limited = limited || u.path == "event.actor"
		if tier := template.TierOf(u.path); (tier == template.Typed || tier == template.Actor) && !c.yields(h, u.path) {
			found = append(found, h.warning(u.key,
				"%s requires {{%s}}, which none of its sources can yield, so every run would be skipped; %s", u.key, u.path,
				choose(tier == template.Actor, "set trusted_actors on a forge's webhook", "write {{"+u.path+"?}}")))
		}
	}
	found = append(found, c.filterWarnings(h)...)
	if key, why := h.unaskedTools(); key != "" && !limited && c.yields(h, "event.repo") {
		found = append(found, h.warning(key, "anyone who can cause a forge event can fire this agent, which uses tools without asking (%s); "+
			"limit that with match.actor, match.sender or a required {{event.actor}}", why))
	}
	return found
}

// yields reports whether an event from one of h's sources can have the path.
func (c Declared) yields(h *Harness, path string) bool {
	return c.yieldsOnce(h, path, map[string]bool{})
}

// yieldsOnce follows chains, which pass typed values on, and looks at each harness once.
func (c Declared) yieldsOnce(h *Harness, path string, seen map[string]bool) bool {
	if h == nil || seen[h.Name] {
		return false
	}
	seen[h.Name] = true
	return slices.ContainsFunc(h.Triggers, func(trigger string) bool {
		switch kind, name := cutTrigger(trigger); {
		case kind == sourceRun:
			return c.yieldsOnce(c.Harness(name), path, seen)
		case strings.HasPrefix(path, "event.meta."):
			return kind == SectionChannel
		case kind != SectionWebhook:
			return false
		default:
			w := c.Webhooks[name]
			// An earlier job of the chain may name a webhook that is not declared, which is its own error.
			return w == nil || w.Verify.Yields(path) && (path != "event.actor" || len(w.TrustedActors) > 0)
		}
	})
}
