package form

import (
	"errors"
	"slices"
	"strings"

	"charm.land/huh/v2"
	"charm.land/lipgloss/v2"

	"harness/schema"
	"harness/spec/edit"
)

const (
	textLines = 5
	// longestText is where huh's text area stops taking new lines.
	longestText = 90
)

// field is one key of the key table, or the name of a new harness.
type field struct {
	key   *schema.Key
	group string
	// path is below the harness's table, and nil for the name.
	path []string
	// typed is what the field holds. While it equals initial, the file's bytes for it are left alone.
	typed, initial string
	// literal is set for a value that only TOML's own notation carries whole.
	literal bool
}

func newField(k *schema.Key, group string, path []string, written schema.Table) *field {
	f := &field{key: k, group: group, path: path}
	f.set(edit.Get(written, path...))
	f.initial = f.typed
	return f
}

func (f *field) set(value any) {
	typed, plain := write(f.key.Type, value)
	f.literal = false
	choices := f.choices()
	if !plain || strings.Count(typed, "\n") > longestText || value != nil && choices != nil && !slices.Contains(choices, typed) {
		typed, f.literal = edit.Format(value), true
	}
	f.typed = typed
}

func (f *field) label() string {
	if f.path == nil {
		return f.key.Name
	}
	return edit.Key(f.path...)
}

func (f *field) value() (any, error) {
	if !f.literal || strings.TrimSpace(f.typed) == "" {
		return read(f.key.Type, f.typed)
	}
	value, err := edit.Literal(f.typed)
	if err != nil {
		return nil, errors.New("this is not a TOML value; check its quotes and brackets")
	}
	return value, nil
}

// choices lists what a field that is chosen, not typed, can be.
func (f *field) choices() []string {
	switch {
	case f.literal:
		return nil
	case f.key.Type == schema.TypeBool:
		return []string{"true", "false"}
	case f.key.Type == schema.TypeString:
		return f.key.Enum
	}
	return nil
}

func (f *field) isText() bool { return f.key.Type == schema.TypeText && !f.literal }

// widget returns the editor of the field, which writes to typed. fallback is what holds while that is empty.
func (f *field) widget(fallback string) huh.Field {
	var w huh.Field
	keys := huh.NewDefaultKeyMap()
	switch choices := f.choices(); {
	case choices != nil:
		options := huh.NewOptions(choices...)
		if !f.key.Required || f.typed == "" {
			options = slices.Insert(options, 0, huh.NewOption(strings.TrimSpace("default "+parenthesised(fallback)), ""))
		}
		keys.Select.Left.SetEnabled(true)
		keys.Select.Right.SetKeys("right", "l", "space")
		keys.Select.Right.SetEnabled(true)
		keys.Select.Filter.Unbind()
		keys.Select.GotoBottom.Unbind()
		w = huh.NewSelect[string]().Value(&f.typed).Options(options...).Inline(true)
	case f.isText():
		keys.Text.Editor.Unbind()
		w = huh.NewText().ExternalEditor(false).Lines(textLines).Value(&f.typed)
	default:
		w = huh.NewInput().Prompt("").Placeholder(parenthesised(fallback)).Value(&f.typed)
	}
	styles := theme()
	return w.WithTheme(huh.ThemeFunc(func(bool) *huh.Styles { return styles })).WithKeyMap(keys)
}

func parenthesised(s string) string {
	if s == "" {
		return ""
	}
	return "(" + s + ")"
}

// theme keeps to the terminal's own colours, which suit its background.
func theme() *huh.Styles {
	var t huh.Styles
	accent := lipgloss.NewStyle().Foreground(lipgloss.Cyan)
	t.Focused.PrevIndicator = accent.MarginRight(1).SetString("←")
	t.Focused.NextIndicator = accent.MarginLeft(1).SetString("→")
	t.Focused.SelectedOption = lipgloss.NewStyle().Bold(true)
	t.Focused.TextInput.Placeholder = lipgloss.NewStyle().Faint(true)
	return &t
}
