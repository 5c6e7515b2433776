package schema

func (d *decoder) checkFilters(h *Harness) {
	// A filter on a field that no trigger has would silently pass every event, or none.
	for _, f := range h.fields() {
		if source := sourceOf(f.name); d.valid(f.key) && !h.firedBy(source) {
			d.problems = append(d.problems, problem(d.path, []string{f.key},
				f.key+": only "+string(source)+" events have the field "+f.name+`; add a "`+string(source)+`.NAME" trigger, or remove the field`))
		}
	}
}

// filterWarnings checks match and exclude against the sources that h binds.
func (c Declared) filterWarnings(h *Harness) (found []Conflict) {
	for _, field := range sortedKeys(h.Match) {
		if sourceOf(field) == SectionWebhook && !c.yields(h, "event."+field) {
			found = append(found, h.warning("match", "match.%s can never match, because none of its sources yields that field; %s", field,
				choose(field == "actor", "set trusted_actors on a forge's webhook, or use match.sender", "remove it")))
		}
	}
	return found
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
	case "outcome":
		return sourceRun
	case "meta":
		return SectionChannel
	default:
		return SectionWebhook
	}
}
