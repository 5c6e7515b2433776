package tui

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/tui/draw"
)

// input is a line that is typed in the footer: a filter, a search or a reply.
type input struct {
	field textinput.Model
	// label stands before the field, and hints after it.
	label string
	hints []string
	// changed, if set, is told of each edit, and is given "" on Esc.
	changed func(typed string)
	done    func(typed string) tea.Cmd
}

func newInput(label, typed, onEnter, onEscape string) *input {
	field := textinput.New()
	field.Prompt = ""
	// With no styles the cursor does not blink, which would never let the screen idle.
	field.SetStyles(textinput.Styles{})
	field.Focus()
	field.SetValue(typed)
	return &input{field: field, label: label, hints: []string{"enter", onEnter, "esc", onEscape}}
}

// updateInput takes a key or a paste.
func (m *model) updateInput(msg tea.Msg) tea.Cmd {
	in := m.input
	key, _ := msg.(tea.KeyPressMsg)
	switch key.String() {
	case "enter":
		m.input = nil
		if in.done == nil {
			return nil
		}
		return in.done(in.field.Value())
	case "esc":
		m.input = nil
		in.field.Reset()
	case "up", "down", "pgup", "pgdown":
		if m.pane != onRuns {
			m.move(m.distance(key.String()))
		}
		return nil
	default:
		in.field, _ = in.field.Update(msg)
	}
	if in.changed != nil {
		in.changed(in.field.Value())
	}
	return nil
}

func (in *input) line(width int) string {
	label := " " + ansi.Truncate(in.label, width/2, "… ")
	hints := draw.Hints(width/3, in.hints...)
	// One cell is for the cursor.
	if room := width - ansi.StringWidth(label+hints) - 1; room != in.field.Width() {
		in.field.SetWidth(room)
		// The field scrolls to its cursor only as that is set.
		in.field.SetCursor(in.field.Position())
	}
	return draw.Ends(label+in.field.View(), hints, width)
}

func (m *model) startFilter() {
	m.pane, m.paneStack = onList, nil
	m.input = newInput(draw.Key("/"), m.fleet.filter, "keep", "clear")
	m.input.changed = m.fleet.setFilter
}
