package edit

import (
	"reflect"
	"slices"
	"strings"
)

// listLine is one line of an array that is written over several.
type listLine struct {
	// notes holds the comments and blank lines above it.
	notes string
	items []any
	// code ends after the last item or its comma, and rest is the comment and the line end.
	code, rest string
}

// relist rewrites an array that stands on several lines. The lines of the items
// that stay are kept, with their comments, as is every comment on a line of its
// own. It fails on an array that is not made of whole lines.
func relist(written string, items []any, eol string) (string, bool) {
	all := slices.Collect(strings.Lines(written))
	if len(all) < 2 || all[0][0] != '[' || strings.TrimLeft(all[len(all)-1], blanks) != "]" {
		return "", false
	}
	all[0] = all[0][1:]
	opening := "["
	closing := all[len(all)-1]
	indent := strings.TrimSuffix(closing, "]") + "  "
	var lines []listLine
	var notes string
	for i, text := range all[:len(all)-1] {
		line, ok := splitListLine(text)
		switch {
		case !ok:
			return "", false
		case len(line.items) > 0:
			line.notes = notes
			notes = ""
			if i > 0 {
				indent = text[:len(text)-len(strings.TrimLeft(text, blanks))]
			}
			lines = append(lines, line)
		case i == 0:
			opening += text
		default:
			notes += text
		}
	}

	var out, added strings.Builder
	out.WriteString(opening)
	// pass writes what stands for lines that go: their notes, then the items that take their place.
	pass := func(gone []listLine) {
		for _, line := range gone {
			out.WriteString(line.notes)
		}
		if out.Len() == len("[") && added.Len() > 0 {
			out.WriteString(eol)
		}
		out.WriteString(added.String())
		added.Reset()
	}
	for len(items) > 0 {
		i := slices.IndexFunc(lines, func(l listLine) bool {
			return len(l.items) <= len(items) && reflect.DeepEqual(l.items, items[:len(l.items)])
		})
		if i < 0 {
			added.WriteString(indent + Format(items[0]) + "," + eol)
			items = items[1:]
			continue
		}
		pass(lines[:i])
		line := lines[i]
		lines = lines[i+1:]
		items = items[len(line.items):]
		if len(items) > 0 && !strings.HasSuffix(line.code, ",") {
			line.code += ","
		}
		out.WriteString(line.notes + line.code + line.rest)
	}
	pass(lines)
	return out.String() + notes + closing, true
}

// splitListLine finds a line's comment: it starts at the first # before which the line is whole.
func splitListLine(text string) (listLine, bool) {
	for at, c := range text {
		if c != '#' && c != '\r' && c != '\n' {
			continue
		}
		code := strings.TrimRight(text[:at], blanks)
		if value, err := Literal("[" + code + "]"); err == nil {
			items, ok := value.([]any)
			return listLine{items: items, code: code, rest: text[len(code):]}, ok
		}
	}
	return listLine{}, false
}
