package form

import (
	"cmp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"harness/cmd/harness/internal/text"
	"harness/cmd/harness/internal/tui/draw"
	"harness/runtime/output"
	"harness/schema"
	"harness/spec/edit"
)

// From this width on, the table that will be written stands beside the fields.
const wide = 130

// View returns the lines of the whole screen.
func (f *Form) View(width, height int) []string {
	left := width
	if width >= wide {
		left = width * 3 / 5
	}
	cols, _ := draw.Inside(left, height)
	about := f.about(cols)
	aboutHeight := min(max(len(about.Lines), 3), height/3) + 2
	screen := slices.Concat(f.fieldsBox(left, height-1-aboutHeight), about.Render(left, aboutHeight))
	if left < width {
		screen = draw.Beside(screen, f.tableBox(width-left, height-1))
	}
	footer := draw.Hints(width, "ctrl+s", "save", "esc", "cancel", "↑↓", "field", "←→", "choose")
	if f.leaving {
		footer = draw.Fit(" "+text.Warn.Of("Press Esc again to drop your changes.").String(), width)
	}
	return append(screen, footer)
}

// masker hides secrets in every field but the one in focus.
func (f *Form) masker() *output.Masker {
	var env []string
	table, _ := f.values["env"].(schema.Table)
	for name, value := range table {
		if s, ok := value.(string); ok {
			env = append(env, name+"="+s)
		}
	}
	secrets := output.SecretsOf(env)
	for _, value := range f.values {
		if list, ok := value.([]any); ok {
			secrets = append(secrets, output.SecretsOfArgs(texts(list))...)
		}
	}
	return output.NewMasker(secrets)
}

// visibleFaults leaves out the empty fields of a new harness, until a save has been tried.
func (f *Form) visibleFaults() []fault {
	return slices.DeleteFunc(slices.Clone(f.faults), func(x fault) bool {
		return !f.tried && f.name == "" && (x.field == nil || x.field.typed == "")
	})
}

func (f *Form) fieldsBox(width, height int) []string {
	cols, rows := draw.Inside(width, height)
	labelWidth := min(27, cols/2)
	if room := cols - labelWidth; room != f.widgetWidth {
		f.widgetWidth = room
		f.widget.WithWidth(room)
		// The widget scrolls to its cursor only as it updates.
		f.widget.Update(nil)
	}
	masker, faults := f.masker(), f.visibleFaults()
	var lines []string
	var first, end int
	group := ""
	for _, field := range f.shown {
		start := len(lines)
		if field.group != group {
			group = field.group
			if start > 0 {
				lines = append(lines, "")
			}
			lines = append(lines, text.Bold.Of(group).String())
		}
		label := "  " + field.label()
		if field == f.focus {
			label = "▸ " + field.label()
		}
		if slices.ContainsFunc(faults, func(x fault) bool { return x.field == field }) {
			label += " " + text.Bad.Of("✗").String()
		} else if field.typed != field.initial && f.name != "" {
			label += " " + text.Warn.Of("*").String()
		}
		label = draw.Fit(label, labelWidth)
		if field != f.focus {
			lines = append(lines, label+f.unfocusedValue(field, masker))
			continue
		}
		label = draw.Bar(ansi.Truncate(label, labelWidth-1, ""), labelWidth-1) + " "
		for line := range strings.SplitSeq(f.widget.View(), "\n") {
			lines = append(lines, label+ansi.Truncate(line, f.widgetWidth, ""))
			label = strings.Repeat(" ", labelWidth)
		}
		first, end = start, len(lines)
	}
	f.top = draw.Scroll(f.top, first, min(end+1, len(lines)), rows, len(lines))
	b := draw.Box{
		Title: text.Bold.Of("New harness").String(), Frame: text.Accent, Lines: lines[f.top:],
		Aside: text.Dim.Of(f.places.Short(f.table.Path)).String(),
	}
	if f.name != "" {
		b.Title = text.Bold.Of("Edit " + f.name).String()
	}
	if len(b.Lines) > rows {
		b.Title += text.Dim.Of(" ↓ more").String()
	}
	return b.Render(width, height)
}

func (f *Form) unfocusedValue(field *field, masker *output.Masker) string {
	if field.typed == "" {
		return text.Dim.Of(cmp.Or(parenthesised(f.fallback(field)), "·")).String()
	}
	return text.Safe(strings.ReplaceAll(masker.String(field.typed), "\n", " ↵ "))
}

// about explains the field in focus, after whatever is wrong.
func (f *Form) about(width int) draw.Box {
	k := f.focus.key
	b := draw.Box{Title: text.Bold.Of(f.focus.label()).String(), Aside: text.Dim.Of(string(k.Type)).String(), Frame: text.Dim}
	if f.focus.choices() != nil {
		b.Aside = text.Dim.Of("choice").String()
	}
	say := func(style text.Style, s string) {
		if s != "" {
			b.Lines = append(b.Lines, draw.Wrap(style.Of(s), width)...)
		}
	}
	wrong := f.refusal
	if faults := f.visibleFaults(); len(faults) > 0 {
		own := max(slices.IndexFunc(faults, func(x fault) bool { return x.field == f.focus }), 0)
		wrong = strings.TrimSpace(wrong + " " + faults[own].message)
	}
	if wrong != "" {
		b.Frame = text.Bad
		say(text.Bad, wrong)
	}
	if choices := f.focus.choices(); len(choices) > 2 {
		b.Lines = append(b.Lines, choiceLines(choices, f.focus.typed, width)...)
	}
	how := notation(k.Type)
	if f.focus.literal {
		how = "Type it as in TOML."
	}
	if k.Type == schema.TypeText {
		how += " Ctrl-E opens $EDITOR."
	}
	if k.DefaultNote != "" {
		how += " Default: " + k.DefaultNote + "."
	}
	say(text.Plain, strings.ReplaceAll(k.Help, "`", ""))
	say(text.Dim, strings.TrimSpace(strings.ReplaceAll(how, "`", "")))
	return b
}

func choiceLines(choices []string, chosen string, width int) []string {
	var words []string
	for _, choice := range choices {
		if choice == chosen {
			choice = text.Accent.Of("[" + choice + "]").String()
		}
		words = append(words, choice)
	}
	return strings.Split(text.Wrap(strings.Join(words, "  "), width), "\n")
}

func (f *Form) tableBox(width, height int) []string {
	cols, _ := draw.Inside(width, height)
	b := draw.Box{Title: text.Bold.Of("As TOML").String(), Frame: text.Dim}
	table := edit.FormatTable([]string{string(schema.SectionHarness), cmp.Or(f.shortName(), "NAME")}, f.values)
	for line := range strings.Lines(f.masker().String(table)) {
		b.Lines = append(b.Lines, strings.Split(ansi.Hardwrap(text.Safe(strings.TrimSuffix(line, "\n")), cols, true), "\n")...)
	}
	b.Lines[0] = text.Accent.Of(b.Lines[0]).String()
	return b.Render(width, height)
}
