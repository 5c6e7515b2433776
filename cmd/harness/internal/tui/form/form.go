// Package form edits one harness, with a field for each key of the key table
// that applies to it. huh can hide only whole pages, so the form lists the
// fields itself and gives the one in focus to a huh widget.
package form

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"charm.land/huh/v2"

	"harness/cmd/harness/internal/places"
	"harness/cmd/harness/internal/text"
	"harness/schema"
	"harness/spec/edit"
)

// Closed is how a form ended. Saved.Changed is false if nothing was written.
type Closed struct {
	Name  string
	Saved edit.Saved
}

// Form is the state of one edit.
type Form struct {
	places places.Places
	// name is "" for a new harness, whose table is then only the file that it will go in.
	name   string
	table  *edit.Table
	fields []*field

	// These follow from what is typed.
	values   schema.Table
	defaults schema.Table
	shown    []*field
	faults   []fault

	focus  *field
	widget huh.Field
	// widgetWidth is the width that widget was last given.
	widgetWidth, top int
	// refusal says why the last key did nothing. Once a save has been tried, faults of empty fields show too.
	refusal        string
	tried, leaving bool
}

// fault is a validation error, with the field that caused it if there is one.
type fault struct {
	field   *field
	message string
}

// Open reads a harness from its file. An empty name starts a new one in the global file.
func Open(p places.Places, name string) (*Form, error) {
	f := &Form{places: p, name: name}
	if err := f.load(); err != nil {
		return nil, err
	}
	written := f.table.Values
	if name == "" {
		key := &schema.Key{Name: "name", Type: schema.TypeString, Help: "Letters, digits, `_`, `.` and `-`."}
		f.fields = []*field{{key: key, group: "Process"}}
	}
	for _, k := range schema.Keys(schema.SectionHarness) {
		if k.Type != schema.TypeHealth {
			f.fields = append(f.fields, newField(k, k.Group, []string{k.Name}, written))
			continue
		}
		for _, inner := range schema.Keys(schema.SectionHealth) {
			f.fields = append(f.fields, newField(inner, k.Group, []string{k.Name, inner.Name}, written))
		}
	}
	if name == "" {
		f.fields[1].typed = string(schema.Command)
	}
	f.validate()
	f.setFocus(f.shown[0])
	return f, nil
}

func (f *Form) load() (err error) {
	if f.name != "" {
		f.table, err = edit.Open(f.places.SpecOptions(), f.name, "")
		return err
	}
	f.table, err = edit.Open(f.places.SpecOptions(), "[daemon]", "")
	if err == nil {
		f.table.Values = nil
	}
	return err
}

func (f *Form) shortName() string {
	if f.name == "" {
		return strings.TrimSpace(f.fields[0].typed)
	}
	return f.table.Header[1]
}

// changes returns an edit for each field that was changed.
func (f *Form) changes() (changes []edit.Change, faults []fault) {
	for _, field := range f.fields {
		if field.path == nil || field.typed == field.initial {
			continue
		}
		if value, err := field.value(); err != nil {
			faults = append(faults, fault{field, field.label() + ": " + err.Error()})
		} else {
			changes = append(changes, edit.Change{Path: field.path, Value: value})
		}
	}
	// Remove the health table when its last key is removed.
	health := string(schema.SectionHealth)
	if probe, ok := edit.With(f.table.Values, changes...)[health].(schema.Table); ok && len(probe) == 0 {
		changes = append(changes, edit.Change{Path: []string{health}})
	}
	return changes, faults
}

// validate works out which fields apply and what is wrong with them.
func (f *Form) validate() {
	changes, faults := f.changes()
	f.values, f.faults = edit.With(f.table.Values, changes...), faults
	name := f.shortName()
	if err := schema.CheckName(name); err != nil && f.name == "" {
		f.faults = slices.Insert(f.faults, 0, fault{f.fields[0], err.Error()})
		name = "NAME"
	}
	_, problems := schema.DecodeHarness(name, f.values, f.table.Context)
	for _, p := range problems {
		f.faults = append(f.faults, fault{f.fieldOf(p), p.Message})
	}

	draft := schema.Draft(f.values, f.table.Context)
	f.defaults, f.shown = draft.Values(), nil
	for _, field := range f.fields {
		// A key that has stopped applying stays in sight until it is cleared, so that no value is dropped unseen.
		if field == f.focus || field.typed != "" || f.applies(field, draft) {
			f.shown = append(f.shown, field)
		}
	}
}

func (f *Form) applies(field *field, draft *schema.Harness) bool {
	if field.path == nil {
		return true
	}
	k, _ := schema.Lookup(schema.SectionHarness, field.path[0])
	// The keys of a probe that have a default only tune it, so they wait until there is one.
	return k.Allowed(f.table.Context.Origin) && k.Applies(draft) &&
		(len(field.path) == 1 || field.key.Default == nil || f.values[k.Name] != nil)
}

func (f *Form) fieldOf(p schema.Problem) *field {
	key := p.Key[min(len(p.Key), 2):]
	for _, field := range f.fields {
		if n := min(len(key), len(field.path)); n > 0 && slices.Equal(key[:n], field.path[:n]) {
			return field
		}
	}
	return nil
}

// fallback is what holds while a field is empty, where that is known.
func (f *Form) fallback(field *field) string {
	value := field.key.Default
	if field.typed == "" && field.path != nil && field.key.Type != schema.TypePath {
		value = edit.Get(f.defaults, field.path...)
	}
	if s, ok := value.(string); ok {
		return text.Safe(s)
	} else if value == nil {
		return ""
	}
	return text.Safe(edit.Format(value))
}

func (f *Form) setFocus(field *field) {
	f.focus = field
	f.widget = field.widget(f.fallback(field))
	f.widgetWidth = 0
	// A widget's commands are dropped, here and in Update: a blinking cursor would never let the screen idle.
	_ = f.widget.Focus()
	f.validate()
}

// Update takes keys, pastes, and the answer of an outside editor.
func (f *Form) Update(msg tea.Msg) (tea.Cmd, *Closed) {
	if e, ok := msg.(edited); ok {
		f.takeEdited(e)
		return nil, nil
	}
	if press, ok := msg.(tea.KeyPressMsg); ok {
		leaving := f.leaving
		f.leaving, f.refusal = false, ""
		manyLines := f.focus.isText() && strings.Contains(f.focus.typed, "\n")
		switch key := press.String(); {
		case key == "ctrl+s":
			return nil, f.save()
		case key == "ctrl+e" && f.focus.key.Type == schema.TypeText:
			return openEditor(f.focus), nil
		case key == "esc" || key == "ctrl+c":
			f.leaving = f.dirty() && !leaving
			if f.leaving {
				return nil, nil
			}
			return nil, &Closed{}
		case key == "tab" || key == "enter" || key == "down" && !manyLines:
			f.step(1)
			return nil, nil
		case key == "shift+tab" || key == "up" && !manyLines:
			f.step(-1)
			return nil, nil
		}
	}
	f.widget.Update(msg)
	f.validate()
	return nil, nil
}

func (f *Form) dirty() bool {
	return slices.ContainsFunc(f.fields, func(field *field) bool {
		return field.typed != field.initial && (f.name != "" || field != f.fields[1])
	})
}

func (f *Form) step(by int) {
	n := len(f.shown)
	f.setFocus(f.shown[(slices.Index(f.shown, f.focus)+by+n)%n])
}

func (f *Form) save() *Closed {
	f.tried = true
	if len(f.faults) > 0 {
		f.refusal = "Not saved."
		if field := f.faults[0].field; field != nil {
			f.setFocus(field)
		}
		return nil
	}
	saved, err := f.write()
	invalid, isInvalid := errors.AsType[edit.Invalid](err)
	switch {
	case err == nil && f.name == "":
		return &Closed{f.shortName(), saved}
	case err == nil:
		return &Closed{f.name, saved}
	case isInvalid:
		f.refusal = "Not saved: " + invalid[0].Message
	case errors.Is(err, edit.ErrChanged):
		old := f.table
		f.refusal = "Not saved: the file has changed meanwhile. Save again to make your changes to its new version."
		if err := f.load(); err != nil {
			f.table = old
			f.refusal = fmt.Sprintf("Not saved: the file has changed meanwhile, and now %v", err)
		}
		f.validate()
	default:
		f.refusal = "Not saved: " + err.Error()
	}
	return nil
}

func (f *Form) write() (edit.Saved, error) {
	if f.name != "" {
		changes, _ := f.changes()
		return f.table.Save(changes...)
	}
	table, err := edit.Create(f.places.SpecOptions(), "[harness."+f.shortName()+"]", "")
	if err != nil {
		return edit.Saved{}, err
	}
	return table.Save(edit.Change{Value: f.values})
}
