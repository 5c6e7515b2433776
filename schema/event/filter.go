package event

import (
	"fmt"
	"slices"
	"strings"
)

// Filter maps event fields to the values that match, as text: "true", "412".
type Filter map[string][]string

// Fields lists what match, exclude and group_by can name, beside "meta.KEY".
var Fields = []string{"name", "action", "repo", "number", "url", "sha", "actor", "sender", "draft", "fork", "outcome"}

// CheckField says why no event can have a field of this name.
func CheckField(name string) error {
	if key, ok := strings.CutPrefix(name, "meta."); ok {
		if !validMetaKey(key) {
			return fmt.Errorf("no event can have the field %q; a meta key is up to 32 lower-case letters, digits and underscores, and starts with a letter", name)
		}
		return nil
	}
	if !slices.Contains(Fields, name) {
		return fmt.Errorf("unknown event field %q; use %s or meta.KEY", name, strings.Join(Fields, ", "))
	}
	return nil
}

// Field returns a value to compare or group by. The sender is not validated, so
// the result must not be rendered, logged or stored.
func (e *Envelope) Field(name string) (string, bool) {
	value := e.Typed.get(name)
	switch w := e.Webhook; {
	case e.Run != nil && name == "outcome":
		value = e.Run.Outcome
	case w != nil && name == "sender":
		value = w.payload.text(w.layout().sender)
	case w != nil && name == "draft":
		value = w.draft()
	case w != nil && name == "fork":
		value = w.fork()
	}
	return value, value != ""
}

// Fires reports whether the event has a listed value for every match field and
// for no exclude field. Unless match chooses outcomes, only a run that
// succeeded fires the next.
func (e *Envelope) Fires(match, exclude Filter) bool {
	if _, chosen := match["outcome"]; e.Run != nil && !chosen && e.Run.Outcome != "success" {
		return false
	}
	for field, values := range match {
		if !e.has(field, values) {
			return false
		}
	}
	for field, values := range exclude {
		if e.has(field, values) {
			return false
		}
	}
	return true
}

func (e *Envelope) has(field string, values []string) bool {
	value, ok := e.Field(field)
	if !ok {
		return false
	}
	// Forges ignore the case of logins and repository names.
	if field == "sender" || field == "actor" || field == "repo" {
		return listsName(values, value)
	}
	return slices.Contains(values, value)
}

// listsName ignores ASCII case only. Equal lengths keep out look-alikes that
// Unicode folds together, such as the Kelvin sign and K.
func listsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(listed string) bool {
		return len(listed) == len(name) && strings.EqualFold(listed, name)
	})
}
